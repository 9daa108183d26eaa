//! Which files have been checked against their hash, and for which job.

use std::collections::BTreeSet;

use smartgrid_proto::{Hash, JobId};

/// At least this many recently used files are remembered, and at most twice as many. To forget one
/// only means hashing it again.
const GENERATION: usize = 32 << 10;

#[derive(Debug, Default)]
pub(super) struct Verified {
    recent: BTreeSet<(JobId, Hash)>,
    older: BTreeSet<(JobId, Hash)>,
}

impl Verified {
    /// Asking counts as a use, so that a sweep's outputs do not push out its inputs.
    pub(super) fn contains(&mut self, job: JobId, hash: Hash) -> bool {
        if self.older.remove(&(job, hash)) {
            self.insert(job, hash);
        }
        self.recent.contains(&(job, hash))
    }

    pub(super) fn insert(&mut self, job: JobId, hash: Hash) {
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert((job, hash));
    }
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::HomeTag;

    use super::*;

    #[test]
    fn a_file_in_use_is_remembered_while_the_others_are_forgotten() {
        let job = |number| JobId { home: HomeTag([1; 5]), number };
        let (mut verified, hash) = (Verified::default(), Hash([1; 32]));
        for number in 0..3 * GENERATION as u64 {
            verified.insert(job(number), hash);
            assert!(verified.contains(job(0), hash));
        }
        assert!(!verified.contains(job(1), hash));
        assert!(verified.recent.len() + verified.older.len() <= 2 * GENERATION);
    }
}
