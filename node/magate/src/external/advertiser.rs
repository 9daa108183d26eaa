//! Keeping this site's advert true, without flooding the community.

use std::time::Duration;

use smartgrid_datastore::meet::OwnAdvert;
use smartgrid_proto::{Address, Advert, Capacity, Load, SiteId, Time};

use super::is_small_community;
use crate::context::Context;
use crate::timers::Timer;

/// How long a change must last to be advertised, so that a quick task costs no advert.
const SETTLE: Duration = Duration::from_millis(50);
/// The shortest time between two adverts.
const PERIOD: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Advertiser {
    pub(crate) relays: Vec<SiteId>,
    pub(crate) moved_to: Option<Vec<Address>>,
    not_before: Time,
}

impl Advertiser {
    /// Something has happened that may have changed the advert.
    pub(crate) fn mark_dirty(&self, cx: &mut Context) {
        cx.wake_by(Timer::Advert, self.not_before.max(cx.now + SETTLE));
    }

    /// Signs a new advert, unless the current one says much the same.
    pub(crate) fn publish(&mut self, cx: &mut Context, capacity: &Capacity, load: Load) {
        let current = cx.store.row::<OwnAdvert>(&());
        // People look at a small community's every change of load. In a large one it is enough to
        // tell when what is free has halved or doubled.
        let is_exact = is_small_community(cx.store);
        let site = cx.settings;
        let addresses = self.moved_to.as_ref().unwrap_or(&site.addresses);
        if current.is_some_and(|advert| {
            (&advert.addresses, &advert.relays) == (addresses, &self.relays)
                && advert.capacity == *capacity
                && alike(advert.load, load, is_exact)
        }) {
            return;
        }
        let version = cx.stamp();
        let advert = site.key.sign(Advert {
            credentials: site.credentials.clone(),
            version,
            addresses: addresses.clone(),
            relays: self.relays.clone(),
            capacity: capacity.clone(),
            load,
        });
        cx.store.set::<OwnAdvert>((), advert);
        self.not_before = cx.now + PERIOD;
    }
}

/// Whether two loads would have a home decide alike.
fn alike(old: Load, new: Load, is_exact: bool) -> bool {
    let within_double = |a: u64, b: u64| a.max(b) < 2 * a.min(b) || a == b;
    let same_room = if is_exact {
        Load { wait: new.wait, ..old } == new
    } else {
        within_double(old.free_cores.into(), new.free_cores.into())
            && within_double(old.free_gpus.into(), new.free_gpus.into())
            && within_double(old.free_memory.0, new.free_memory.0)
    };
    // The wait is an estimate, and matters only at a full site.
    let seconds = |load: Load| load.wait.duration().as_secs() + 1;
    same_room && (new.free_cores > 0 || within_double(seconds(old), seconds(new)))
}
