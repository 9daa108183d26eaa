//! `run`: submits a command, prints its output, fetches its files, and exits as it does.

use std::future::pending;
use std::pin::{Pin, pin};
use std::time::Duration;

use smartgrid_api::Receipt;
use smartgrid_proto::{Job, JobId, JobState, TaskState};
use tokio::io::{self, Stderr, Stdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::prepare::PreparedJob;
use super::repeat_filter::RepeatFilter;
use super::stdin::{Stdin, StdinSource};
use crate::jobs::logs::{LogManner, LogSelection, copy_logs};
use crate::jobs::{explain, fetch};
use crate::{Client, Exit, Failure, JobRef, Result, note, warn};

/// How long an interrupted `run` waits for its node to take the cancellation.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

struct RunningCommand<'a> {
    client: &'a Client,
    resume: Option<JobId>,
    interrupted: Pin<&'a mut dyn Future<Output = u8>>,
    output: (RepeatFilter<Stdout>, RepeatFilter<Stderr>),
}

fn stopped(signal: u8) -> Failure {
    Failure::quiet(128 + signal)
}

pub(crate) async fn run(client: &Client, prepared: PreparedJob, stdin: StdinSource) -> Result<()> {
    let has_outputs =
        prepared.job.steps[0].action().is_some_and(|action| !action.outputs.is_empty());
    let resume = super::resume::find(client, &prepared).await?;
    let mut interrupted = pin!(interruption());
    let (job, mut stdin) = tokio::select! {
        uploaded = super::upload(client, prepared, stdin) => uploaded?,
        signal = &mut interrupted => return Err(stopped(signal)),
    };
    let is_pending = matches!(stdin, Stdin::Pending(_));
    let output =
        (RepeatFilter::new(io::stdout(), is_pending), RepeatFilter::new(io::stderr(), is_pending));
    let mut run = RunningCommand { client, resume, interrupted, output };
    let id = loop {
        match (run.follow(stdin.give_to(job.clone())?, &mut stdin).await?, stdin) {
            (Some(id), _) => break id,
            (None, Stdin::Pending(buffer)) => {
                stdin = tokio::select! {
                    uploaded = buffer.upload(client, &job) => uploaded?,
                    signal = &mut run.interrupted => return Err(stopped(signal)),
                };
                run.output.0.start_over();
                run.output.1.start_over();
            }
            (None, _) => unreachable!("only a job whose input is pending is given up"),
        }
    };
    if has_outputs {
        let hint = format!("get the outputs with `smartgrid fetch {id} --to DIR`");
        tokio::select! {
            fetched = fetch::for_run(client, id) => fetched.map_err(|it| it.hint(hint))?,
            signal = &mut run.interrupted => {
                note(hint);
                return Err(stopped(signal));
            }
        }
    }
    let receipt = client.confirm_fetch(id, Receipt { outputs: false, logs: true });
    tokio::join!(exit_like_the_task(client, id), receipt).0
}

impl RunningCommand<'_> {
    /// Submits a job and prints its output. Returns its id at its end, or nothing once it has been
    /// cancelled because its pending input is whole.
    async fn follow(&mut self, job: Job, stdin: &mut Stdin) -> Result<Option<JobId>> {
        let Self { client, resume, interrupted, output: (stdout, stderr) } = self;
        let mut sending = pin!(super::send(client, job, *resume));
        let arrived = async {
            match stdin {
                Stdin::Pending(buffer) => buffer.closed().await,
                _ => pending().await,
            }
        };
        let (id, followed) = tokio::select! {
            sent = &mut sending => {
                let id = sent?.id;
                tokio::select! {
                    copied = copy_logs(client, id, LogSelection::All, LogManner::FOLLOW, [stdout, stderr]) => (id, copied.map(|()| Some(id))),
                    arrived = arrived => (id, arrived.map(|_| None)),
                    signal = interrupted => (id, Err(stopped(signal))),
                }
            }
            // The node may have accepted the job already.
            signal = &mut *interrupted => match timeout(CANCEL_TIMEOUT, sending).await {
                Ok(Ok(sent)) => (sent.id, Err(stopped(signal))),
                _ => return Err(stopped(signal)),
            },
        };
        match followed {
            Ok(Some(_)) => {}
            Ok(None) => {
                client.cancel(JobRef::Id(id)).await?;
                note(format!(
                    "the standard input ended after job {id} had begun, so the command starts over with it; --no-stdin leaves it unread"
                ));
            }
            Err(failure) if failure.is_unanswered() => {
                let hint =
                    format!("the job goes on; follow it with `smartgrid logs {id} --follow`");
                return Err(failure.hint(hint));
            }
            // Nobody is left to read the output.
            Err(_) => match timeout(CANCEL_TIMEOUT, client.cancel(JobRef::Id(id))).await {
                Ok(Ok(_)) => note(format!("job {id} cancelled")),
                _ => warn(format!(
                    "the node does not answer, so the job may go on; stop it with `smartgrid cancel {id}`"
                )),
            },
        }
        followed
    }
}

/// Waits for Ctrl-C or its like, and gives the signal's number. It listens from this call on.
pub fn interruption() -> impl Future<Output = u8> {
    let listeners = [SignalKind::interrupt(), SignalKind::terminate()].map(|kind| {
        let signals = signal(kind);
        Box::pin(async move {
            let Ok(mut signals) = signals else { return pending().await };
            signals.recv().await.map_or(0, |()| kind.as_raw_value() as u8)
        })
    });
    async { futures::future::select_all(listeners).await.0 }
}

/// In an array, it is the first failed task that gives the code.
async fn exit_like_the_task(client: &Client, id: JobId) -> Result<()> {
    let explanation = client.explain(JobRef::Id(id)).await?;
    if explanation.job.state == JobState::Succeeded {
        return Ok(());
    }
    note(explain::failures(&explanation));
    let task =
        explanation.failures.iter().map(|it| &it.task).find(|it| it.state != TaskState::Skipped);
    let code = task
        .and_then(|task| task.exit_code.or(task.signal.map(|signal| signal.saturating_add(128))));
    let code = code.and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0);
    Err(Failure::quiet(code.unwrap_or(Exit::Failed as u8)))
}
