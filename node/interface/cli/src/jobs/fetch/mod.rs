//! `fetch`: a job's output files, and a table of its tasks.

mod destination;
mod large_files;
mod merge;
mod names;
mod table;
mod unpack;

use std::collections::BTreeSet;
use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use smartgrid_api::table::TABLE;
use smartgrid_api::{
    CHECKPOINT_DIRECTORY, FAILED_DIRECTORY, FlowView, JobView, OutputsRequest, RUNNING_DIRECTORY,
    Receipt,
};
use smartgrid_proto::{JobId, JobState, Point, StepName};
use tokio_util::io::SyncIoBridge;

use self::destination::{Destination, FetchSummary, Gathered, Manner, WITHHELD};
use self::merge::{VERSIONS, merge};
use self::names::Names;
use self::table::write_table;
use self::unpack::unpack;
use super::logs::find_task;
use super::results::{Order, Rows};
use super::show::counts_in_words;
use crate::{Client, Failure, JobRef, Result, note, print, print_json, warn};

// A doc comment would become the command's help.
#[derive(Debug, Default, Args)]
pub struct FetchOptions {
    /// Only the files of this step; repeat it for more
    #[arg(long, value_name = "NAME")]
    step: Vec<StepName>,
    /// Only those of this task, by its index or by its name in a flow, such as count/7; repeat it for more
    #[arg(long, value_name = "TASK")]
    task: Vec<String>,
    /// Name each task's directory after this value, or these, and not after its number
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    by: Vec<String>,
    /// Also each task's stdout and stderr, in DIR/_logs
    #[arg(long)]
    logs: bool,
    #[command(flatten)]
    order: Order,
}

pub(crate) async fn fetch(
    client: &Client,
    job: JobRef,
    (to, overwrite): (PathBuf, bool),
    options: FetchOptions,
    json: bool,
) -> Result<()> {
    let status = client.status(job).await?;
    let manner = if overwrite { Manner::Overwrite } else { Manner::MoveAside };
    let is_for_all = options.step.is_empty() && options.task.is_empty();
    let (placed, has_table) = copy_outputs(client, &status, &to, manner, options).await?;
    if !is_for_all && placed.files.len() == usize::from(has_table) {
        note("those tasks have no output files; --logs brings what they printed");
    }
    warn_of_missing_files(&status, &placed, &to, is_for_all.then_some(has_table));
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
        copy_outputs(client, &status, ".".as_ref(), Manner::AsTheCommand, FetchOptions::default())
            .await?;
    if has_table {
        note(format!("each task's outputs are in a directory of its own; {TABLE} lists them"));
    }
    note_files_apart(&placed, "".as_ref());
    Ok(())
}

