//! The commands that act: `invite`, `wait`, `cancel` and `fetch`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use smartgrid_proto::Span;
use tokio_util::io::SyncIoBridge;

use super::{Client, Exit, Failure, JobRef, look, note, print, print_json, warn};
use crate::api::{InviteRequest, JobState, JobView};

/// `cancel` waits so long for the tasks to be gone.
const STOPPING: Duration = Duration::from_secs(15);
/// How much longer than `--timeout` a node that does not answer is waited for.
const SLACK: Duration = Duration::from_secs(3);

pub(super) async fn invite(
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

pub(super) async fn wait(
    client: &Client,
    job: JobRef,
    timeout: Option<Span>,
    json: bool,
) -> Result<(), Failure> {
    let timed_out = |how: String| {
        Failure::new(Exit::TimedOut, format!("after {}, {how}", timeout.unwrap_or_default()))
    };
    let patience = timeout.map_or(Duration::MAX, |timeout| timeout.duration() + SLACK);
    let waited =
        async { client.wait(client.status(job).await?.id, timeout.map(Span::duration)).await };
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
pub(super) async fn judge(client: &Client, status: &JobView) -> Result<(), Failure> {
    if status.state == JobState::Succeeded {
        return Ok(());
    }
    note(look::failures(&client.explain(JobRef::Id(status.id)).await?));
    Err(Failure::quiet(Exit::Failed as u8))
}

pub(super) async fn cancel(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
    let id = client.cancel(job).await?.id;
    let status = client.wait(id, Some(STOPPING)).await?;
    match status.state {
        JobState::Cancelled if status.ended => note(format!("job {id} cancelled")),
        JobState::Cancelled => {
            note(format!("job {id} cancelled; some of its tasks are still stopping"))
        }
        state => note(format!("job {id} had already {state}")),
    }
    if json { print_json(&status) } else { Ok(()) }
}

pub(super) async fn fetch(
    client: &Client,
    job: JobRef,
    to: PathBuf,
    json: bool,
) -> Result<(), Failure> {
    let status = client.status(job).await?;
    let archive = SyncIoBridge::new(client.stream(JobRef::Id(status.id), "/outputs").await?);
    let directory = to.clone();
    let unpacked = tokio::task::spawn_blocking(move || unpack(archive, &directory)).await;
    let files = unpacked
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(|error| Failure::file("fetch into", &to, innermost(&error)))?;
    if !status.ended {
        warn(format!(
            "job {} has not ended, so only its ended tasks have files: {}",
            status.id,
            look::counts(status.tasks)
        ));
    } else if files.is_empty() {
        warn(format!(
            "job {0} has no output files; name them with --output, or see `smartgrid logs {0}`",
            status.id
        ));
    }
    if json {
        print_json(&json!({ "id": status.id, "files": files }))
    } else {
        files.iter().try_for_each(print)
    }
}

fn innermost<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, innermost)
}

/// Unpacks files and directories, and nothing that could lead out. Returns the files' paths.
fn unpack(archive: impl Read, to: &Path) -> io::Result<Vec<String>> {
    std::fs::create_dir_all(to)?;
    let mut files = Vec::new();
    let mut archive = tar::Archive::new(archive);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if (kind.is_file() || kind.is_dir()) && entry.unpack_in(to)? && kind.is_file() {
            files.push(to.join(entry.path()?).display().to_string());
        }
    }
    // An answer that was broken off shows only at its very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(files)
}
