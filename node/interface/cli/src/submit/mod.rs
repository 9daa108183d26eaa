//! `submit`: uploads a job's files, and posts the job to the server's `jobs::submit`.

pub(crate) mod check;
pub(crate) mod invocation;
pub(crate) mod options;
pub(crate) mod prepare;
mod repeat_filter;
pub(crate) mod rerun;
pub(crate) mod resume;
pub(crate) mod run;
mod sbatch;
pub(crate) mod software;
pub(crate) mod stale;
pub(crate) mod stdin;
mod travels;
mod upload;

use smartgrid_api::{SubmitRequest, Submitted};
use smartgrid_proto::{Job, JobId};
use smartgrid_transport::random_hex;

use self::prepare::PreparedJob;
use self::stdin::{Stdin, StdinSource};
use crate::client::{OutageRetry, user_key};
use crate::jobs::control;
use crate::{Client, Failure, Result, note, warn};

pub(crate) async fn submit(
    client: &Client,
    prepared: PreparedJob,
    stdin: StdinSource,
    wait: bool,
    json: bool,
) -> Result<()> {
    let resume = resume::find(client, &prepared).await?;
    let (job, stdin) = upload(client, prepared, stdin).await?;
    let submitted = send(client, stdin.give_to(job)?, resume).await?;
    control::report_submitted(client, &submitted, wait, json).await
}

/// Uploads a job's input files, and looks up the ids of the jobs that it waits for.
pub(crate) async fn upload(
    client: &Client,
    PreparedJob { mut job, staging, software, after, resume: _ }: PreparedJob,
    stdin: StdinSource,
) -> Result<(Job, Stdin)> {
    // If the node is down, say so before any input is read or downloaded.
    client.node().await?;
    for other in after {
        job.after.push(client.status(other).await?.id);
    }
    let mut job = upload::upload_files(client, job, staging, software).await?;
    let stdin = stdin.upload(client, &mut job).await?;
    Ok((job, stdin))
}

fn request(job: Job, resume: Option<JobId>) -> SubmitRequest {
    let owner = user_key::key().map(|key| key.public());
    let owner = owner.inspect_err(|cause| {
        warn(format!("you have no key, so only this node can show or cancel the job: {cause}"))
    });
    let idempotency_key = Some(random_hex::<16>());
    SubmitRequest { job, owner: owner.ok(), idempotency_key, resume }
}

pub(crate) async fn send(client: &Client, job: Job, resume: Option<JobId>) -> Result<Submitted> {
    let request = request(job, resume);
    if resume.is_some() {
        let forecast = client.forecast(&request).await?;
        forecast.warnings.iter().for_each(warn);
        note(resume::in_words(&forecast));
    }
    let mut retry = OutageRetry::default();
    let doubt = "the job may have been accepted; look with `smartgrid jobs` when the node is back";
    let in_doubt = |it: Failure| if it.is_unanswered() { it.hint(doubt) } else { it };
    let submitted = loop {
        match client.submit(&request).await {
            Ok(submitted) => break submitted,
            Err(failure) => retry.pause_or_fail(failure).await.map_err(in_doubt)?,
        }
    };
    submitted.warnings.iter().for_each(warn);
    Ok(submitted)
}
