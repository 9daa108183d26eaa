//! Moves each task through its life: from its inputs to its job, and from its job's results to its
//! URLs.
//!
//! Either step is written down only when it is done, so after a restart it begins again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use smartgrid_api::Code;
use smartgrid_magate::Submission;
use smartgrid_proto::{Blob, JobId, Plan, Timestamp};
use tokio::task::spawn_blocking;
use tokio::time::{interval, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use super::record::{Document, Phase, Record};
use super::{deliver, fetch};
use crate::jobs::submit::inputs;
use crate::scheduler::tes::PendingWork;
use crate::{ApiError, Node, Result};

/// How often all records are gone through.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// How long a job waits before it is submitted again to a node that has no room for it.
const RESUBMIT_DELAY: Duration = Duration::from_secs(10);

pub(super) fn submission(node: &Node, record: &Record, plan: Plan) -> Submission {
    let user = record.user.as_ref().map(|name| node.user(name));
    let owner = user.as_ref().map(|user| user.key);
    Submission { owner, user, ..Submission::new(plan, record.created) }
}

/// Runs for as long as the node does.
pub(crate) async fn advance_all(node: Arc<Node>) {
    let (mut endings, mut sweeps) = (node.scheduler.endings(), interval(SWEEP_INTERVAL));
    loop {
        let ended = tokio::select! {
            _ = sweeps.tick() => None,
            ended = endings.recv() => ended.ok(),
        };
        match ended {
            Some(id) => drop(tokio::spawn(advance(Arc::clone(&node), id))),
            None => report(sweep(&node).await),
        }
    }
}

/// Fetches a task's inputs or writes its outputs, if either is due. It ignores other jobs.
pub(super) async fn advance(node: Arc<Node>, id: JobId) {
    let done = async {
        match node.scheduler.claim_tes_work(id).await? {
            Some(PendingWork::Fetch(record, cancelled)) => {
                fetch_and_submit(&node, id, &record, cancelled).await
            }
            Some(PendingWork::Deliver) => write_outputs(&node, id).await,
            None => Ok(()),
        }
    };
    report(done.await);
}

fn report(result: Result<()>) {
    if let Err(ApiError(problem)) = result
        && problem.code != Code::Unavailable
    {
        error!(cause = problem.message, "a TES task stands still until the node restarts");
    }
}

/// Takes up what a restart has interrupted, and forgets the tasks whose time is up.
async fn sweep(node: &Arc<Node>) -> Result<()> {
    let mut before = Some(JobId { home: node.id().tag(), number: u64::MAX });
    let (keep, now) = (node.tes.keep.into(), Timestamp::from(SystemTime::now()));
    while let Some(end) = before {
        let due;
        (due, before) = node.scheduler.sweep_tes_tasks(end, keep, now).await?;
        for id in due {
            tokio::spawn(advance(Arc::clone(node), id));
        }
    }
    Ok(())
}

async fn fetch_and_submit(
    node: &Arc<Node>,
    id: JobId,
    record: &Record,
    cancelled: CancellationToken,
) -> Result<()> {
    // A task that brings all its inputs along need not wait behind downloads.
    let has_urls = record.phase == Phase::Fetching { has_urls: true };
    let permit = if has_urls { node.tes.fetches.acquire().await.ok() } else { None };
    let document = node.scheduler.tes_document(id).await?;
    let mut protection = node.files.protect_new_files();
    let (fetcher, user) = (Arc::clone(node), record.user.clone());
    let fetched = spawn_blocking(move || {
        let mut task = document.task()?;
        let plan = fetch::job(&fetcher, user.as_ref(), &mut task, &cancelled)?;
        Ok((plan, Document::new(&task, document.warnings)))
    });
    let mut fetched = fetched.await.unwrap_or_else(|panic| Err(panic.to_string()));
    drop(permit);
    loop {
        let job =
            fetched.clone().map(|(plan, document)| (submission(node, record, plan), document));
        if node.scheduler.finish_tes_fetch(id, job).await? {
            return Ok(());
        }
        // What keeps the job out may be a full disk, which nothing must keep from being cleaned.
        drop(protection);
        sleep(RESUBMIT_DELAY).await;
        protection = node.files.protect_new_files();
        let is_here = |blob: &Blob| node.files.touch(id.home, *blob);
        if fetched.as_ref().is_ok_and(|(plan, _)| !inputs(plan.job()).keys().all(is_here)) {
            fetched = Err("its inputs were dropped while the node's disk was full".into());
        }
    }
}

async fn write_outputs(node: &Arc<Node>, id: JobId) -> Result<()> {
    let _permit = node.tes.deliveries.acquire().await;
    let Some((user, outcome, mut document)) = node.scheduler.begin_tes_delivery(id).await? else {
        return Ok(());
    };
    let writer = Arc::clone(node);
    let delivered = spawn_blocking(move || {
        let mut written = Vec::new();
        let delivered = document.task().and_then(|mut task| {
            deliver::outputs(
                &writer,
                id,
                user.as_ref(),
                &mut task,
                &outcome.outputs,
                &mut written,
            )?;
            document = Document::new(&task, std::mem::take(&mut document.warnings));
            Ok(())
        });
        document.written = written;
        (document, delivered.err())
    });
    let (document, failure) = delivered.await?;
    if failure.is_some() {
        info!(job = %id, "a TES task's outputs cannot be written");
    }
    node.scheduler.finish_tes_delivery(id, document, failure).await
}
