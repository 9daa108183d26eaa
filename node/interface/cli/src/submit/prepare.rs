//! From a command line or a job file to a job that is ready to be sent.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;
use smartgrid_formats::{Draft, Format, MAX_FILE_BYTES, Sent, read_job};
use smartgrid_proto::{Action, Job, Sweep};
use smartgrid_staging::{LocalFolder, Staging, check_directives, read_up_to};

use super::invocation::Invocation;
use super::options::JobOptions;
use super::sbatch;
use super::software::Software;
use super::stdin::StdinOptions;
use crate::output::write_bytes;
use crate::{Failure, JobRef, Result, note, print_json, warn};

/// A valid job, the files and the software that will go with it, and the jobs that it is to wait for.
pub(crate) struct PreparedJob {
    pub(crate) job: Job,
    pub(crate) staging: Staging<LocalFolder>,
    pub(crate) software: Software,
    pub(crate) after: Vec<JobRef>,
    pub(crate) resume: Option<JobRef>,
}

/// Reads a file up to just past the size at which it would be refused.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, MAX_FILE_BYTES)
}

/// Reads a text file.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_limited(path).map_err(|error| Failure::file("read", path, error))?;
    smartgrid_formats::decode(&bytes).map_err(|diagnostic| Failure::in_file(path, &diagnostic))
}

fn job_file_bytes(path: &Path) -> Result<Vec<u8>> {
    read_limited(path).map_err(|error| Failure::file("read the job file", path, error))
}

pub(crate) fn read_job_file(path: &Path, given: Option<&Sweep>) -> Result<Draft> {
    let draft = read_job(&job_file_bytes(path)?, &folder_of(path), given);
    draft.map_err(|diagnostic| Failure::in_file(path, &diagnostic))
}

/// A job file's warnings, and what it has that is not supported.
pub(crate) fn remarks(draft: &Draft, path: &Path) -> Vec<String> {
    let all = draft.warnings.iter().chain(&draft.unsupported);
    all.map(|it| it.with_hint(&path.to_string_lossy())).collect()
}

/// Prints a job file as TOML.
pub(crate) fn convert(path: &Path, json: bool) -> Result<()> {
    let (toml, draft) = smartgrid_formats::convert(&job_file_bytes(path)?, &folder_of(path))
        .map_err(|diagnostic| Failure::in_file(path, &diagnostic))?;
    let (format, warnings) = (draft.format.to_string(), remarks(&draft, path));
    if json {
        return print_json(&json!({ "format": format, "toml": toml, "warnings": warnings }));
    }
    warnings.iter().for_each(warn);
    if draft.format == Format::Sbatch {
        note("save it in the directory that the script is submitted from, which is its `project`");
    }
    // It is a file, and not a message: nothing in it may be made safe for a terminal.
    write_bytes(io::stdout(), toml.as_bytes())
}

/// The directory that a job file's paths start from.
fn folder_of(file: &Path) -> LocalFolder {
    LocalFolder(file.parent().map(Path::to_owned).unwrap_or_default())
}

/// A job as its file or its command line has it, before its files are sought.
pub(crate) struct Unstaged {
    /// The job file's, or `command`.
    pub(crate) format: String,
    pub(crate) job: Job,
    pub(crate) sent: Vec<Sent>,
    pub(crate) base: LocalFolder,
}

