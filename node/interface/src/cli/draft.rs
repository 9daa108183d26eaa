//! From a command line or a job file to a job that is ready to be sent.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use smartgrid_formats::{Draft, Files, MAX_FILE_BYTES, MAX_TABLE_BYTES, Sent, read_job};
use smartgrid_proto::{Action, Job, limits};

use super::options::JobOptions;
use super::staging::Staging;
use super::{Failure, JobRef, note, warn};

/// A valid job, the files that will be its inputs, and the jobs that it is to wait for.
pub(super) struct Ready {
    pub(super) job: Job,
    pub(super) staging: Staging,
    pub(super) after: Vec<JobRef>,
}

/// Reads a file up to just past the size at which it would be refused.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, MAX_FILE_BYTES)
}

pub(super) fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The files in a job file's directory.
struct Beside<'a>(&'a Path);

impl Files for Beside<'_> {
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        read_up_to(&self.0.join(path), MAX_TABLE_BYTES).map_err(|error| error.to_string())
    }

    fn glob(&self, pattern: &str) -> Result<Vec<String>, String> {
        // It is made absolute, as matches would come without a leading `./`.
        let base = match pattern.starts_with('/') {
            true => PathBuf::new(),
            false => self.0.join(".").canonicalize().map_err(|error| error.to_string())?,
        };
        let not_utf8 = |path: &Path| format!("the name {} is not UTF-8", path.display());
        let escaped = Pattern::escape(base.to_str().ok_or_else(|| not_utf8(&base))?);
        let whole = Path::new(&escaped).join(pattern);
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let found = glob::glob_with(&whole.to_string_lossy(), options).map_err(|it| it.msg)?;
        let mut paths = Vec::new();
        for path in found.take(limits::GATHERED + 1) {
            let path = path.map_err(|error| error.to_string())?;
            let path = path.strip_prefix(&base).unwrap_or(&path);
            paths.push(path.to_str().ok_or_else(|| not_utf8(path))?.to_owned());
        }
        Ok(paths)
    }
}

pub(super) fn read_job_file(path: &Path) -> Result<Draft, Failure> {
    let bytes =
        read_limited(path).map_err(|error| Failure::file("read the job file", path, error))?;
    read_job(&bytes, &Beside(base_of(path)))
        .map_err(|diagnostic| Failure::in_file(path, &diagnostic))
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
    let (mut job, mut sent, base) = match (files, command.split_first()) {
        ([], Some((file, _)))
            if [".toml", ".jsdl", ".xml"].iter().any(|ending| file.ends_with(ending)) =>
        {
            let hint = format!("submit it with `smartgrid submit {file}`");
            return Err(
                Failure::bad_input(format!("{file} is a job file, not a program")).hint(hint)
            );
        }
        ([], Some((executable, arguments))) => {
            let (executable, arguments) = (executable.clone(), arguments.to_vec());
            let action = Action { executable, arguments, ..Action::default() };
            (Job::from(action), vec![Sent::default()], Path::new(""))
        }
        ([file], None) => {
            let Draft { job, sent, .. } = from_file(file)?;
            (job, sent, base_of(file))
        }
        _ => {
            return Err(Failure::bad_input("give either one job file, or `--` and a command")
                .hint(COMMAND_HINT));
        }
    };
    let after = options.after.clone();
    options.apply(&mut job, &mut sent, !files.is_empty())?;
    let mut staging = Staging::default();
    let mentioned = staging.add_all(base, &mut job, &sent, &mut Err)?;
    staging.plan(&job)?;
    mentioned.iter().for_each(|path| note(format!("sending {path} along with the job")));
    Ok(Ready { job, staging, after })
}

const COMMAND_HINT: &str =
    "to submit a command, put `--` before it: smartgrid submit -- echo hello";

fn from_file(path: &Path) -> Result<Draft, Failure> {
    let draft = read_job_file(path)
        .map_err(|failure| if path.exists() { failure } else { failure.hint(COMMAND_HINT) })?;
    if let Some(unsupported) = draft.unsupported.first() {
        return Err(Failure::in_file(path, unsupported));
    }
    draft.warnings.iter().for_each(|warning| warn(warning.one_line(&path.to_string_lossy())));
    Ok(draft)
}
