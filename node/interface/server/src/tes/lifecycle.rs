//! Moves each task through its life: from its inputs to its job, and from its job's results to its
//! URLs.
//!
//! Either step is written down only when it is done, so after a restart it begins again. All that
//! decides on one happens within the event loop, where nothing can come in between.

use std::sync::Arc;
use std::time::Duration;
use std::time::SystemTime;

use smartgrid_api::Code;
use smartgrid_datastore::Store;
use smartgrid_datastore::StoreError;
use smartgrid_datastore::table;
use smartgrid_magate::MaGate;
use smartgrid_magate::Refused;
use smartgrid_magate::Submission;
use smartgrid_proto::JobId;
use smartgrid_proto::JobState;
use smartgrid_proto::Plan;
use smartgrid_proto::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::interval;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::error;
use tracing::info;

use super::deliver;
use super::fetch;
use super::record;
use super::record::Document;
use super::record::Documents;
use super::record::Phase;
use super::record::Record;
use super::record::Records;
use super::state::TaskSnapshot;
use crate::Node;
use crate::http::error::ApiError;

/// How often all records are gone through, and how many at a time.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
const RECORDS_PER_CALL: usize = 256;
/// How long a job waits before it is submitted again to a node that has no room for it.
const RESUBMIT_DELAY: Duration = Duration::from_secs(10);
/// The most tasks that are in progress at once.
const MAX_IN_PROGRESS: usize = 200_000;

table! {
    /// The tasks whose inputs or outputs are on their way, or wait for their turn.
    InProgress: JobId => CancellationToken;
}

enum PendingWork {
    Fetch { has_urls: bool },
    Deliver,
}

pub(super) fn is_overloaded(store: &Store) -> bool {
    store.count::<InProgress>() >= MAX_IN_PROGRESS
}

pub(super) fn submission(node: &Node, record: &Record, plan: Plan) -> Submission {
    let user = record.user.as_ref().map(|name| node.user(name));
    let owner = user.as_ref().map(|user| user.key);
    Submission { plan, owner, user, idempotency_key: None, at: record.created }
}

/// Ends a task that has no job yet.
pub(super) fn abandon(store: &mut Store, id: JobId, record: Record, failure: Option<String>) {
    store.row::<InProgress>(&id).into_iter().for_each(CancellationToken::cancel);
    let phase = Phase::Abandoned { at: SystemTime::now().into(), failure };
    store.put::<Records>(&id, &Record { phase, ..record });
}

/// Runs for as long as the node does.
pub(crate) async fn advance_all(node: Arc<Node>) {
    let (mut endings, mut sweeps) = (node.handle.endings(), interval(SWEEP_INTERVAL));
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
        match node.handle.ask(move |magate, store, _| claim(magate, store, id)).await?? {
            Some((PendingWork::Fetch { has_urls }, cancelled)) => {
                fetch_and_submit(&node, id, has_urls, cancelled).await
            }
            Some((PendingWork::Deliver, _)) => write_outputs(&node, id).await,
            None => Ok(()),
        }
    };
    report(done.await);
}

fn report(result: Result<(), ApiError>) {
    if let Err(ApiError(problem)) = result
        && problem.code != Code::Unavailable
    {
        error!(cause = problem.message, "a TES task stands still until the node restarts");
    }
}

/// Takes up what a restart has interrupted, and forgets the tasks whose time is up.
async fn sweep(node: &Arc<Node>) -> Result<(), ApiError> {
    let mut before = Some(JobId { home: node.id().tag(), number: u64::MAX });
    let (keep, now) = (node.tes.keep.into(), Timestamp::from(SystemTime::now()));
    while let Some(end) = before {
        let node = Arc::clone(node);
        let handle = node.handle.clone();
        let stride = handle.ask(move |magate, store, _| {
            let records = store.scan_back::<Records>(..end, RECORDS_PER_CALL)?;
            for (id, Record { phase, .. }) in &records {
                match (phase, magate.status(store, *id)?.map(|job| job.state())) {
                    (Phase::Fetching { .. }, _) | (Phase::Submitted, Some(JobState::Succeeded)) => {
                        tokio::spawn(advance(Arc::clone(&node), *id));
                    }
                    (Phase::Abandoned { at, .. }, _) if now < *at + keep => {}
                    (_, None) => record::forget(store, *id),
                    (_, Some(_)) => {}
                }
            }
            Ok::<_, StoreError>(records.first().map(|(id, _)| *id))
        });
        before = stride.await??;
    }
    Ok(())
}

