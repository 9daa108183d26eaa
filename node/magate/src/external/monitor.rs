//! Resource monitoring: what the Nest learns of other sites, and whom it is to watch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, Search, Searches, Sites, Watched};
use smartgrid_datastore::{Changes, Store, Trigger};
use smartgrid_proto::{Advert, HomeTag, Query, Signed, SiteId, Time};

use crate::alarms::Alarm;
use crate::context::Context;

/// The watch list follows the work with this delay, so a quick task costs no probe.
const WATCH_DELAY: Duration = Duration::from_secs(1);
/// A job's home is sought for so long after someone has asked for it.
const LOOKUP: Duration = Duration::from_secs(10);
const MAX_LOOKUPS: usize = 256;

#[derive(Debug)]
pub(crate) struct Monitor {
    trigger: Trigger<Sites>,
    /// The boot of each site that is up.
    up: BTreeMap<SiteId, u32>,
    /// Until when each home is sought.
    lookups: BTreeMap<HomeTag, Time>,
}

/// A change in what is known of a site.
pub(crate) struct News {
    pub(crate) site: SiteId,
    /// `None` if the Nest has dropped the site.
    pub(crate) advert: Option<Signed<Advert>>,
    /// Whether it has come up, gone down or restarted.
    pub(crate) turned: bool,
}

impl Monitor {
    pub(crate) fn new(store: &mut Store) -> Self {
        Self { trigger: store.watch(), up: BTreeMap::new(), lookups: BTreeMap::new() }
    }

    pub(crate) fn news(&mut self, store: &mut Store) -> Vec<News> {
        let changed: BTreeSet<SiteId> = match store.changes(&self.trigger) {
            None => return Vec::new(),
            Some(Changes::Rows(sites)) => sites,
            Some(Changes::Rescan) => {
                store.rows::<Sites>().map(|(site, _)| site).chain(self.up.keys()).copied().collect()
            }
        };
        let news = |site: SiteId| {
            let row = store.row::<Sites>(&site);
            let boot =
                row.filter(|row| row.liveness == Liveness::Up).map(|row| row.advert.version.boot);
            let before = match boot {
                Some(boot) => self.up.insert(site, boot),
                None => self.up.remove(&site),
            };
            News { site, advert: row.map(|row| row.advert.clone()), turned: before != boot }
        };
        changed.into_iter().map(news).collect()
    }

    /// Something has happened that may have changed whom to watch.
    pub(crate) fn stir(&self, cx: &mut Context) {
        cx.ring_within(Alarm::Watchlist, WATCH_DELAY);
    }

    /// Has the Nest seek a job's home for a while.
    pub(crate) fn look_up(&mut self, cx: &mut Context, home: HomeTag) {
        if self.lookups.len() < MAX_LOOKUPS && self.lookups.insert(home, cx.now + LOOKUP).is_none()
        {
            cx.store.set::<Searches>(Query::Site(home), Search::default());
            cx.ring_within(Alarm::Watchlist, LOOKUP);
        }
    }

    /// Has the Nest watch just these sites, and stop the lookups that are over.
    pub(crate) fn watch(&mut self, cx: &mut Context, mut sites: BTreeSet<SiteId>) {
        sites.remove(&cx.me());
        let watched: BTreeSet<SiteId> =
            cx.store.rows::<Watched>().map(|(&site, ())| site).collect();
        watched.difference(&sites).for_each(|site| cx.store.unset::<Watched>(site));
        sites.difference(&watched).for_each(|&site| cx.store.set::<Watched>(site, ()));
        self.lookups.retain(|&home, &mut until| {
            if until > cx.now {
                cx.ring_by(Alarm::Watchlist, until);
            } else {
                cx.store.unset::<Searches>(&Query::Site(home));
            }
            until > cx.now
        });
    }
}
