//! What a node keeps about a task, beside its job.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::Serialize;
use smartgrid_datastore::Store;
use smartgrid_datastore::StoreError;
use smartgrid_datastore::table;
use smartgrid_formats::tes::Task;
use smartgrid_proto::JobId;
use smartgrid_proto::Timestamp;
use smartgrid_proto::UserName;

use crate::http::access::Caller;

table! {
    /// The small part of each task, which a list reads.
    pub(super) Records: JobId => Record, in TesRecords;
}

table! {
    /// The rest, which may be large.
    pub(super) Documents: JobId => Document, in TesDocuments;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// `None` for the operator.
    pub(crate) user: Option<UserName>,
    pub(super) name: String,
    pub(super) tags: BTreeMap<String, String>,
    pub(super) created: Timestamp,
    pub(super) phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Phase {
    /// Its job has an id, and will be submitted once its inputs are here.
    Fetching { has_urls: bool },
    /// It will have no job: it was cancelled first, or its inputs or its submission failed.
    Abandoned { at: Timestamp, failure: Option<String> },
    /// Its job tells how it stands.
    Submitted,
    /// Its job has succeeded, and its outputs are written, unless there is a `failure`.
    Delivered { at: Timestamp, failure: Option<String> },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Document {
    /// In JSON, as its optional fields have no positional encoding.
    task: String,
    pub(super) warnings: Vec<String>,
    pub(super) written: Vec<Written>,
}

/// The specification's `tesOutputFileLog`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Written {
    pub(super) url: String,
    pub(super) path: String,
    pub(super) size_bytes: String,
}

impl Record {
    pub(super) fn is_seen_by(&self, caller: &Caller) -> bool {
        caller.user().is_none_or(|name| self.user.as_ref() == Some(name))
    }
}

impl Document {
    pub(super) fn new(task: &Task, warnings: Vec<String>) -> Self {
        let task = serde_json::to_string(task).expect("it is plain data");
        Self { task, warnings, written: Vec::new() }
    }

    pub(super) fn task(&self) -> Result<Task, String> {
        serde_json::from_str(&self.task).map_err(|error| format!("its record is damaged: {error}"))
    }
}

pub(super) fn forget(store: &mut Store, id: JobId) {
    store.delete::<Records>(&id);
    store.delete::<Documents>(&id);
}

pub(super) fn document(store: &Store, id: JobId) -> Result<Document, StoreError> {
    let missing = || StoreError::Damaged(format!("task {id} has lost its description"));
    store.get::<Documents>(&id)?.ok_or_else(missing)
}
