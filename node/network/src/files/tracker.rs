//! Which sites have a home's files, so that the home can send those who ask to them.

use std::collections::BTreeMap;

use smartgrid_proto::{Blob, Hash, SiteId, Size};

/// A smaller file is as quickly sent as its referral.
const WORTH_A_REFERRAL: Size = Size(16 << 10);
/// At least this many recently used files are remembered, and at most twice as many.
const GENERATION: usize = 64 << 10;
/// The most holders of one file that are remembered.
const MAX_HOLDERS: usize = 64;
/// A holder is named this often before the next one is, so a file spreads along a binary tree.
const FAN_OUT: u32 = 2;

/// The sites that have a file or are getting it, the earliest first, each with its referrals.
type Holders = Vec<(SiteId, u32)>;

#[derive(Debug, Default)]
pub(super) struct Tracker {
    recent: BTreeMap<Hash, Holders>,
    older: BTreeMap<Hash, Holders>,
}

impl Tracker {
    /// Notes that a site has a file or is getting it. Returns all that do, and its place among them.
    pub(super) fn note(&mut self, blob: Blob, site: SiteId) -> Option<(&mut Holders, usize)> {
        if blob.size < WORTH_A_REFERRAL {
            return None;
        }
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        let older = || self.older.remove(&blob.hash).unwrap_or_default();
        let holders = self.recent.entry(blob.hash).or_insert_with(older);
        let place = holders.iter().position(|it| it.0 == site).unwrap_or_else(|| {
            holders.drain(..holders.len().saturating_sub(MAX_HOLDERS - 1));
            holders.push((site, 0));
            holders.len() - 1
        });
        Some((holders, place))
    }

    /// The site that one which asks for a file is to get it from, and whether it may wait for that
    /// site's own download. It may only for an earlier one, so no two wait for each other.
    pub(super) fn refer(
        &mut self,
        blob: Blob,
        asker: SiteId,
        is_fit: impl Fn(SiteId) -> bool,
    ) -> Option<(SiteId, bool)> {
        let (holders, place) = self.note(blob, asker)?;
        let others = holders.iter_mut().enumerate().filter(|(at, it)| *at != place && is_fit(it.0));
        let (at, (site, referrals)) =
            others.min_by_key(|(at, it)| (*at > place, it.1 / FAN_OUT))?;
        *referrals += 1;
        Some((*site, at < place))
    }
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::PublicKey;

    use super::*;

    const BLOB: Blob = Blob { hash: Hash([1; 32]), size: Size(1 << 30) };

    fn refer(tracker: &mut Tracker, asker: u8, avoided: &[u8]) -> Option<(u8, bool)> {
        let is_fit = |SiteId(PublicKey(key))| !avoided.contains(&key[0]);
        let referred = tracker.refer(BLOB, SiteId(PublicKey([asker; 32])), is_fit);
        referred.map(|(SiteId(PublicKey(key)), may_wait)| (key[0], may_wait))
    }

    #[test]
    fn only_the_first_site_gets_a_file_from_its_home() {
        let mut tracker = Tracker::default();
        let sources = Vec::from_iter((1..=8).map(|site| refer(&mut tracker, site, &[])));
        assert_eq!(sources[0], None);
        assert_eq!(sources[1..], [1, 1, 2, 2, 3, 3, 4].map(|site| Some((site, true))));
    }

    #[test]
    fn when_the_first_dies_the_second_takes_its_place_and_waits_for_nobody() {
        let mut tracker = Tracker::default();
        (1..=3).for_each(|site| _ = refer(&mut tracker, site, &[]));
        assert_eq!(refer(&mut tracker, 3, &[1]), Some((2, true)));
        assert_eq!(refer(&mut tracker, 2, &[1]), Some((3, false)));
        assert_eq!(refer(&mut tracker, 2, &[1, 3]), None);
    }
}
