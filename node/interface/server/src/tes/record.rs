//! What a node keeps about a task, beside its job.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_formats::tes::Task;
use smartgrid_proto::{Attempt, Timestamp, UserName};

use crate::http::Caller;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// `None` for the operator.
    pub(crate) user: Option<UserName>,
    pub(crate) name: String,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) created: Timestamp,
    pub(crate) phase: Phase,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// Its job has an id, and will be submitted once its inputs are here.
    Fetching { has_urls: bool },
    /// It will have no job: it was cancelled first, or its inputs or its submission failed.
    Abandoned { at: Timestamp, failure: Option<String> },
    /// As [`Self::Started`], in a record of store format 1. If such a task has failed, what it has
    /// left may be older than what is at its URLs by now, and is not written.
    Submitted,
    /// Its job has succeeded, and its outputs are written, unless there is a `failure`.
    Delivered { at: Timestamp, failure: Option<String> },
    /// Its job tells how it stands, also after an executor's error, as the job may be retried.
    Started { after_error: Option<DeliveryAfterError> },
}

/// What an executor that has failed had left of the outputs is written, unless there is a `failure`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeliveryAfterError {
    /// The attempt that has failed.
    pub(crate) of: Attempt,
    pub(crate) failure: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Document {
    /// In JSON, as its optional fields have no positional encoding.
    task: String,
    pub(crate) warnings: Vec<String>,
    pub(crate) written: Vec<Written>,
}

/// The specification's `tesOutputFileLog`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TesOutputFileLog")]
pub(crate) struct Written {
    pub(crate) url: String,
    pub(crate) path: String,
    pub(crate) size_bytes: String,
}

impl Record {
    pub(crate) fn is_seen_by(&self, caller: &Caller) -> bool {
        caller.user().is_none_or(|name| self.user.as_ref() == Some(name))
    }
}

impl Document {
    pub(crate) fn new(task: &Task, warnings: Vec<String>) -> Self {
        let task = serde_json::to_string(task).expect("it is plain data");
        Self { task, warnings, written: Vec::new() }
    }

    pub(crate) fn task(&self) -> Result<Task, String> {
        serde_json::from_str(&self.task).map_err(|error| format!("its record is damaged: {error}"))
    }
}
