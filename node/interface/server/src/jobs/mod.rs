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
use axum::extract::Query;
use axum::extract::State;
use axum::extract::rejection::QueryRejection;
use rangemap::RangeSet;
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::Code;
use smartgrid_api::JobView;
use smartgrid_api::MAX_PAGE;
use smartgrid_api::MAX_WAIT;
use smartgrid_api::Submitted;
use smartgrid_magate::NotRetried;
use smartgrid_magate::TaskReport;
use smartgrid_proto::JobId;
use smartgrid_proto::Plan;
use smartgrid_proto::Right;
use smartgrid_proto::Span;
use smartgrid_proto::TaskIndex;
use tokio::time::Instant;
use tokio::time::timeout_at;

use self::custody::abandoned;
use self::custody::not_at_home;
use self::view::job_view_with_custody;
use crate::Node;
use crate::http::access;
use crate::http::access::RequestedJob;
use crate::http::error::ApiError;

pub(crate) async fn plan(node: &Node, job: JobId) -> Result<Arc<Plan>, ApiError> {
    let plan = node.handle.ask(move |magate, store, _| magate.plan(store, job)).await??;
    plan.ok_or_else(|| ApiError::new(Code::Internal, format!("job {job} has lost its description")))
}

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
        let mut ending = node.handle.ending(status.id);
        status = access::status(&node, status.id).await?;
        while !status.has_ended() && Instant::now() < deadline {
            if requested.custody.as_ref().is_some_and(|it| it.is_abandoned) {
                return Err(abandoned(status.id));
            }
            timeout_at(deadline, ending.next()).await.ok();
            status = access::status(&node, status.id).await?;
        }
    }
    Ok(Json(requested.view(&status)))
}

pub(crate) async fn task_reports(
    node: &Node,
    job: JobId,
    first: TaskIndex,
    limit: usize,
) -> Result<Vec<TaskReport>, ApiError> {
    Ok(node.read(job, move |magate, store, _| magate.tasks(store, job, first, limit)).await??)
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
            let page = task_reports(self.node, self.job, TaskIndex(first), MAX_PAGE).await?;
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
    node.decide(job, move |magate, store, now| magate.cancel(store, now, job)).await?;
    Ok(Json(job_view_with_custody(
        &access::status(&node, job).await?,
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
    let warnings =
        match node.decide(id, move |magate, store, now| magate.retry(store, now, id)).await? {
            Ok(()) => Vec::from_iter((requested.status.tally.lost > 0).then(|| {
            "a lost task whose result has not come runs again, though it may still run or have finished at its site".into()
        })),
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
