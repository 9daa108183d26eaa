//! Processes, activity sets and applications, and the parameters that pass to and from them.
//!
//! Each call is read anew, so its fields have files of their own.

use super::activity::BIND;
use super::binding::{self, COMMAND, DEFAULTS, Setting};
use super::block::{Block, Sequence};
use super::element::Element;
use super::reader::Reader;
use super::scope::{Field, Scope};
use super::shell::Code;
use super::{expression, past_limit};
use crate::Result;

const MAX_CALL_DEPTH: usize = 16;
/// The children of a process or an activity set that are read.
const READ: [&str; 7] = [
    "FormalParameters",
    "DataFields",
    "Applications",
    "ActivitySets",
    "Activities",
    "Transitions",
    "Assignments",
];

/// An activity's use of a process or an application.
#[derive(Clone, Copy)]
pub(super) struct CallSite<'a, 's> {
    pub(super) activity: Element<'a>,
    /// The element that names what is called, and holds the actual parameters.
    pub(super) reference: Element<'a>,
    pub(super) scope: &'s Scope<'a>,
}

impl<'a> Reader<'a> {
    /// What a process does, and its scope. Only the job's own has no `call`.
    pub(super) fn process(
        &mut self,
        process: Element<'a>,
        call: Option<CallSite<'a, '_>>,
    ) -> Result<(Sequence, Scope<'a>)> {
        let own = self.settings(process, &[&DEFAULTS, &["max_rounds"]])?;
        let inherited = call.map_or(&self.settings, |call| &call.scope.settings);
        let mut scope =
            Scope { process, fields: Vec::new(), settings: [&inherited[..], &own].concat() };
        let prefix = call.map(|_| self.prefix());
        let formals = formals(process);
        let fields = [self.package, process].map(|it| it.all("DataFields/DataField")).concat();
        let initial =
            self.declare(&[fields, formals.clone()].concat(), prefix.as_deref(), &mut scope)?;
        let [enter, leave] = match call.zip(prefix) {
            Some((call, prefix)) => self.parameters(call, &formals, &prefix, &scope)?,
            None => {
                let is_unset = |it: &&Element| {
                    !it.is_any_of("Mode", &["OUT"]) && it.child("InitialValue").is_none()
                };
                for &formal in formals.iter().filter(is_unset) {
                    let name = formal.title();
                    self.warn(formal, format!("`{name}` has no <InitialValue>, so it is empty"));
                }
                Default::default()
            }
        };
        let body = self.contents(process, call, &scope)?;
        Ok((Sequence::from(initial.then(enter)).then(body).then(leave), scope))
    }

    pub(super) fn subflow(&mut self, call: CallSite<'a, '_>) -> Result<Sequence> {
        let CallSite { activity, reference, .. } = call;
        if reference.is_any_of("Execution", &["ASYNCHR"]) {
            self.refuse(activity, "it does not wait for its subflow");
        }
        match self.find(call, &[self.package], "WorkflowProcesses/WorkflowProcess", "Id") {
            Ok(process) => Ok(group(activity, self.process(process, Some(call))?.0)),
            Err(why) => Ok(self.failing_task(activity, why)),
        }
    }

    /// A block activity, which shares the fields of its process.
    pub(super) fn activity_set(&mut self, call: CallSite<'a, '_>) -> Result<Sequence> {
        let key = if call.reference.get("BlockId").is_some() { "BlockId" } else { "ActivitySetId" };
        match self.find(call, &[call.scope.process], "ActivitySets/ActivitySet", key) {
            Ok(set) => {
                let mut scope = call.scope.clone();
                scope.settings.extend(self.settings(set, &[&DEFAULTS, &["max_rounds"]])?);
                Ok(group(call.activity, self.contents(set, Some(call), &scope)?))
            }
            Err(why) => Ok(self.failing_task(call.activity, why)),
        }
    }

    /// `own` are the activity's settings, which add to the application's and override them.
    pub(super) fn application(
        &mut self,
        call: CallSite<'a, '_>,
        own: &[Setting],
    ) -> Result<Sequence> {
        let CallSite { activity, scope, .. } = call;
        let owners = [scope.process, self.package];
        let application = match self.find(call, &owners, "Applications/Application", "Id") {
            Ok(application) => application,
            Err(why) => return Ok(self.failing_task(activity, why)),
        };
        let settings = [&self.settings(application, &[&COMMAND, &DEFAULTS])?, own].concat();
        let (mut inner, prefix, formals) = (scope.clone(), self.prefix(), formals(application));
        let initial = self.declare(&formals, Some(&prefix), &mut inner)?;
        let Some(code) = binding::run(&settings, &inner)? else {
            let subject = format!("its application `{}`", application.title());
            return Ok(self.unbound(activity, &subject));
        };
        let [enter, leave] = self.parameters(call, &formals, &prefix, &inner)?;
        Ok(Sequence::from(initial.then(enter)).then(self.task(activity, code)?).then(leave))
    }

