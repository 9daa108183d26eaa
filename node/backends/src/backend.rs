//! The back end of a site, whichever it is.

use std::collections::BTreeSet;
use std::fs::File;

use smartgrid_proto::message::{LiveUsage, Visit};
use smartgrid_proto::{AttemptId, Eviction, JobId, Launch, RelPath, Stream};
use tokio::sync::oneshot;

use crate::local::{Inspection, Request};
use crate::{Batch, Fault, Local, Retention, Visitor};

/// What runs a site's tasks. [`Local`] says what each method does.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each variant is described by its type")]
pub enum Backend {
    Local(Local),
    Batch(Batch),
}

impl Backend {
    /// Starts an attempt.
    pub fn launch(&self, launch: Launch) {
        self.request(Request::Launch(launch));
    }

    /// Stops an attempt.
    pub fn cancel(&self, attempt: AttemptId) {
        self.request(Request::Cancel(attempt));
    }

    /// Likewise, but it ends as evicted, and with a last checkpoint.
    pub fn evict(&self, attempt: AttemptId, why: Eviction) {
        self.request(Request::Evict(attempt, why));
    }

    /// Drops an attempt.
    pub fn forget(&self, attempt: AttemptId) {
        self.request(Request::Forget(attempt));
    }

    /// Some of what an attempt has written from `offset` on.
    pub async fn peek(&self, attempt: AttemptId, stream: Stream, offset: u64) -> Option<Vec<u8>> {
        let (reply, answer) = oneshot::channel();
        self.request(Request::Peek { attempt, stream, offset, reply });
        answer.await.ok()?
    }

    /// What an attempt uses, if it runs.
    pub async fn usage(&self, attempt: AttemptId) -> Option<LiveUsage> {
        let (reply, answer) = oneshot::channel();
        self.request(Request::Inspect(attempt, Inspection::Usage(reply)));
        answer.await.ok()
    }

    /// A tar archive of a running attempt's files at these paths and patterns, as they are now.
    pub async fn snapshot(&self, attempt: AttemptId, paths: Vec<RelPath>) -> Option<File> {
        let (reply, answer) = oneshot::channel();
        self.request(Request::Inspect(attempt, Inspection::Files(paths, reply)));
        answer.await.ok()
    }

    /// Enters a running attempt, or says why not.
    pub async fn visit(&self, attempt: AttemptId, visit: Visit) -> Result<Visitor, String> {
        match self {
            Self::Local(local) => local.visit(attempt, visit).await,
            Self::Batch(_) => {
                Err("it runs in a batch job, which its site reaches only through files".into())
            }
        }
    }

    /// Drops data and software that no task uses.
    pub fn prune(&self, retention: Retention) {
        self.request(Request::Prune(retention));
    }

    /// Drops the data and software that only these jobs have used. Returns those for which it could.
    pub async fn purge(&self, jobs: BTreeSet<JobId>) -> BTreeSet<JobId> {
        let (reply, answer) = oneshot::channel();
        self.request(Request::Purge((jobs, reply)));
        answer.await.unwrap_or_default()
    }

    /// Tries what a task would need, and says what fails.
    pub async fn check(&self) -> Vec<Fault> {
        match self {
            Self::Local(local) => local.check().await,
            Self::Batch(batch) => batch.check().await,
        }
    }

    /// Itself, if it is a batch system.
    pub fn batch(&self) -> Option<&Batch> {
        if let Self::Batch(batch) = self { Some(batch) } else { None }
    }

    fn request(&self, request: Request) {
        match self {
            Self::Local(local) => local.request(request),
            Self::Batch(batch) => batch.request(request),
        }
    }
}
