//! The texts of a document that a sweep changes.

use std::collections::BTreeMap;
use std::ops::Range;

use roxmltree::Attribute;
use smartgrid_proto::{Values, template};

use super::{Assignment, Factor, SweepBudget};
use crate::jsdl::element::Element;
use crate::{Builder, Result};

/// The text of an element, or one of its attributes.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) element: Element<'a>,
    pub(super) attribute: Option<Attribute<'a, 'a>>,
}

/// The stretch of a field that a value replaces.
pub(super) struct Slot<'a> {
    /// What asks for that.
    pub(super) origin: Element<'a>,
    pub(super) field: Field<'a>,
    pub(super) bytes: Range<usize>,
}

/// A field with all the slots that one chain has in it.
pub(super) struct Swept<'a> {
    pub(super) field: Field<'a>,
    pub(super) text: String,
    /// In the order of the text.
    pub(super) holes: Vec<Hole<'a>>,
}

/// A slot, and whose values fill it.
pub(super) struct Hole<'a> {
    slot: &'a Slot<'a>,
    pub(super) assignment: &'a Assignment<'a>,
    /// The position of that assignment's factor in the chain.
    pub(super) factor: usize,
}

/// What a field reads in one step.
pub(super) enum Filled {
    Text(String),
    Template(String),
    /// No template can say it: braces round a value of this factor would read as an escape.
    Ambiguous(usize),
}

impl Field<'_> {
    /// Its key among the [`Edits`](crate::jsdl::element::Edits).
    pub(super) fn offset(self) -> usize {
        self.attribute.map_or(self.element.offset(), |it| it.range().start)
    }

    pub(super) fn text(self) -> Result<String> {
        self.attribute.map_or_else(|| self.element.text(), |it| Ok(it.value().to_owned()))
    }
}

impl Slot<'_> {
    /// Names and descriptions are the whole job's, and so stay as they are written.
    pub(super) fn affects_tasks(&self, builder: &mut Builder) -> bool {
        let element = self.field.element;
        if element.name() == "JobName" {
            let message = "all tasks are one job, so <JobName> stays as it is written";
            self.origin.warn(builder, message);
        }
        !matches!(element.name(), "JobName" | "Description" | "JobAnnotation" | "JobProject")
    }
}

impl<'a> Swept<'a> {
    /// The fields that a chain changes, by their offsets.
    pub(super) fn gather(chain: &'a [Factor<'a>]) -> Result<BTreeMap<usize, Self>> {
        let mut by_field: BTreeMap<usize, Vec<Hole>> = BTreeMap::new();
        for (factor, assignments) in chain.iter().enumerate() {
            for assignment in assignments.iter() {
                for slot in &assignment.slots {
                    let holes = by_field.entry(slot.field.offset()).or_default();
                    holes.push(Hole { slot, assignment, factor });
                }
            }
        }
        by_field.into_iter().map(|(offset, holes)| Ok((offset, Self::new(holes)?))).collect()
    }

    fn new(mut holes: Vec<Hole<'a>>) -> Result<Self> {
        holes.sort_by_key(|hole| hole.slot.bytes.start);
        let field = holes[0].slot.field;
        for pair in holes.windows(2) {
            let (one, next) = (pair[0].slot, pair[1].slot);
            if next.bytes.start < one.bytes.end || next.bytes == one.bytes {
                let message = format!("this part of {} is given two values at once", field.element);
                return Err(next.origin.error(message));
            }
        }
        Ok(Self { field, text: field.text()?, holes })
    }

    /// Its text after the first slot.
    pub(super) fn tail(&self) -> &str {
        &self.text[self.holes[0].slot.bytes.end..]
    }

    /// Whether the two read the same in every task.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let shape = |hole: &Hole<'a>| (hole.slot.bytes.clone(), hole.assignment.name());
        self.text == other.text && self.holes.iter().map(shape).eq(other.holes.iter().map(shape))
    }

    /// The field with the `fixed` values in place, and placeholders for the others.
    pub(super) fn fill(&self, fixed: &Values, budget: &mut SweepBudget) -> Result<Filled> {
        // Each placeholder, with the text before it.
        let (mut runs, mut run, mut done) = (Vec::new(), String::new(), 0);
        for hole in &self.holes {
            run.push_str(&self.text[done..hole.slot.bytes.start]);
            done = hole.slot.bytes.end;
            match fixed.get(hole.assignment.name()) {
                Some(value) => {
                    budget.spend(hole.slot.origin, value.len())?;
                    run.push_str(value);
                }
                None => runs.push((std::mem::take(&mut run), hole)),
            }
        }
        run.push_str(&self.text[done..]);
        if runs.is_empty() {
            return Ok(Filled::Text(run));
        }
        let mut filled = String::new();
        for (position, (before, hole)) in runs.iter().enumerate() {
            let after = runs.get(position + 1).map_or(&run, |(text, _)| text);
            if before.ends_with("{{") && after.starts_with("}}") {
                return Ok(Filled::Ambiguous(hole.factor));
            }
            filled.extend([&template::escape(before), "{{", hole.assignment.name(), "}}"]);
        }
        Ok(Filled::Template(filled + &template::escape(&run)))
    }
}
