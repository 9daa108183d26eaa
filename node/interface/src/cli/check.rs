//! `check`: what a job file would run.

use std::path::Path;

use serde_json::json;
use smartgrid_proto::{RelPath, Size, Step};

use super::draft::{base_of, read_job_file};
use super::staging::Staging;
use super::{Failure, Table, print, print_json, warn};

pub(super) fn check(file: &Path, json: bool) -> Result<(), Failure> {
    let mut draft = read_job_file(file)?;
    let diagnostics = draft.warnings.iter().chain(&draft.unsupported);
    let mut warnings: Vec<String> =
        diagnostics.map(|warning| warning.one_line(&file.to_string_lossy())).collect();

    // The files may well be on the machine that the job will be submitted from.
    let mut staging = Staging::default();
    let mut missing: Vec<Failure> =
        draft.inputs.iter().filter_map(|input| staging.add(base_of(file), input).err()).collect();
    missing.extend(staging.add_mentioned(base_of(file), &mut draft.job.step).err());
    warnings.extend(missing.iter().map(Failure::to_string));

    let (format, step) = (draft.format.to_string(), &draft.job.step);
    let inputs: Vec<&RelPath> = staging.paths().collect();
    if json {
        return print_json(&json!({
            "format": format,
            "name": draft.job.name,
            "executable": step.executable,
            "arguments": step.arguments,
            "tasks": step.tasks().len(),
            "needs": step.needs,
            "inputs": inputs,
            "outputs": outputs(step),
            "warnings": warnings,
        }));
    }
    warnings.iter().for_each(warn);
    let words: Vec<String> =
        [&step.executable].into_iter().chain(&step.arguments).map(|word| quoted(word)).collect();
    let mut table = Table::<2>::default();
    for (label, value) in [
        ("format", format),
        ("name", draft.job.name.clone().unwrap_or_default()),
        ("command", words.join(" ")),
        ("tasks", step.tasks().len().to_string()),
        ("needs", needs(step)),
        ("inputs", listed(&inputs)),
        ("outputs", listed(&outputs(step))),
    ] {
        if !value.is_empty() {
            table.row([&label, &value]);
        }
    }
    print(table)
}

fn outputs(step: &Step) -> Vec<&RelPath> {
    let mut outputs: Vec<&RelPath> =
        step.outputs.iter().chain(&step.stdout).chain(&step.stderr).collect();
    outputs.sort();
    outputs.dedup();
    outputs
}

/// Shows where one argument ends and the next begins.
fn quoted(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%".contains(c));
    if is_plain { word.to_owned() } else { format!("{word:?}") }
}

fn listed(paths: &[&RelPath]) -> String {
    const SHOWN: usize = 10;
    let shown = paths.iter().take(SHOWN).map(|path| quoted(path.as_str()));
    let more = paths.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1));
    shown.chain(more).collect::<Vec<_>>().join(" ")
}

fn needs(Step { needs, .. }: &Step) -> String {
    let size =
        |label: &str, size: Size| (size.0 > 0).then(|| format!("{label} {}", size.rounded()));
    let stated = [
        Some(format!("cores {}", needs.cores)),
        size("memory", needs.memory),
        size("disk", needs.disk),
        (needs.gpus > 0).then(|| format!("gpus {}", needs.gpus)),
        needs.time.map(|time| format!("time {time}")),
        needs.network.then(|| "network".to_owned()),
    ];
    let labels = needs.require.iter().map(|(key, value)| format!("{key}={value}"));
    let sites = needs.sites.iter().map(|site| format!("site {site}"));
    stated.into_iter().flatten().chain(labels).chain(sites).collect::<Vec<_>>().join(", ")
}
