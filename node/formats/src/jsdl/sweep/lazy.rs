//! Which factors cannot be placeholders, and so take a step for each of their rows.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{Axis, Texts};

use super::SweepBudget;
use super::field::{Hole, Swept};
use crate::Result;
use crate::jsdl::element::Element;

type Fields<'a> = BTreeMap<usize, Swept<'a>>;

/// Their positions in the chain.
pub(super) fn factors_to_list(
    description: Element,
    fields: &Fields,
    budget: &mut SweepBudget,
) -> Result<BTreeSet<usize>> {
    let mut listed = BTreeSet::new();
    let inputs: Vec<_> = description.elements().filter_map(|it| input(it, fields)).collect();
    for swept in fields.values() {
        let element = swept.field.element;
        let is_path = match (element.name(), swept.field.attribute) {
            ("Argument" | "Environment", None) => continue,
            ("Output" | "Error" | "FileName", None) => true,
            // Its scheme must be known, and decoding must not make braces that form a placeholder.
            ("URI", None) => !swept.tail().contains("://") && !swept.text.contains("%7"),
            // Whether it is staged must not depend on the value.
            ("Input", None) => {
                budget.spend(element, inputs.len())?;
                inputs.iter().any(|[name, _]| name.is_some_and(|it| it.is_like(swept)))
            }
            _ => false,
        };
        for hole in &swept.holes {
            budget.spend(element, cells(hole).map_or(0, Texts::count))?;
            if !is_path
                || cells(hole).is_some_and(|cells| !cells.iter().all(|it| is_plain_path(&it)))
            {
                listed.insert(hole.factor);
            }
        }
    }
    // A task picks its input from the step's stock by name, so each name must have one source.
    for [name, source] in inputs {
        let [name, source] = [name, source].map(|it| it.map_or(&[][..], |it| &it.holes));
        let telling =
            BTreeSet::from_iter(name.iter().filter(|it| never_repeats(it)).map(|it| it.factor));
        let paired = &telling & &source.iter().map(|it| it.factor).collect();
        listed.extend(
            name.iter().chain(source).map(|it| it.factor).filter(|it| !paired.contains(it)),
        );
    }
    Ok(listed)
}

/// The name and the URI of a `<DataStaging>` with a source, as far as they are swept.
fn input<'f, 'a>(staging: Element, fields: &'f Fields<'a>) -> Option<[Option<&'f Swept<'a>>; 2]> {
    let child = |name| staging.elements().find(|it| it.name() == name);
    let (name, source) = (child("FileName")?, child("Source")?);
    match source.elements().next().unwrap_or(source) {
        // An empty URI stands for the name.
        uri if uri.is_blank() && !fields.contains_key(&uri.offset()) => Some([name, name]),
        uri => Some([name, uri]),
    }
    .map(|both| both.map(|element| fields.get(&element.offset())))
}

/// The values, unless they are a loop's, which are all different and all plain.
fn cells<'a>(hole: &Hole<'a>) -> Option<&'a Texts> {
    if let Axis::Table(table) = &hole.assignment.values { Some(&table.cells) } else { None }
}

/// Whether a value leaves a path what it is: it brings no scheme, escape, root or way out.
fn is_plain_path(value: &str) -> bool {
    !value.contains([':', '%']) && value.split('/').all(|name| !matches!(name, "" | "." | ".."))
}

fn never_repeats(hole: &Hole) -> bool {
    cells(hole).is_none_or(|cells| BTreeSet::from_iter(cells.iter()).len() == cells.count())
}
