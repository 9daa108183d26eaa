//! From what the MaGate reports of a task to what the API shows.

use smartgrid_api::{FAILED_DIRECTORY, TaskView};
use smartgrid_magate::{EarlierAttempt, TaskReport};
use smartgrid_proto::{Ending, TaskState, Values};

/// Where `fetch` puts a task's files. A skeleton's own directory is for what it yields, so its
/// tasks have one beside it. What a failed task has left is set apart from the results.
pub(crate) fn task_directory(report: &TaskReport) -> String {
    let has_files = report.outcome.as_ref().is_some_and(|outcome| !outcome.outputs.is_empty());
    let is_apart = has_files && report.state != TaskState::Succeeded;
    directory_below(if is_apart { FAILED_DIRECTORY } else { "" }, report)
}

pub(crate) fn directory_below(top: &str, report: &TaskReport) -> String {
    let names = [top.into(), report.path.replacen('/', ".steps/", 1)].into_iter();
    let names = names.chain(report.number.map(|it| it.to_string()));
    Vec::from_iter(names.filter(|name| !name.is_empty())).join("/")
}

/// As in "at site beta, it was evicted, as…".
pub(crate) fn earlier_in_words(EarlierAttempt { site, outcome }: &EarlierAttempt) -> String {
    format!("at site {site}, it {}", outcome.ending)
}

pub(crate) fn task_view(report: &TaskReport, may_read: bool) -> TaskView {
    let ending = report.outcome.as_ref().map(|outcome| &outcome.ending);
    let usage = report.outcome.as_ref().map(|it| it.usage).filter(|it| it.started.is_some());
    let signal = if let Some(&Ending::Signalled(signal)) = ending { Some(signal) } else { None };
    let reason = match ending {
        None if report.state == TaskState::Lost => {
            Some("was lost: its site fell silent, and it may run at most once; if it still runs there, its result comes home later".into())
        }
        Some(ending) if report.state == TaskState::Lost && ending.fault().is_none() => {
            Some(format!(
                "was given up as lost, but then {ending}; its result is kept, and `retry` goes on from it"
            ))
        }
        _ if report.state == TaskState::Succeeded => {
            let left_out = report.outcome.as_ref().and_then(|outcome| outcome.left_out.as_ref());
            left_out.map(|cause| format!("succeeded, but {cause}, and was left out"))
        }
        Some(ending) => Some(ending.to_string()),
        None => report.reason.as_ref().map(|reason| match report.state {
            TaskState::Skipped => format!("was skipped: {reason}"),
            _ => format!("failed: {reason}"),
        }),
    };
    TaskView {
        index: report.index,
        step: may_read.then(|| report.step.clone()),
        path: if may_read { report.path.clone() } else { String::new() },
        number: report.number.filter(|_| may_read),
        values: if may_read { report.values.clone() } else { Values::new() },
        directory: if may_read { task_directory(report) } else { String::new() },
        state: report.state,
        site: report.placed.as_ref().map(|(_, _, name)| name.clone()),
        site_id: report.placed.as_ref().map(|&(_, site, _)| site),
        exit_code: ending
            .and_then(Ending::exit_code)
            .filter(|_| signal.is_none() && report.placed.is_some()),
        signal,
        attempts: report.attempts,
        reason: reason.filter(|_| may_read),
        started: usage.and_then(|usage| usage.started).map(|time| time.to_string()),
        wall_s: usage.map(|usage| usage.wall.duration().as_secs_f64()),
        cpu_s: usage.map(|usage| usage.cpu.duration().as_secs_f64()),
        peak_memory_bytes: usage.map(|usage| usage.peak_memory.0),
        memory_bytes: None,
        checkpoint_s: report.checkpoint.as_ref().map(|it| it.ran().duration().as_secs_f64()),
        previous: report.previous.as_ref().filter(|_| may_read).map(earlier_in_words),
        reused: report.is_reused,
    }
}
