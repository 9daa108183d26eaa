//! The tables of TES tasks, and each change to them.
//!
//! Each method decides and writes in one call on the event loop, so nothing can come in between.

use std::time::SystemTime;

use smartgrid_api::MAX_PAGE;
use smartgrid_datastore::meet::Site;
use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_magate::{MaGate, Refused, Submission};
use smartgrid_proto::{JobId, Span, TaskIndex, Time, Timestamp};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::Scheduler;
use crate::Result;
use crate::http::Caller;
use crate::jobs::explain;
use crate::tes::record::{Document, Phase, Record};
use crate::tes::state::TaskSnapshot;
use crate::tes::view::{TesTaskView, TesView};

/// How many records one call on the event loop reads for a list, and for a sweep.
const LISTED_PER_CALL: usize = 128;
const SWEPT_PER_CALL: usize = 256;
/// The most tasks that are in progress at once.
const MAX_IN_PROGRESS: usize = 200_000;

table! {
    /// The small part of each task, which a list reads.
    Records: JobId => Record, in TesRecords;
}

table! {
    /// The rest, which may be large.
    Documents: JobId => Document, in TesDocuments;
}

table! {
    /// The tasks whose inputs or outputs are on their way, or wait for their turn.
    InProgress: JobId => CancellationToken;
}

/// What is due for a task.
pub(crate) enum PendingWork {
    Fetch(Record, CancellationToken),
    Deliver,
}

/// A task, with as much else as its [`TesView`] shows: its document, and why it waits.
pub(crate) type ViewedTask = (TaskSnapshot, Option<Document>, Option<Vec<String>>);

impl Scheduler {
    /// Records a new task, and reserves its job's id. `then` runs even if the client has left.
    pub(crate) async fn create_tes_task(
        &self,
        (record, document): (Record, Document),
        job: Submission,
        is_disk_full: bool,
        then: impl FnOnce(JobId) + Send + 'static,
    ) -> Result<JobId> {
        self.try_ask(move |magate, store, now| {
            if store.count::<InProgress>() >= MAX_IN_PROGRESS {
                return Err(Refused::TooManyJobs.into());
            }
            magate.set_disk_full(store, now, is_disk_full)?;
            let id = magate.reserve(store, now, &job)?;
            store.put::<Records>(&id, &record);
            store.put::<Documents>(&id, &document);
            then(id);
            Ok(id)
        })
        .await
    }

    /// `None` unless there is such a task for this caller.
    pub(crate) async fn tes_task(
        &self,
        caller: Caller,
        id: JobId,
        view: TesView,
    ) -> Result<Option<ViewedTask>> {
        self.try_ask(move |magate, store, now| {
            let task = find(magate, store, id)?.filter(|it| it.record.is_seen_by(&caller));
            let Some(task) = task else { return Ok(None) };
            let document = (view != TesView::Minimal).then(|| document(store, id)).transpose()?;
            if view == TesView::Full {
                magate.load(store, now, id);
            }
            let waits =
                (view == TesView::Full).then(|| waits(magate, store, now, &task)).transpose()?;
            Ok(Some((task, document, waits)))
        })
        .await
    }

    /// The wanted tasks among the records just before one, and where to go on unless those were all.
    pub(crate) async fn tes_tasks(
        &self,
        before: JobId,
        is_wanted: impl Fn(&Record) -> bool + Send + 'static,
    ) -> Result<(Vec<TesTaskView>, Option<JobId>)> {
        self.try_ask(move |magate, store, _| {
            let records = store.scan_back::<Records>(..before, LISTED_PER_CALL)?;
            let rest = records.first().filter(|_| records.len() == LISTED_PER_CALL).map(|it| it.0);
            let mut found = Vec::new();
            for (id, record) in records.into_iter().rev().filter(|it| is_wanted(&it.1)) {
                found.extend(
                    snapshot(magate, store, id, record)?.as_ref().map(TesTaskView::minimal),
                );
            }
            Ok((found, rest))
        })
        .await
    }

    /// `None` unless there is such a task for this caller.
    pub(crate) async fn cancel_tes_task(&self, caller: Caller, id: JobId) -> Result<Option<()>> {
        self.try_ask(move |magate, store, now| {
            let task = find(magate, store, id)?.filter(|it| it.record.is_seen_by(&caller));
            Ok(task.map(|TaskSnapshot { record, .. }| match record.phase {
                Phase::Fetching { .. } => abandon(store, id, record, None),
                Phase::Submitted | Phase::Started { .. } => magate.cancel(store, now, id),
                Phase::Abandoned { .. } | Phase::Delivered { .. } => {}
            }))
        })
        .await
    }

    /// Forgets the expired tasks among the records just below `before`. It returns those that have
    /// work due, and where to go on.
    pub(crate) async fn sweep_tes_tasks(
        &self,
        before: JobId,
        keep: Span,
        now: Timestamp,
    ) -> Result<(Vec<JobId>, Option<JobId>)> {
        self.try_ask(move |magate, store, _| {
            let (records, mut due) =
                (store.scan_back::<Records>(..before, SWEPT_PER_CALL)?, Vec::new());
            for (id, record) in &records {
                match (&record.phase, magate.jobs().status(store, *id)?) {
                    _ if pending_work(magate, store, *id, record)?.is_some() => due.push(*id),
                    (Phase::Abandoned { at, .. }, _) if now < *at + keep => {}
                    (_, None) => {
                        store.delete::<Records>(id);
                        store.delete::<Documents>(id);
                    }
                    (_, Some(_)) => {}
                }
            }
            Ok((due, records.first().map(|(id, _)| *id)))
        })
        .await
    }

