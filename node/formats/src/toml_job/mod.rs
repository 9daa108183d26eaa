//! SmartGRID's own job file.

mod action;
mod keys;
mod names;
mod script;
mod step;
mod sweep;
mod value;
mod write;

use std::collections::BTreeSet;

use smartgrid_proto::{
    Body, InvalidJob, Job, Plan, RelPath, Step, StepName, Sweep, ValidationError,
};

use self::step::{ParsedStep, StepReader};
use self::value::KeyValue;
pub use self::write::write_job;
use crate::{Budget, Files, Input, Lowered, ReadError, Result, suggest, toml_syntax};

/// The hint for a file that is far from being a job.
pub(crate) const SMALLEST: &str = r#"the smallest job file is: command = ["hostname"]"#;

const MOVE_UP: &str = "move it above the first [table]";

pub(crate) fn lower(text: &str, files: &dyn Files, given: Option<&Sweep>) -> Result<Lowered> {
    let table = toml_syntax::parse(text)?;
    let entries = value::entries(table.get_ref(), text);
    keys::refuse_unknown(&entries, &[&keys::JOB[..], &keys::of_any_step()].concat())?;
    let (of_job, others): (Vec<KeyValue>, Vec<KeyValue>) =
        entries.into_iter().partition(|entry| keys::JOB.contains(&entry.key));
    let find = |key: &str| of_job.iter().find(|entry| entry.key == key);

    let (used, budget) = (names::used(text), Budget::default());
    let mut reader = StepReader { files, defaults: &[], steps: Vec::new(), used, budget };
    let mut lowered = Lowered::default();
    if let Some(check) = find("site_check") {
        lowered.job.site_check = Some(reader.site_check(check)?);
    }
    match find("steps") {
        None => {
            let allowed = [&keys::COMMAND[..], &keys::DEFAULTS, &keys::SWEEP].concat();
            refuse_flow_keys(&others, &allowed)?;
            reader.step(StepName::default(), 0, &others)?;
        }
        Some(steps) => {
            refuse_flow_keys(&others, &keys::DEFAULTS)?;
            reader.defaults = &others;
            for KeyValue { key, offset, value } in steps.value.entries()? {
                let name = key.parse().ok().filter(|_| !key.contains('.'));
                let name = name.ok_or_else(|| {
                    ReadError::new(offset, format!("{key:?} cannot name a step"))
                        .hint("use letters, digits, `-` and `_`")
                })?;
                let as_a_step = |_| {
                    ReadError::new(offset, format!("`{key}` stands under [steps], but is no step")).hint(format!("a step is a table: [steps.NAME]; if this is a setting of the job, {MOVE_UP}"))
                };
                reader.step(name, offset, &value.entries().map_err(as_a_step)?)?;
            }
        }
    }
    for KeyValue { key, offset, value } in of_job {
        let Job { priority, selection, replicate, keepers, .. } = &mut lowered.job;
        match key {
            "name" => lowered.name(offset, value.text()?)?,
            "priority" => *priority = value.signed()?,
            "strategy" => selection.strategy = Some(value.parse()?),
            "weights" => selection.weights = Some(value.parse()?),
            "free_slots" => selection.free_slots = Some(value.flag()?),
            "replicate" => *replicate = Some(value.flag()?),
            "keepers" => *keepers = value.texts()?,
            "unsupported" => {
                for item in value.items() {
                    let hint = "deal with that, and then take it out of `unsupported`";
                    lowered.unsupported.push(item.error(item.text()?).hint(hint));
                }
            }
            _ => {}
        }
    }
    let offsets = gather(reader.steps, &mut lowered)?;
    names::respell_columns(&mut lowered);
    names::check_unexported(&mut lowered, &offsets)?;
    validate(&lowered, given, &offsets, text)?;
    Ok(lowered)
}

/// Refuses the keys at the top level that only a step in `[steps]` can have.
fn refuse_flow_keys(entries: &[KeyValue], allowed: &[&str]) -> Result<()> {
    let Some(KeyValue { key, offset, .. }) = entries.iter().find(|it| !allowed.contains(&it.key))
    else {
        return Ok(());
    };
    let hint = match *key {
        "after" => "put it under [steps.NAME]; to wait for another job, submit with --after JOB",
        _ => "put it under [steps.NAME]",
    };
    Err(ReadError::new(*offset, format!("`{key}` belongs to a step, not to the whole job"))
        .hint(hint))
}

