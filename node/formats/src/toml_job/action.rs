//! The keys that say what a command does, and which files it is sent.

use std::collections::BTreeMap;

use smartgrid_proto::{Expression, ParseError, RelPath, Replacement, SiteName, template};

use super::value::{KeyValue, Value};
use super::{MOVE_UP, keys, script};
use crate::{Builder, Input, ReadError, Result};

pub(super) fn apply(entry: &KeyValue, builder: &mut Builder) -> Result<()> {
    let (value, action) = (entry.value, &mut builder.action);
    match entry.key {
        "command" | "script" => {
            let words =
                if entry.key == "script" { script::command(value)? } else { command(value)? };
            let mut words = words.into_iter();
            action.executable = words.next().unwrap_or_default();
            action.arguments = words.collect();
            if action.arguments.is_empty() && action.executable.contains(char::is_whitespace) {
                let program = &action.executable;
                let message = format!("{program:?} is taken as one program's name, spaces and all");
                let hint = "give each argument its own quotes";
                builder.warnings.push(value.error(message).hint(hint));
            }
        }
        "app" => {
            let mut words = value.texts::<Vec<_>>()?.into_iter();
            action.needs.app = words.next().filter(|name| !name.is_empty());
            action.arguments = words.collect();
        }
        "replace" => {
            action.replacements =
                value.items().into_iter().map(replacement).collect::<Result<_, _>>()?
        }
        "requirements" => action.needs.requirements = Some(value.parse_with(Expression::parse)?),
        "rank" => action.needs.rank = Some(value.parse_with(Expression::parse)?),
        "env" => action.env.extend(table(entry, &mut builder.warnings)?),
        "stdin" => action.stdin = Some(value.parse_with(template_input)?.target),
        "stdout" => action.stdout = Some(value.parse()?),
        "stderr" => action.stderr = Some(value.parse()?),
        "inputs" => value.items().into_iter().try_for_each(|item| send(item, builder).map(drop))?,
        "data" => {
            for item in value.items() {
                let path = send(item, builder)?;
                builder.action.data.push(path);
            }
        }
        "project" => builder.sent.project = Some(value.text()?.into()),
        "uses" => builder.sent.uses = Some(value.parse_items()?),
        "metrics" => {
            let path: RelPath = value.parse()?;
            if builder.action.all_outputs().all(|output| *output != path) {
                builder.add_output(value.offset(), path.clone())?;
            }
            builder.action.metrics = Some(path);
        }
        "pip" => builder.sent.pip = Some(value.text()?.into()),
        "conda" => builder.sent.conda = Some(value.text()?.into()),
        "outputs" => {
            for item in value.items() {
                builder.add_output(item.offset(), item.parse()?)?;
            }
        }
        "optional_outputs" => action.optional_outputs = value.flag()?,
        "merge_outputs" => action.merge_outputs = value.flag()?,
        "network_if_allowed" => action.network_if_allowed = value.flag()?,
        "checkpoint" => action.checkpoint = value.parse_items()?,
        "checkpoint_every" => action.checkpoint_every = Some(value.parse()?),
        "cores" => action.needs.cores = value.count()?,
        "memory" => action.needs.memory = value.parse()?,
        "disk" => action.needs.disk = value.parse()?,
        "gpus" => action.needs.gpus = value.count()?,
        "time" => action.needs.time = Some(value.parse()?),
        "network" => action.needs.network = value.flag()?,
        "require" => action.needs.require.extend(table(entry, &mut builder.warnings)?),
        "site" => {
            for item in value.items() {
                action.needs.sites.insert(item.parse::<SiteName>()?.to_string());
            }
        }
        "retries" => action.retries = value.count()?,
        "retry_delay" => action.retry_delay = Some(value.parse()?),
        "at_most_once" => action.at_most_once = value.flag()?,
        "speculate" => action.speculate = value.flag()?,
        "image" => action.needs.image = Some(value.parse()?),
        "mounts" => {
            action.layout.get_or_insert_default().mounts =
                value.parse_items()?.into_iter().collect()
        }
        "workdir" => action.layout.get_or_insert_default().workdir = Some(value.parse()?),
        "ignore_error" => action.ignore_error = value.flag()?,
        "processes" => {
            let processes = value.positive()?;
            action.needs.processes = Some(processes);
            action.needs.cores = processes;
        }
        "machines" => action.needs.machines = Some(value.positive()?),
        "features" => {
            for KeyValue { key, offset, value } in value.entries()? {
                if entry.value.has_header() && key != "memory" && is_setting(key) {
                    return Err(under_header(key, offset, entry));
                }
                action.needs.features.insert(key.into(), value.texts()?);
            }
        }
        other => unreachable!("`{other}` is no key of a command"),
    }
    Ok(())
}

