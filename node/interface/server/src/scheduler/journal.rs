//! Which jobs have changed lately, and in what order, for the event stream to resume from.
//!
//! It holds only each job's latest change, so a sweep of any size is one entry. It is kept while
//! somebody listens and for a while after, and is otherwise empty.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use smartgrid_proto::JobId;

/// The most jobs that are remembered.
const CAPACITY: usize = 10_000;
/// How long the journal is kept after its last reading, for a listener who may come back.
const LINGER: Duration = Duration::from_secs(300);

/// Counts the changes since the node started.
pub(crate) type JournalPosition = u64;

#[derive(Debug, Default)]
pub(crate) struct Journal {
    jobs: BTreeMap<JournalPosition, JobId>,
    positions: BTreeMap<JobId, JournalPosition>,
    latest: JournalPosition,
    /// The latest change that has been forgotten.
    forgotten: JournalPosition,
    kept_until: Option<Instant>,
}

impl Journal {
    pub(crate) fn note(&mut self, job: JobId, now: Instant) {
        self.latest += 1;
        if self.kept_until.is_none_or(|end| now > end) {
            *self = Self { latest: self.latest, forgotten: self.latest, ..Self::default() };
            return;
        }
        if let Some(earlier) = self.positions.insert(job, self.latest) {
            self.jobs.remove(&earlier);
        }
        self.jobs.insert(self.latest, job);
        if self.jobs.len() > CAPACITY
            && let Some((position, oldest)) = self.jobs.pop_first()
        {
            self.positions.remove(&oldest);
            self.forgotten = position;
        }
    }

    /// Where a listener begins who wants to hear only of what is to come.
    pub(crate) fn end(&mut self, now: Instant) -> JournalPosition {
        self.kept_until = Some(now + LINGER);
        self.latest
    }

    /// The first jobs that have changed after a position, unless some have been forgotten.
    pub(crate) fn after(
        &mut self,
        position: JournalPosition,
        limit: usize,
        now: Instant,
    ) -> Option<Vec<(JournalPosition, JobId)>> {
        (self.forgotten..=self.end(now)).contains(&position).then(|| {
            self.jobs.range(position + 1..).take(limit).map(|(&at, &job)| (at, job)).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::HomeTag;

    use super::*;

    fn job(number: u64) -> JobId {
        JobId { home: HomeTag([0; 5]), number }
    }

    #[test]
    fn a_job_is_listed_once_at_its_latest_change() {
        let (mut journal, now) = (Journal::default(), Instant::now());
        let start = journal.end(now);
        [1, 2, 1, 1].into_iter().for_each(|number| journal.note(job(number), now));
        assert_eq!(journal.after(start, 10, now), Some(vec![(2, job(2)), (4, job(1))]));
        assert_eq!(journal.after(4, 10, now), Some(vec![]));
        assert_eq!(journal.after(5, 10, now), None);
    }

    #[test]
    fn a_listener_who_has_missed_too_many_jobs_is_told() {
        let (mut journal, now) = (Journal::default(), Instant::now());
        let start = journal.end(now);
        (0..=CAPACITY as u64).for_each(|number| journal.note(job(number), now));
        assert_eq!(journal.after(start, 1, now), None);
        assert_eq!(journal.after(start + 1, 1, now), Some(vec![(2, job(1))]));
    }

    #[test]
    fn nothing_is_kept_long_after_the_last_listener() {
        let (mut journal, now) = (Journal::default(), Instant::now());
        let start = journal.end(now);
        journal.note(job(1), now + LINGER);
        assert_eq!(journal.jobs.len(), 1);
        journal.note(job(2), now + LINGER * 2);
        assert!(journal.jobs.is_empty());
        assert_eq!(journal.after(start, 10, now + LINGER * 2), None);
    }
}
