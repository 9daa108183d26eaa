//! The names by which a job file asks for values, and those that its sweeps give them.

use std::collections::BTreeSet;

use smartgrid_proto::{Axis, Spellings, Step, Sweep, template, variables};

use crate::{Input, Lowered, ReadError, Result};

/// The words that follow `{{` or `$` anywhere in a file, in lower case.
pub(super) fn used(text: &str) -> BTreeSet<String> {
    let after_signs = ["{{", "$"].into_iter().flat_map(|sign| text.split(sign).skip(1));
    let word = |rest: &str| {
        let mut words =
            rest.trim_start_matches('{').split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().filter(|word| template::is_name(word)).map(str::to_ascii_lowercase)
    };
    after_signs.filter_map(word).collect()
}

/// Has each column answer to the job's spelling of its name.
pub(super) fn respell_columns(Lowered { job, sent, .. }: &mut Lowered) {
    let paths = sent.iter().flat_map(|sent| &sent.picked).flat_map(Input::templates);
    let picks = job.steps.iter().flat_map(|step| &step.picks).map(String::as_str);
    let spellings = Spellings::of(&job.steps, paths.chain(picks));
    for step in &mut job.steps {
        let Some(Sweep::ForEach(factors)) = &mut step.sweep else { continue };
        for axis in factors.iter_mut().flatten() {
            if let Axis::Table(table) = axis {
                spellings.apply(table);
            }
        }
    }
}

/// A value such as `PYTHONPATH` reaches a task only through a placeholder. Without one, a value
/// that the job file lists itself was meant as that variable, while a table may just have the column.
pub(super) fn check_unexported(lowered: &mut Lowered, offsets: &[usize]) -> Result<()> {
    let Lowered { job, sent, warnings, .. } = lowered;
    let actions = job.steps.iter().filter_map(Step::action).flat_map(|action| action.templates());
    let paths = sent.iter().flat_map(|sent| &sent.picked).flat_map(Input::templates);
    let placeholders = BTreeSet::from_iter(actions.flat_map(template::names));
    let in_paths = BTreeSet::from_iter(paths.flat_map(template::names));
    for ((step, sent), &offset) in job.steps.iter().zip(&*sent).zip(offsets) {
        for axis in step.sweep.iter().flat_map(Sweep::axes) {
            let is_lost = |name: &&String| {
                variables::controls_loading(name) && !placeholders.contains(name.as_str())
            };
            let Some(name) = axis.names().iter().find(is_lost) else { continue };
            let message = format!(
                "no task gets the value `{name}`, because ${name} controls how programs are found \
                 or loaded"
            );
            let error = ReadError::new(offset, message).hint(format!(
                "write env.NAME = \"{{{{{name}}}}}\" to pass it as another variable, or as that one"
            ));
            let is_column = axis.names().len() > 1
                || sent.sheets.iter().any(|sheet| sheet.first_column == *name);
            if !is_column && !in_paths.contains(name.as_str()) {
                return Err(error);
            }
            warnings.push(error);
        }
    }
    Ok(())
}