/// Sends a file along: to all of the step's tasks or, if its path has a placeholder, to each its own.
/// Returns the template of the path at which it arrives.
pub(super) fn send(path: Value, builder: &mut Builder) -> Result<RelPath> {
    let as_template = |target: &RelPath| {
        template::escape(target.as_str()).parse().map_err(|error: ParseError| path.error(error))
    };
    let (source, target) = match path.entries() {
        Ok(entries) if entries.iter().any(|entry| entry.key == "text") => {
            let [text, to] = fields(path, ["text", "to"])?;
            builder.add_text(path.offset(), to.parse()?, text.text()?)?;
            return as_template(&to.parse()?);
        }
        Ok(_) => fields(path, ["from", "to"]).map(|[from, to]| (from, Some(to)))?,
        Err(_) => (path, None),
    };
    let input = |text: &str, target: Option<&str>| match target {
        Some(target) => Ok(Input { source: text.into(), target: target.parse()? }),
        None => template_input(text),
    };
    let (text, target) = (source.text()?, target.map(Value::text).transpose()?);
    let input = match (template::literal(text), target.map(template::literal)) {
        (Some(text), None) => source.parse_with(|_| Input::from_path(&text))?,
        (Some(text), Some(Some(target))) => source.parse_with(|_| input(&text, Some(&target)))?,
        _ => {
            let input = source.parse_with(|text| input(text, target))?;
            builder.sent.picked.push(input.clone());
            return Ok(input.target);
        }
    };
    let target = as_template(&input.target)?;
    builder.add_input(path.offset(), input).map(|()| target)
}

/// The values of a table that has just these keys.
fn fields<'a, const N: usize>(table: Value<'a>, keys: [&str; N]) -> Result<[Value<'a>; N]> {
    let entries = table.entries()?;
    keys::refuse_unknown(&entries, &keys)?;
    let found = keys.iter().filter_map(|key| entries.iter().find(|it| it.key == *key));
    let found = Vec::from_iter(found.map(|entry| entry.value)).try_into();
    found.map_err(|_| table.expected(&format!("a table with `{}`", keys.join("`, `"))))
}

fn replacement(table: Value) -> Result<Replacement> {
    let [file, token, value] = fields(table, ["file", "token", "value"])?;
    let (file, token, value) = (file.parse()?, token.text()?.into(), value.text()?.into());
    Ok(Replacement { file, token, value })
}

fn template_input(path: &str) -> Result<Input, ParseError> {
    match template::names(path).next() {
        Some(_) => Input::from_pattern(path, path),
        None => Input::from_path(path),
    }
}

fn command(value: Value) -> Result<Vec<String>> {
    if !value.is_list() {
        let error = value.error("`command` must be a list of words, because no shell splits it");
        let hint = r#"write command = ["echo", "hello"], or script = "echo hello" to use a shell"#;
        return Err(error.hint(hint));
    }
    value.texts()
}

fn table(table: &KeyValue, warnings: &mut Vec<ReadError>) -> Result<BTreeMap<String, String>> {
    let mut pairs = BTreeMap::new();
    for KeyValue { key, offset, value } in table.value.entries()? {
        if table.value.has_header() && is_setting(key) {
            let error = under_header(key, offset, table);
            if value.text().is_err() {
                return Err(error);
            }
            warnings.push(error);
        }
        pairs.insert(key.to_owned(), value.text()?.to_owned());
    }
    Ok(pairs)
}

fn is_setting(key: &str) -> bool {
    keys::JOB.contains(&key) || keys::of_any_step().contains(&key)
}

/// A `[header]` swallows every line below it, which is TOML's best-known trap.
fn under_header(key: &str, offset: usize, table: &KeyValue) -> ReadError {
    let message = format!("`{key}` is part of [{}] here, not a setting of the job", table.key);
    ReadError::new(offset, message).hint(MOVE_UP)
}