fn claim(
    magate: &MaGate,
    store: &mut Store,
    id: JobId,
) -> Result<Option<(PendingWork, CancellationToken)>, StoreError> {
    let Some(record) =
        store.get::<Records>(&id)?.filter(|_| store.row::<InProgress>(&id).is_none())
    else {
        return Ok(None);
    };
    let work = match (record.phase, magate.status(store, id)?.map(|job| job.state())) {
        (Phase::Fetching { has_urls }, _) => PendingWork::Fetch { has_urls },
        (Phase::Submitted, Some(JobState::Succeeded)) => PendingWork::Deliver,
        _ => return Ok(None),
    };
    let cancelled = CancellationToken::new();
    store.set::<InProgress>(id, cancelled.clone());
    Ok(Some((work, cancelled)))
}

async fn fetch_and_submit(
    node: &Arc<Node>,
    id: JobId,
    has_urls: bool,
    cancelled: CancellationToken,
) -> Result<(), ApiError> {
    // A task that brings all its inputs along need not wait behind downloads.
    let permit = if has_urls { node.tes.fetches.acquire().await.ok() } else { None };
    let document = node.handle.ask(move |_, store, _| record::document(store, id)).await??;
    let fetcher = Arc::clone(node);
    let fetched = spawn_blocking(move || {
        let mut task = document.task()?;
        let plan = fetch::job(&fetcher, &mut task, &cancelled)?;
        Ok((plan, Document::new(&task, document.warnings)))
    });
    let fetched = fetched.await.unwrap_or_else(|panic| Err(panic.to_string()));
    drop(permit);
    loop {
        let (home, fetched) = (Arc::clone(node), fetched.clone());
        let is_settled = node.handle.ask(move |magate, store, now| {
            let record = store.get::<Records>(&id)?;
            match (record.filter(|it| matches!(it.phase, Phase::Fetching { .. })), fetched) {
                (Some(record), Ok((plan, document))) => {
                    match magate.submit_as(store, now, id, submission(&home, &record, plan)) {
                        Ok(()) => {
                            store
                                .put::<Records>(&id, &Record { phase: Phase::Submitted, ..record });
                            store.put::<Documents>(&id, &document);
                        }
                        Err(Refused::DiskFull | Refused::TooManyJobs | Refused::TooManyQueues) => {
                            return Ok(false);
                        }
                        Err(refused) => abandon(store, id, record, Some(refused.to_string())),
                    }
                }
                (Some(record), Err(failure)) => {
                    info!(job = %id, "a TES task's inputs cannot be fetched");
                    abandon(store, id, record, Some(failure));
                }
                (None, _) => {}
            }
            store.unset::<InProgress>(&id);
            Ok::<_, StoreError>(true)
        });
        if is_settled.await?? {
            return Ok(());
        }
        sleep(RESUBMIT_DELAY).await;
    }
}

async fn write_outputs(node: &Arc<Node>, id: JobId) -> Result<(), ApiError> {
    let read = move |magate: &MaGate, store: &Store| {
        let last =
            TaskSnapshot::find(magate, store, id)?.and_then(|mut task| task.reports.pop()?.outcome);
        last.map(|outcome| Ok::<_, StoreError>((outcome, record::document(store, id)?))).transpose()
    };
    let _permit = node.tes.deliveries.acquire().await;
    let Some((outcome, mut document)) =
        node.handle.ask(move |magate, store, _| read(magate, store)).await??
    else {
        return Ok(node.handle.ask(move |_, store, _| store.unset::<InProgress>(&id)).await?);
    };
    let writer = Arc::clone(node);
    let delivered = spawn_blocking(move || {
        let mut written = Vec::new();
        let delivered = document.task().and_then(|mut task| {
            deliver::outputs(&writer, id, &mut task, &outcome.outputs, &mut written)?;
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
    let phase = Phase::Delivered { at: SystemTime::now().into(), failure };
    let noted = node.handle.ask(move |_, store, _| {
        store.unset::<InProgress>(&id);
        if let Some(record) = store.get::<Records>(&id)? {
            store.put::<Records>(&id, &Record { phase, ..record });
            store.put::<Documents>(&id, &document);
        }
        Ok(())
    });
    noted.await?
}
