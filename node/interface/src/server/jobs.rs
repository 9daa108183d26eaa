//! The routes that make, list, await and cancel jobs.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use futures::TryStreamExt;
use serde::Deserialize;
use smartgrid_magate::{Submission, TaskReport};
use smartgrid_proto::{Blob, JobId, Right, Span, TaskIndex};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::access::{self, Subject};
use super::{Node, explain, views};
use crate::api::{Code, JobView, MAX_PAGE, MAX_WAIT, Problem, SubmitRequest, Submitted, TaskView};

pub(super) async fn upload(
    State(node): State<Arc<Node>>,
    body: Body,
) -> Result<Json<Blob>, Problem> {
    let bytes =
        SyncIoBridge::new(StreamReader::new(body.into_data_stream().map_err(io::Error::other)));
    let stored = spawn_blocking(move || node.files.add(node.id().tag(), bytes)).await;
    Ok(Json(stored.map_err(io::Error::from)??))
}

pub(super) async fn submit(
    State(node): State<Arc<Node>>,
    request: Result<Json<SubmitRequest>, JsonRejection>,
) -> Result<Json<Submitted>, Problem> {
    let Json(SubmitRequest { job, owner, idempotency_key }) = request?;
    job.validate().map_err(|invalid| Problem::new(Code::Invalid, invalid))?;
    let is_missing = |blob: Blob| !node.files.contains(node.id().tag(), blob);
    if let Some(input) = job.step.inputs.iter().find(|entry| entry.blob().is_some_and(is_missing)) {
        return Err(Problem::new(
            Code::Invalid,
            format!("the input {} has not been uploaded", input.path),
        ));
    }
    let needs = job.step.needs.clone();
    let submission = Submission { job, owner, idempotency_key, at: SystemTime::now().into() };
    let (id, sites) = node
        .handle
        .ask(|magate, store, now| (magate.submit(store, now, submission), magate.sites(store)))
        .await?;
    Ok(Json(Submitted {
        id: id?,
        warnings: explain::warning(&needs, &sites).into_iter().collect(),
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListOptions {
    before: Option<JobId>,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(node): State<Arc<Node>>,
    options: Result<Query<ListOptions>, QueryRejection>,
) -> Result<Json<Vec<JobView>>, Problem> {
    let Query(ListOptions { before, limit }) = options?;
    let before = before.map_or(u64::MAX, |job| job.number);
    let jobs =
        node.handle.ask(move |magate, store, _| magate.jobs(store, before, page(limit))).await??;
    Ok(Json(jobs.iter().map(|status| views::job(status, true)).collect()))
}

fn page(limit: Option<usize>) -> usize {
    limit.unwrap_or(MAX_PAGE).min(MAX_PAGE)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StatusOptions {
    wait: Option<Span>,
}

pub(super) async fn status(
    State(node): State<Arc<Node>>,
    options: Result<Query<StatusOptions>, QueryRejection>,
    subject: Subject,
) -> Result<Json<JobView>, Problem> {
    let Query(StatusOptions { wait }) = options?;
    let mut status = subject.status.clone();
    if let Some(wait) = wait.filter(|_| !status.has_ended()) {
        let deadline = Instant::now() + wait.min(MAX_WAIT).duration();
        let mut ending = node.handle.ending(status.id);
        status = access::status(&node, status.id).await?;
        while !status.has_ended() && Instant::now() < deadline {
            timeout_at(deadline, ending.next()).await.ok();
            status = access::status(&node, status.id).await?;
        }
    }
    Ok(Json(views::job(&status, subject.may(Right::Read))))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TasksOptions {
    from: Option<TaskIndex>,
    limit: Option<usize>,
}

pub(super) async fn tasks(
    State(node): State<Arc<Node>>,
    options: Result<Query<TasksOptions>, QueryRejection>,
    subject: Subject,
) -> Result<Json<Vec<TaskView>>, Problem> {
    let Query(TasksOptions { from, limit }) = options?;
    let reports =
        task_reports(&node, subject.id(), from.unwrap_or(TaskIndex(0)), page(limit)).await?;
    let may_read = subject.may(Right::Read);
    Ok(Json(reports.iter().map(|report| views::task(report, may_read)).collect()))
}

pub(super) async fn task_reports(
    node: &Node,
    job: JobId,
    first: TaskIndex,
    limit: usize,
) -> Result<Vec<TaskReport>, Problem> {
    Ok(node.handle.ask(move |magate, store, _| magate.tasks(store, job, first, limit)).await??)
}

/// Goes through all of a job's tasks, a page at a time so that the event loop is never held up.
pub(super) struct AllTasks<'a> {
    node: &'a Node,
    job: JobId,
    next: TaskIndex,
    page: std::vec::IntoIter<TaskReport>,
}

impl<'a> AllTasks<'a> {
    pub(super) fn new(node: &'a Node, job: JobId) -> Self {
        Self { node, job, next: TaskIndex(0), page: Vec::new().into_iter() }
    }

    pub(super) async fn next(&mut self) -> Result<Option<TaskReport>, Problem> {
        if self.page.len() == 0 {
            self.page = task_reports(self.node, self.job, self.next, MAX_PAGE).await?.into_iter();
        }
        Ok(self.page.next().inspect(|report| self.next = report.index.next()))
    }
}

pub(super) async fn cancel(
    State(node): State<Arc<Node>>,
    subject: Subject,
) -> Result<Json<JobView>, Problem> {
    subject.require(Right::Cancel)?;
    let job = subject.id();
    node.handle.ask(move |magate, store, now| magate.cancel(store, now, job)).await?;
    Ok(Json(views::job(&access::status(&node, job).await?, true)))
}
