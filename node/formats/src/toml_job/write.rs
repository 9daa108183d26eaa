//! Writing a job as a job file.

use std::fmt::{Display, Write};

use smartgrid_proto::{
    Action, Axis, Body, Form, Job, Layout, Needs, Replacement, Step, StepName, Sweep, Values, When,
    template,
};
use toml::Value;

use crate::{Diagnostic, Input, Sent};

/// A list that would make a longer line gets a line for each item.
const WIDTH: usize = 100;

/// The job file so far. A key without a value is left out.
#[derive(Default)]
struct TomlWriter(String);

fn text(value: impl Display) -> Value {
    value.to_string().into()
}

fn list(items: impl IntoIterator<Item = Value>) -> Option<Value> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty()).map(Value::Array)
}

fn texts(items: impl IntoIterator<Item: Display>) -> Option<Value> {
    list(items.into_iter().map(text))
}

fn table(entries: impl IntoIterator<Item = (impl Display, Value)>) -> Value {
    Value::Table(entries.into_iter().map(|(key, value)| (key.to_string(), value)).collect())
}

fn pairs(pairs: &Values) -> Option<Value> {
    (!pairs.is_empty()).then(|| table(pairs.iter().map(|(key, value)| (key, text(value)))))
}

fn flag(is_set: bool) -> Option<Value> {
    is_set.then_some(true.into())
}

/// A part that was written in place has a dot in its name, which no step under `[steps]` can have.
fn part(name: &StepName) -> String {
    name.as_str().replace('.', "-")
}

/// A job as a job file, with what is sent along with each step.
pub fn write_job(job: &Job, sent: &[Sent], unsupported: &[Diagnostic]) -> String {
    let mut writer = TomlWriter::default();
    writer.set("name", job.name.as_ref().map(text));
    writer.set("priority", (job.priority != 0).then_some(job.priority));
    writer.set("replicate", job.replicate);
    writer.set("keepers", texts(&job.keepers));
    writer.set("strategy", job.selection.strategy.map(text));
    writer.set("weights", job.selection.weights.map(text));
    writer.set("free_slots", job.selection.free_slots);
    if !unsupported.is_empty() {
        writer.0.push_str(
            "# The original asks for these, and the job is refused while any is listed.\n",
        );
        writer.set("unsupported", texts(unsupported));
    }
    let is_check = |(step, _): &(&Step, &Sent)| job.site_check.as_ref() == Some(&step.name);
    let (check, steps): (Vec<_>, Vec<_>) = job.steps.iter().zip(sent).partition(is_check);
    for &(step, sent) in &steps {
        if steps.len() > 1 || step.name != StepName::default() || step.action().is_none() {
            writer.header(&format!("steps.{}", part(&step.name)));
        }
        writer.step(step, sent);
    }
    for (step, sent) in check {
        writer.header("site_check");
        writer.step(step, sent);
    }
    writer.0
}

impl TomlWriter {
    fn header(&mut self, table: &str) {
        let gap = if self.0.is_empty() { "" } else { "\n" };
        _ = writeln!(self.0, "{gap}[{table}]");
    }

    fn set(&mut self, key: &str, value: Option<impl Into<Value>>) {
        let Some(value) = value.map(Into::into) else { return };
        let line = format!("{key} = {value}\n");
        match value {
            Value::Array(items) if line.len() > WIDTH => {
                let lines = String::from_iter(items.iter().map(|item| format!("    {item},\n")));
                _ = writeln!(self.0, "{key} = [\n{lines}]");
            }
            _ => self.0.push_str(&line),
        }
    }

