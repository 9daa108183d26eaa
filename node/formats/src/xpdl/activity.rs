//! What one activity does.

use super::binding::{self, COMMAND, DEFAULTS, Setting};
use super::block::Sequence;
use super::call::CallSite;
use super::element::Element;
use super::reader::Reader;
use super::repeat::Repeat;
use super::scope::Scope;
use super::shell::Code;
use crate::Result;

pub(super) const BIND: &str =
    r#"bind an activity with <ExtendedAttribute Name="command" Value="PROGRAM ARGUMENT…"/>"#;

const SHELL_SCRIPT_TYPES: [&str; 5] =
    ["sh", "shell", "text/x-sh", "application/x-sh", "text/x-shellscript"];

#[rustfmt::skip]
const READ: [&str; 11] = [
    "Route", "Implementation", "BlockActivity", "Event", "Loop", "Assignments", "Deadline",
    "TransitionRestrictions", "DataFields", "StartMode", "FinishMode",
];

impl<'a> Reader<'a> {
    pub(super) fn activity(
        &mut self,
        activity: Element<'a>,
        outer: &Scope<'a>,
    ) -> Result<Sequence> {
        self.warn_of_others(activity, &READ);
        self.refuse_features(activity);
        let (mut scope, prefix) = (outer.clone(), self.prefix());
        let locals = activity.all("DataFields/DataField");
        let initial = self.declare(&locals, Some(&prefix), &mut scope)?;
        let repeat = Repeat::of(activity, &prefix, &mut scope);

        let [first, last] = self.assignments(activity, &scope)?;
        let assigns = !first.text.is_empty() || !last.text.is_empty();
        let mut body = match self.work(activity, &scope)? {
            Some(work) => Sequence::from(first).then(work).then(last),
            None if assigns => self.task(activity, first.then(last))?,
            None => self.unbound(activity, "it"),
        };
        if let Some(repeat) = &repeat {
            body = self.repeat(repeat, body, &scope)?;
        }
        let has_fields = repeat.is_some() || !locals.is_empty();
        let end = if has_fields { Code::forget(&prefix) } else { Code::default() };
        Ok(Sequence::from(initial).then(body).then(end))
    }

    /// What it does between its assignments, unless it is a task that says nothing of that.
    fn work(&mut self, activity: Element<'a>, scope: &Scope<'a>) -> Result<Option<Sequence>> {
        let call = |reference| CallSite { activity, reference, scope };
        let inner = |path| activity.all(path).pop();
        let event = inner("Event").and_then(|event| event.children().next());
        let (subflow, block) = (inner("Implementation/SubFlow"), inner("BlockActivity"));
        if let Some(callee) = subflow.or(block) {
            let mut scope = scope.clone();
            scope.settings.extend(self.settings(activity, &[&DEFAULTS, &["max_rounds"]])?);
            let call = CallSite { activity, reference: callee, scope: &scope };
            let body = if subflow.is_some() { self.subflow(call) } else { self.activity_set(call) };
            return body.map(Some);
        } else if event.is_some() || inner("Route").is_some() {
            self.settings(activity, &[])?;
            return Ok(Some(event.map(|event| self.event(activity, event)).unwrap_or_default()));
        }

        let mut settings = self.settings(activity, &[&COMMAND, &DEFAULTS])?;
        let tools = activity.all("Implementation/Tool");
        let task = inner("Implementation/Task").and_then(|task| task.children().next());
        let applications =
            task.filter(|task| task.tag() == "TaskApplication").into_iter().chain(tools);
        let applications = Vec::from_iter(applications);
        if !applications.is_empty() {
            let mut all = Sequence::default();
            for reference in applications {
                all.append(self.application(call(reference), &settings)?);
            }
            return Ok(Some(all));
        }
        let script = task.and_then(|task| task.child("Script"));
        if let Some(script) = script.filter(|it| it.is_any_of("ScriptType", &SHELL_SCRIPT_TYPES)) {
            settings.insert(0, Setting::new("script", script));
        }
        if let Some(code) = binding::run(&settings, scope)? {
            return self.task(activity, code).map(Some);
        }
        let subject = match task.or(inner("Implementation/Reference")).map(Element::tag) {
            None => return Ok(None),
            Some("TaskManual" | "TaskUser") => "it is a human task, and",
            Some("TaskSend" | "TaskReceive") => "it passes a message, and",
            Some("TaskService") => "it calls a service, and",
            Some("TaskScript") => "its script is not for sh, and it",
            Some("TaskReference" | "Reference") => "it refers to another activity, and",
            Some(_) => "it",
        };
        Ok(Some(self.unbound(activity, subject)))
    }

    fn event(&mut self, activity: Element, event: Element) -> Sequence {
        let detail = event.children().next().map(Element::tag);
        let trigger = event.get("Trigger").or(event.get("Result")).or(detail).unwrap_or("None");
        match (event.tag(), trigger.to_ascii_lowercase().as_str()) {
            _ if event.get("Target").is_some() => self.failing_task(
                activity,
                format!("it is an event ({trigger}) that interrupts an activity"),
            ),
            (_, "none") | ("EndEvent", "terminate") => Sequence::default(),
            ("EndEvent", "error") => {
                Code::fail(&format!("the workflow ended at `{}`", activity.title())).into()
            }
            _ => self.failing_task(activity, format!("it is an event of the kind {trigger}")),
        }
    }

    /// Notes what would change when or how often an activity runs.
    fn refuse_features(&mut self, activity: Element) {
        let is_manual = |mode| {
            activity.is_any_of(mode, &["Manual"])
                || activity.child(mode).is_some_and(|it| it.child("Manual").is_some())
        };
        let counts = |key| activity.get(key).is_some_and(|count| count != "1");

        for (applies, why) in [
            (is_manual("StartMode") || is_manual("FinishMode"), "a person starts or finishes it"),
            (activity.child("Deadline").is_some(), "it has a <Deadline>; `time` limits a command"),
            (
                counts("StartQuantity") || counts("CompletionQuantity"),
                "it takes or gives several tokens",
            ),
            (activity.is_true("IsATransaction"), "it is a transaction"),
            (activity.is_true("IsForCompensation"), "it is a compensation"),
        ] {
            if applies {
                self.refuse(activity, why);
            }
        }
    }
}