/// Also says whether the files came with a table of tasks.
async fn copy_outputs(
    client: &Client,
    status: &JobView,
    to: &Path,
    manner: Manner,
    FetchOptions { step: steps, task, by, logs, order }: FetchOptions,
) -> Result<(FetchSummary, bool)> {
    let mut tasks = Vec::new();
    for name in &task {
        tasks.push(find_task(client, status.id, name).await?);
    }
    let failure = |error: io::Error| Failure::file("fetch into", to, innermost(&error));
    let destination = Destination::open(to, status.id, manner).map_err(failure)?;
    let temp_dir = destination.temp_dir();
    let has_failed = status.ended && status.state != JobState::Succeeded;
    // A command that `run` has seen succeed is spared this request.
    let steps_of_job = match has_failed || manner != Manner::AsTheCommand {
        true => client.get_job::<FlowView>(JobRef::Id(status.id), "/flow").await?.steps,
        false => Vec::new(),
    };
    let is_merged = by.is_empty() && matches!(&steps_of_job[..], [only] if only.merge_outputs);
    // The table comes first, so that it calls no task finished whose files are missing.
    let (rows, mut names) = (Rows::new(client, status.id, &order), Names::by(by));
    let is_sweep = write_table(rows, &mut names, &temp_dir.join(TABLE)).await?;
    let has_table = is_sweep && !is_merged;
    if is_sweep && is_merged {
        // The tasks' own files may have that name.
        std::fs::remove_file(temp_dir.join(TABLE)).map_err(failure)?;
    }
    names.check()?;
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
    if !is_sweep && has_failed {
        let declared = steps_of_job.iter().flat_map(|step| &step.outputs);
        outputs =
            declared.flat_map(|it| Point::default().fill(it.as_str())).map(PathBuf::from).collect();
    }
    let mut large = destination.large_files();
    let unfinished = manner != Manner::AsTheCommand;
    let request = OutputsRequest { steps, tasks, logs, unfinished, have: large.have() };
    let has_all = status.ended && request.is_for_all();
    let archive = SyncIoBridge::new(client.outputs(status.id, &request).await?);
    let fetched = tokio::task::spawn_blocking(move || {
        let unpacked = unpack(archive, &temp_dir, (&names, &mut large), &mut outputs)?;
        if unpacked.is_err() && has_table {
            std::fs::remove_file(temp_dir.join(TABLE))?;
        }
        let shared = (is_sweep && is_merged).then(|| merge(&temp_dir, &mut large.hashes));
        let shared = shared.transpose()?.unwrap_or_default();
        if is_merged {
            // Its directories are not its alone: other jobs have written in them too.
            outputs = shared.clashes.iter().flat_map(|it| [it.clone(), VERSIONS.into()]).collect();
        }
        let is_whole = unpacked.is_ok() && request.is_for_all();
        let gathered = Gathered {
            has_table,
            has_logs: logs,
            is_merged,
            is_whole,
            outputs,
            hashes: large.hashes,
        };
        Ok((destination.place(gathered)?, unpacked, shared))
    });
    let again =
        |error| failure(error).hint("run the command again; it goes on where it has stopped");
    let (placed, unpacked, shared) =
        fetched.await.map_err(io::Error::from).flatten().map_err(again)?;
    if let Some((count, aside)) = &placed.moved {
        note(format!("moved {count} earlier file(s) out of the way, to {}", aside.display()));
    }
    shared.warn(to);
    unpacked?;
    if has_all {
        client.confirm_fetch(status.id, Receipt { outputs: true, logs }).await;
    }
    Ok((placed, has_table))
}

/// Says why the files may not be what the user expects. `has_table` is known if all were asked for.
fn warn_of_missing_files(
    status: &JobView,
    placed: &FetchSummary,
    to: &Path,
    has_table: Option<bool>,
) {
    let (id, counts) = (status.id, counts_in_words(status.tasks));
    if !status.ended {
        warn(format!("job {id} has not ended, so only its ended tasks have results: {counts}"));
    } else if status.state != JobState::Succeeded {
        warn(format!("job {id} {}, so results are missing: {counts}", status.state));
        note(format!("hint: `smartgrid explain {id}` says why"));
    } else if has_table.map(usize::from) == Some(placed.files.len()) {
        note(match placed.has_directories {
            true => format!("the outputs of job {id} are directories with no files in them"),
            false => {
                format!("job {id} named no --output; `smartgrid logs {id}` shows what it printed")
            }
        });
    }
    note_files_apart(placed, to);
}

fn note_files_apart(placed: &FetchSummary, to: &Path) {
    for (directory, what) in [
        (FAILED_DIRECTORY, "the files of tasks that did not succeed"),
        (RUNNING_DIRECTORY, "the files of running tasks, as they are now,"),
        (CHECKPOINT_DIRECTORY, "the saved checkpoints"),
        (WITHHELD, "the files that would have changed your repository or your secrets"),
    ] {
        if placed.files.iter().any(|file| file.starts_with(directory)) {
            note(format!("{what} are in {}", to.join(directory).display()));
        }
    }
}

fn innermost(error: &dyn Error) -> &dyn Error {
    error.source().map_or(error, |source| innermost(source))
}
