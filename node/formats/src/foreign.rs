//! Files that people take for job files, for which a syntax error would not name the cause.

use crate::toml_job::SMALLEST;
use crate::{Diagnostic, jdl};

const RUN_IT: &str = "to run it as a job: smartgrid submit -- ./SCRIPT";
const RUN_WITH_OPTIONS: &str = "its directives are not read, so ask for the same with options such as --array and --memory: smartgrid submit OPTIONS -- ./SCRIPT";

/// Says what a file is, if it is plainly not meant to be a job file. Asked only after reading
/// has failed, so a wrong guess never turns a good file away.
pub(crate) fn recognise(text: &str) -> Option<Diagnostic> {
    let text = text.trim_start();
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines().find(|line| !line.starts_with('#')).unwrap_or_default();
    let begins_a_line =
        |starts: &[&str]| lines().any(|line| starts.iter().any(|start| line.starts_with(start)));
    let sets = |key: &str| {
        let mut keys = lines().filter_map(|line| line.split_once('=')).map(|(key, _)| key);
        keys.any(|found| found.trim_matches([' ', '\t', '[']).eq_ignore_ascii_case(key))
    };

    let (kind, hint) = if text.starts_with('<') {
        return None;
    } else if first.starts_with("```") {
        ("Markdown", "remove the ``` lines around the job")
    } else if text.starts_with("{\\rtf") {
        ("rich text", "save it as plain text")
    } else if sets("executable") && lines().any(is_queue_statement) {
        (
            "an HTCondor submit file",
            "write it as a TOML job: `executable` and `arguments` become `command`, and `queue` becomes `array` or `for_each`",
        )
    } else if jdl::recognises(text)
        || begins_a_line(&[
            "[steps",
            "command =",
            "command=[",
            "script =",
            "script=\"\"\"",
            "script='''",
        ])
    {
        return None;
    } else if begins_a_line(&["#SBATCH"]) {
        (
            "a script that sbatch would not read",
            "begin it with a line such as #!/bin/bash, and do not indent its #SBATCH lines",
        )
    } else if begins_a_line(&["#PBS", "#$ -", "#BSUB"]) {
        ("a script for another batch system than Slurm", RUN_WITH_OPTIONS)
    } else if text.starts_with("#!") {
        ("a script", RUN_IT)
    } else if text.trim_start_matches(['[', ' ', '\t', '\n']).starts_with('{') {
        ("other JSON", "a TES task is one object, with a list of `executors`")
    } else if is_yaml(first) {
        ("YAML", SMALLEST)
    } else if is_command(first) && !sets("command") && !sets("script") {
        ("a shell script or plain text", SMALLEST)
    } else {
        return None;
    };
    let message = format!(
        "this looks like {kind}; a job file is TOML, an sbatch script, JSDL, JDL, XPDL or a TES task"
    );
    Some(Diagnostic::new(message).hint(hint))
}

fn is_queue_statement(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("queue"))
        && !line.contains('=')
}

fn is_yaml(line: &str) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    matches!(word, "---" | "-" | "%YAML") || word.strip_suffix(':').is_some_and(is_key)
}

/// Whether a line is no `[header]` and no `key = value`, nor a typo for one.
fn is_command(line: &str) -> bool {
    match line.split_once('=') {
        _ if line.is_empty() || line.contains('[') => false,
        Some((key, _)) => key.trim().contains(' '),
        None => true,
    }
}
