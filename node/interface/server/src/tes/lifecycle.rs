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

use super::deliver::Delivered;
use super::record::{DeliveryAfterError, Document, Phase, Record};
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
            Some(PendingWork::Deliver) => {
                // Its job may be retried, and end again, while outputs are written.
                while write_outputs(&node, id).await? {}
                Ok(())
            }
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

/// Says whether there were any to write.
async fn write_outputs(node: &Arc<Node>, id: JobId) -> Result<bool> {
    let _permit = node.tes.deliveries.acquire().await;
    let Some((task, mut document)) = node.scheduler.begin_tes_delivery(id).await? else {
        return Ok(false);
    };
    let (writer, failed) = (Arc::clone(node), task.failed_attempt());
    let delivered = spawn_blocking(move || {
        let last = task.reports.iter().rev().find_map(|report| report.outcome.as_deref());
        let (user, results) = (task.record.user.as_ref(), last.map_or(&[][..], |it| &it.outputs));
        let mut delivered = Delivered::default();
        let done = document.task().and_then(|mut task| {
            deliver::outputs(&writer, id, user, &mut task, results, &mut delivered)?;
            document = Document::new(&task, std::mem::take(&mut document.warnings));
            Ok(())
        });
        document.written = delivered.written;
        let missing = delivered.missing.iter().filter(|_| failed.is_none());
        document.warnings.extend(missing.map(|path| format!("the output {path} was not made")));
        (document, done.err())
    });
    let (document, failure) = delivered.await?;
    if failure.is_some() {
        info!(job = %id, "a TES task's outputs cannot be written");
    }
    let phase = match failed {
        Some(of) => Phase::Started { after_error: Some(DeliveryAfterError { of, failure }) },
        None => Phase::Delivered { at: SystemTime::now().into(), failure },
    };
    node.scheduler.finish_tes_delivery(id, document, phase).await.map(|()| true)
}
