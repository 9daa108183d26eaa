//! The operator's plug-ins: monitors, policy scripts and scripted ants.

use std::collections::BTreeMap;

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::scripted::Releases;
use smartgrid_proto::message::scripted::Release;
use smartgrid_proto::{Stamp, Time};
use smartgrid_script::Terms;

use crate::MaGate;
use crate::external::attributes::MonitorHealth;

impl MaGate {
    /// Takes what a run of a monitor has printed, or why it has failed.
    pub fn monitored(
        &mut self,
        store: &mut Store,
        now: Time,
        name: &str,
        reading: Result<BTreeMap<String, String>, String>,
    ) {
        let (cx, router) = &mut self.enter(store, now);
        router.attributes.record(router.site.capacity_mut(), &cx.settings.addresses, name, reading);
        router.advertise_labels(cx);
    }

    /// Withdraws the labels of a monitor that is no longer run.
    pub fn forget_monitor(&mut self, store: &mut Store, now: Time, name: &str) {
        let (cx, router) = &mut self.enter(store, now);
        router.attributes.withdraw(router.site.capacity_mut(), name);
        router.advertise_labels(cx);
    }

    /// How each monitor that has run is doing.
    pub fn monitors(&self) -> &BTreeMap<String, MonitorHealth> {
        &self.router.attributes.0
    }

    /// Signs a species, and leaves it for the Nest to release. What comes of it appears in
    /// [`OwnReleases`](smartgrid_datastore::meet::scripted::OwnReleases), under the stamp.
    pub fn release(
        &mut self,
        store: &mut Store,
        now: Time,
        source: String,
        arguments: BTreeMap<String, String>,
        Terms { budget, lifetime }: Terms,
    ) -> Stamp {
        let stamp = self.enter(store, now).0.stamp();
        let site = &self.settings;
        let signer = site.credentials.clone();
        let release = Release { signer, stamp, source, arguments, budget, lifetime };
        store.set::<Releases>(stamp, site.key.sign(release));
        stamp
    }
}
