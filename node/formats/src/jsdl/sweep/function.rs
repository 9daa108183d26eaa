//! The values of an assignment: a list, or a loop.

use std::collections::BTreeSet;

use smartgrid_proto::{Axis, Table, Texts, Values};

use super::SweepReader;
use crate::Result;
use crate::decimal::{Decimal, LoopError, numbers};
use crate::diagnostic::within;
use crate::jsdl::element::Element;

/// `<Loop>` is what the drafts called `<LoopInteger>`.
pub(super) const NAMES: &[&str] = &["Values", "LoopInteger", "LoopDouble", "Loop"];

/// The most values in a loop with exceptions, which has to be listed.
const MAX_LISTED: u64 = 1_000_000;

pub(super) fn read(function: Element, name: &str, reader: &mut SweepReader) -> Result<Axis> {
    if function.name() != "Values" {
        return read_loop(function, name, reader);
    }
    let values = function.children(&["Value"], reader.builder)?;
    let cells = values.all("Value").map(Element::text).collect::<Result<_, _>>()?;
    Ok(Axis::Table(Table::list(name, cells)))
}

fn read_loop(function: Element, name: &str, reader: &mut SweepReader) -> Result<Axis> {
    let is_whole = function.name() != "LoopDouble";
    let number = |element: Element, what: &str, text: &str| {
        let kind = if is_whole { "a whole number" } else { "a number of up to 18 digits" };
        let number = Decimal::with_exponent(text).filter(|it| !is_whole || it.is_whole());
        number.ok_or_else(|| element.error(format!("{what} takes {kind}, not {text:?}")))
    };
    let attribute = |key: &str, default: Option<&str>| match function.attribute(key).or(default) {
        Some(text) => number(function, &format!("`{key}`"), text),
        None => Err(function.error(format!("{function} has no `{key}`"))),
    };
    let (start, end) = (attribute("start", None)?, attribute("end", None)?);
    let step = attribute("step", is_whole.then_some("1"))?;
    let decimals = if is_whole { 0 } else { start.decimals.max(step.decimals) };
    let numbers = numbers(name, [start, end, step], decimals).map_err(|error| match error {
        LoopError::Endless => function.error("this `step` never leads from `start` to `end`"),
        LoopError::TooManyDigits => function.error("the loop's numbers have more than 18 digits"),
    })?;
    let count = numbers.count().unwrap_or_default();

    let mut skipped = BTreeSet::new();
    for exception in function.children(&["Exception"], reader.builder)?.all("Exception") {
        let distance =
            number(exception, "<Exception>", &exception.text()?)?.units() - start.units();
        match u64::try_from(distance / step.units()) {
            Ok(row) if row < count && distance % step.units() == 0 => drop(skipped.insert(row)),
            _ => exception.warn(reader.builder, "the loop never comes to this <Exception>"),
        }
    }
    if skipped.is_empty() {
        return Ok(numbers);
    }
    within(function.offset(), "values in a loop with exceptions", count, MAX_LISTED)?;
    reader.budget.spend(function, count as usize * size_of::<usize>())?;
    let (mut cells, mut values) = (Texts::default(), Values::new());
    for row in (0..count).filter(|row| !skipped.contains(row)) {
        numbers.put_row(row, &mut values);
        cells.push(&values[name]);
    }
    Ok(Axis::Table(Table::list(name, cells)))
}
