//! `check`: what a job would run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use smartgrid_api::StepKind;
use smartgrid_features::Vocabulary;
use smartgrid_formats::Sent;
use smartgrid_proto::{
    Action, Axis, Body, Needs, Plan, Point, RelPath, Size, Step, StepId, Sweep, When, template,
};
use smartgrid_staging::{LocalFolder, Staging, check_directives};

use super::options::JobOptions;
use super::prepare::{Unstaged, read_job_file, remarks, unstaged};
use super::software::Software;
use super::travels;
use crate::output::or_blank;
use crate::{Failure, Result, aligned, print, print_json, warn};

/// The most lines of a plan. A step that many skeletons use is shown in each.
const MAX_LINES: usize = 2000;

/// The most characters of a command in such a line.
const MAX_COMMAND_CHARS: usize = 2000;

pub(crate) fn check(
    files: &[PathBuf],
    words: &[String],
    options: JobOptions,
    json: bool,
) -> Result<()> {
    let (mut warnings, mut is_supported) = (Vec::new(), true);
    let Unstaged { format, mut job, sent, base } =
        unstaged(files, words, options, |file, sweep| {
            let draft = read_job_file(file, sweep)?;
            (warnings, is_supported) = (remarks(&draft, file), draft.unsupported.is_empty());
            Ok(draft)
        })?;

    // The files may well be on the machine that the job will be submitted from.
    let mut missing = BTreeSet::new();
    let (mut staging, _) = Staging::find(&base, &mut job, &sent, &mut |problem| {
        if missing.len() < MAX_LINES {
            missing.insert(problem.message);
        }
        Ok(())
    })?;
    Software::of(&job, &sent, &base)?.add_prepared(&mut job, &mut staging, &mut warnings)?;
    let plan = match missing.is_empty() && is_supported {
        true => staging.plan(&job)?,
        false => Plan::resume(job).map_err(Failure::bad_input)?,
    };
    warnings.extend(missing);
    warnings.extend(unknown_features(&plan));
    warnings.extend(check_directives(plan.job(), &base)?);

    let (printer, summary) =
        (PlanPrinter { plan: &plan, sent: &sent, staging: &staging }, staging.summary());
    let (first, action) = printer.first_task();
    if json {
        return print_json(&json!({
            "format": format,
            "name": plan.job().name,
            "executable": action.executable,
            "arguments": action.arguments,
            "tasks": plan.tasks(),
            "needs": action.needs,
            "inputs": staging.paths(first).0,
            "outputs": outputs(&action),
            "steps": Vec::from_iter((0..plan.job().steps.len()).map(|id| printer.in_json(id))),
            "travels": travels::json(&summary),
            "warnings": warnings,
        }));
    }
    warnings.iter().for_each(warn);
    let tasks = plan.tasks().map_or_else(|| "only a run can tell".to_owned(), |it| it.to_string());
    let mut rows = vec![
        ("format", format),
        ("name", plan.job().name.clone().unwrap_or_default()),
        ("tasks", tasks),
    ];
    let check = plan.job().site_check.as_ref().and_then(|name| plan.step(plan.id(name)).action());
    rows.extend(check.map(|action| ("site check", command(action))));
    if plan.only_command().is_some() {
        rows.extend([("command", command(&action)), ("needs", needs(&action.needs))]);
        rows.extend(printer.settings(first));
    }
    rows.retain(|(_, value)| !value.is_empty());
    print(aligned(rows.into_iter().map(|(label, value)| [label.to_owned(), value])))?;
    if plan.only_command().is_none() {
        let mut lines = vec![String::new()];
        plan.roots().iter().for_each(|&id| printer.draw(id, "", "", &mut lines));
        print(lines.join("\n"))?;
    }
    Some(travels::text(&summary)).filter(|text| !text.is_empty()).map_or(Ok(()), print)
}

/// The home's vocabulary may go beyond the built-in one, so these are no errors yet.
fn unknown_features(plan: &Plan) -> BTreeSet<String> {
    let vocabulary = Vocabulary::default();
    let error = |needs: &Needs| Some(vocabulary.lower(&mut needs.clone()).err()?.to_string());
    plan.steps_by_needs().into_keys().filter_map(error).collect()
}

struct PlanPrinter<'a> {
    plan: &'a Plan,
    sent: &'a [Sent],
    staging: &'a Staging<LocalFolder>,
}

