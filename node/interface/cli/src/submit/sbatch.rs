//! What the command line adds to an sbatch script, as `sbatch` itself would.

use std::env;
use std::path::{Path, PathBuf};

use smartgrid_formats::{Draft, sbatch};
use smartgrid_proto::{Sweep, template};
use smartgrid_staging::LocalFolder;

use super::options::JobOptions;
use super::prepare::Unstaged;
use crate::{Failure, Result};

/// A script's job. Its paths start from the current directory, wherever the script lies.
pub(super) fn unstaged(
    Draft { format, mut job, mut sent, .. }: Draft,
    script: &Path,
    arguments: &[String],
    options: JobOptions,
    sweep: Option<Sweep>,
) -> Result<Unstaged> {
    let has_new_memory = options.memory.is_some();
    options.apply(&mut job, &mut sent, sweep, true)?;
    let is_home = env::current_dir()
        .is_ok_and(|here| env::home_dir().is_some_and(|home| home.starts_with(here)));
    if is_home && sent[0].project.as_deref().is_some_and(Path::is_relative) {
        return Err(Failure::bad_input(
            "a script starts in a copy of the current directory, which holds all your home directory",
        )
        .hint("submit it from its project's directory, or name one with --project DIR"));
    }
    job.name = job.name.take().or_else(|| Some(script.file_name()?.to_str()?.into()));
    if let Some(action) = job.steps[0].action_mut() {
        if action.needs.processes.is_some() {
            return Err(Failure::bad_input(
                "--processes would start the whole script several times",
            )
            .hint("write `#SBATCH --ntasks=N` in it, and start the program with `srun`"));
        }
        action.arguments.extend(arguments.iter().map(|word| template::escape(word)));
    }
    sbatch::describe_job(&mut job, has_new_memory);
    Ok(Unstaged { format: format.to_string(), job, sent, base: LocalFolder(PathBuf::new()) })
}
