//! What to say to Slurm, Grid Engine, PBS and HTCondor, and what their answers mean.
//!
//! A [`Dialect`] submits, lists and cancels batch jobs and surveys a cluster, through a [`Shell`]
//! that it is handed. It runs no process and touches no clock or file: time-outs, retries and
//! back-off are the caller's.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod cluster;
mod error;
mod gridengine;
mod htcondor;
mod job;
mod options;
mod pbs;
mod request;
mod script;
mod shell;
mod slurm;
mod system;

pub use cluster::{Cluster, JobLimits};
pub use error::{InvalidOptions, NotSubmitted, QueryError, UnknownSystem};
pub use job::{BatchId, End, Listed, Listing, State};
pub use options::{GridEngineOptions, Options};
pub use request::Request;
pub use shell::{Invocation, Reply, Shell};
pub use system::System;

type Result<T, E = QueryError> = std::result::Result<T, E>;

/// One batch system, as one operator has set it up.
///
/// Systems reuse ids, Slurm even within seconds of a crash, so a job is known by its tag.
pub trait Dialect: Send + Sync {
    /// Submits a job that the system will never requeue, rerun or send mail about.
    fn submit(&self, shell: &mut dyn Shell, request: &Request) -> Result<BatchId, NotSubmitted>;

    /// The user's jobs whose tag begins with `prefix`, from one query. Some systems go on listing
    /// a job for a while after its end. A query that fails, or whose answer is no list, is never an
    /// empty list. An entry that cannot be read spoils none of the others.
    fn list(&self, shell: &mut dyn Shell, prefix: &str) -> Result<Listing>;

    /// How a job that is no longer listed ended, if the system has a record of it. The record may
    /// be written some seconds after the job leaves the list, or never.
    fn post_mortem(&self, shell: &mut dyn Shell, tag: &str, id: &BatchId) -> Result<Option<End>>;

    /// Cancels the jobs that have both the tag and the id of one of `jobs`, in whatever state.
    /// One that has ended or is unknown is no error.
    fn cancel(&self, shell: &mut dyn Shell, jobs: &[(String, BatchId)]) -> Result<()>;

    /// The usable machines of the configured queues, or else of the default one.
    fn survey(&self, shell: &mut dyn Shell) -> Result<Cluster>;
}