impl PlanPrinter<'_> {
    /// The step that runs first, and its first task's action as far as that is known.
    fn first_task(&self) -> (StepId, Action) {
        let (mut id, mut point) = (self.plan.roots()[0], Point::default());
        loop {
            if let Some(sweep) = self.plan.sweep(id) {
                point.number = sweep.number(0);
                sweep.put_values(0, &mut point.values);
            }
            match &self.plan.step(id).body {
                Body::Run(action) => {
                    return (id, point.action(action).unwrap_or_else(|_| (**action).clone()));
                }
                Body::While { .. } | Body::For { .. } => {
                    drop(point.values.insert(Body::ROUND.into(), "1".into()))
                }
                _ => {}
            }
            id = self.plan.id(self.plan.step(id).body.parts()[0].1);
        }
    }

    /// A step's settings in words; those that it lacks are empty.
    fn settings(&self, id: StepId) -> Vec<(&'static str, String)> {
        let (step, (inputs, stock)) = (self.plan.step(id), self.staging.paths(id));
        let picked = if stock == 0 {
            String::new()
        } else {
            let arrivals = step.picks.iter().filter_map(|it| it.rsplit(Step::PICK_ROOT).next());
            format!("{} (from {stock} files)", listed(arrivals))
        };
        let (sent, data) = (&self.sent[id], step.action().map_or(&[][..], |it| &it.data));
        let layout = step.action().and_then(|action| action.layout.as_ref());
        let ignores_error = step.action().is_some_and(|action| action.ignore_error);
        let when = Some(json!(step.when)).filter(|_| step.when != When::Success);
        vec![
            ("after", listed(&step.after)),
            ("follows", listed(&step.follows)),
            ("when", or_blank(when.as_ref().and_then(Value::as_str))),
            ("for each", step.sweep.as_ref().map(sweep).unwrap_or_default()),
            ("max running", or_blank(step.max_running)),
            ("max failures", or_blank(step.max_failures)),
            ("retries", or_blank(step.action().map(|action| action.retries).filter(|&it| it > 0))),
            ("project", listed(sent.project.iter().map(|it| it.display()))),
            ("uses", listed(sent.uses.iter().flatten())),
            ("pip", listed(sent.pip.iter().map(|it| it.display()))),
            ("conda", listed(sent.conda.iter().map(|it| it.display()))),
            ("data", listed(data)),
            ("inputs", listed(inputs.iter().filter(|it| !data.contains(it)))),
            ("own inputs", picked),
            ("mounts", listed(layout.iter().flat_map(|it| &it.mounts))),
            ("workdir", listed(layout.iter().flat_map(|it| &it.workdir))),
            ("ignores", if ignores_error { "its exit code".into() } else { String::new() }),
            ("metrics", listed(step.action().into_iter().flat_map(|it| &it.metrics))),
            ("checkpoint", listed(step.action().into_iter().flat_map(|it| &it.checkpoint))),
            ("checkpoint every", or_blank(step.action().and_then(|it| it.checkpoint_every))),
            ("outputs", listed(step.action().into_iter().flat_map(outputs))),
        ]
    }

    fn draw(&self, id: StepId, indent: &str, role: &str, lines: &mut Vec<String>) {
        if lines.len() >= MAX_LINES {
            return lines
                .extend((lines.last().is_some_and(|last| last != "…")).then(|| "…".into()));
        }
        let step = self.plan.step(id);
        let what = match &step.body {
            Body::Run(action) => clipped(command(action)),
            Body::While { max_rounds, .. } => format!("while, at most {max_rounds} rounds"),
            Body::For { rounds, .. } => format!("for {rounds} rounds"),
            Body::Divide { max_depth, .. } => {
                format!("divide and conquer, at most {max_depth} deep")
            }
            other => format!("{:?}", StepKind::from(other)).to_lowercase(),
        };
        let count =
            self.plan.sweep(id).map(|it| it.count().map_or("?".into(), |it| it.to_string()));
        let times = count.map(|count| format!(" × {count}")).unwrap_or_default();
        // A part that is written in place is named after its role.
        let name = if step.name.as_str().contains('.') { "" } else { step.name.as_str() };
        lines.push(format!("{indent}{}{times}: {what}", [role, name].join(" ").trim()));

        let special = step.action().map(|it| &it.needs).filter(|&it| *it != Needs::default());
        let settings = self.settings(id).into_iter().chain(special.map(|it| ("needs", needs(it))));
        let settings = settings.filter(|(_, value)| !value.is_empty());
        lines.extend(settings.map(|(label, value)| format!("{indent}    {label} {value}")));
        for (number, (role, name)) in (1..).zip(step.body.parts()) {
            let role = if role == "pipe" { format!("{number}.") } else { role.to_owned() };
            self.draw(self.plan.id(name), &format!("{indent}  "), &role, lines);
        }
    }

    fn in_json(&self, id: StepId) -> Value {
        let step = self.plan.step(id);
        json!({
            "name": step.name,
            "kind": StepKind::from(&step.body),
            "after": step.after,
            "follows": step.follows,
            "when": step.when,
            "points": self.plan.sweep(id).map_or(Some(1), Sweep::count),
            "parts": Vec::from_iter(step.body.parts().into_iter().map(|(_, name)| name)),
        })
    }
}

