//! Keeping this site's advert true, without flooding the community.

use std::time::Duration;

use smartgrid_datastore::meet::OwnAdvert;
use smartgrid_proto::{Advert, Load, SiteId, Time};

use crate::alarms::Alarm;
use crate::context::Context;

/// A change must last so long to be advertised, so a quick task costs no advert.
const SETTLE: Duration = Duration::from_millis(50);
/// The shortest time between two adverts.
const PERIOD: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Advertiser {
    pub(crate) relays: Vec<SiteId>,
    not_before: Time,
}

impl Advertiser {
    /// Something has happened that may have changed the advert.
    pub(crate) fn stir(&self, cx: &mut Context) {
        cx.ring_by(Alarm::Advert, self.not_before.max(cx.now + SETTLE));
    }

    /// Signs a new advert, unless the current one says much the same.
    pub(crate) fn publish(&mut self, cx: &mut Context, load: Load) {
        let current = cx.store.row::<OwnAdvert>(&());
        if current.is_some_and(|advert| advert.relays == self.relays && alike(advert.load, load)) {
            return;
        }
        let version = cx.stamp();
        let site = cx.settings();
        let advert = site.key.sign(Advert {
            credentials: site.credentials.clone(),
            version,
            addresses: site.addresses.clone(),
            relays: self.relays.clone(),
            capacity: site.capacity.clone(),
            load,
        });
        cx.store.set::<OwnAdvert>((), advert);
        self.not_before = cx.now + PERIOD;
    }
}

/// The wait is an estimate. It matters only at a full site, and only when it has doubled or halved.
fn alike(old: Load, new: Load) -> bool {
    let [short, long] =
        [old.wait.min(new.wait), old.wait.max(new.wait)].map(|wait| wait.duration());
    Load { wait: new.wait, ..old } == new && (new.free_cores > 0 || long <= short * 2 + PERIOD)
}
