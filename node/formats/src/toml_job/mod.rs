//! SmartGRID's own job file.

mod placeholder;
mod script;
mod value;

use std::collections::BTreeMap;

use smartgrid_proto::SiteName;

use self::value::{Entry, Value};
use crate::diagnostic::Fault;
use crate::draft::Builder;
use crate::{Input, suggest, toml_syntax};

/// The hint for a file that is far from being a job.
pub(crate) const SMALLEST: &str = r#"the smallest job file is: command = ["hostname"]"#;

const MOVE_UP: &str = "move it above the first [table]";

const KEYS: [&str; 20] = [
    "name",
    "command",
    "script",
    "env",
    "stdin",
    "stdout",
    "stderr",
    "inputs",
    "outputs",
    "cores",
    "memory",
    "disk",
    "gpus",
    "time",
    "network",
    "require",
    "site",
    "array",
    "retries",
    "at_most_once",
];

/// What other schedulers call our keys, where the spelling gives no clue.
const SYNONYMS: [(&str, &[&str]); 5] = [
    ("command", &["cmd", "run", "executable", "args", "arguments"]),
    ("cores", &["cpu", "cpus", "ncpus", "threads"]),
    ("env", &["environment"]),
    ("memory", &["ram"]),
    ("time", &["timeout", "walltime", "time_limit"]),
];

pub(crate) fn lower(text: &str) -> Result<Builder, Fault> {
    let table = toml_syntax::parse(text)?;
    let entries = value::entries(table.get_ref(), text);
    if let Some(stranger) = entries.iter().find(|entry| !KEYS.contains(&entry.key)) {
        return Err(unknown_key(stranger));
    }
    let (programs, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| is_program(entry));
    match programs[..] {
        [_] => {}
        [] => return Err(nothing_to_run(&entries)),
        [_, second, ..] => {
            return Err(Fault::new(second.offset, "a job has a `command` or a `script`, not both"));
        }
    }
    // With its program in place the job is valid, so the first key to spoil it is at fault.
    let mut builder = Builder::default();
    for entry in programs.into_iter().chain(others) {
        apply(entry, &mut builder)?;
        builder.validate(entry.offset)?;
    }
    Ok(builder)
}

fn is_program(entry: &Entry) -> bool {
    matches!(entry.key, "command" | "script")
}

fn nothing_to_run(entries: &[Entry]) -> Fault {
    let message = "the job has nothing to run: no `command` or `script` at its top level";
    let mut nested = entries.iter().flat_map(|table| table.value.entries().unwrap_or_default());
    match nested.find(is_program) {
        Some(program) => Fault::new(program.offset, message).hint(MOVE_UP),
        None => Fault::new(0, message).hint(SMALLEST),
    }
}

fn unknown_key(&Entry { key, offset, .. }: &Entry) -> Fault {
    let synonym = SYNONYMS.iter().find(|(_, others)| others.contains(&key));
    match (key, synonym) {
        ("steps", _) => Fault::new(offset, "flows of `steps` are not supported")
            .hint("a job file holds one step, with its keys at the top level"),
        ("for_each", _) => Fault::new(offset, "`for_each` is not supported").hint(
            r#"array = "1-100" runs a task for each number, which it finds in $SMARTGRID_TASK"#,
        ),
        (_, Some((ours, _))) => Fault::new(offset, format!("unknown key `{key}`"))
            .hint(format!("did you mean `{ours}`?")),
        (_, None) => suggest::unknown(offset, "key", key, &KEYS),
    }
}

fn apply(entry: &Entry, builder: &mut Builder) -> Result<(), Fault> {
    let (value, step) = (entry.value, &mut builder.job.step);
    match entry.key {
        "name" => builder.job.name = Some(value.text()?.to_owned()).filter(|name| !name.is_empty()),
        "command" | "script" => {
            let words =
                if entry.key == "script" { script::command(value)? } else { command(value)? };
            let mut words = words.into_iter();
            step.executable = words.next().unwrap_or_default();
            step.arguments = words.collect();
            if step.arguments.is_empty() && step.executable.contains(char::is_whitespace) {
                let message =
                    format!("{:?} is taken as one program's name, spaces and all", step.executable);
                builder
                    .warnings
                    .push(value.fault(message).hint("give each argument its own quotes"));
            }
        }
        "env" => builder.job.step.env = table(entry, Value::word, builder)?,
        "stdin" => {
            let input = value.path(Input::from_path)?;
            step.stdin = Some(input.target.clone());
            builder.add_input(value.offset(), input)?;
        }
        "stdout" => step.stdout = Some(value.path(str::parse)?),
        "stderr" => step.stderr = Some(value.path(str::parse)?),
        "inputs" => {
            for item in value.items() {
                builder.add_input(item.offset(), item.path(Input::from_path)?)?;
            }
        }
        "outputs" => {
            for item in value.items() {
                builder.add_output(item.offset(), item.path(str::parse)?)?;
            }
        }
        "cores" => step.needs.cores = value.count()?,
        "memory" => step.needs.memory = value.parse()?,
        "disk" => step.needs.disk = value.parse()?,
        "gpus" => step.needs.gpus = value.count()?,
        "time" => step.needs.time = Some(value.parse()?),
        "network" => step.needs.network = value.flag()?,
        "require" => {
            builder.job.step.needs.require =
                table(entry, |label| label.text().map(str::to_owned), builder)?
        }
        "site" => {
            for item in value.items() {
                step.needs.sites.insert(item.parse::<SiteName>()?.to_string());
            }
        }
        "array" => step.array = Some(value.ranges()?),
        "retries" => step.retries = value.count()?,
        "at_most_once" => step.at_most_once = value.flag()?,
        _ => return Err(unknown_key(entry)),
    }
    Ok(())
}

fn command(value: Value) -> Result<Vec<String>, Fault> {
    if !value.is_list() {
        return Err(value
            .fault("`command` must be a list of words, because no shell splits it")
            .hint(
                r#"write command = ["echo", "hello"], or script = "echo hello" to use a shell"#,
            ));
    }
    value.items().into_iter().map(Value::word).collect()
}

fn table<'a>(
    table: &Entry<'a>,
    read: impl Fn(Value<'a>) -> Result<String, Fault>,
    builder: &mut Builder,
) -> Result<BTreeMap<String, String>, Fault> {
    let mut pairs = BTreeMap::new();
    for Entry { key, offset, value } in table.value.entries()? {
        // A `[header]` swallows every line below it, which is TOML's best-known trap.
        if table.value.has_header() && KEYS.contains(&key) {
            let message =
                format!("`{key}` is part of [{}] here, not a setting of the job", table.key);
            let fault = Fault::new(offset, message).hint(MOVE_UP);
            if value.text().is_err() {
                return Err(fault);
            }
            builder.warnings.push(fault);
        }
        pairs.insert(key.to_owned(), read(value)?);
    }
    Ok(pairs)
}
