//! The matchmaker: which sites to ask, and in what order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smartgrid_datastore::meet::Sites;
use smartgrid_proto::{Load, Needs, Object, SiteId, Size, Stamp, Time};

use crate::context::Context;
use crate::external::{self, Candidate};

/// How long the load in a site's answer is trusted. A site that was full only for a moment signs
/// no new advert when it is free again.
const LOAD_TRUSTED_FOR: Duration = Duration::from_secs(120);

/// A file of this size is worth a detour to a site that has it.
const LARGE: Size = Size(8 << 20);
/// How many large files are remembered, with the sites that have them.
const MAX_LARGE_FILES: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Matchmaker {
    /// What each known site last said of its load in an answer. In a large community that is
    /// often newer than the advert that ants have brought.
    reported_loads: BTreeMap<SiteId, (Stamp, Load, Time)>,
    /// The sites that have been sent each large file, or have made it.
    holders: BTreeMap<Object, BTreeSet<SiteId>>,
    files_by_age: VecDeque<Object>,
}

impl Matchmaker {
    /// `as_of` is comparable with the versions of that site's adverts.
    pub(crate) fn note_load(&mut self, cx: &Context, site: SiteId, as_of: Stamp, load: Load) {
        if cx.store.row::<Sites>(&site).is_some() {
            self.reported_loads.insert(site, (as_of, load, cx.now + LOAD_TRUSTED_FOR));
        }
    }

    pub(crate) fn forget(&mut self, site: SiteId) {
        self.reported_loads.remove(&site);
    }

    /// Notes that another site has these files.
    pub(crate) fn note_files(&mut self, site: SiteId, objects: impl Iterator<Item = Object>) {
        for object in objects.filter(|object| object.size() >= LARGE) {
            let holders = self.holders.entry(object).or_default();
            self.files_by_age.extend(holders.is_empty().then_some(object));
            holders.insert(site);
            if self.files_by_age.len() > MAX_LARGE_FILES {
                self.files_by_age.pop_front().and_then(|oldest| self.holders.remove(&oldest));
            }
        }
    }

    pub(crate) fn knows_of_files(&self) -> bool {
        !self.holders.is_empty()
    }

    /// The sites to ask, by their adverts and by what this home knows beyond those.
    pub(crate) fn candidates(
        &self,
        cx: &mut Context,
        needs: &Needs,
        inputs: &[Object],
        admits: impl Fn(SiteId) -> bool,
    ) -> Vec<Candidate> {
        let mut held: BTreeMap<SiteId, u64> = BTreeMap::new();
        for (object, holders) in
            inputs.iter().filter_map(|object| self.holders.get_key_value(object))
        {
            holders.iter().for_each(|&site| *held.entry(site).or_default() += object.size().0);
        }
        let now = cx.now;
        external::candidates(cx, needs, admits, |advert| {
            let load = match self.reported_loads.get(&advert.site()) {
                Some(&(as_of, load, until)) if as_of > advert.version && now < until => load,
                _ => advert.load,
            };
            (load, held.get(&advert.site()).copied().unwrap_or(0))
        })
    }
}