    fn step(&mut self, step: &Step, sent: &Sent) {
        self.set("after", texts(&step.after));
        self.set("follows", texts(&step.follows));
        self.set("when", Value::try_from(step.when).ok().filter(|_| step.when != When::Success));
        step.sweep.iter().for_each(|sweep| self.sweep(sweep));
        self.set("max_running", step.max_running);
        self.set("max_failures", step.max_failures);
        self.body(&step.body);
        let shared = sent
            .inputs
            .iter()
            .map(|it| (template::escape(it.target.as_str()), input(it, template::escape)));
        let picked = sent.picked.iter().map(|it| (it.target.to_string(), input(it, str::to_owned)));
        let texts = sent.texts.iter().map(|(to, it)| {
            (template::escape(to.as_str()), table([("text", text(it)), ("to", text(to))]))
        });
        let data = step.action().map_or(&[][..], |action| &action.data);
        let is_data = |(target, _): &(String, Value)| data.iter().any(|it| it.as_str() == target);
        let (data, inputs): (Vec<_>, Vec<_>) = shared.chain(picked).chain(texts).partition(is_data);
        self.set("inputs", list(inputs.into_iter().map(|it| it.1)));
        self.set("data", list(data.into_iter().map(|it| it.1)));
        for (key, path) in [("project", &sent.project), ("pip", &sent.pip), ("conda", &sent.conda)]
        {
            self.set(key, path.as_ref().map(|it| text(it.display())));
        }
        self.set("uses", sent.uses.as_ref().map(|paths| Vec::from_iter(paths.iter().map(text))));
    }

    fn body(&mut self, body: &Body) {
        match body {
            Body::Run(action) => return self.action(action),
            Body::Pipe(stages) => self.set("pipe", texts(stages.iter().map(part))),
            Body::Fork { branches, .. } => self.set("fork", texts(branches.iter().map(part))),
            Body::For { rounds, .. } => self.set("for", Some(*rounds)),
            _ => {}
        }
        for (role, name) in body.parts().into_iter().filter(|it| !matches!(it.0, "pipe" | "fork")) {
            self.set(role, Some(part(name)));
        }
        match *body {
            Body::While { max_rounds, .. } => self.set("max_rounds", Some(max_rounds)),
            Body::Divide { max_depth, .. } => self.set("max_depth", Some(max_depth)),
            _ => {}
        }
    }

    fn action(&mut self, action: &Action) {
        match (&action.needs.app, script(action)) {
            (Some(app), _) => self.set("app", texts([app].into_iter().chain(&action.arguments))),
            (None, Some(script)) => self.set("script", Some(script)),
            (None, None) => self.set("command", texts(action.words())),
        }
        self.set("env", pairs(&action.env));
        for (key, path) in
            [("stdin", &action.stdin), ("stdout", &action.stdout), ("stderr", &action.stderr)]
        {
            self.set(key, path.as_ref().map(text));
        }
        self.set("outputs", texts(&action.outputs));
        self.set("optional_outputs", flag(action.optional_outputs));
        self.set("merge_outputs", flag(action.merge_outputs));
        self.set("metrics", action.metrics.as_ref().map(text));
        self.set("checkpoint", texts(&action.checkpoint));
        self.set("checkpoint_every", action.checkpoint_every.map(text));
        let replacement = |Replacement { file, token, value }: &Replacement| {
            table([("file", text(file)), ("token", text(token)), ("value", text(value))])
        };
        self.set("replace", list(action.replacements.iter().map(replacement)));
        self.needs(&action.needs);
        self.set("network_if_allowed", flag(action.network_if_allowed));
        if let Some(Layout { mounts, workdir }) = &action.layout {
            self.set("mounts", Some(Vec::from_iter(mounts.iter().map(text))));
            self.set("workdir", workdir.as_ref().map(text));
        }
        self.set("ignore_error", flag(action.ignore_error));
        self.set("retries", (action.retries > 0).then_some(action.retries));
        self.set("retry_delay", action.retry_delay.map(text));
        self.set("at_most_once", flag(action.at_most_once));
        self.set("speculate", flag(action.speculate));
    }

