//! A task in the specification's three views. Clients refuse any field that it does not have.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_api::Code;
use smartgrid_formats::tes::Task;
use smartgrid_proto::JobId;
use tokio::task::spawn_blocking;

use super::logs::TaskLog;
use super::record::Document;
use super::state::{TaskSnapshot, TesState};
use crate::http::Caller;
use crate::{ApiError, Node, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum TesView {
    #[default]
    Minimal,
    Basic,
    Full,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TesTaskView {
    pub(super) id: JobId,
    pub(super) state: TesState,
    #[serde(flatten)]
    details: Option<Details>,
}

#[derive(Serialize, JsonSchema)]
struct Details {
    #[serde(flatten)]
    task: Task,
    creation_time: String,
    logs: [TaskLog; 1],
}

impl TesTaskView {
    pub(crate) fn minimal(task: &TaskSnapshot) -> Self {
        Self { id: task.id, state: task.state(), details: None }
    }
}

/// `None` unless there is such a task for this caller.
pub(super) async fn of(
    node: &Arc<Node>,
    caller: &Caller,
    id: JobId,
    view: TesView,
) -> Result<Option<TesTaskView>> {
    let (task, document, waits) = match node.scheduler.tes_task(caller.clone(), id, view).await? {
        Some((task, Some(document), waits)) => (task, document, waits),
        other => return Ok(other.map(|(task, ..)| TesTaskView::minimal(&task))),
    };
    let node = Arc::clone(node);
    let detailed = spawn_blocking(move || detailed(&node, &task, document, waits));
    detailed.await?.map(Some)
}

/// Only the full view has `waits`.
fn detailed(
    node: &Node,
    snapshot: &TaskSnapshot,
    document: Document,
    waits: Option<Vec<String>>,
) -> Result<TesTaskView> {
    let mut task = document.task().map_err(|why| ApiError::new(Code::Damaged, why))?;
    let mut log = TaskLog::basic(snapshot, document.written);
    match waits {
        Some(waits) => log.complete(node, snapshot, document.warnings, waits),
        None => task.inputs.iter_mut().for_each(|input| input.content = None),
    }
    let details = Details { task, creation_time: snapshot.record.created.to_string(), logs: [log] };
    Ok(TesTaskView { details: Some(details), ..TesTaskView::minimal(snapshot) })
}
