//! `rerun`: submits a job again, from its files as they are now.

use std::env;
use std::path::Path;

use clap::Args;
use smartgrid_proto::Job;

use super::invocation::Invocation;
use super::options::JobOptions;
use super::prepare;
use super::stdin::{self, StdinOptions};
use crate::{Client, Failure, JobRef, Result, note};

// A doc comment would become the command's help.
#[derive(Debug, Args)]
pub struct RerunOptions {
    /// The job's id, or `last` for the newest at this node
    job: JobRef,
    /// Reuse nothing
    #[arg(long, conflicts_with = "resume")]
    all: bool,
    /// Wait for the new job, and exit with 1 unless it succeeds
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    options: JobOptions,
    #[command(flatten)]
    stdin: StdinOptions,
}

pub(crate) async fn rerun(client: &Client, new: RerunOptions, json: bool) -> Result<()> {
    let id = client.status(new.job).await?.id;
    let job: Job = client.get_job(JobRef::Id(id), "/description").await?;
    let Some((earlier, true)) = Invocation::of(&job) else {
        let message = format!(
            "job {id} was not submitted by this command with your key, so it is not known where its files are"
        );
        return Err(
            Failure::bad_input(message).hint(format!("submit it as before, and add --resume {id}"))
        );
    };
    enter(&earlier.directory, new.options.name_paths() || new.stdin.stdin.is_some())?;

    let was_piped = |option: &str| {
        Failure::bad_input(format!("job {id} read its standard input, which is not there any more"))
            .hint(format!("give it again with {option}"))
    };
    let stdin = match (new.stdin, earlier.stdin) {
        (given, _) if given.no_stdin || given.stdin.is_some() => given,
        (_, Some(file)) if file != Path::new("-") => {
            StdinOptions { stdin: Some(file), no_stdin: false }
        }
        _ if stdin::was_sent_with(&job) => return Err(was_piped("--stdin FILE, or --stdin -")),
        _ => StdinOptions { stdin: None, no_stdin: earlier.no_stdin },
    };
    let (resume, is_list_given) = (new.options.resume, new.options.reads_stdin());
    let mut options = new.options.over(earlier.options)?;
    if options.reads_stdin() && !is_list_given {
        return Err(was_piped("--each-line or --commands"));
    }
    options.resume = resume.or(Some(JobRef::Id(id))).filter(|_| !new.all);
    let source = stdin.source(false, options.reads_stdin())?;
    let prepared = prepare::from_arguments(&earlier.files, &earlier.command, options, &stdin)?;
    super::submit(client, prepared, source, new.wait, json).await
}

/// Goes to the directory that a job was submitted in. If that is gone, its project has been moved here.
fn enter(directory: &Path, has_new_paths: bool) -> Result<()> {
    let shown = directory.display();
    if env::current_dir().is_ok_and(|here| here == directory) {
        return Ok(());
    } else if !directory.exists() {
        note(format!("{shown} is gone, so its files are read from here"));
        return Ok(());
    } else if has_new_paths {
        return Err(Failure::bad_input(format!("the job's paths start from {shown}"))
            .hint("to name other files, run the command there"));
    }
    note(format!("reading its files in {shown}"));
    env::set_current_dir(directory).map_err(|cause| Failure::file("enter", directory, cause))
}
