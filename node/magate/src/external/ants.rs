//! Scripted ants: releasing them, and acting on what they tell.

use std::collections::BTreeMap;

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::scripted::{Leads, Releases};
use smartgrid_datastore::meet::{Hints, OwnAdvert};
use smartgrid_proto::wire::v1::scripted::Release;
use smartgrid_proto::{Stamp, Time};
use smartgrid_script::Terms;

use crate::MaGate;
use crate::context::Context;
use crate::magate::Parts;

impl MaGate {
    /// Signs a species, and leaves it for the Nest to release. What comes of it appears in
    /// [`Expeditions`](smartgrid_datastore::meet::scripted::Expeditions), under the stamp.
    pub fn release(
        &mut self,
        store: &mut Store,
        now: Time,
        source: String,
        arguments: BTreeMap<String, String>,
        Terms { budget, lifetime }: Terms,
    ) -> Stamp {
        let stamp = self.shared.context(store, now).stamp();
        let site = &self.shared.settings;
        let signer = site.credentials.clone();
        let release = Release { signer, stamp, source, arguments, budget, lifetime };
        store.set::<Releases>(stamp, site.key.sign(release));
        stamp
    }
}

impl Parts {
    /// Follows up the sites that ants have told of, wherever one of the two has work and the
    /// other room. The Nest then confirms such a site, which so hears of this one as well.
    pub(crate) fn follow_leads(&mut self, cx: &mut Context) {
        if cx.store.changes(&self.leads).is_none() {
            return;
        }
        for lead in Vec::from_iter(cx.store.rows::<Leads>().map(|(_, advert)| advert.clone())) {
            cx.store.unset::<Leads>(&lead.site());
            self.host.refer(cx, &lead);
            let is_idle = cx.store.row::<OwnAdvert>(&()).is_some_and(|it| it.load.free_cores > 0);
            let could_help = is_idle && lead.load.free_cores == 0;
            if could_help || self.broker.could_use(cx.now, &lead) {
                cx.store.set::<Hints>(lead.site(), lead);
            }
        }
    }
}
