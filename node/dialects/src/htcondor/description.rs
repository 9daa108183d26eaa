//! The submit description of a job.

use crate::script::body;
use crate::{InvalidOptions, Options, Request};

/// The lines that no directive can override.
const FIXED: [&str; 7] = [
    "executable = /bin/sh",
    "transfer_executable = false",
    "should_transfer_files = NO",
    "initialdir = /",
    "notification = never",
    // An evicted job goes back to the queue, and one past a limit is held there.
    "requirements = ($(requirements)) && NumJobStarts == 0",
    "periodic_remove = NumJobStarts > 0 && (JobStatus == 1 || JobStatus == 5)",
];

pub(super) fn check(options: &Options) -> Result<(), InvalidOptions> {
    if let Some(value) = options.queue.clone() {
        let problem = "means nothing to HTCondor; choose machines with a `requirements` directive";
        return Err(InvalidOptions { setting: "queue", value, problem });
    }
    let is_assignment = |line: &str| {
        let key = line.split_once('=').map(|(key, _)| key.trim());
        key.is_some_and(|key| !key.is_empty() && !key.contains([' ', '@']))
    };
    let wrong = options.directives.iter().find(|line| !is_assignment(line));
    let Some(value) = wrong.cloned() else { return Ok(()) };
    Err(InvalidOptions { setting: "directive", value, problem: "must be KEY = VALUE" })
}

/// Of two lines with the same key, the later holds.
pub(super) fn write(options: &Options, request: &Request) -> String {
    let mut lines = vec!["universe = vanilla".to_owned(), "requirements = true".into()];
    // A job otherwise has no PATH at all.
    lines.push("getenv = PATH, HOME, USER, LOGNAME".into());
    lines.extend(options.directives.iter().cloned());
    lines.extend(FIXED.map(String::from));

    let (memory, gpus) = (request.machine_mebibytes(), request.shape.gpus);
    let particular = [
        Some(format!("batch_name = {}", request.tag)),
        Some(format!("arguments = {}", arguments(&body(options, request)))),
        Some(format!("request_cpus = {}", request.machine_cores())),
        (memory > 0).then(|| format!("request_memory = {memory}")),
        (gpus > 0).then(|| format!("request_gpus = {gpus}")),
        request.seconds().map(|seconds| format!("allowed_job_duration = {seconds}")),
        options.account.as_ref().map(|account| format!("accounting_group = {account}")),
    ];
    lines.extend(particular.into_iter().flatten());
    lines.join("\n") + "\nqueue\n"
}

/// Arguments that have a shell run `commands`, with each special character as an octal escape.
///
/// HTCondor's own quoting is not enough: the schedd expands `$$(…)` however it was written, and
/// release 23.9 can crash on one that it cannot expand.
fn arguments(commands: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b" /._-=;&|>".contains(&byte) => {
            char::from(byte).into()
        }
        _ => format!("\\{byte:03o}"),
    };
    let encoded: String = commands.bytes().map(encode).collect();
    // Within the outer quotes, a quote of either kind is doubled.
    format!(r#""-c 'eval ""`printf ''{encoded}''`""'""#)
}
