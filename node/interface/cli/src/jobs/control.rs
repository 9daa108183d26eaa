//! `wait`, `cancel` and `rm`.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use smartgrid_api::{Deleted, JobView, Submitted};
use smartgrid_proto::{JobState, Span};

use super::show::counts_in_words;
use super::{explain, progress};
use crate::{Client, Exit, Failure, JobRef, Result, note, print, print_json};

/// How long `cancel` waits for the tasks to be gone.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// How many jobs are cancelled or deleted at once, so that they share a commit.
const PARALLEL_CHANGES: usize = 32;
/// How much longer than `--timeout` a node that does not answer is waited for.
const TIMEOUT_GRACE: Duration = Duration::from_secs(3);
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn wait(
    client: &Client,
    job: JobRef,
    timeout: Option<Span>,
    outlast: bool,
    json: bool,
) -> Result<()> {
    let timed_out = |how: String| {
        Failure::new(Exit::TimedOut, format!("after {}, {how}", timeout.unwrap_or_default()))
    };
    let limit = timeout.map_or(Duration::MAX, |timeout| timeout.duration() + TIMEOUT_GRACE);
    let waited = async {
        let (began, mut job, mut is_away) = (Instant::now(), job, false);
        loop {
            let watched = async {
                let first = client.status(job).await?;
                (job, is_away) = (JobRef::Id(first.id), false);
                let left = timeout.map(|it| it.duration().saturating_sub(began.elapsed()));
                progress::watch(client, first, left).await
            };
            match watched.await {
                Err(failure) if outlast && failure.is_outage() => {
                    if !std::mem::replace(&mut is_away, true) {
                        note(format!("{failure}; still waiting"));
                    }
                    tokio::time::sleep(OUTAGE_PAUSE).await;
                }
                watched => return watched,
            }
        }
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
        stream::iter(jobs).map(cancel).buffered(PARALLEL_CHANGES).collect().await;
    let (deadline, mut outcome) = (Instant::now() + STOP_TIMEOUT, Ok(()));
    for status in cancelled {
        let left = deadline.saturating_duration_since(Instant::now());
        let status = match status {
            Ok(status) if wait => client.wait(status.id, Some(left)).await,
            other => other,
        };
        keep_last_failure(&mut outcome, status.and_then(|status| report_cancelled(&status, json)));
    }
    outcome
}

/// Reports the failure that it replaces.
fn keep_last_failure(outcome: &mut Result<()>, next: Result<()>) {
    if next.is_err()
        && let Err(earlier) = std::mem::replace(outcome, next)
    {
        earlier.report();
    }
}

/// If one job cannot be deleted, the others still are.
pub(crate) async fn delete(client: &Client, jobs: &[JobRef], json: bool) -> Result<()> {
    let report = |deleted: Deleted| {
        note(match (deleted.id, deleted.unconfirmed.join(", ")) {
            (id, sites) if sites.is_empty() => {
                format!("job {id} deleted, with its files at every site")
            }
            (id, sites) => format!(
                "job {id} deleted; not confirmed by {sites}, where its files go as soon as the site hears of it"
            ),
        });
        if json { print_json(&deleted) } else { Ok(()) }
    };
    let mut deleted =
        stream::iter(jobs).map(|&job| client.delete_job(job)).buffered(PARALLEL_CHANGES);
    let mut outcome = Ok(());
    while let Some(next) = deleted.next().await {
        keep_last_failure(&mut outcome, next.and_then(report));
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
