//! The keys of a job file, by where they may stand.

use super::value::KeyValue;
use crate::{ReadError, Result, suggest};

/// Those of the job itself.
pub(super) const JOB: [&str; 10] = [
    "name",
    "steps",
    "site_check",
    "priority",
    "strategy",
    "weights",
    "free_slots",
    "replicate",
    "keepers",
    "unsupported",
];

/// Those of one command alone.
pub(super) const COMMAND: [&str; 16] = [
    "command",
    "script",
    "app",
    "stdin",
    "stdout",
    "stderr",
    "outputs",
    "optional_outputs",
    "merge_outputs",
    "metrics",
    "checkpoint",
    "checkpoint_every",
    "replace",
    "mounts",
    "workdir",
    "ignore_error",
];

/// Those of a command that, above `[steps]`, hold for every command.
pub(super) const DEFAULTS: [&str; 26] = [
    "env",
    "inputs",
    "data",
    "project",
    "uses",
    "pip",
    "conda",
    "cores",
    "memory",
    "disk",
    "gpus",
    "time",
    "network",
    "network_if_allowed",
    "require",
    "requirements",
    "rank",
    "site",
    "retries",
    "retry_delay",
    "at_most_once",
    "speculate",
    "image",
    "processes",
    "machines",
    "features",
];

pub(super) const SWEEP: [&str; 5] = ["array", "for_each", "zip", "max_running", "max_failures"];

/// Those that tie a step to others.
pub(super) const LINKS: [&str; 3] = ["after", "follows", "when"];

/// The key that makes a step each skeleton, and those that go with it.
pub(super) const SKELETONS: [(&str, &[&str]); 8] = [
    ("pipe", &[]),
    ("farm", &[]),
    ("if", &["then", "else"]),
    ("while", &["do", "max_rounds"]),
    ("for", &["do"]),
    ("map", &["split", "merge"]),
    ("fork", &["split", "merge"]),
    ("divide_if", &["split", "solve", "merge", "max_depth"]),
];

/// What other schedulers call our keys, where the spelling gives no clue.
const SYNONYMS: [(&str, &[&str]); 17] = [
    ("after", &["needs", "depends", "depends_on", "deps", "dependencies"]),
    ("command", &["cmd", "run", "executable", "args", "arguments"]),
    ("cores", &["cpu", "cpus", "ncpus", "threads"]),
    ("divide_if", &["divide_and_conquer", "dac"]),
    ("do", &["body"]),
    ("env", &["environment"]),
    ("features", &["application"]),
    ("for_each", &["matrix", "sweep", "params", "parameters"]),
    ("image", &["container", "docker"]),
    ("machines", &["nodes", "hosts"]),
    ("max_running", &["concurrency", "parallel", "max_parallel", "max_in_flight"]),
    ("memory", &["ram"]),
    ("mounts", &["volumes", "binds"]),
    ("pipe", &["seq", "pipeline"]),
    ("processes", &["mpi", "ranks", "ntasks", "np"]),
    ("retry_delay", &["backoff"]),
    ("time", &["timeout", "walltime", "time_limit"]),
];

pub(super) fn of_any_step() -> Vec<&'static str> {
    let mut keys = [&COMMAND[..], &DEFAULTS, &SWEEP, &LINKS].concat();
    for key in SKELETONS.iter().flat_map(|(key, others)| [key].into_iter().chain(*others)) {
        keys.extend((!keys.contains(key)).then_some(key));
    }
    keys
}

pub(super) fn refuse_unknown(entries: &[KeyValue], known: &[&str]) -> Result<()> {
    let Some(&KeyValue { key, offset, .. }) = entries.iter().find(|it| !known.contains(&it.key))
    else {
        return Ok(());
    };
    let mut synonyms = SYNONYMS.iter().filter(|(ours, _)| known.contains(ours));
    Err(match synonyms.find(|(_, others)| others.contains(&key)) {
        Some((ours, _)) => ReadError::new(offset, format!("unknown key `{key}`"))
            .hint(format!("did you mean `{ours}`?")),
        None if JOB.contains(&key) => {
            ReadError::new(offset, format!("`{key}` belongs to the whole job")).hint(super::MOVE_UP)
        }
        None => suggest::unknown(offset, "key", key, known),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_released_key_is_still_known_where_it_stood() {
        let places =
            [("job", JOB.into()), ("step", of_any_step()), ("above steps", DEFAULTS.into())];
        let keys = places.iter().flat_map(|(place, keys): &(_, Vec<_>)| {
            keys.iter().map(move |key| format!("{place}: {key}"))
        });
        smartgrid_golden::assert_still_offered("keys", keys);
    }
}