    fn needs(&mut self, needs: &Needs) {
        self.set("processes", needs.processes);
        self.set("machines", needs.machines);
        self.set("cores", (needs.cores != needs.processes.unwrap_or(1)).then_some(needs.cores));
        for (key, size) in [("memory", needs.memory), ("disk", needs.disk)] {
            self.set(key, (size.0 > 0).then(|| text(size)));
        }
        self.set("gpus", (needs.gpus > 0).then_some(needs.gpus));
        self.set("time", needs.time.map(text));
        self.set("network", flag(needs.network));
        self.set("image", needs.image.as_ref().map(text));
        self.set("require", pairs(&needs.require));
        self.set("site", texts(&needs.sites));
        let features =
            needs.features.iter().filter_map(|(kind, words)| Some((kind, texts(words)?)));
        self.set("features", (!needs.features.is_empty()).then(|| table(features)));
        self.set("requirements", needs.requirements.as_ref().map(text));
        self.set("rank", needs.rank.as_ref().map(text));
    }

    fn sweep(&mut self, sweep: &Sweep) {
        if let Sweep::Array(array) = sweep {
            return self.set("array", Some(text(array)));
        }
        let name = |axis: &Axis| axis.names().first().cloned().unwrap_or_else(|| "row".into());
        for axis in sweep.axes() {
            self.set(&format!("for_each.{}", name(axis)), values(axis));
        }
        let zipped = sweep.factors().iter().filter(|axes| axes.len() > 1);
        self.set("zip", list(zipped.filter_map(|axes| texts(axes.iter().map(name)))));
    }
}

fn values(axis: &Axis) -> Option<Value> {
    let at = |axis: &Axis, row: u64| {
        let mut values = Values::new();
        axis.put_row(row, &mut values);
        let number = values.into_values().next().unwrap_or_default();
        number.parse::<i64>().map_or_else(|_| text(&number), Value::from)
    };
    match axis {
        &Axis::Numbers { step, count, decimals, .. } => {
            let stride = Axis::Numbers { name: String::new(), first: step, step, count, decimals };
            let by = (step != 1 || decimals > 0).then(|| ("step", at(&stride, 0)));
            let ends = [("from", at(axis, 0)), ("to", at(axis, count.saturating_sub(1)))];
            Some(table(ends.into_iter().chain(by)))
        }
        Axis::Table(it) if it.columns.len() == 1 => texts(it.cells.iter()),
        Axis::Table(it) => {
            let cells = Vec::from_iter(it.cells.iter());
            let rows = cells.chunks(it.columns.len().max(1)).filter_map(texts);
            Some(table([("columns", texts(&it.columns)?), ("rows", list(rows)?)]))
        }
        Axis::Received { path, form, .. } => {
            let (key, columns) = match form {
                Form::Files => ("files", None),
                Form::Lines => ("lines", None),
                Form::Csv(columns) => ("csv", texts(columns)),
            };
            let entries = [(key, text(path)), ("received", true.into())];
            Some(table(entries.into_iter().chain(columns.map(|it| ("columns", it)))))
        }
    }
}

/// The text of a command that a `script` would give.
fn script(action: &Action) -> Option<String> {
    let ("/bin/sh", [option, code]) = (action.executable.as_str(), &action.arguments[..]) else {
        return None;
    };
    let script = template::literal(code).filter(|it| template::escape(it) == *code)?;
    let is_plain =
        option == "-c" && !script.trim().is_empty() && !script.trim_start().starts_with("#!");
    is_plain.then_some(script)
}

/// Its path alone if that says where it lands.
fn input(input: &Input, as_template: fn(&str) -> String) -> Value {
    let source = input.source.to_string_lossy();
    let [from, to] = [&*source, input.target.as_str()].map(|path| text(as_template(path)));
    let is_implied =
        !source.contains("{{") && Input::from_path(&source).is_ok_and(|it| it == *input);
    if is_implied || *source == *input.target.as_str() {
        from
    } else {
        table([("from", from), ("to", to)])
    }
}
