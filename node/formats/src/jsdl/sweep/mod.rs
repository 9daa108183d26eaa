//! `<Sweep>` becomes steps with lazy sweeps.
//!
//! The assignments of one sweep step together, as a *factor*. A nested sweep multiplies with the
//! one round it, and siblings run one beside the other, so the jobs are those of each *chain* of
//! factors from an outermost sweep to an innermost one.

mod budget;
mod field;
mod function;
mod lazy;
mod parameter;
mod steps;
mod xpath;

use std::rc::Rc;

use smartgrid_proto::{Axis, Step, Sweep};

pub(super) use self::budget::SweepBudget;
use self::field::Slot;
pub(super) use self::parameter::Token;
use super::collection::Index;
use super::element::{Children, Element};
use crate::{Builder, Result};

/// Named values, and the places that take them.
struct Assignment<'a> {
    element: Element<'a>,
    values: Axis,
    slots: Vec<Slot<'a>>,
    tokens: Vec<Token<'a>>,
}

type Factor<'a> = Rc<[Assignment<'a>]>;

/// Reads all the sweeps of one `<JobDefinition>`.
struct SweepReader<'a, 'r> {
    /// Without any sweep there is one chain, which is empty.
    chains: Vec<Vec<Factor<'a>>>,
    /// The file tokens that have a value in the chains that assign them none.
    defaults: Vec<Token<'a>>,
    definition: Element<'a>,

    assignments: usize,
    budget: &'r mut SweepBudget,
    builder: &'r mut Builder,
}

impl Assignment<'_> {
    fn name(&self) -> &str {
        &self.values.names()[0]
    }
}

/// The steps that run all the jobs of a definition, in order and as yet unnamed. `parts` are its
/// children. Its collection's `index` is the outermost factor.
pub(super) fn steps<'a>(
    parts: &Children<'a>,
    index: Option<&Index<'a>>,
    budget: &mut SweepBudget,
    builder: &mut Builder,
) -> Result<Vec<(Step, Builder)>> {
    let description = parts.required("JobDescription")?;
    let mut chain = Vec::new();
    if let Some(Index { element, values }) = index {
        let mut slots = parameter::marked(description, builder);
        slots.retain(|slot| slot.affects_tasks(builder));
        if values.count() != Some(1) || !slots.is_empty() {
            let (element, values) = (*element, values.clone());
            let assignment = Assignment { element, values, slots, tokens: Vec::new() };
            chain.push(factor(vec![assignment])?);
        }
    }
    let (definition, chains, defaults) = (parts.parent, Vec::new(), Vec::new());
    let mut reader = SweepReader { definition, chains, defaults, assignments: 0, budget, builder };
    reader.descend(parts, &mut chain)?;
    let mut all = Vec::new();
    for chain in &reader.chains {
        all.extend(steps::expand(description, chain, &reader.defaults, reader.budget)?);
    }
    Ok(all)
}

impl<'a> SweepReader<'a, '_> {
    /// Continues `chain` through each sweep among `parts`, or ends it if there is none.
    fn descend(&mut self, parts: &Children<'a>, chain: &mut Vec<Factor<'a>>) -> Result<()> {
        if parts.all("Sweep").next().is_none() {
            self.chains.push(chain.clone());
        }
        for sweep in parts.all("Sweep") {
            let parts = sweep.children(&["Assignment", "Sweep"], self.builder)?;
            let assignments = parts.all("Assignment").map(|it| self.assignment(it));
            let assignments: Vec<_> = assignments.collect::<Result<_, _>>()?;
            if assignments.is_empty() {
                return Err(sweep.error("<Sweep> has no <Assignment>"));
            }
            chain.push(factor(assignments)?);
            self.descend(&parts, chain)?;
            chain.pop();
        }
        Ok(())
    }

    fn assignment(&mut self, element: Element<'a>) -> Result<Assignment<'a>> {
        self.assignments += 1;
        let name = format!("sweep{}", self.assignments);
        let (mut values, mut slots, mut tokens) = (None, Vec::new(), Vec::new());
        for child in element.elements() {
            match child.name() {
                "DocumentNode" | "Parameter" => slots.push(parameter::document_node(child, self)?),
                "FileSweep" => tokens.extend(parameter::file_sweep(child, self)?),
                kind if function::NAMES.contains(&kind) => {
                    let axis = function::read(child, &name, self)?;
                    if values.replace(axis).is_some() {
                        return Err(child.error("an <Assignment> has one list or loop of values"));
                    }
                }
                _ => {
                    let known = [&["DocumentNode", "FileSweep"], function::NAMES].concat();
                    element.refuse(child, &known, self.builder)?;
                }
            }
        }
        let lacks = |what| element.error(format!("<Assignment> has no {what}"));
        let values = values.ok_or_else(|| lacks("<Values>, <LoopInteger> or <LoopDouble>"))?;
        if slots.is_empty() && tokens.is_empty() {
            return Err(lacks("<DocumentNode> or <FileSweep>"));
        }
        slots.retain(|slot| slot.affects_tasks(self.builder));
        self.defaults.extend(tokens.iter().filter(|it| it.default.is_some()).cloned());
        Ok(Assignment { element, values, slots, tokens })
    }
}

fn factor(assignments: Vec<Assignment>) -> Result<Factor> {
    let rows = |assignment: &Assignment| assignment.values.count().unwrap_or_default();
    for assignment in &assignments {
        let alone = Sweep::ForEach(vec![vec![assignment.values.clone()]]);
        alone.validate().map_err(|cause| assignment.element.error(cause))?;
        let (own, first) = (rows(assignment), rows(&assignments[0]));
        if own != first {
            let message = format!("this <Assignment> has {own} values, and the first has {first}");
            let hint = "those of one <Sweep> step together; nest a <Sweep> for every combination";
            return Err(assignment.element.error(message).hint(hint));
        }
    }
    Ok(assignments.into())
}
