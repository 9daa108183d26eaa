//! The lines in which a script asks a batch system for something, such as `#SBATCH --mem=4G`.
//!
//! To a shell they are comments, so a task would pass them by in silence.

use smartgrid_api::{Code, Problem};
use smartgrid_formats::{Files, program_name};
use smartgrid_proto::{Action, Job, Step};

use crate::Result;

/// The programs whose first argument, after their options, is a script.
const INTERPRETERS: [&str; 11] =
    ["sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "python", "perl", "Rscript", "julia"];

/// The programs that run the command which follows their own arguments.
const WRAPPERS: [&str; 9] =
    ["env", "nice", "ionice", "nohup", "stdbuf", "taskset", "time", "timeout", "srun"];

const SUBMIT_IT: &str = "submit the script as a job file, with `smartgrid submit SCRIPT`";

struct Directives {
    prefix: &'static str,
    /// Whether a directive's words ask for an array of tasks.
    is_array: fn(&str) -> bool,
    /// The variables from which a task of an array may read its number.
    index: &'static [&'static str],
}

fn has_option(words: &str, options: &[&str]) -> bool {
    let words = words.split_whitespace().take_while(|word| !word.starts_with('#'));
    let mut rests = words.flat_map(|word| options.iter().filter_map(|it| word.strip_prefix(it)));
    rests.any(|rest| !rest.starts_with(char::is_alphabetic))
}

const BATCH_SYSTEMS: [Directives; 4] = [
    Directives {
        prefix: "#SBATCH",
        is_array: |words| has_option(words, &["--array", "-a"]),
        index: &["SLURM_ARRAY_TASK_ID"],
    },
    Directives {
        prefix: "#PBS",
        is_array: |words| has_option(words, &["-J", "-t"]),
        index: &["PBS_ARRAY_INDEX", "PBS_ARRAYID"],
    },
    Directives {
        prefix: "#$",
        is_array: |words| has_option(words, &["-t"]),
        index: &["SGE_TASK_ID"],
    },
    Directives {
        prefix: "#BSUB",
        is_array: |words| has_option(words, &["-J"]) && words.contains('['),
        index: &["LSB_JOBINDEX"],
    },
];

/// A warning for each of a job's scripts that has directives. A script that asks for an array is
/// refused, unless the job gives it its number: it would do one task's work, and succeed.
pub fn check_directives(job: &Job, files: &dyn Files) -> Result<Vec<String>> {
    let (mut warnings, mut last) = (Vec::new(), None);
    for action in job.steps.iter().filter_map(Step::action) {
        let Some(script) = script_of(action) else { continue };
        // Many steps often run one script.
        let run = (script, &action.stdin, &action.env);
        if last.replace(run) == Some(run) {
            continue;
        }
        let read = |path: &str| files.read(path).unwrap_or_default();
        let (name, text) = match (script, &action.stdin) {
            (ScriptSource::Text(text), _) => ("the script", text.as_bytes().to_vec()),
            (ScriptSource::File(path), _) => (path, read(path)),
            (ScriptSource::Stdin, Some(path)) => (path.as_str(), read(path.as_str())),
            (ScriptSource::Stdin, None) => continue,
        };
        warnings.extend(check_script(name, &text, action)?.filter(|it| !warnings.contains(it)));
    }
    Ok(warnings)
}

/// Likewise for the start of a standard input that is a command's script, as in `bash < job.sh`.
pub fn check_stdin_directives(job: &Job, start: &[u8]) -> Result<Option<String>> {
    let mut actions = job.steps.iter().filter_map(Step::action);
    let reader = actions.find(|action| script_of(action) == Some(ScriptSource::Stdin));
    reader.map_or(Ok(None), |action| check_script("the standard input", start, action))
}

#[derive(Clone, Copy, PartialEq)]
enum ScriptSource<'a> {
    File(&'a str),
    Text(&'a str),
    Stdin,
}

fn script_of(action: &Action) -> Option<ScriptSource<'_>> {
    let is_interpreter = |word: &str| INTERPRETERS.contains(&program_name(word));
    let is_wrapper = |word: &str| WRAPPERS.contains(&program_name(word));
    let mut words = action.words().map(String::as_str);
    let mut program = words.next()?;
    while is_wrapper(program) {
        let is_path = |word: &str| word.contains('/') && !word.contains('=');
        program = words.find(|word| is_interpreter(word) || is_path(word))?;
    }
    if !is_interpreter(program) {
        return Some(ScriptSource::File(program));
    }
    let (mut is_text, mut is_value) = (false, false);
    let script = words.find(|word| {
        let is_option = word.starts_with('-');
        is_text |= is_option && !word.starts_with("--") && word.ends_with('c');
        // As `pipefail` in `-euo pipefail`.
        !std::mem::replace(&mut is_value, is_option && word.ends_with('o')) && !is_option
    });
    Some(match script {
        Some(text) if is_text => ScriptSource::Text(text),
        Some(path) => ScriptSource::File(path),
        None => ScriptSource::Stdin,
    })
}

fn check_script(name: &str, text: &[u8], action: &Action) -> Result<Option<String>> {
    let lines = text.split(|&byte| byte == b'\n').map(String::from_utf8_lossy);
    let mut found = Vec::new();
    for (number, line) in (1..).zip(lines).take_while(|(_, line)| !line.contains('\0')) {
        let line = line.trim_start_matches('\u{feff}').trim();
        let directive = |system: &&Directives| {
            line.strip_prefix(system.prefix).is_some_and(|rest| rest.trim_start().starts_with('-'))
        };
        // Directives stand before the first command; later ones are text that the script writes.
        if !line.is_empty() && !line.starts_with('#') {
            break;
        }
        let Some(Directives { prefix, is_array, index }) = BATCH_SYSTEMS.iter().find(directive)
        else {
            continue;
        };
        if is_array(&line[prefix.len()..]) && !index.iter().any(|it| action.env.contains_key(*it)) {
            let message = format!(
                "{name}:{number}: `{line}` asks for an array of tasks, but a command's {prefix} lines are not read"
            );
            let hint =
                format!("ask for the array with --array NUMBERS --env '{}={{{{task}}}}'", index[0]);
            let hint = if *prefix == "#SBATCH" { format!("{SUBMIT_IT}, or {hint}") } else { hint };
            return Err(Problem::new(Code::Invalid, message).hint(&hint));
        }
        found.push(line.to_owned());
    }
    Ok((!found.is_empty()).then(|| {
        let remedy = match found[0].starts_with("#SBATCH") {
            true => SUBMIT_IT,
            false => "ask with --cores, --memory, --gpus and --time instead",
        };
        format!(
            "these lines of {name} have no effect in a command; {remedy}: {}",
            found[..found.len().min(20)].join("; ")
        )
    }))
}
