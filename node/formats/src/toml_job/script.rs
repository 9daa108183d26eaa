//! A `script` becomes a command that hands its text to an interpreter.

use smartgrid_proto::template;

use super::value::Value;
use crate::{Result, program_name};

/// A script has no placeholders, so the words are templates of their own text.
pub(super) fn command(value: Value) -> Result<Vec<String>> {
    let script = value.text()?;
    if script.trim().is_empty() {
        return Err(value.error("the job has nothing to run: its `script` is empty"));
    }
    let first_line = script.trim_start().lines().next().unwrap_or_default();
    let shebang = first_line.strip_prefix("#!").unwrap_or("/bin/sh");
    // A lone dash ends the options, and ours is still to come.
    let mut words: Vec<_> =
        shebang.split_whitespace().filter(|word| !matches!(*word, "-" | "--")).collect();
    if words.get(1) == Some(&"-S") && program_name(words[0]) == "env" {
        // It asks `env` to split the line, which is done.
        words.remove(1);
    }
    let interpreter = words.iter().find(|word| program_name(word) != "env" && !word.contains('='));
    let option = match interpreter.map(|path| program_name(path)) {
        Some("sh" | "bash" | "dash" | "ksh" | "zsh" | "csh" | "tcsh" | "fish" | "python") => "-c",
        Some("perl" | "ruby" | "node" | "julia") => "-e",
        _ => {
            let error = value.error(format!("a `script` cannot be handed to {:?}", shebang.trim()));
            return Err(error.hint(r#"save it as a file, and write command = ["./FILE"]"#));
        }
    };
    Ok(words.into_iter().chain([option, script]).map(template::escape).collect())
}
