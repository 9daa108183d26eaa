//! Which objects have been pulled or checked, and for which job.

use std::collections::BTreeSet;

use smartgrid_proto::{JobId, Object};

/// At least this many recently used files are remembered, and at most twice as many. To forget one
/// only means checking it again.
const GENERATION: usize = 32 << 10;

#[derive(Debug, Default)]
pub(super) struct Verified {
    recent: BTreeSet<(JobId, Object)>,
    older: BTreeSet<(JobId, Object)>,
}

impl Verified {
    /// Asking counts as a use, so that a sweep's outputs do not push out its inputs.
    pub(super) fn contains(&mut self, job: JobId, object: Object) -> bool {
        if self.older.remove(&(job, object)) {
            self.insert(job, object);
        }
        self.recent.contains(&(job, object))
    }

    pub(super) fn insert(&mut self, job: JobId, object: Object) {
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert((job, object));
    }
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::{Blob, HomeTag};

    use super::*;

    #[test]
    fn a_file_in_use_is_remembered_while_the_others_are_forgotten() {
        let job = |number| JobId { home: HomeTag([1; 5]), number };
        let (mut verified, object) = (Verified::default(), Blob::of(b"").into());
        for number in 0..3 * GENERATION as u64 {
            verified.insert(job(number), object);
            assert!(verified.contains(job(0), object));
        }
        assert!(!verified.contains(job(1), object));
        assert!(verified.recent.len() + verified.older.len() <= 2 * GENERATION);
    }
}
