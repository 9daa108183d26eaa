//! `submit` and `run`.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::pin::pin;
use std::time::Duration;

use data_encoding::HEXLOWER;
use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_proto::{Blob, Job, JobId};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::client::Patience;
use super::download::download;
use super::draft::Ready;
use super::logs::Whose;
use super::{Client, Exit, Failure, JobRef, act, logs, look, note, user, warn};
use crate::api::{JobState, SubmitRequest, Submitted, TaskState};
use crate::random;
use crate::staging::{Beside, Origin, Staging};

/// So many files are uploaded at once, as each waits for the node's disk.
const PARALLEL: usize = 8;
/// An interrupted `run` waits so long for its node to take the cancellation.
const CANCELLING: Duration = Duration::from_secs(3);

pub(super) async fn submit(
    client: &Client,
    ready: Ready,
    wait: bool,
    json: bool,
) -> Result<(), Failure> {
    act::acknowledge(client, &send(client, ready).await?, wait, json).await
}

async fn send(
    client: &Client,
    Ready { mut job, staging, after }: Ready,
) -> Result<Submitted, Failure> {
    client.node().await?;
    for other in after {
        job.after.push(client.status(other).await?.id);
    }
    upload(client, &staging, &mut job).await?;
    let owner = user::key().map(|key| key.public());
    let owner = owner.inspect_err(|cause| {
        warn(format!("you have no key, so only this node can show or cancel the job: {cause}"))
    });
    let request = SubmitRequest {
        job,
        owner: owner.ok(),
        idempotency_key: Some(HEXLOWER.encode(&random::<16>())),
    };

    let mut patience = Patience::default();
    let submitted = loop {
        let borne = match client.submit(&request).await {
            Ok(submitted) => break submitted,
            Err(failure) => patience.bear(failure).await,
        };
        let doubt =
            "the job may have been accepted; look with `smartgrid jobs` when the node is back";
        borne.map_err(
            |failure| if failure.is_unanswered() { failure.hint(doubt) } else { failure },
        )?;
    };
    submitted.warnings.iter().for_each(warn);
    Ok(submitted)
}

/// Puts the files into the node's file store, and their entries into the job.
async fn upload(client: &Client, staging: &Staging<Beside>, job: &mut Job) -> Result<(), Failure> {
    let upload = async |origin: &Origin| {
        let file = match origin {
            Origin::Path(path) => tokio::fs::File::open(path)
                .await
                .map_err(|error| Failure::file("read the input", path, error))?,
            Origin::Url(url) => download(url).await?.into(),
            Origin::Text(text) => {
                let blob = client.upload(Cursor::new(text.to_string())).await?;
                return Ok((origin.clone(), blob));
            }
        };
        Ok::<_, Failure>((origin.clone(), client.upload(file).await?))
    };
    let uploads = stream::iter(staging.origins()).map(upload).buffer_unordered(PARALLEL);
    let blobs: BTreeMap<Origin, Blob> = uploads.try_collect().await?;
    staging.fill(&mut job.steps, |origin| blobs[origin]);
    Ok(())
}

pub(super) async fn run(client: &Client, ready: Ready) -> Result<(), Failure> {
    let has_outputs = ready.job.steps[0].action().is_some_and(|action| !action.outputs.is_empty());
    let (mut interrupted, mut sending) = (pin!(interruption()), pin!(send(client, ready)));
    let stopped = |signal: u8| Failure::quiet(128 + signal);
    let (id, followed) = tokio::select! {
        sent = &mut sending => {
            let id = sent?.id;
            tokio::select! {
                followed = logs::print_logs(client, id, Whose::All, true) => (id, followed),
                signal = interrupted => (id, Err(stopped(signal))),
            }
        }
        // The node may have accepted the job already.
        signal = &mut interrupted => match timeout(CANCELLING, sending).await {
            Ok(Ok(sent)) => (sent.id, Err(stopped(signal))),
            _ => return Err(stopped(signal)),
        },
    };
    match followed {
        Ok(()) => {}
        Err(failure) if failure.is_unanswered() => {
            return Err(failure
                .hint(format!("the job goes on; follow it with `smartgrid logs {id} --follow`")));
        }
        // Nobody is left to read the output.
        Err(failure) => {
            match timeout(CANCELLING, client.cancel(JobRef::Id(id))).await {
                Ok(Ok(_)) => note(format!("job {id} cancelled")),
                _ => warn(format!(
                    "the node does not answer, so the job may go on; stop it with `smartgrid cancel {id}`"
                )),
            }
            return Err(failure);
        }
    }
    if has_outputs {
        note(format!("get the output files with `smartgrid fetch {id} --to .`"));
    }
    exit_like_the_task(client, id).await
}

/// Waits for Ctrl-C or its like, and gives the signal's number. It listens from this call on.
pub fn interruption() -> impl Future<Output = u8> {
    let [interrupt, terminate] = [SignalKind::interrupt(), SignalKind::terminate()].map(|kind| {
        let signals = signal(kind);
        async move {
            match signals {
                Ok(mut signals) => signals.recv().await.map_or(0, |()| kind.as_raw_value() as u8),
                Err(_) => std::future::pending().await,
            }
        }
    });
    async {
        tokio::select! {
            number = interrupt => number,
            number = terminate => number,
        }
    }
}

/// In an array, it is the first failed task that gives the code.
async fn exit_like_the_task(client: &Client, id: JobId) -> Result<(), Failure> {
    let explanation = client.explain(JobRef::Id(id)).await?;
    if explanation.job.state == JobState::Succeeded {
        return Ok(());
    }
    note(look::failures(&explanation));
    let task =
        explanation.failures.iter().map(|it| &it.task).find(|it| it.state != TaskState::Skipped);
    let code = task
        .and_then(|task| task.exit_code.or(task.signal.map(|signal| signal.saturating_add(128))));
    let code = code.and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0);
    Err(Failure::quiet(code.unwrap_or(Exit::Failed as u8)))
}
