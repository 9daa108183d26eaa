//! The routes of jobs. Those here show, await, cancel and retry one.

pub(crate) mod agreements;
pub(crate) mod custody;
pub(crate) mod explain;
pub(crate) mod job_files;
pub(crate) mod list;
pub(crate) mod submit;
pub(crate) mod view;

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use rangemap::RangeSet;
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::{Code, JobView, MAX_PAGE, MAX_WAIT, Submitted};
use smartgrid_magate::{NotRetried, TaskReport};
use smartgrid_proto::{JobId, Right, Span, TaskIndex};
use tokio::time::{Instant, timeout_at};

use self::view::job_view_with_custody;
use crate::Node;
use crate::http::access::RequestedJob;
use crate::http::error::{ApiError, abandoned, not_at_home};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StatusOptions {
    /// Answer once the job has ended or this time has passed, up to 30 s.
    wait: Option<Span>,
}

pub(crate) async fn status(
    State(node): State<Arc<Node>>,
    options: Result<Query<StatusOptions>, QueryRejection>,
    requested: RequestedJob,
) -> Result<Json<JobView>, ApiError> {
    let Query(StatusOptions { wait }) = options?;
    let mut status = requested.status.clone();
    if let Some(wait) = wait.filter(|_| !status.has_ended()) {
        let deadline = Instant::now() + wait.min(MAX_WAIT).duration();
        let mut ending = node.scheduler.ending(status.id);
        status = node.scheduler.status(status.id).await?;
        while !status.has_ended() && Instant::now() < deadline {
            if requested.custody.as_ref().is_some_and(|it| it.is_abandoned) {
                return Err(abandoned(status.id));
            }
            timeout_at(deadline, ending.next()).await.ok();
            status = node.scheduler.status(status.id).await?;
        }
    }
    Ok(Json(requested.view(&status)))
}

/// Goes through all of a job's tasks, a page at a time so that the event loop is never held up.
pub(crate) struct AllTasks<'a> {
    node: &'a Node,
    job: JobId,
    /// The indices that are still to be read.
    unread: RangeSet<u64>,
    page: std::vec::IntoIter<TaskReport>,
}

impl<'a> AllTasks<'a> {
    pub(crate) fn new(node: &'a Node, job: JobId) -> Self {
        Self::around(node, job, RangeSet::from_iter(std::iter::once(0..u64::MAX)))
    }

    /// Only the pages that begin at one of these indices.
    pub(crate) fn around(node: &'a Node, job: JobId, unread: RangeSet<u64>) -> Self {
        Self { node, job, unread, page: Vec::new().into_iter() }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<TaskReport>, ApiError> {
        if self.page.len() == 0
            && let Some(first) = self.unread.first().map(|range| range.start)
        {
            let page = self.node.scheduler.tasks(self.job, TaskIndex(first), MAX_PAGE).await?;
            self.unread.remove(0..page.last().map_or(u64::MAX, |last| last.index.next().0));
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}

pub(crate) async fn cancel(
    State(node): State<Arc<Node>>,
    requested: RequestedJob,
) -> Result<Json<JobView>, ApiError> {
    requested.require(Right::Cancel)?;
    let job = requested.id();
    node.scheduler.cancel(job).await?;
    Ok(Json(job_view_with_custody(
        &node.scheduler.status(job).await?,
        requested.custody.as_ref(),
        true,
    )))
}

pub(crate) async fn retry(
    State(node): State<Arc<Node>>,
    requested: RequestedJob,
) -> Result<Json<Submitted>, ApiError> {
    requested.require(Right::Retry)?;
    let id = requested.id();
    let warnings = match node.scheduler.retry(id).await? {
        Ok(()) if requested.status.tally.lost > 0 => vec![
            "a lost task whose result has not come runs again, though it may still run or have finished at its site".into(),
        ],
        Ok(()) => Vec::new(),
        Err(NotRetried::Succeeded) => {
            vec![format!("job {id} has succeeded; there is nothing to retry")]
        }
        Err(NotRetried::Open) => {
            return Err(ApiError::new(Code::Invalid, format!("job {id} has not ended"))
                .hint("wait for it, or cancel it, and then retry"));
        }
        Err(NotRetried::Elsewhere) => return Err(not_at_home(id)),
        Err(NotRetried::Refused(refused)) => return Err(refused.into()),
    };
    Ok(Json(Submitted { id, warnings }))
}
