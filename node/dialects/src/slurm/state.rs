//! What Slurm's job states and reasons mean.

use crate::error::excerpt;
use crate::shell::mentions;
use crate::{End, State};

/// Parts of the reasons for pending that last until someone changes the job or the cluster.
const LASTING: &[&str] = &[
    "held",
    "holdmax",
    "neversatisfied",
    "badconstraints",
    "partitionconfig",
    "partitionnodelimit",
    "partitiontimelimit",
    "invalidaccount",
    "invalidqos",
    "notallowed",
    "not permitted",
    "perjob",
    "pernode",
    "qosmin",
    "maxmemperlimit",
    "reservationdeleted",
    "reservationinvalid",
];

/// Those above it are real-time signals, which end no batch job.
const LAST_USUAL_SIGNAL: u32 = 31;

/// `status` matters only for a job that has failed.
pub(super) fn read(state: &str, status: &str, reason: &str) -> State {
    State::Ended(match state {
        "PENDING" if is_lasting(reason) => return State::Stuck(excerpt(reason)),
        "PENDING" | "REQUEUED" | "REQUEUE_FED" => return State::Queued,
        "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => return State::Stuck(state.into()),
        "COMPLETED" => End::Finished,
        "CANCELLED" | "REVOKED" => End::Cancelled,
        "TIMEOUT" | "DEADLINE" => End::TimedOut,
        "OUT_OF_MEMORY" => End::OutOfMemory,
        "PREEMPTED" => End::Preempted,
        "NODE_FAIL" | "BOOT_FAIL" => End::MachineFailed,
        "FAILED" | "LAUNCH_FAILED" => failure(status, reason),
        _ => return State::Running,
    })
}

fn failure(status: &str, reason: &str) -> End {
    match code_and_signal(status) {
        Some((code @ 1..=255, 0)) => End::exited(code.into()),
        // One of Slurm's own error numbers stands for the status of a script that never ran. From
        // 23.02 on only its low bits show, as a signal: 53 for a log that cannot be opened.
        Some((0, signal @ 1..))
            if reason != "BadConstraints" && (signal & 0x7f) <= LAST_USUAL_SIGNAL =>
        {
            End::signalled((signal & 0x7f).into())
        }
        Some(_) => End::Failed(format!("Slurm could not start it: {}", excerpt(reason))),
        None => End::Failed(format!("Slurm's reason is {}", excerpt(reason))),
    }
}

/// `sacct` prints `CODE:SIGNAL`, and so does `squeue` from 23.02 on, or nothing if there is no
/// status. Earlier, it prints a wait status.
fn code_and_signal(status: &str) -> Option<(u32, u32)> {
    match status.split_once(':') {
        Some((code, signal)) => code.parse().ok().zip(signal.parse().ok()),
        None => status.parse().ok().map(|status: u32| (status >> 8, status & 0xff)),
    }
}

pub(super) fn is_lasting(reason: &str) -> bool {
    mentions(reason, LASTING)
}
