//! `wait`, `cancel` and `retry`.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use smartgrid_api::{JobView, Submitted};
use smartgrid_proto::{JobState, Span};

use super::show::counts_in_words;
use super::{explain, progress};
use crate::{Client, Exit, Failure, JobRef, Result, note, print, print_json, warn};

/// How long `cancel` waits for the tasks to be gone.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// How many cancellations are asked for at once, so that they share a commit.
const PARALLEL_CANCELS: usize = 32;
/// How much longer than `--timeout` a node that does not answer is waited for.
const TIMEOUT_GRACE: Duration = Duration::from_secs(3);

pub(crate) async fn wait(
    client: &Client,
    job: JobRef,
    timeout: Option<Span>,
    json: bool,
) -> Result<()> {
    let timed_out = |how: String| {
        Failure::new(Exit::TimedOut, format!("after {}, {how}", timeout.unwrap_or_default()))
    };
    let limit = timeout.map_or(Duration::MAX, |timeout| timeout.duration() + TIMEOUT_GRACE);
    let waited = async {
        progress::watch(client, client.status(job).await?, timeout.map(Span::duration)).await
    };
    let waited = tokio::time::timeout(limit, waited).await;
    let status = waited.map_err(|_| timed_out(format!("there is no word of job {job}")))??;
    if json {
        print_json(&status)?;
    }
    if !status.ended {
        let counts = counts_in_words(status.tasks);
        return Err(timed_out(format!("job {} has not ended: {counts}", status.id))
            .hint(format!("`smartgrid explain {}` says why", status.id)));
    }
    require_success(client, &status).await
}

/// Fails, saying why, unless an ended job has succeeded.
async fn require_success(client: &Client, status: &JobView) -> Result<()> {
    if status.state == JobState::Succeeded {
        return Ok(());
    }
    note(explain::failures(&client.explain(JobRef::Id(status.id)).await?));
    Err(Failure::quiet(Exit::Failed as u8))
}

/// If one job cannot be cancelled, the others still are.
pub(crate) async fn cancel(client: &Client, jobs: &[JobRef], wait: bool, json: bool) -> Result<()> {
    let cancel = async |&job: &JobRef| client.cancel(job).await;
    let cancelled: Vec<_> =
        stream::iter(jobs).map(cancel).buffered(PARALLEL_CANCELS).collect().await;
    let (deadline, mut outcome) = (Instant::now() + STOP_TIMEOUT, Ok(()));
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

fn report_cancelled(status: &JobView, json: bool) -> Result<()> {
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

pub(crate) async fn retry(client: &Client, job: JobRef, wait: bool, json: bool) -> Result<()> {
    let retried = client.retry(job).await?;
    retried.warnings.iter().for_each(warn);
    report_submitted(client, &retried, wait, json).await
}

/// Prints the id of a job that has been taken on, and perhaps waits for it.
pub(crate) async fn report_submitted(
    client: &Client,
    job: &Submitted,
    wait: bool,
    json: bool,
) -> Result<()> {
    if json { print_json(job) } else { print(job.id) }?;
    if !wait {
        return Ok(());
    }
    let first = client.wait(job.id, Some(Duration::ZERO)).await?;
    require_success(client, &progress::watch(client, first, None).await?).await
}
