//! `fetch`: a job's output files, and a table of its tasks.

mod destination;
mod table;

use std::collections::BTreeSet;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use smartgrid_api::{FAILED_DIRECTORY, FlowView, JobView, PROBLEM_ENTRY, Problem};
use smartgrid_proto::{JobId, JobState, Point};
use tokio_util::io::SyncIoBridge;

use self::destination::{Destination, FetchSummary, Manner};
use self::table::{TABLE, write_table};
use super::show::counts_in_words;
use crate::{Client, Failure, JobRef, Result, note, print, print_json, warn};

pub(crate) async fn fetch(
    client: &Client,
    job: JobRef,
    to: PathBuf,
    overwrite: bool,
    json: bool,
) -> Result<()> {
    let status = client.status(job).await?;
    let manner = if overwrite { Manner::Overwrite } else { Manner::MoveAside };
    let (placed, has_table) = copy_outputs(client, &status, &to, manner).await?;
    warn_of_missing_files(&status, &placed, &to, has_table);
    let files = Vec::from_iter(placed.files.iter().map(|file| to.join(file).display().to_string()));
    if json {
        print_json(&json!({ "id": status.id, "files": files }))
    } else {
        files.iter().try_for_each(print)
    }
}

/// Puts the outputs of a command that has ended into the current directory.
pub(crate) async fn for_run(client: &Client, job: JobId) -> Result<()> {
    let status = client.status(JobRef::Id(job)).await?;
    let (placed, has_table) =
        copy_outputs(client, &status, ".".as_ref(), Manner::AsTheCommand).await?;
    if has_table {
        note(format!("each task's outputs are in a directory of its own; {TABLE} lists them"));
    }
    note_failed_files(&placed, "".as_ref());
    Ok(())
}

/// Also says whether the files came with a table of tasks.
async fn copy_outputs(
    client: &Client,
    status: &JobView,
    to: &Path,
    manner: Manner,
) -> Result<(FetchSummary, bool)> {
    let failure = |error: io::Error| Failure::file("fetch into", to, innermost(&error));
    let destination = Destination::open(to, status.id, manner).map_err(failure)?;
    let temp_dir = destination.temp_dir();
    // The table comes first, so that it calls no task finished whose files are missing.
    let has_table = write_table(client, status.id, &temp_dir.join(TABLE)).await?;
    if has_table && destination.is_users_file(TABLE) {
        let table = to.join(TABLE);
        return Err(Failure::bad_input(format!(
            "{} is not known to come from `fetch`, so the files beside it could be mistaken for this job's",
            table.display()
        ))
        .hint("fetch into another directory, or add --overwrite"));
    }
    // Another job's file must not stand in for one that a lone task has failed to make.
    let mut outputs = BTreeSet::new();
    if !has_table && status.ended && status.state != JobState::Succeeded {
        let flow: FlowView = client.get_job(JobRef::Id(status.id), "/flow").await?;
        let declared = flow.steps.iter().flat_map(|step| &step.outputs);
        outputs =
            declared.flat_map(|it| Point::default().fill(it.as_str())).map(PathBuf::from).collect();
    }
    let archive = SyncIoBridge::new(client.stream(JobRef::Id(status.id), "/outputs").await?);
    let fetched = tokio::task::spawn_blocking(move || {
        let unpacked = unpack(archive, &temp_dir, &mut outputs)?;
        if unpacked.is_err() && has_table {
            std::fs::remove_file(temp_dir.join(TABLE))?;
        }
        Ok((destination.place(has_table, &outputs, unpacked.is_ok())?, unpacked))
    });
    let (placed, unpacked) = fetched.await.map_err(io::Error::from).flatten().map_err(failure)?;
    if let Some((count, aside)) = &placed.moved {
        note(format!("moved {count} earlier file(s) out of the way, to {}", aside.display()));
    }
    unpacked?;
    Ok((placed, has_table))
}

/// Says why the files may not be what the user expects.
fn warn_of_missing_files(status: &JobView, placed: &FetchSummary, to: &Path, has_table: bool) {
    let (id, counts) = (status.id, counts_in_words(status.tasks));
    if !status.ended {
        warn(format!("job {id} has not ended, so only its ended tasks have files: {counts}"));
    } else if status.state != JobState::Succeeded {
        warn(format!("job {id} {}, so results are missing: {counts}", status.state));
        note(format!("hint: `smartgrid explain {id}` says why"));
    } else if placed.files.len() == usize::from(has_table) {
        note(match placed.has_directories {
            true => format!("the outputs of job {id} are directories with no files in them"),
            false => {
                format!("job {id} named no --output; `smartgrid logs {id}` shows what it printed")
            }
        });
    }
    note_failed_files(placed, to);
}

fn note_failed_files(placed: &FetchSummary, to: &Path) {
    if placed.files.iter().any(|file| file.starts_with(FAILED_DIRECTORY)) {
        let apart = to.join(FAILED_DIRECTORY);
        note(format!("the files of tasks that did not succeed are in {}", apart.display()));
    }
}

fn innermost(error: &dyn Error) -> &dyn Error {
    error.source().map_or(error, |source| innermost(source))
}

/// Unpacks files and directories, and nothing that could lead out. The files before a problem are
/// whole. It notes the directories that are outputs themselves, and do not just lead to one.
fn unpack(
    archive: impl Read,
    to: &Path,
    directories: &mut BTreeSet<PathBuf>,
) -> io::Result<Result<(), Problem>> {
    let (mut archive, mut directory_times) =
        (tar::Archive::new(BufReader::new(archive)), Vec::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if kind.as_byte() == PROBLEM_ENTRY {
            return Ok(Err(serde_json::from_reader(entry)?));
        } else if kind.is_file() || kind.is_dir() {
            let (path, modified) = (entry.path()?.into_owned(), exact_time(&mut entry));
            if !entry.unpack_in(to)? || path.has_root() {
                continue;
            }
            if kind.is_dir() {
                directories.insert(path.clone());
                directory_times.extend(modified.map(|time| (path, time)));
            } else if let Some(time) = modified {
                File::open(to.join(path))?.set_modified(time)?;
            }
        }
    }
    for (path, time) in directory_times {
        File::open(to.join(path))?.set_modified(time)?;
    }
    // An answer that was broken off shows only at its very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(Ok(()))
}

/// An entry's time to the nanosecond, which a node sends as a PAX record.
fn exact_time(entry: &mut tar::Entry<impl Read>) -> Option<SystemTime> {
    let record = entry.pax_extensions().ok()??.flatten().find(|it| it.key() == Ok("mtime"))?;
    let (seconds, nanos) = record.value().ok()?.split_once('.')?;
    let since = Duration::from_secs(seconds.parse().ok()?);
    UNIX_EPOCH.checked_add(since.checked_add(Duration::from_nanos(nanos.parse().ok()?))?)
}
