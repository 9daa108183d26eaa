//! What has become of a task and its executors, as the specification's logs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use smartgrid_formats::tes::executor_of;
use smartgrid_magate::{Status, TaskReport};
use smartgrid_proto::{JobState, Outcome, Timestamp};

use super::record::{Phase, Written};
use super::state::TaskSnapshot;
use crate::Node;
use crate::tasks::view::task_view;

/// How many last bytes of each stream are shown.
const TAIL: u64 = 16 << 10;
/// The exit code of an executor that was stopped, as after `SIGKILL`.
const STOPPED: i32 = 137;

/// The specification's `tesTaskLog`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TesTaskLog")]
pub(super) struct TaskLog {
    logs: Vec<ExecutorLog>,
    metadata: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<String>,
    outputs: Vec<Written>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_logs: Option<Vec<String>>,
}

/// Its `tesExecutorLog`, which must have an exit code, and so is of an executor that has ended.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TesExecutorLog")]
struct ExecutorLog {
    #[serde(skip_serializing_if = "Option::is_none")]
    start_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr: Option<String>,
    exit_code: i32,
}

impl TaskLog {
    pub(super) fn basic(task: &TaskSnapshot, outputs: Vec<Written>) -> Self {
        let executor = |outcome: &Outcome| ExecutorLog {
            start_time: text(outcome.usage.started),
            end_time: text(end_of(outcome)),
            stdout: None,
            stderr: None,
            exit_code: outcome.ending.exit_code().unwrap_or(STOPPED),
        };
        let mut metadata = BTreeMap::new();
        for report in &task.reports {
            let Some((.., site)) = &report.placed else { continue };
            for key in ["site".into(), format!("site_{}", executor_of(&report.step))] {
                metadata.insert(key, site.to_string());
            }
        }
        let end = match task.record.phase {
            Phase::Abandoned { at, .. } | Phase::Delivered { at, .. } => Some(at),
            _ if task.job.as_ref().is_some_and(is_over) => outcomes(task).last().and_then(end_of),
            _ => None,
        };
        Self {
            logs: outcomes(task).map(executor).collect(),
            metadata,
            start_time: text(outcomes(task).find_map(|outcome| outcome.usage.started)),
            end_time: text(end),
            outputs,
            system_logs: None,
        }
    }

    /// Adds what only the full view has.
    pub(super) fn complete(
        &mut self,
        node: &Node,
        task: &TaskSnapshot,
        warnings: Vec<String>,
        waits: Vec<String>,
    ) {
        let mut lines = warnings;
        for (log, outcome) in self.logs.iter_mut().zip(outcomes(task)) {
            [log.stdout, log.stderr] = [&outcome.stdout, &outcome.stderr].map(|stream| {
                let unreadable =
                    |cause| lines.push(format!("an executor's log cannot be read: {cause}"));
                node.log_tail(task.id, stream, TAIL).map_err(unreadable).ok()
            });
        }
        lines.extend(task.reports.iter().filter_map(in_words));
        lines.extend(waits);
        lines.extend(match &task.record.phase {
            Phase::Fetching { .. } => Some("its inputs are being fetched".into()),
            Phase::Abandoned { failure, .. } | Phase::Delivered { failure, .. } => failure.clone(),
            Phase::Started { after_error: Some(delivery) } => {
                delivery.failure.clone().filter(|_| task.failed_attempt() == Some(delivery.of))
            }
            Phase::Submitted | Phase::Started { .. } => None,
        });
        self.system_logs = Some(lines);
    }
}

/// Whether a job has ended and leaves nothing to deliver.
fn is_over(job: &Status) -> bool {
    job.has_ended() && job.state() != JobState::Succeeded
}

/// Of the executors that ended by themselves or were stopped, in their order.
fn outcomes(task: &TaskSnapshot) -> impl Iterator<Item = &Outcome> {
    let outcomes = task.reports.iter().map_while(|report| report.outcome.as_deref());
    outcomes.take_while(|outcome| outcome.ending.fault().is_none())
}

fn end_of(outcome: &Outcome) -> Option<Timestamp> {
    outcome.usage.started.map(|started| started + outcome.usage.wall)
}

fn text(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| time.to_string())
}

/// How an executor ended, unless it simply succeeded.
fn in_words(report: &TaskReport) -> Option<String> {
    let ending = report.outcome.as_ref().map(|outcome| &outcome.ending);
    let ignored = || Some(format!("{}, which is ignored", ending.filter(|it| !it.is_success())?));
    let how = task_view(report, true).reason.or_else(ignored)?;
    let site = report.placed.as_ref().map(|(.., site)| format!(" at {site}")).unwrap_or_default();
    Some(format!("executor {}{site} {how}", executor_of(&report.step)))
}