    /// Marks a task as in progress if it has work due, and nobody else has taken that.
    pub(crate) async fn claim_tes_work(&self, id: JobId) -> Result<Option<PendingWork>> {
        self.try_ask(move |magate, store, _| {
            let record =
                store.get::<Records>(&id)?.filter(|_| store.row::<InProgress>(&id).is_none());
            let work = record.map(|record| pending_work(magate, store, id, &record)).transpose()?;
            let Some(work) = work.flatten() else { return Ok(None) };
            let cancelled = match &work {
                PendingWork::Fetch(_, cancelled) => cancelled.clone(),
                PendingWork::Deliver => CancellationToken::new(),
            };
            store.set::<InProgress>(id, cancelled);
            Ok(Some(work))
        })
        .await
    }

    pub(crate) async fn tes_document(&self, id: JobId) -> Result<Document> {
        Ok(self.ask(move |_, store, _| document(store, id)).await??)
    }

    /// Submits a task's job, or records why its inputs could not be fetched. It returns false if the
    /// node has no room for the job just now.
    pub(crate) async fn finish_tes_fetch(
        &self,
        id: JobId,
        fetched: Result<(Submission, Document), String>,
    ) -> Result<bool> {
        self.try_ask(move |magate, store, now| {
            let record = store.get::<Records>(&id)?;
            match (record.filter(|it| matches!(it.phase, Phase::Fetching { .. })), fetched) {
                (Some(record), Ok((job, document))) => {
                    match magate.submit_as(store, now, Some(id), job) {
                        Ok(_) => {
                            let phase = Phase::Started { after_error: None };
                            store.put::<Records>(&id, &Record { phase, ..record });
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
            Ok(true)
        })
        .await
    }

    /// A task whose outputs are to be written, and its document. Otherwise it ends the claim.
    pub(crate) async fn begin_tes_delivery(
        &self,
        id: JobId,
    ) -> Result<Option<(TaskSnapshot, Document)>> {
        self.try_ask(move |magate, store, _| {
            let Some(task) = find(magate, store, id)?.filter(TaskSnapshot::has_outputs_to_write)
            else {
                store.unset::<InProgress>(&id);
                return Ok(None);
            };
            Ok(Some((task, document(store, id)?)))
        })
        .await
    }

    pub(crate) async fn finish_tes_delivery(
        &self,
        id: JobId,
        document: Document,
        phase: Phase,
    ) -> Result<()> {
        self.try_ask(move |magate, store, now| {
            if matches!(phase, Phase::Delivered { failure: None, .. }) {
                magate.note_fetch(store, now, id)?;
            }
            if let Some(record) = store.get::<Records>(&id)? {
                store.put::<Records>(&id, &Record { phase, ..record });
                store.put::<Documents>(&id, &document);
            }
            Ok(())
        })
        .await
    }
}

fn pending_work(
    magate: &MaGate,
    store: &Store,
    id: JobId,
    record: &Record,
) -> Result<Option<PendingWork>, StoreError> {
    Ok(match record.phase {
        Phase::Fetching { .. } => {
            Some(PendingWork::Fetch(record.clone(), CancellationToken::new()))
        }
        Phase::Submitted | Phase::Started { .. } => snapshot(magate, store, id, record.clone())?
            .filter(TaskSnapshot::has_outputs_to_write)
            .map(|_| PendingWork::Deliver),
        Phase::Abandoned { .. } | Phase::Delivered { .. } => None,
    })
}

fn find(magate: &MaGate, store: &Store, id: JobId) -> Result<Option<TaskSnapshot>, StoreError> {
    store.get::<Records>(&id)?.map_or(Ok(None), |record| snapshot(magate, store, id, record))
}

/// `None` if its job has been pruned.
fn snapshot(
    magate: &MaGate,
    store: &Store,
    id: JobId,
    record: Record,
) -> Result<Option<TaskSnapshot>, StoreError> {
    let job = magate.jobs().status(store, id)?;
    if job.is_none() && !matches!(record.phase, Phase::Fetching { .. } | Phase::Abandoned { .. }) {
        return Ok(None);
    }
    let reports = magate.jobs().tasks(store, id, TaskIndex(0), MAX_PAGE)?;
    Ok(Some(TaskSnapshot { id, record, job, reports }))
}

fn document(store: &Store, id: JobId) -> Result<Document, StoreError> {
    let missing = || StoreError::Damaged(format!("task {id} has lost its description"));
    store.get::<Documents>(&id)?.ok_or_else(missing)
}

/// Ends a task that has no job yet.
fn abandon(store: &mut Store, id: JobId, record: Record, failure: Option<String>) {
    store.row::<InProgress>(&id).into_iter().for_each(CancellationToken::cancel);
    let phase = Phase::Abandoned { at: SystemTime::now().into(), failure };
    store.put::<Records>(&id, &Record { phase, ..record });
}

/// Why a task that has not ended is not running.
fn waits(
    magate: &MaGate,
    store: &Store,
    now: Time,
    task: &TaskSnapshot,
) -> Result<Vec<String>, StoreError> {
    let is_open = task.job.as_ref().is_some_and(|job| !job.has_ended() && !job.cancelled);
    let Some(plan) = magate.jobs().plan(store, task.id)?.filter(|_| is_open) else {
        return Ok(Vec::new());
    };
    // These also cover the executors that are yet to come.
    let obstacles = explain::warnings(&plan, &Site::all(store));
    Ok(if obstacles.is_empty() {
        explain::in_lines(magate.explain(store, now, task.id))
    } else {
        obstacles
    })
}
