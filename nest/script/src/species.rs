//! The script of an ant.

use std::collections::BTreeMap;
use std::sync::Arc;

use rhai::Dynamic;
use serde_json::Value;
use smartgrid_proto::message::scripted::{
    AntResults, Mishap, MishapKind, Observation, Release, ScriptValue,
};

use crate::compile::{EntryPoint, compile};
use crate::engine::{Constants, Script};
use crate::error::Fallible;
use crate::limits::{ARGUMENT_BYTES, TOTAL_OPERATIONS, VISIT_OPERATIONS};
use crate::site::site;
use crate::{Actions, Departure, RunContext, ScriptError, ant, json};

const VISIT: EntryPoint = EntryPoint { name: "visit", parameters: &["state"], is_required: true };
const FAILED: EntryPoint =
    EntryPoint { name: "failed", parameters: &["state", "site", "reason"], is_required: false };
const TOTAL: EntryPoint =
    EntryPoint { name: "total", parameters: &["sum", "report"], is_required: false };

/// A kind of ant, with its arguments.
#[derive(Debug, Clone)]
pub struct Species(Script);

/// Why an ant runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RunCause {
    /// It has come to a nest, with this state.
    Arrived(ScriptValue),
    /// It has not got where it was to go, for this reason, and is still at the nest before.
    Failed(Departure, String),
}

impl RunCause {
    /// The state with which the first ant of a release arrives at its home: an empty map.
    pub fn initial_state() -> ScriptValue {
        ScriptValue { json: "{}".to_owned(), sites: Vec::new() }
    }
}

impl Species {
    /// Each argument replaces the constant of its name, in any case, and is read as that one's type.
    pub fn compile(
        source: &str,
        arguments: &BTreeMap<String, String>,
    ) -> Result<Self, ScriptError> {
        let mut script = compile(source, &[VISIT, FAILED, TOTAL], &[])?;
        let bytes: usize = arguments.iter().map(|(name, text)| name.len() + text.len()).sum();
        if bytes > ARGUMENT_BYTES {
            let limit = ARGUMENT_BYTES >> 10;
            return Err(ScriptError::new(format!("the arguments are longer than {limit} KiB")));
        }
        let constants = Arc::make_mut(&mut script.constants);
        for (name, text) in arguments {
            replace(constants, name, text).map_err(ScriptError::new)?;
        }
        Ok(Self(script))
    }

    /// The constants that arguments can replace, with their values.
    pub fn parameters(&self) -> BTreeMap<String, String> {
        parameters(&self.0.constants)
            .map(|(name, it)| (name.to_lowercase(), it.to_string()))
            .collect()
    }

    /// Runs an ant of this species. Returns what it asks for, unless it fails, and the operations
    /// that it has spent either way.
    pub fn run(
        &self,
        cause: &RunCause,
        context: RunContext,
    ) -> (Result<Actions, ScriptError>, u64) {
        let unpack = |state: &ScriptValue| json::unpack(&state.json, &state.sites);
        let function = match cause {
            RunCause::Arrived(_) => VISIT.name,
            RunCause::Failed(..) if self.0.defines(FAILED.name) => FAILED.name,
            RunCause::Failed(..) => return (Ok(Actions::default()), 0),
        };
        let arguments = || match cause {
            RunCause::Arrived(state) => Ok(vec![unpack(state)?]),
            RunCause::Failed(Departure { to, state }, reason) => {
                Ok(vec![unpack(state)?, site(to), reason.as_str().into()])
            }
        };
        let allowed = context.operations;
        let ((result, operations), actions) =
            ant::with_context(context, || self.0.call(function, allowed, arguments, |_| Ok(())));
        (result.map(|()| actions), operations)
    }

    fn total(&self, reports: &[Observation]) -> Result<Option<Value>, ScriptError> {
        if reports.is_empty() || !self.0.defines(TOTAL.name) {
            return Ok(None);
        }
        let mut left = TOTAL_OPERATIONS;
        let add = |sum: Value, report: &Observation| {
            let arguments = || -> Fallible<_> {
                Ok(vec![json::unpack(&sum.to_string(), &[])?, json::unpack(&report.json, &[])?])
            };
            let (sum, spent) =
                self.0.call(TOTAL.name, VISIT_OPERATIONS, arguments, |it| json::plain(&it));
            let too_many = || format!("all its calls take more than {TOTAL_OPERATIONS} operations");
            left = left.checked_sub(spent).ok_or_else(|| ScriptError::new(too_many()))?;
            sum
        };
        reports.iter().try_fold(Value::Null, add).map(Some)
    }
}

/// Puts what has come home in the order of the sites' names, and folds the reports into one value
/// if there are any and the species says how. Should that fail, it is one more mishap.
pub fn sum_up(release: &Release, results: &mut AntResults) -> Option<Value> {
    results.reports.sort_by(|a, b| a.site.cmp(&b.site));
    let species = Species::compile(&release.source, &release.arguments).ok()?;
    species.total(&results.reports).unwrap_or_else(|fault| {
        let (site, reason) =
            (release.signer.certificate().name.clone(), format!("in `total`, {fault}"));
        results.mishaps.push(Mishap { fate: MishapKind::Stopped, reason, site, ants: 1 });
        None
    })
}

fn parameters(constants: &Constants) -> impl Iterator<Item = (&String, &Dynamic)> {
    constants
        .iter()
        .filter(|(_, it)| it.is_string() || it.is_int() || it.is_float() || it.is_bool())
}

fn replace(constants: &mut Constants, name: &str, text: &str) -> Result<(), String> {
    let found = parameters(constants).find(|(known, _)| known.eq_ignore_ascii_case(name));
    let Some((name, old)) = found else {
        let known = Vec::from_iter(parameters(constants).map(|(name, _)| name.to_lowercase()));
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        return Err(format!("the script has no argument `{name}`; it takes {known}"));
    };
    let (value, kind) = if old.is_int() {
        (text.parse().ok().map(Dynamic::from_int), "a whole number")
    } else if old.is_float() {
        (text.parse().ok().filter(|it: &f64| it.is_finite()).map(Dynamic::from_float), "a number")
    } else if old.is_bool() {
        (text.parse().ok().map(Dynamic::from_bool), "true or false")
    } else {
        (Some(text.into()), "a text")
    };
    let value =
        value.ok_or_else(|| format!("`{}` is {kind}, not {text:?}", name.to_lowercase()))?;
    constants.insert(name.clone(), value);
    Ok(())
}
