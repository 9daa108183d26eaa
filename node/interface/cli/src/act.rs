//! The commands that act: `invite`, `wait`, `cancel` and `retry`.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use smartgrid_api::{InviteRequest, JobView, Submitted};
use smartgrid_proto::{JobState, Span};

use crate::{Client, Exit, Failure, JobRef, look, note, print, print_json, progress, warn};

/// `cancel` waits so long for the tasks to be gone.
const STOPPING: Duration = Duration::from_secs(15);
/// It asks for so many cancellations at once, which then share a commit.
const AT_ONCE: usize = 32;
/// How much longer than `--timeout` a node that does not answer is waited for.
const SLACK: Duration = Duration::from_secs(3);

pub(crate) async fn invite(
    client: &Client,
    uses: u32,
    expires: Span,
    delegate: bool,
    json: bool,
) -> Result<(), Failure> {
    let invited = client.invite(&InviteRequest { uses, expires, delegate }).await?;
    invited.warnings.iter().for_each(warn);
    if json { print_json(&invited) } else { print(invited.invite) }
}

pub(crate) async fn wait(
    client: &Client,
    job: JobRef,
    timeout: Option<Span>,
    json: bool,
) -> Result<(), Failure> {
    let timed_out = |how: String| {
        Failure::new(Exit::TimedOut, format!("after {}, {how}", timeout.unwrap_or_default()))
    };
    let patience = timeout.map_or(Duration::MAX, |timeout| timeout.duration() + SLACK);
    let waited = async {
        progress::watch(client, client.status(job).await?, timeout.map(Span::duration)).await
    };
    let waited = tokio::time::timeout(patience, waited).await;
    let status = waited.map_err(|_| timed_out(format!("there is no word of job {job}")))??;
    if json {
        print_json(&status)?;
    }
    if !status.ended {
        let counts = look::counts(status.tasks);
        return Err(timed_out(format!("job {} has not ended: {counts}", status.id))
            .hint(format!("`smartgrid explain {}` says why", status.id)));
    }
    judge(client, &status).await
}

/// Fails, saying why, unless an ended job has succeeded.
async fn judge(client: &Client, status: &JobView) -> Result<(), Failure> {
    if status.state == JobState::Succeeded {
        return Ok(());
    }
    note(look::failures(&client.explain(JobRef::Id(status.id)).await?));
    Err(Failure::quiet(Exit::Failed as u8))
}

/// One job that cannot be cancelled spares none of the others.
pub(crate) async fn cancel(
    client: &Client,
    jobs: &[JobRef],
    wait: bool,
    json: bool,
) -> Result<(), Failure> {
    let cancel = async |&job: &JobRef| client.cancel(job).await;
    let cancelled: Vec<_> = stream::iter(jobs).map(cancel).buffered(AT_ONCE).collect().await;
    let (deadline, mut outcome) = (Instant::now() + STOPPING, Ok(()));
    for status in cancelled {
        let left = deadline.saturating_duration_since(Instant::now());
        let status = match status {
            Ok(status) if wait => client.wait(status.id, Some(left)).await,
            other => other,
        };
        if let Err(failure) = status.and_then(|status| report_cancelled(&status, json))
            && let Err(earlier) = std::mem::replace(&mut outcome, Err(failure))
        {
            earlier.report();
        }
    }
    outcome
}

fn report_cancelled(status: &JobView, json: bool) -> Result<(), Failure> {
    let id = status.id;
    match status.state {
        JobState::Cancelled if status.ended => note(format!("job {id} cancelled")),
        JobState::Cancelled => {
            note(format!("job {id} cancelled; some of its tasks are still stopping"))
        }
        state => note(format!("job {id} had already {state}")),
    }
    if json { print_json(status) } else { Ok(()) }
}

pub(crate) async fn retry(
    client: &Client,
    job: JobRef,
    wait: bool,
    json: bool,
) -> Result<(), Failure> {
    let retried = client.retry(job).await?;
    retried.warnings.iter().for_each(warn);
    acknowledge(client, &retried, wait, json).await
}

/// Prints the id of a job that has been taken on, and perhaps waits for it.
pub(crate) async fn acknowledge(
    client: &Client,
    job: &Submitted,
    wait: bool,
    json: bool,
) -> Result<(), Failure> {
    if json { print_json(job) } else { print(job.id) }?;
    if !wait {
        return Ok(());
    }
    let first = client.wait(job.id, Some(Duration::ZERO)).await?;
    judge(client, &progress::watch(client, first, None).await?).await
}