fn sweep(sweep: &Sweep) -> String {
    let axis = |axis: &Axis| match (axis, axis.count()) {
        (Axis::Received { name, path, .. }, _) => format!("{name} (from {path})"),
        (_, count) => format!("{} ({})", axis.names().join(", "), count.unwrap_or_default()),
    };
    let factor = |axes: &Vec<Axis>| Vec::from_iter(axes.iter().map(axis)).join(" zipped with ");
    match sweep {
        Sweep::Array(array) => format!("task in {array}"),
        Sweep::ForEach(factors) => Vec::from_iter(factors.iter().map(factor)).join(" × "),
    }
}

fn outputs(action: &Action) -> Vec<&RelPath> {
    let mut outputs = Vec::from_iter(action.all_outputs());
    outputs.sort();
    outputs
}

/// Shows where one argument ends and the next begins. Of a script it shows the start.
fn command(action: &Action) -> String {
    let as_typed = |word: &String| template::literal(word).unwrap_or_else(|| word.clone());
    let mut words = Vec::from_iter(action.words().map(as_typed));
    if let Some(app) = &action.needs.app {
        words.splice(..1, ["app".into(), app.clone()]);
    }
    let script = match &words[..] {
        [shell, option, script] if shell == "/bin/sh" && option == "-c" => script,
        [.., script] if script.starts_with("#!") => script,
        _ => return Vec::from_iter(words.iter().map(|word| quoted(word))).join(" "),
    };
    let lines = Vec::from_iter(script.lines().map(str::trim).filter(|line| !line.is_empty()));
    let start: String = lines.first().into_iter().flat_map(|line| line.chars()).take(70).collect();
    format!("script {start}{}", if lines == [&start] { "" } else { " …" })
}

fn clipped(text: String) -> String {
    let end = text.char_indices().nth(MAX_COMMAND_CHARS);
    end.map(|(end, _)| format!("{} …", &text[..end])).unwrap_or(text)
}

fn quoted(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%{}".contains(c));
    if is_plain { word.to_owned() } else { format!("{word:?}") }
}

fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    const SHOWN: usize = 10;
    let items = Vec::from_iter(items);
    let shown = items.iter().take(SHOWN).map(|item| quoted(&item.to_string()));
    let more = items.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1));
    shown.chain(more).collect::<Vec<_>>().join(" ")
}

fn needs(needs: &Needs) -> String {
    let size =
        |label: &str, size: Size| (size.0 > 0).then(|| format!("{label} {}", size.rounded()));
    let stated = [
        Some(format!("cores {}", needs.cores)),
        size("memory", needs.memory),
        size("disk", needs.disk),
        (needs.gpus > 0).then(|| format!("gpus {}", needs.gpus)),
        needs.time.map(|time| format!("time {time}")),
        needs.network.then(|| "network".to_owned()),
        needs.processes.map(|count| format!("processes {count}")),
        needs.machines.map(|count| format!("machines {count}")),
        needs.image.as_ref().map(|image| format!("image {image}")),
        needs.requirements.as_ref().map(|it| format!("requirements {it}")),
        needs.rank.as_ref().map(|it| format!("rank {it}")),
    ];
    let mut words = Vec::from_iter(stated.into_iter().flatten());
    words.extend(needs.require.iter().map(|(key, value)| format!("{key}={value}")));
    for (kind, features) in &needs.features {
        words.push(format!("{kind} {}", listed(features)));
    }
    words.extend(needs.sites.iter().map(|site| format!("site {site}")));
    words.join(", ")
}