/// `read` reads a job file, given the sweep that the options ask for.
pub(crate) fn unstaged(
    files: &[PathBuf],
    command: &[String],
    options: JobOptions,
    read: impl FnOnce(&Path, Option<&Sweep>) -> Result<Draft>,
) -> Result<Unstaged> {
    let sweep = options.sweep()?;
    let neither =
        || Failure::bad_input("give either one job file, or `--` and a command").hint(COMMAND_HINT);
    let (format, mut job, mut sent, base) = match (files, command.split_first()) {
        ([], None) if let Some(shell) = options.shell() => {
            ("command".into(), Job::from(shell), vec![Sent::default()], LocalFolder(PathBuf::new()))
        }
        _ if options.shell().is_some() => {
            return Err(Failure::bad_input("--commands takes no command and no job file")
                .hint("to give each line to a command, use --each-line"));
        }
        ([], Some((file, _))) if JOB_FILE_ENDINGS.iter().any(|it| file.ends_with(it)) => {
            return Err(Failure::bad_input(format!("{file} is a job file, not a program"))
                .hint(format!("submit it with `smartgrid submit {file}`")));
        }
        ([], Some((executable, arguments))) => {
            if arguments.is_empty() && executable.contains(' ') && !Path::new(executable).exists() {
                warn(format!(
                    "\"{executable}\" is taken as one program's name; for a shell's command line, put `sh -c` before it"
                ));
            }
            let (executable, arguments) = (executable.clone(), arguments.to_vec());
            let action = Action { executable, arguments, ..Action::default() };
            (
                "command".into(),
                Job::from(action),
                vec![Sent::default()],
                LocalFolder(PathBuf::new()),
            )
        }
        ([file, more @ ..], _) => {
            let has_arguments = !more.is_empty() || !command.is_empty();
            let draft = read(file, sweep.as_ref());
            let draft = if has_arguments && !file.is_file() { Err(neither()) } else { draft }?;
            if draft.format == Format::Sbatch {
                let more = more.iter().map(|word| word.to_string_lossy().into_owned());
                let arguments = Vec::from_iter(more.chain(command.iter().cloned()));
                return sbatch::unstaged(draft, file, &arguments, options, sweep);
            } else if has_arguments {
                return Err(neither());
            }
            (draft.format.to_string(), draft.job, draft.sent, folder_of(file))
        }
        ([], None) => return Err(neither()),
    };
    options.apply(&mut job, &mut sent, sweep, !files.is_empty())?;
    Ok(Unstaged { format, job, sent, base })
}

pub(crate) fn from_arguments(
    files: &[PathBuf],
    command: &[String],
    options: JobOptions,
    stdin: &StdinOptions,
) -> Result<PreparedJob> {
    let (after, resume, given) = (options.after.clone(), options.resume, options.given());
    let mut unstaged = unstaged(files, command, options, from_file)?;
    if let (Ok(options), Ok(directory)) = (given, std::env::current_dir()) {
        let (files, command) = (files.into(), command.into());
        let StdinOptions { stdin, no_stdin } = stdin.clone();
        let mut invocation = Invocation {
            directory,
            files,
            command,
            options,
            stdin,
            no_stdin,
            ..Invocation::default()
        };
        invocation.note_sources(&unstaged);
        unstaged.job.invocation = invocation.signed();
    }
    let Unstaged { mut job, sent, base, .. } = unstaged;
    let (staging, notices) = Staging::find(&base, &mut job, &sent, &mut Err)?;
    staging.plan(&job)?;
    notices.iter().for_each(note);
    check_directives(&job, &base)?.iter().for_each(warn);
    let software = Software::of(&job, &sent, &base)?;
    Ok(PreparedJob { job, staging, software, after, resume })
}

const JOB_FILE_ENDINGS: [&str; 5] = [".toml", ".jsdl", ".xml", ".jdl", ".xpdl"];
const COMMAND_HINT: &str =
    "to submit a command, put `--` before it: smartgrid submit -- echo hello";

fn from_file(path: &Path, given: Option<&Sweep>) -> Result<Draft> {
    let draft = read_job_file(path, given)
        .map_err(|failure| if path.exists() { failure } else { failure.hint(COMMAND_HINT) })?;
    if let Some((first, others)) = draft.unsupported.split_first() {
        others.iter().for_each(|other| {
            note(format!("unsupported: {}", other.with_hint(&path.to_string_lossy())))
        });
        return Err(Failure::in_file(path, first));
    }
    draft.warnings.iter().for_each(|warning| warn(warning.with_hint(&path.to_string_lossy())));
    Ok(draft)
}
