//! When to search, and how widely.

use std::collections::BTreeMap;

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Search, Searches};
use smartgrid_proto::message::NestMessage;
use smartgrid_proto::{Query, Time};

use crate::Nest;

/// The most searches pursued at once.
const MAX_SEARCHES: usize = 1024;
/// The walkers after which a node starts no further attempt in the same round.
const WALKERS_A_ROUND: usize = 16;
/// The most rounds between two attempts.
const LONGEST_PAUSE: u32 = 512;
/// The attempt that first floods.
const FIRST_FLOOD: u32 = 4;
/// The attempts from one flood to the next: hours, at the longest pause.
const FLOOD_EVERY: u32 = 32;
/// The fewest rounds between two floods of one node, whatever it seeks.
const FLOOD_PAUSE: u32 = 60;
/// The rounds for which a site's own word needs no confirming.
const CONFIRMED: u32 = 3;

/// The progress of one search.
#[derive(Default)]
pub(super) struct SearchProgress {
    /// The MaGate's latest round that an attempt has served.
    served: u32,
    /// The attempts since it was last answered.
    attempts: u32,
    attempted: Option<Time>,
    was_answered: bool,
}

impl Nest {
    pub(crate) fn advance_searches(&mut self, store: &Store) {
        let lost = self.watched.iter().filter(|&&site| !self.directory.is_up(site));
        let lost = lost.map(|site| (Query::Site(site.tag()), Search::default()));
        let asked = store.rows::<Searches>().map(|(query, search)| (query.clone(), *search));
        let wanted: BTreeMap<_, _> = lost.chain(asked).take(MAX_SEARCHES).collect();

        let mut old = std::mem::take(&mut self.discovery.searches);
        for (query, search) in wanted {
            let mut progress = old.remove(&query).unwrap_or_default();
            self.advance_search(&query, search, &mut progress);
            self.discovery.searches.insert(query, progress);
        }
    }

    fn advance_search(&mut self, query: &Query, search: Search, progress: &mut SearchProgress) {
        let is_answered = self.directory.matching(query).next().is_some();
        if is_answered && !progress.was_answered {
            progress.attempts = 0;
            self.confirm_cached(query);
        }
        progress.was_answered = is_answered;
        // The row may have been deleted and written afresh since the last look.
        progress.served = progress.served.min(search.round);

        let pause = if search.round > progress.served {
            1
        } else if is_answered || (matches!(query, Query::Free(_)) && progress.attempted.is_some()) {
            // Room that comes free is advertised, so only the MaGate has it sought again.
            return;
        } else {
            2u32.saturating_pow(progress.attempts).min(LONGEST_PAUSE)
        };
        let is_pointless = match query {
            // Every change of load comes here by itself.
            Query::Free(_) | Query::KeeperFor(_) => self.directory.is_small(),
            Query::Site(tag) => is_answered || *tag == self.id.tag(),
            Query::Capable(_) => false,
        };
        if is_pointless
            || self.is_recent(progress.attempted, pause)
            || self.links.degree() == 0
            || self.discovery.walkers >= WALKERS_A_ROUND
        {
            return;
        }
        self.attempt(query, progress.attempts, search.round, is_answered);
        progress.served = search.round;
        progress.attempts = progress.attempts.saturating_add(1);
        progress.attempted = Some(self.now);
    }

    fn attempt(&mut self, query: &Query, attempts: u32, round: u32, is_answered: bool) {
        // In a busy community nothing is free for hours, and a wider search cannot change that.
        let is_for_room = matches!(query, Query::Free(_));
        let is_flood_due = attempts % FLOOD_EVERY == FIRST_FLOOD
            && !(is_for_room || is_answered || self.is_recent(self.discovery.flooded, FLOOD_PAUSE));
        if is_flood_due {
            tracing::debug!(?query, "flooding");
            self.discovery.flooded = Some(self.now);
            self.flood(query);
        }
        // Once the widest search has failed, it is enough to look in now and then.
        let widening = if attempts > FIRST_FLOOD { 1 } else { attempts.max(round) };
        let walkers = 1 << widening.min(if is_for_room { 1 } else { 3 });
        self.discovery.walkers += walkers;
        (0..walkers).for_each(|_| self.send_walker(query));
    }

    fn confirm_cached(&mut self, query: &Query) {
        let mut hits: Vec<_> =
            self.directory.matching(query).map(|(site, hit)| (hit.seen, hit.heard, site)).collect();
        hits.sort_unstable();
        for (_, heard, site) in hits.into_iter().rev().take(NestMessage::MAX_FOUND) {
            if !self.directory.is_small() && !self.is_recent(heard, CONFIRMED) {
                self.probe(site);
            }
        }
    }
}
