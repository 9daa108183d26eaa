//! What the end of an allocation means for the attempt that it held.

use std::time::Duration;

use smartgrid_dialects::End;
use smartgrid_proto::{Ending, Eviction, Launch, Limit, Size, Span};

/// The ending of an attempt that was sent to its pilot and `ran` for so long. `seen` is what the
/// pilot saw, if it lived to record that.
pub(super) fn ending(
    launch: &Launch,
    ran: Duration,
    seen: Option<Ending>,
    end: Option<&End>,
) -> Ending {
    let fault = |what: &str| Ending::SiteFault(format!("its batch job {what}"));
    let (action, whole_seconds) = (&launch.work.action, Span::from_secs(ran.as_secs()));
    match (end, launch.time_limit()) {
        (Some(End::OutOfMemory), _) if launch.slot.memory == Size(0) => {
            Ending::OverLimit(Limit::BatchMemory)
        }
        (Some(End::OutOfMemory), _) => Ending::OverLimit(Limit::Memory(launch.slot.memory)),
        (Some(End::TimedOut), Some((limit, ending))) if ran >= limit.duration() => ending,
        (Some(End::TimedOut), Some(_)) => fault("ran out of time before the task did"),
        // It had the batch system's default limit, and only a checkpoint gets it past that.
        (Some(End::TimedOut), None) if action.checkpoint.is_empty() => {
            Ending::TimedOut(whole_seconds)
        }
        (Some(End::TimedOut), None) => Ending::Evicted(Eviction::TimeLimit(whole_seconds)),
        (Some(End::Preempted), _) if action.at_most_once => fault("was pre-empted"),
        (Some(End::Preempted), _) => Ending::Evicted(Eviction::Batch),
        (Some(End::MachineFailed), _) => fault("lost a machine"),
        (Some(End::Cancelled), _) => fault("was cancelled by someone else"),
        (Some(End::Failed(how)), _) => seen.unwrap_or_else(|| fault(&format!("failed: {how}"))),
        (Some(End::Finished) | None, _) => {
            seen.unwrap_or_else(|| fault("ended without a trace of it"))
        }
    }
}

/// The ending of an attempt that its pilot never started, as the allocation had ended.
pub(crate) fn too_late() -> Ending {
    Ending::StartFault("its batch job has ended".into())
}

/// Why an allocation ended before its pilot was up.
pub(super) fn startup_failure(end: Option<&End>, last_log_line: Option<String>) -> String {
    let how = match end {
        Some(End::Failed(how)) => format!("failed ({how})"),
        Some(End::Cancelled) => "was cancelled by someone else".into(),
        _ => "ended".into(),
    };
    match last_log_line {
        Some(words) => format!("a batch job {how} before it took a task: {words}"),
        None if end == Some(&End::Cancelled) => format!("a batch job {how}"),
        None => format!(
            "a batch job {how} and left no log; is `shared` under [batch] a directory that the compute machines have too?"
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use smartgrid_proto::{Attempt, AttemptId, Slot, TaskIndex};

    use super::*;

    fn told(seen: Option<Ending>, end: Option<End>, ran: u64) -> String {
        let attempt = Attempt { task: TaskIndex(0), number: 1 };
        let attempt = AttemptId { job: "k3f9x2ab-17".parse().unwrap(), attempt };
        let launch = Launch {
            is_guest: false,
            attempt,
            lane: attempt,
            number: 0,
            work: Arc::default(),
            slot: Slot { memory: Size(1 << 30), ..Slot::default() },
            resume: None,
            max_time: Some(Span::from_secs(60)),
        };
        ending(&launch, Duration::from_secs(ran), seen, end.as_ref()).to_string()
    }

    #[test]
    fn the_batch_system_tells_its_own_doing_from_the_tasks() {
        let killed = || Some(Ending::Signalled(9));
        assert_eq!(told(killed(), Some(End::Finished), 1), "was ended by signal 9");
        assert_eq!(told(killed(), None, 1), "was ended by signal 9");
        assert_eq!(told(killed(), Some(End::OutOfMemory), 1), "ran into its memory limit of 1G");
        assert_eq!(told(None, Some(End::TimedOut), 61), "ran past its time limit of 1m");
        assert_eq!(
            told(killed(), Some(End::Preempted), 1),
            "was pre-empted by its site's batch system"
        );
        for (end, cause) in
            [(End::TimedOut, "before the task did"), (End::MachineFailed, "lost a machine")]
        {
            let words = told(killed(), Some(end), 1);
            assert!(
                words.starts_with("was failed by its site") && words.ends_with(cause),
                "{words}"
            );
        }
    }
}
