//! Going through a home's jobs, newest first, a page at a time.

use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::{Hash, HomeTag, JobId};

use super::records::OpenJobs;
use super::{Kernel, Status};
use crate::UserName;

table! {
    /// By the hash of the user's name, and the job's number.
    UserJobs: (Hash, u64) => (), in UserJobs;
}

/// The sets of jobs that can be listed without reading any other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Among {
    /// All that this node has accepted, and still keeps.
    All,
    /// Those that have not ended.
    Open,
    /// Those that one user has submitted.
    User(UserName),
}

pub(super) fn list(store: &mut Store, job: &Status) {
    if let Some(user) = &job.user {
        store.put::<UserJobs>(&(user.name.hash(), job.id.number), &());
    }
}

pub(super) fn unlist(store: &mut Store, job: &Status, home: HomeTag) {
    if let Some(user) = job.user_at(home) {
        store.delete::<UserJobs>(&(user.hash(), job.id.number));
    }
}

impl Kernel {
    /// The newest `limit` jobs of a set with a number below `before`, oldest first.
    pub(crate) fn statuses_among(
        &self,
        store: &Store,
        among: &Among,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Status>, StoreError> {
        let id = |number: u64| JobId { home: self.home, number };
        let ids = match among {
            Among::All => return self.statuses(store, before, limit),
            Among::Open => {
                let rows = store.scan_back::<OpenJobs>(id(0)..id(before), limit)?;
                Vec::from_iter(rows.into_iter().map(|(id, ())| id))
            }
            Among::User(user) => {
                let user = user.hash();
                let rows = store.scan_back::<UserJobs>((user, 0)..(user, before), limit)?;
                Vec::from_iter(rows.into_iter().map(|((_, number), ())| id(number)))
            }
        };
        ids.into_iter().filter_map(|id| self.status(store, id).transpose()).collect()
    }
}
