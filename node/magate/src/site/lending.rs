//! Whether a site lends its cores now, and whom its owner keeps out.

use std::collections::BTreeMap;

use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{JobId, NotLending, Timestamp};

table! {
    Evictions: () => Evicted, in Evictions;
}

/// The jobs that the owner has evicted, each until some time or for good. `None` is all guests.
pub type Evicted = BTreeMap<Option<JobId>, Option<Timestamp>>;

#[derive(Debug, Default)]
pub(crate) struct Lending {
    evicted: Evicted,
    /// What the site's hours, and the use of its machine, say.
    pub(crate) by_policy: Option<NotLending>,
}

impl Lending {
    pub(crate) fn recover(store: &Store) -> Result<Self> {
        Ok(Self { evicted: store.get::<Evictions>(&())?.unwrap_or_default(), by_policy: None })
    }

    pub(crate) fn evicted(&self) -> &Evicted {
        &self.evicted
    }

    /// Says whether that has changed anything.
    pub(crate) fn change(&mut self, store: &mut Store, change: impl FnOnce(&mut Evicted)) -> bool {
        let before = self.evicted.clone();
        change(&mut self.evicted);
        let has_changed = self.evicted != before;
        if has_changed {
            store.put::<Evictions>(&(), &self.evicted);
        }
        has_changed
    }

    /// Why no guest is welcome.
    pub(crate) fn closure(&self) -> Option<NotLending> {
        self.evicted.contains_key(&None).then_some(NotLending::Evicted).or(self.by_policy)
    }

    /// Why a guest's job is not.
    pub(crate) fn refusal(&self, job: JobId) -> Option<NotLending> {
        self.evicted.contains_key(&Some(job)).then_some(NotLending::Evicted).or(self.closure())
    }
}