    pub(super) fn task(&mut self, activity: Element, code: Code) -> Result<Sequence> {
        self.spend_on(activity, &code)?;
        self.tasks += 1;
        Ok(Block::Task(code).named(activity.title()))
    }

    /// Refuses an activity, and returns a task that stands for it when the job is shown.
    pub(super) fn failing_task(&mut self, activity: Element, why: String) -> Sequence {
        let code = self.refuse(activity, &why);
        self.tasks += 1;
        Block::Task(code).named(activity.title())
    }

    /// Refuses an activity that has no command, with a hint on how to give it one.
    pub(super) fn unbound(&mut self, activity: Element, subject: &str) -> Sequence {
        let task = self.failing_task(activity, format!("{subject} is bound to no command"));
        let hinted = self.lowered.unsupported.pop().map(|error| error.hint(BIND));
        self.lowered.unsupported.extend(hinted);
        task
    }

    /// What a call names with its attribute `key`, or why that cannot be called.
    fn find(
        &self,
        call: CallSite,
        owners: &[Element<'a>],
        path: &str,
        key: &str,
    ) -> Result<Element<'a>, String> {
        let id = call.reference.get(key).unwrap_or_default();
        if let Some(package) =
            call.reference.get("PackageRef").filter(|&it| it != self.package.id())
        {
            return Err(format!("`{id}` is in the outside package `{package}`"));
        }
        match owners.iter().flat_map(|owner| owner.all(path)).find(|it| it.id() == id) {
            None => Err(format!("the package does not define `{id}`")),
            Some(found) if self.callers.contains(&found) => {
                Err(format!("it calls `{}` recursively", found.title()))
            }
            Some(found) => Ok(found),
        }
    }

    /// The activities of a process or a set, between its assignments.
    fn contents(
        &mut self,
        owner: Element<'a>,
        call: Option<CallSite>,
        scope: &Scope<'a>,
    ) -> Result<Sequence> {
        if self.callers.len() > MAX_CALL_DEPTH {
            return Err(past_limit(owner.offset(), MAX_CALL_DEPTH, "subflows inside one another"));
        }

        self.warn_of_others(owner, &READ);
        if owner.is_true("AdHoc") || owner.is_true("TriggeredByEvent") {
            self.refuse(owner, "people or events decide what runs in it");
        }
        let stated =
            |key, default| call.and_then(|it| it.reference.get(key)).or(owner.get(default));
        let start = stated("StartActivityId", "DefaultStartActivityId");
        if stated("StartActivitySetId", "DefaultStartActivitySetId").is_some() {
            self.refuse(owner, "it starts inside an activity set");
        }
        let [first, last] = self.assignments(owner, scope)?;
        self.callers.push(owner);
        let body = self.flow(owner, start, scope)?;
        self.callers.pop();
        Ok(Sequence::from(first).then(body).then(last))
    }

    /// What copies the parameters in, and what copies them out and ends the `inner` scope.
    fn parameters(
        &mut self,
        call: CallSite,
        formals: &[Element],
        prefix: &str,
        inner: &Scope,
    ) -> Result<[Code; 2]> {
        let CallSite { activity, reference, scope } = call;
        let actuals = reference.all("ActualParameters/ActualParameter");
        let mappings = reference.all("DataMappings/DataMapping");
        if actuals.len() != formals.len() && (mappings.is_empty() || !actuals.is_empty()) {
            let (given, wanted) = (actuals.len(), formals.len());
            let why = format!("it passes {given} parameters where {wanted} are declared");
            self.refuse(activity, why);
        }
        let by_place = formals.iter().zip(actuals).map(|(&formal, actual)| {
            (Field::declared(None, formal).variable, actual.text(), formal.get("Mode"))
        });
        let by_name = mappings.into_iter().map(|it| {
            let formal = it.get("Formal").unwrap_or_default().to_owned();
            (formal, it.expression("Actual").unwrap_or_default(), it.get("Direction"))
        });
        let [mut enter, mut leave] = [Code::default(), Code::default()];
        for (formal, actual, mode) in by_place.chain(by_name) {
            let mode = mode.unwrap_or("IN").to_ascii_uppercase();
            if mode != "OUT" {
                let value = self.expression(activity, &actual, scope)?;
                enter = enter.then(self.assign(activity, &formal, value, inner));
            }
            if mode != "IN" {
                leave = leave.then(match inner.find(&formal) {
                    Some(field) => {
                        self.assign(activity, &actual, expression::value_of(field), scope)
                    }
                    None => self.refuse(activity, format!("`{formal}` is no parameter")),
                });
            }
        }
        let has_fields = inner.fields.iter().any(|field| field.file.starts_with(prefix));
        Ok([enter, if has_fields { leave.then(Code::forget(prefix)) } else { leave }])
    }
}

fn formals(owner: Element) -> Vec<Element> {
    owner.all("FormalParameters/FormalParameter")
}

fn group(activity: Element, body: Sequence) -> Sequence {
    match body.as_code() {
        Some(_) => body,
        None => Block::Group(body).named(activity.title()),
    }
}
