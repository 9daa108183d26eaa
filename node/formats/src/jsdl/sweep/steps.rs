//! A chain of factors becomes one step with a lazy sweep, or as few as will do.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{Plan, Step, Sweep, ValidationError, Values, codec, limits, template};

use super::field::{Filled, Swept};
use super::{Factor, SweepBudget, Token, lazy};
use crate::diagnostic::within;
use crate::jsdl::description;
use crate::jsdl::element::{Edits, Element};
use crate::{Builder, ReadError, Result};

const WHY_STEPS: &str = "each value takes a step of its own unless it goes into an argument, a \
                         variable, an output's name, or both the name and the source of an input";

/// Why steps could not be made.
enum StepError {
    /// The factor at this position cannot stay lazy after all.
    List(usize),
    Invalid(ReadError),
}

impl From<ReadError> for StepError {
    fn from(error: ReadError) -> Self {
        Self::Invalid(error)
    }
}

struct Chain<'a> {
    description: Element<'a>,
    /// Where to point for the chain as a whole.
    origin: Element<'a>,
    factors: &'a [Factor<'a>],
    fields: BTreeMap<usize, Swept<'a>>,
    defaults: &'a [Token<'a>],
    budget: &'a mut SweepBudget,
}

pub(super) fn expand<'a>(
    description: Element<'a>,
    factors: &'a [Factor<'a>],
    defaults: &'a [Token<'a>],
    budget: &'a mut SweepBudget,
) -> Result<Vec<(Step, Builder)>> {
    let origin = factors.last().map_or(description, |factor| factor[0].element);
    let rows = factors.iter().filter_map(|factor| factor[0].values.count());
    budget.add_tasks(origin, rows.fold(1, u64::saturating_mul))?;
    let fields = Swept::gather(factors)?;
    let mut listed = lazy::factors_to_list(description, &fields, budget)?;
    let mut chain = Chain { description, origin, factors, fields, defaults, budget };
    loop {
        match chain.steps(&listed) {
            Ok(steps) => {
                chain.budget.steps += steps.len() as u64;
                return Ok(steps);
            }
            Err(StepError::List(factor)) => assert!(listed.insert(factor), "it was a placeholder"),
            Err(StepError::Invalid(error)) => return Err(error),
        }
    }
}

impl<'a> Chain<'a> {
    /// A step for each combination of the `listed` factors' rows, which sweeps the other factors.
    fn steps(&mut self, listed: &BTreeSet<usize>) -> Result<Vec<(Step, Builder)>, StepError> {
        let [outer, inner] = [true, false].map(|is_listed| {
            let factors = self.factors.iter().enumerate();
            let chosen = factors.filter(|(position, _)| listed.contains(position) == is_listed);
            let axes = |factor: &Factor| factor.iter().map(|it| it.values.clone()).collect();
            Sweep::ForEach(chosen.map(|(_, factor)| axes(factor)).collect())
        });
        let count = outer.count().unwrap_or(1);
        let cause = listed.first().map_or(self.origin, |&first| self.factors[first][0].element);
        self.budget.allow_steps(cause, count).map_err(|error| error.hint(WHY_STEPS))?;
        let each = self.description.node.range().len() + codec::length(&inner);
        self.budget.spend(cause, each.saturating_mul(count as usize) + codec::length(&outer))?;
        let step = |position| {
            let mut fixed = Values::new();
            outer.put_values(position, &mut fixed);
            self.step(&fixed, Some(&inner).filter(|it| !it.factors().is_empty()))
        };
        (0..count).map(step).collect()
    }

    fn step(
        &mut self,
        fixed: &Values,
        sweep: Option<&Sweep>,
    ) -> Result<(Step, Builder), StepError> {
        let mut edits = Edits::default();
        for (&offset, swept) in &self.fields {
            match swept.fill(fixed, self.budget)? {
                Filled::Text(text) => edits.texts.insert(offset, text),
                Filled::Template(template) => edits.templates.insert(offset, template),
                Filled::Ambiguous(factor) => return Err(StepError::List(factor)),
            };
        }
        let tokens = self.tokens(fixed)?;
        let mut builder =
            description::lower(Element { edits: &edits, ..self.description }, tokens)?;
        // A task has its values in its environment, however they came to it.
        self.budget.spend(self.origin, codec::length(fixed))?;
        for (name, value) in fixed {
            builder.action.env.entry(name.clone()).or_insert_with(|| template::escape(value));
        }
        let step = Step { sweep: sweep.cloned(), ..std::mem::take(&mut builder.action).into() };
        self.budget.made.add_built(self.origin.offset(), &step, &builder)?;
        match Plan::new(step.clone().into()).map_err(|invalid| invalid.cause) {
            Ok(_) => Ok((step, builder)),
            Err(cause) if cause.awaits_inputs() => Ok((step, builder)),
            // The file itself lists these values as code, so they are written into the command.
            Err(ValidationError::ShellCode(name)) => {
                let names_it = |factor: &Factor| factor.iter().any(|it| it.name() == name);
                let factor = self.factors.iter().position(names_it);
                Err(StepError::List(factor.expect("each placeholder is an assignment's")))
            }
            Err(cause) => Err(self.origin.error(cause).into()),
        }
    }

    /// The step's file tokens, each with the template of its value.
    fn tokens(&mut self, fixed: &Values) -> Result<Vec<(&'a Token<'a>, String)>> {
        let assignments = self.factors.iter().flat_map(|factor| factor.iter());
        let assigned =
            assignments.flat_map(|it| it.tokens.iter().map(|token| (token, Some(it.name()))));
        let (mut tokens, mut seen) = (Vec::new(), BTreeSet::new());
        for (token, name) in assigned.chain(self.defaults.iter().map(|token| (token, None))) {
            let file = token.file.text()?;
            self.budget.spend(token.element, size_of::<Token>() + file.len() + token.text.len())?;
            let is_new = seen.insert((file, token.text));
            let value = match (name, token.default) {
                (Some(name), _) => fixed
                    .get(name)
                    .map_or_else(|| ["{{", name, "}}"].concat(), |it| template::escape(it)),
                (None, Some(default)) if is_new => template::escape(default),
                (None, _) => continue,
            };
            self.budget.spend(token.element, value.len())?;
            tokens.push((token, value));
            let (offset, count) = (token.element.offset(), tokens.len() as u64);
            within(offset, "texts to replace", count, limits::PARTS as u64)?;
        }
        Ok(tokens)
    }
}
