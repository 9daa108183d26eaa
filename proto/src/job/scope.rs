//! Which values each step has, and whether its placeholders use them soundly.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::error::within;
use super::{
    Action, Axis, Body, InvalidJob, Plan, Point, Result, StepId, ValidationError, Work, limits,
    template, variables,
};

const SHELLS: [&str; 8] = ["sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "fish"];

/// The names of a step's values, and for each whether a shell would take it as a plain word.
type Scope<'a> = BTreeMap<&'a str, bool>;

/// `order` has each step after its parts.
pub(super) fn check(plan: &Plan, order: &[StepId]) -> Result<(), InvalidJob> {
    // A part of several skeletons can count only on the values that all of them give it.
    let mut inherited: BTreeMap<StepId, Rc<Scope>> = BTreeMap::new();
    let mut of_sweeps: BTreeMap<StepId, Scope> = BTreeMap::new();
    for &id in order.iter().rev() {
        let step = plan.step(id);
        let is_part = inherited.contains_key(&id);
        let mut scope = inherited.remove(&id).unwrap_or_else(|| Rc::new([("task", true)].into()));
        if plan.sweep(id).is_some() {
            let own = of_sweeps.entry(plan.origin(id)).or_insert_with(|| of_sweep(plan, id));
            Rc::make_mut(&mut scope).extend(&*own);
        }

        let check = || {
            within("named values for one task", scope.len() - 1, limits::VALUES)?;
            let templates = step.action().into_iter().flat_map(Action::templates);
            check_names(templates.chain(step.picks.iter().map(String::as_str)), &scope)?;
            if let Some(action) = step.action() {
                check_shell(action, &scope)?;
                variables::check(action, scope.keys().copied())?;
            }
            if is_part { Ok(()) } else { try_first_task(plan, id) }
        };
        check().map_err(|cause| plan.blame(id, cause))?;

        for (role, name) in step.body.parts() {
            let added = match (role, &step.body) {
                ("while" | "do", _) => Some((Body::ROUND, true)),
                ("map", _) | ("fork", Body::Fork { split: Some(_), .. }) => {
                    Some((Body::PART, false))
                }
                _ => None,
            };
            let mut given = Rc::clone(&scope);
            if let Some((name, is_plain)) = added {
                Rc::make_mut(&mut given).insert(name, is_plain);
            }
            let common = inherited.entry(plan.id(name)).or_insert_with(|| Rc::clone(&given));
            if *common != given {
                Rc::make_mut(common)
                    .retain(|name, plain| given.get(name).map(|also| *plain &= also).is_some());
            }
        }
    }
    Ok(())
}

fn of_sweep(plan: &Plan, id: StepId) -> Scope<'_> {
    let is_plain =
        |cell: &str| cell.chars().all(|c| c.is_alphanumeric() || "-_./:,+@%".contains(c));
    let mut scope = Scope::new();
    for axis in plan.sweep(id).into_iter().flat_map(|sweep| sweep.axes()) {
        let names = axis.names();
        for (column, name) in names.iter().enumerate() {
            let is_plain = match axis {
                Axis::Numbers { .. } => true,
                Axis::Table(it) => {
                    it.cells.iter().skip(column).step_by(names.len()).all(|it| is_plain(&it))
                }
                Axis::Received { .. } => false,
            };
            scope.insert(name, is_plain);
        }
    }
    scope
}

fn check_names<'a>(templates: impl Iterator<Item = &'a str>, scope: &Scope) -> Result<()> {
    match templates.flat_map(template::names).find(|name| !scope.contains_key(name)) {
        Some(name) => Err(ValidationError::UnknownPlaceholder {
            name: name.to_owned(),
            known: scope.keys().map(|&name| name.to_owned()).collect(),
        }),
        None => Ok(()),
    }
}

/// In `sh -c "echo {{x}}"` the job itself would pass a value through a shell.
fn check_shell(action: &Action, scope: &Scope) -> Result<()> {
    let is_shell = |word: &str| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word));
    let takes_code =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let words = action.words().skip_while(|word| !is_shell(word));
    let code = words.skip_while(|word| !takes_code(word)).find(|word| !word.starts_with('-'));
    match code.into_iter().flat_map(|code| template::names(code)).find(|name| !scope[name]) {
        Some(name) => Err(ValidationError::ShellCode(name.to_owned())),
        None => Ok(()),
    }
}

/// Makes a step's first task, if all that it is given is known, to see that it can be made.
fn try_first_task(plan: &Plan, id: StepId) -> Result<()> {
    let step = plan.step(id);
    let (Some(action), None) = (step.action(), step.dependencies().next()) else { return Ok(()) };
    let mut point = Point::default();
    if let Some(sweep) = &step.sweep {
        if sweep.count().is_none() {
            return Err(ValidationError::Shape(
                "it receives no files to take its values from; add `after`",
            ));
        }
        point.number = sweep.number(0);
        sweep.put_values(0, &mut point.values);
    }
    point.inputs = step.picked(&point)?;
    let work = Arc::new(Work { action: action.clone(), inputs: step.inputs.to_vec() });
    work.validate().and_then(|()| work.at(&point).map(drop))
}
