//! Resource monitoring: what the Nest learns of other sites.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, Search, Searches, Site, Sites};
use smartgrid_datastore::{Changes, Store, Trigger};
use smartgrid_proto::{Advert, HomeTag, Query, Signed, SiteId};

use crate::context::Context;
use crate::timers::Timer;

/// How long a job's home is sought after someone has asked for it.
const LOOKUP: Duration = Duration::from_secs(10);
const MAX_LOOKUPS: usize = 256;

#[derive(Debug)]
pub(crate) struct Monitor {
    trigger: Trigger<Sites>,
    /// Each known site's boot, if it is up.
    known: BTreeMap<SiteId, Option<u32>>,
    lookups: BTreeSet<HomeTag>,
    keeper_lookups: BTreeSet<HomeTag>,
}

/// A change in what is known of a site.
pub(crate) enum News {
    /// It is newly known, and up.
    Appeared(Signed<Advert>),
    /// It was up and still is, with this advert.
    Advertised(Signed<Advert>),
    /// It was down or has restarted, and is up.
    Returned,
    /// It is down.
    Fell,
    /// The Nest has dropped it, to make room.
    Vanished,
}

impl Monitor {
    pub(crate) fn new(store: &mut Store) -> Self {
        let (lookups, keeper_lookups) = Default::default();
        Self { trigger: store.watch(), known: BTreeMap::new(), lookups, keeper_lookups }
    }

    pub(crate) fn news(&mut self, store: &mut Store) -> Vec<(SiteId, News)> {
        let changed: BTreeSet<SiteId> = match store.changes(&self.trigger) {
            None => return Vec::new(),
            Some(Changes::Rows(sites)) => sites,
            Some(Changes::Rescan) => {
                let listed = store.rows::<Sites>().map(|(site, _)| site);
                listed.chain(self.known.keys()).copied().collect()
            }
        };
        let news = |site| Some((site, self.compare(site, store.row::<Sites>(&site))?));
        changed.into_iter().filter_map(news).collect()
    }

    fn compare(&mut self, site: SiteId, row: Option<&Site>) -> Option<News> {
        let Some(Site { advert, liveness }) = row else {
            return self.known.remove(&site).map(|_| News::Vanished);
        };
        let boot = (*liveness == Liveness::Up).then_some(advert.version.boot);
        match (self.known.insert(site, boot), boot) {
            (None, Some(_)) => Some(News::Appeared(advert.clone())),
            (Some(before), Some(_)) if before == boot => Some(News::Advertised(advert.clone())),
            (Some(_), Some(_)) => Some(News::Returned),
            (Some(Some(_)), None) => Some(News::Fell),
            // Until it first answers, a site that is merely rumoured counts as unknown.
            (None, None) => self.known.remove(&site).and(None),
            (Some(None), None) => None,
        }
    }

    /// Has the Nest seek a job's home for a while.
    pub(crate) fn look_up(&mut self, cx: &mut Context, home: HomeTag) {
        if self.lookups.len() < MAX_LOOKUPS && self.lookups.insert(home) {
            cx.store.set::<Searches>(Query::Site(home), Search::default());
            cx.wake_within(Timer::Lookup(home), LOOKUP);
        }
    }

    /// Has the Nest seek the keepers of a site's jobs. Each call seeks beyond those already known.
    pub(crate) fn look_up_keepers(&mut self, cx: &mut Context, origin: HomeTag) {
        let query = Query::KeeperFor(origin);
        let round = cx.store.row::<Searches>(&query).map(|search| search.round + 1);
        if round.is_some() || self.keeper_lookups.len() < MAX_LOOKUPS {
            self.keeper_lookups.insert(origin);
            cx.store.set::<Searches>(query, Search { round: round.unwrap_or(1) });
            cx.wake_within(Timer::KeeperLookup(origin), LOOKUP);
        }
    }

    pub(crate) fn end_keeper_lookup(&mut self, cx: &mut Context, origin: HomeTag) {
        self.keeper_lookups.remove(&origin);
        cx.store.unset::<Searches>(&Query::KeeperFor(origin));
    }

    pub(crate) fn end_lookup(&mut self, cx: &mut Context, home: HomeTag) {
        self.lookups.remove(&home);
        cx.store.unset::<Searches>(&Query::Site(home));
    }
}
