//! How long leftover processes may go on.

use std::time::{Duration, Instant};

/// They are killed after this long without any work...
pub(super) const QUIET: Duration = Duration::from_secs(5);
/// ...and after this long in any case.
const LONGEST: Duration = Duration::from_secs(30);
/// The same for those that write an output. Killing them fails the task, so they get longer.
const QUIET_WRITING: Duration = Duration::from_secs(15);
const LONGEST_WRITING: Duration = Duration::from_secs(300);

/// What they were seen to do at one look.
#[derive(Clone, Copy)]
pub(super) struct Activity {
    /// They compute, wait for a disk, or have added to a log or an output.
    pub works: bool,
    /// They hold an output open, have changed one, or are at work on what a pipe gave them.
    pub writes: bool,
}

pub(super) struct Timeout {
    began: Instant,
    last_worked: Instant,
    last_wrote: Option<Instant>,
}

impl Timeout {
    pub(super) fn new(began: Instant) -> Self {
        Self { began, last_worked: began, last_wrote: None }
    }

    pub(super) fn has_run_out(&mut self, now: Instant, activity: Activity) -> bool {
        if activity.works {
            self.last_worked = now;
        }
        if activity.writes {
            self.last_wrote = Some(now);
        }
        let (quiet, longest) = match self.last_wrote {
            Some(at) if now - at < QUIET => (QUIET_WRITING, LONGEST_WRITING),
            _ => (QUIET, LONGEST),
        };
        now - self.last_worked >= quiet || now - self.began >= longest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which processes are killed that work and write until these seconds.
    fn killed_at(works_until: u64, writes_until: u64) -> Option<u64> {
        let began = Instant::now();
        let mut timeout = Timeout::new(began);
        (1..1000).find(|&second| {
            let activity =
                Activity { works: second <= works_until, writes: second <= writes_until };
            timeout.has_run_out(began + Duration::from_secs(second), activity)
        })
    }

    #[test]
    fn what_writes_no_output_does_not_hold_the_slot_for_long() {
        assert_eq!([killed_at(0, 0), killed_at(u64::MAX, 0)], [Some(5), Some(30)]);
    }

    #[test]
    fn a_writer_goes_on_while_it_makes_progress_but_not_for_ever() {
        assert_eq!(killed_at(200, u64::MAX), Some(215));
        assert_eq!(killed_at(u64::MAX, u64::MAX), Some(300));
    }

    #[test]
    fn a_server_is_killed_soon_after_a_writer_beside_it_has_ended() {
        assert_eq!(killed_at(100, 100), Some(105));
    }
}
