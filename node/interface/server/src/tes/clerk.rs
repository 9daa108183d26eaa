//! Sees each task through: from its inputs to its job, and from its job's results to its URLs.
//!
//! Either step is written down only when it is done, so after a restart it begins again. All that
//! decides on one happens within the event loop, where nothing can come in between.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use smartgrid_api::Code;
use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_magate::{MaGate, Refused, Submission};
use smartgrid_proto::{JobId, JobState, Plan, Timestamp};
use tokio::task::spawn_blocking;
use tokio::time::{interval, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use super::record::{self, Document, Documents, Phase, Record, Records};
use super::state::Standing;
use super::{deliver, fetch};
use crate::Node;
use crate::http::error::ApiError;

/// How often all records are gone through, and how many at a time.
const ROUND: Duration = Duration::from_secs(3600);
const STRIDE: usize = 256;
/// How long a job waits before it is put again to a node that has no room for it.
const PAUSE: Duration = Duration::from_secs(10);
/// The most tasks that are in hand at once.
const MAX_IN_HAND: usize = 200_000;

table! {
    /// The tasks whose inputs or outputs are on their way, or wait for their turn.
    InHand: JobId => CancellationToken;
}

enum Duty {
    Fetch { has_urls: bool },
    Deliver,
}

pub(super) fn is_swamped(store: &Store) -> bool {
    store.count::<InHand>() >= MAX_IN_HAND
}

pub(super) fn submission(node: &Node, record: &Record, plan: Plan) -> Submission {
    let user = record.user.as_ref().map(|name| node.user(name));
    let owner = user.as_ref().map(|user| user.key);
    Submission { plan, owner, user, idempotency_key: None, at: record.created }
}

/// Ends a task that has no job yet.
pub(super) fn abandon(store: &mut Store, id: JobId, record: Record, failure: Option<String>) {
    store.row::<InHand>(&id).into_iter().for_each(CancellationToken::cancel);
    let phase = Phase::Abandoned { at: SystemTime::now().into(), failure };
    store.put::<Records>(&id, &Record { phase, ..record });
}

/// Runs for as long as the node does.
pub(crate) async fn attend_to_all(node: Arc<Node>) {
    let (mut endings, mut rounds) = (node.handle.endings(), interval(ROUND));
    loop {
        let ended = tokio::select! {
            _ = rounds.tick() => None,
            ended = endings.recv() => ended.ok(),
        };
        match ended {
            Some(id) => drop(tokio::spawn(attend_to(Arc::clone(&node), id))),
            None => report(go_round(&node).await),
        }
    }
}

/// Does whatever is due for a job, if it is a task's.
pub(super) async fn attend_to(node: Arc<Node>, id: JobId) {
    let done = async {
        match node.handle.ask(move |magate, store, _| take_in_hand(magate, store, id)).await?? {
            Some((Duty::Fetch { has_urls }, cancelled)) => {
                fetch_and_submit(&node, id, has_urls, cancelled).await
            }
            Some((Duty::Deliver, _)) => write_outputs(&node, id).await,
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
async fn go_round(node: &Arc<Node>) -> Result<(), ApiError> {
    let mut before = Some(JobId { home: node.id().tag(), number: u64::MAX });
    let (keep, now) = (node.tes.keep.into(), Timestamp::from(SystemTime::now()));
    while let Some(end) = before {
        let node = Arc::clone(node);
        let handle = node.handle.clone();
        let stride = handle.ask(move |magate, store, _| {
            let records = store.scan_back::<Records>(..end, STRIDE)?;
            for (id, Record { phase, .. }) in &records {
                match (phase, magate.status(store, *id)?.map(|job| job.state())) {
                    (Phase::Fetching { .. }, _) | (Phase::Submitted, Some(JobState::Succeeded)) => {
                        tokio::spawn(attend_to(Arc::clone(&node), *id));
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

fn take_in_hand(
    magate: &MaGate,
    store: &mut Store,
    id: JobId,
) -> Result<Option<(Duty, CancellationToken)>, StoreError> {
    let Some(record) = store.get::<Records>(&id)?.filter(|_| store.row::<InHand>(&id).is_none())
    else {
        return Ok(None);
    };
    let duty = match (record.phase, magate.status(store, id)?.map(|job| job.state())) {
        (Phase::Fetching { has_urls }, _) => Duty::Fetch { has_urls },
        (Phase::Submitted, Some(JobState::Succeeded)) => Duty::Deliver,
        _ => return Ok(None),
    };
    let cancelled = CancellationToken::new();
    store.set::<InHand>(id, cancelled.clone());
    Ok(Some((duty, cancelled)))
}

async fn fetch_and_submit(
    node: &Arc<Node>,
    id: JobId,
    has_urls: bool,
    cancelled: CancellationToken,
) -> Result<(), ApiError> {
    // A task that brings all its inputs along need not wait behind downloads.
    let turn = if has_urls { node.tes.fetches.acquire().await.ok() } else { None };
    let document = node.handle.ask(move |_, store, _| record::document(store, id)).await??;
    let fetcher = Arc::clone(node);
    let fetched = spawn_blocking(move || {
        let mut task = document.task()?;
        let plan = fetch::job(&fetcher, &mut task, &cancelled)?;
        Ok((plan, Document::new(&task, document.warnings)))
    });
    let fetched = fetched.await.unwrap_or_else(|panic| Err(panic.to_string()));
    drop(turn);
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
            store.unset::<InHand>(&id);
            Ok::<_, StoreError>(true)
        });
        if is_settled.await?? {
            return Ok(());
        }
        sleep(PAUSE).await;
    }
}

async fn write_outputs(node: &Arc<Node>, id: JobId) -> Result<(), ApiError> {
    let read = move |magate: &MaGate, store: &Store| {
        let last =
            Standing::find(magate, store, id)?.and_then(|mut task| task.reports.pop()?.outcome);
        last.map(|outcome| Ok::<_, StoreError>((outcome, record::document(store, id)?))).transpose()
    };
    let _turn = node.tes.deliveries.acquire().await;
    let Some((outcome, mut document)) =
        node.handle.ask(move |magate, store, _| read(magate, store)).await??
    else {
        return Ok(node.handle.ask(move |_, store, _| store.unset::<InHand>(&id)).await?);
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
        store.unset::<InHand>(&id);
        if let Some(record) = store.get::<Records>(&id)? {
            store.put::<Records>(&id, &Record { phase, ..record });
            store.put::<Documents>(&id, &document);
        }
        Ok(())
    });
    noted.await?
}
