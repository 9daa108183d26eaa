//! From a command line or a job file to a job that is ready to be sent.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use smartgrid_formats::{Draft, Input, MAX_FILE_BYTES, read_job};
use smartgrid_proto::Job;

use super::options::JobOptions;
use super::staging::Staging;
use super::{Failure, note, warn};

/// A valid job, and the files that will be its inputs.
pub(super) struct Ready {
    pub(super) job: Job,
    pub(super) staging: Staging,
}

/// Reads a file up to just past the size at which it would be refused.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn read_job_file(path: &Path) -> Result<Draft, Failure> {
    let bytes =
        read_limited(path).map_err(|error| Failure::file("read the job file", path, error))?;
    read_job(&bytes).map_err(|diagnostic| Failure::in_file(path, &diagnostic))
}

/// The directory that a job file's paths start from.
pub(super) fn base_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

pub(super) fn from_arguments(
    files: &[PathBuf],
    command: Vec<String>,
    options: JobOptions,
) -> Result<Ready, Failure> {
    let (mut job, base, inputs) = match (files, command.split_first()) {
        ([], Some((file, _)))
            if [".toml", ".jsdl", ".xml"].iter().any(|ending| file.ends_with(ending)) =>
        {
            let hint = format!("submit it with `smartgrid submit {file}`");
            return Err(
                Failure::bad_input(format!("{file} is a job file, not a program")).hint(hint)
            );
        }
        ([], Some((executable, arguments))) => {
            let mut job = Job::default();
            (job.step.executable, job.step.arguments) = (executable.clone(), arguments.to_vec());
            (job, Path::new(""), Vec::new())
        }
        ([file], None) => {
            let (job, inputs) = from_file(file)?;
            (job, base_of(file), inputs)
        }
        _ => {
            return Err(Failure::bad_input("give either one job file, or `--` and a command")
                .hint(COMMAND_HINT));
        }
    };
    let mut staging = Staging::default();
    for input in inputs {
        staging.add(base, &input)?;
    }
    for input in options.apply(&mut job) {
        staging.add(Path::new(""), &input)?;
    }
    for path in staging.add_mentioned(base, &mut job.step)? {
        note(format!("sending {path} along with the job"));
    }
    staging.validate(&job)?;
    Ok(Ready { job, staging })
}

const COMMAND_HINT: &str =
    "to submit a command, put `--` before it: smartgrid submit -- echo hello";

fn from_file(path: &Path) -> Result<(Job, Vec<Input>), Failure> {
    let draft = read_job_file(path)
        .map_err(|failure| if path.exists() { failure } else { failure.hint(COMMAND_HINT) })?;
    if let Some(unsupported) = draft.unsupported.first() {
        return Err(Failure::in_file(path, unsupported));
    }
    draft.warnings.iter().for_each(|warning| warn(warning.one_line(&path.to_string_lossy())));
    Ok((draft.job, draft.inputs))
}