/// Completes the steps, now that it is known which are parts, and returns where each begins.
fn gather(steps: Vec<ParsedStep>, lowered: &mut Lowered) -> Result<Vec<usize>> {
    let named = |wanted: fn(&str) -> bool| -> BTreeSet<StepName> {
        let parts = steps.iter().flat_map(|read| read.step.body.parts());
        parts.filter(|(role, _)| wanted(role)).map(|(_, name)| name.clone()).collect()
    };
    let (parts, splitters) = (named(|_| true), named(|role| role == "split"));
    let outputs = steps.iter().flat_map(|read| read.builder.action.all_outputs());
    let outputs = BTreeSet::from_iter(outputs.map(|path| path.to_string()));
    let mut offsets = Vec::new();
    for ParsedStep { mut step, mut builder, offset, stdin } in steps {
        let receives = parts.contains(&step.name) || step.dependencies().next().is_some();
        for (offset, path) in
            builder.swept.iter().filter(|(_, it)| receives && outputs.contains(it))
        {
            let message = format!(
                "this is the {path} beside the job file; for the one that a step writes, add `received = true`"
            );
            builder.warnings.push(ReadError::new(*offset, message));
        }
        let is_sent = |path: &RelPath| {
            // If a project lacks it, it is sent like any file that a command names.
            builder.sent.project.is_some()
                || builder.stages(path)
                || builder.sent.picked.iter().any(|it| it.target == *path)
        };
        if let Some(stdin) =
            stdin.filter(|it| !receives && !it.parse().is_ok_and(|it| is_sent(&it)))
        {
            action::send(stdin, &mut builder)?;
        }
        if let Some(parts) = Body::PARTS.parse().ok().filter(|_| splitters.contains(&step.name)) {
            builder.add_output(offset, parts)?;
        }
        if let Some(action) = step.action_mut() {
            *action = std::mem::take(&mut builder.action);
        }
        lowered.add(step, builder);
        offsets.push(offset);
    }
    Ok(offsets)
}

/// Checks the steps together, and points at the words that are at fault.
fn validate(lowered: &Lowered, given: Option<&Sweep>, offsets: &[usize], text: &str) -> Result<()> {
    let mut job = lowered.job.clone();
    for (step, sent) in job.steps.iter_mut().zip(&lowered.sent) {
        step.picks.extend(sent.picked.iter().flat_map(Input::templates).map(str::to_owned));
    }
    let mut own = job.steps.iter_mut().filter(|it| Some(&it.name) != job.site_check.as_ref());
    if let (Some(only), None) = (own.next(), own.next()) {
        only.sweep = only.sweep.take().or_else(|| given.cloned());
    }
    // Without the files of its sweeps, only its links can be judged.
    let check = if lowered.unsupported.is_empty() { Plan::new } else { Plan::resume };
    let Err(invalid) = check(job) else { return Ok(()) };
    let InvalidJob { step, cause } = &invalid;
    let steps: &[Step] = &lowered.job.steps;
    let position = steps.iter().position(|it| Some(&it.name) == step.as_ref() || steps.len() == 1);
    let start = position.map_or(0, |position| offsets[position]);
    let find = |words: &[String]| {
        let found = words.iter().filter_map(|word| text[start..].find(word)).min();
        start + found.unwrap_or(0)
    };
    let quoted = |name: &StepName| find(&[format!("\"{name}\""), format!("'{name}'")]);
    let braced = |name: &str| find(&[["{{", name, "}}"].concat()]);
    Err(match cause {
        _ if cause.awaits_inputs() => return Ok(()),
        // A value that names an input becomes the path at which that arrives.
        ValidationError::BadPath(_) if lowered.sent.iter().any(|it| !it.picked.is_empty()) => {
            return Ok(());
        }
        ValidationError::ValueNotExported(name) => {
            ReadError::new(find(&[format!("${name}"), format!("${{{name}")]), cause)
        }
        ValidationError::UnknownStep(name) => {
            let known = Vec::from_iter(steps.iter().map(|step| step.name.as_str()));
            suggest::unknown(quoted(name), "step", name.as_str(), &known)
        }
        ValidationError::UnknownPlaceholder { name, known } => {
            ReadError::new(braced(name), cause).hint(suggest::for_placeholder(name, known))
        }
        ValidationError::ShellCode(name) => ReadError::new(braced(name), cause),
        ValidationError::Misplaced { name, .. } => ReadError::new(quoted(name), &invalid),
        ValidationError::Cycle(_) => {
            ReadError::new(start, cause).hint("each of these waits for the next, or runs it")
        }
        _ => ReadError::new(start, &invalid),
    })
}
