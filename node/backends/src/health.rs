//! Trying out a back end, for `doctor`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::account::Account;
use crate::{BatchSettings, Settings, batch, processes, runner};

/// Why tasks cannot run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// What is wrong.
    pub problem: String,
    /// What the operator can do about it.
    pub advice: String,
}

impl Fault {
    pub(crate) fn new(problem: impl ToString, advice: impl ToString) -> Self {
        Self { problem: problem.to_string(), advice: advice.to_string() }
    }
}

/// As [`Backend::check`](crate::Backend::check), while no node is attached to the back end.
pub async fn check_without_node(tasks: Settings, batch: Option<BatchSettings>) -> Vec<Fault> {
    match batch {
        Some(batch) => check_batch(tasks, batch).await,
        None => Vec::from_iter(stopped_runner(&tasks).into_iter().chain(scratch(&tasks).await)),
    }
}

pub(crate) async fn check_batch(tasks: Settings, batch: BatchSettings) -> Vec<Fault> {
    let runtime = Handle::current();
    let tried = tokio::task::spawn_blocking(move || batch::try_out(&tasks, &batch, runtime));
    tried.await.unwrap_or_default()
}

/// Finds a runner that a signal or a debugger has stopped.
pub(crate) fn stopped_runner(tasks: &Settings) -> Option<Fault> {
    let pid = runner::runner_pid(&tasks.dir).filter(|&pid| processes::is_in_state(pid, "Tt"))?;
    Some(Fault::new(
        format!("the runner, process {pid}, is stopped, so no task starts or ends"),
        format!("let it go on with `kill -CONT {pid}`"),
    ))
}

pub(crate) async fn scratch(tasks: &Settings) -> Option<Fault> {
    /// Within this long, a runner makes scratch anew or gives it back its mode.
    const MENDING: Duration = Duration::from_secs(1);
    let attempt = async || {
        let (path, user) = (tasks.scratch.clone(), tasks.user.clone());
        let tried =
            tokio::task::spawn_blocking(move || try_writing(&path, &Account::for_tasks(&user)?));
        tried.await?
    };
    attempt().await.err()?;
    tokio::time::sleep(MENDING).await;
    let error = attempt().await.err()?;
    Some(Fault::new(
        format!("tasks cannot write in their scratch, {}: {error}", tasks.scratch.display()),
        "make it writable, with free room and inodes, or change `scratch` under [tasks]",
    ))
}

/// Writes a file in a directory as its owner would. Of one that the node has yet to make, the
/// nearest directory above it is tried.
pub(crate) fn try_writing(directory: &Path, owner: &Account) -> io::Result<()> {
    let write = |directory: &Path| {
        let number = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let path = directory.join(format!(".smartgrid-probe-{number:x}"));
        let written = File::create_new(&path)?.write_all(&[1; 4096]);
        _ = fs::remove_file(path);
        written
    };
    match directory.ancestors().find_map(|it| Some((it, fs::metadata(it).ok()?))) {
        Some((found, its)) if found == directory && Account::owning(&its).uid == owner.uid => {
            owner.visit(|| write(directory))
        }
        // The node makes it, or hands it over, with its own rights.
        Some((found, _)) => write(found),
        None => Err(io::ErrorKind::NotFound.into()),
    }
}
