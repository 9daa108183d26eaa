//! Files that people take for job files, for which a syntax error would not name the cause.

use crate::Diagnostic;
use crate::toml_job::SMALLEST;

/// Says what a file is, if it is plainly not meant to be TOML or JSDL. Asked only after reading
/// has failed, so a wrong guess never turns a good file away.
pub(crate) fn recognise(text: &str) -> Option<Diagnostic> {
    let text = text.trim_start();
    let lines = || text.lines().map(str::trim);
    let first = lines().find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let keys =
        || lines().filter_map(|line| Some(line.split_once('=')?.0.trim_matches([' ', '\t', '['])));
    let is_directive =
        |line: &str| ["#SBATCH", "#PBS", "#$ -"].iter().any(|start| line.starts_with(start));
    let run_it = "to run it as a job: smartgrid submit -- ./SCRIPT";

    let (kind, hint) = if text.starts_with('<')
        || keys().any(|key| matches!(key, "command" | "script")) && !text.starts_with("#!/")
    {
        return None;
    } else if lines().any(is_directive) {
        ("a batch script", run_it)
    } else if text.starts_with("#!") {
        ("a script", run_it)
    } else if text.starts_with("{\\rtf") {
        ("rich text", "save it as plain text")
    } else if text.trim_start_matches(['[', ' ', '\t', '\n']).starts_with('{') {
        ("JSON", SMALLEST)
    } else if is_yaml(first) {
        ("YAML", SMALLEST)
    } else if keys().any(|key| key.eq_ignore_ascii_case("executable"))
        && lines().any(|line| line.ends_with([';', ']']) && line.contains(';'))
    {
        ("JDL", SMALLEST)
    } else {
        return None;
    };
    Some(Diagnostic::new(format!("this looks like {kind}; a job file is TOML or JSDL")).hint(hint))
}

fn is_yaml(first_line: &str) -> bool {
    let word = first_line.split_whitespace().next().unwrap_or_default();
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    matches!(word, "---" | "%YAML") || word.strip_suffix(':').is_some_and(is_key)
}
