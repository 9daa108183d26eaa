//! Whose work a site treats as its own.

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::Sites;
use smartgrid_proto::{JobId, Membership, SiteId};

use crate::Settings;

impl Settings {
    /// Whether a site is this one, or is known to be in its group.
    pub(crate) fn is_ours(&self, store: &Store, site: SiteId) -> bool {
        let is_in = |ours: &Membership| {
            let known = store.row::<Sites>(&site);
            known.is_some_and(|it| it.advert.capacity.group() == Some(ours.group()))
        };
        site == self.id() || self.policy.membership.as_ref().is_some_and(is_in)
    }

    /// Whether a job that a home runs at this site is the work of others. Its home may have taken
    /// it over from them.
    pub(crate) fn is_guest(&self, store: &Store, home: SiteId, job: JobId) -> bool {
        let is_origin = |site: SiteId| site.tag() == job.home && self.is_ours(store, site);
        let known = store.rows::<Sites>().map(|(&site, _)| site);
        !self.is_ours(store, home) || ![home, self.id()].into_iter().chain(known).any(is_origin)
    }
}
