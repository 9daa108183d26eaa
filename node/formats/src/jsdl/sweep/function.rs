//! The values of an assignment: a list, or a loop.

use std::collections::BTreeSet;

use smartgrid_proto::{Axis, Table, Texts, Values};

use super::budget::{Budget, within};
use crate::diagnostic::Fault;
use crate::draft::Builder;
use crate::jsdl::element::Element;

/// `<Loop>` is what the drafts called `<LoopInteger>`.
pub(super) const NAMES: &[&str] = &["Values", "LoopInteger", "LoopDouble", "Loop"];

/// The most values in a loop with exceptions, which has to be listed.
const MAX_LISTED: u64 = 1_000_000;
const MAX_DECIMALS: u32 = 18;

pub(super) fn read(
    function: Element,
    name: &str,
    budget: &mut Budget,
    builder: &mut Builder,
) -> Result<Axis, Fault> {
    if function.name() != "Values" {
        return read_loop(function, name, budget, builder);
    }
    let values = function.children(&["Value"], builder)?;
    let cells = values.all("Value").map(Element::text).collect::<Result<_, _>>()?;
    Ok(Axis::Table(Table::list(name, cells)))
}

fn read_loop(
    function: Element,
    name: &str,
    budget: &mut Budget,
    builder: &mut Builder,
) -> Result<Axis, Fault> {
    let is_whole = function.name() != "LoopDouble";
    let number = |element: Element, what: &str, text: &str| {
        let kind = if is_whole { "a whole number" } else { "a number of up to 18 digits" };
        let number = Decimal::parse(text).filter(|it| !is_whole || it.units % unit(0) == 0);
        number.ok_or_else(|| element.fault(format!("{what} takes {kind}, not {text:?}")))
    };
    let attribute = |key: &str, default: Option<&str>| match function.attribute(key).or(default) {
        Some(text) => number(function, &format!("`{key}`"), text),
        None => Err(function.fault(format!("{function} has no `{key}`"))),
    };
    let (start, end) = (attribute("start", None)?, attribute("end", None)?);
    let step = attribute("step", is_whole.then_some("1"))?;
    let distance = end.units - start.units;
    if step.units == 0 || distance.signum() == -step.units.signum() {
        return Err(function.fault("this `step` never leads from `start` to `end`"));
    }
    let count = u64::try_from(distance / step.units + 1).unwrap_or(u64::MAX);
    let decimals = if is_whole { 0 } else { start.decimals.max(step.decimals) };
    let digits = |number: Decimal| {
        let digits = i64::try_from(number.units / unit(decimals));
        digits.map_err(|_| function.fault("the loop's numbers have more than 18 digits"))
    };
    let numbers = Axis::Numbers {
        name: name.into(),
        first: digits(start)?,
        step: digits(step)?,
        count,
        decimals: decimals as u8,
    };

    let mut skipped = BTreeSet::new();
    for exception in function.children(&["Exception"], builder)?.all("Exception") {
        let distance = number(exception, "<Exception>", &exception.text()?)?.units - start.units;
        match u64::try_from(distance / step.units) {
            Ok(row) if row < count && distance % step.units == 0 => drop(skipped.insert(row)),
            _ => builder.warnings.push(exception.fault("the loop never comes to this <Exception>")),
        }
    }
    if skipped.is_empty() {
        return Ok(numbers);
    }
    within(function, "values in a loop with exceptions", count, MAX_LISTED)?;
    budget.spend(function, count as usize * size_of::<usize>())?;
    let (mut cells, mut values) = (Texts::default(), Values::new());
    for row in (0..count).filter(|row| !skipped.contains(row)) {
        numbers.put_row(row, &mut values);
        cells.push(&values[name]);
    }
    Ok(Axis::Table(Table::list(name, cells)))
}

/// A number held exactly, so that a loop by 0.1 meets its end and its exceptions.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Decimal {
    /// It is this many of the smallest [`unit`].
    units: i128,
    /// How many digits follow its point, once it is written without an exponent.
    decimals: u32,
}

/// What the last digit of a number with `decimals` decimals is worth.
fn unit(decimals: u32) -> i128 {
    10_i128.pow(MAX_DECIMALS - decimals)
}

impl Decimal {
    /// Reads XML Schema's finite doubles, as far as 64 bits hold their digits.
    fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits: i64 = [whole, fraction].concat().parse().ok()?;
        let shift = i64::from(exponent.parse::<i16>().ok()?) - fraction.len() as i64;
        let digits = digits.checked_mul(10_i64.checked_pow(shift.try_into().unwrap_or(0))?)?;
        let decimals = u32::try_from(-shift.min(0)).ok().filter(|&it| it <= MAX_DECIMALS)?;
        Some(Self { units: i128::from(digits) * unit(decimals), decimals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_read_as_a_decimal_is_the_double_of_that_text() {
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let pieces = ["0", "1", "25", "999999", ".", "-", "+", "e", "E", "é"];
            let length = random.usize(..7);
            let text: String = (0..length).map(|_| random.choice(pieces).unwrap()).collect();
            if let Some(Decimal { units, .. }) = Decimal::parse(&text) {
                assert_eq!(format!("{units}e-18").parse::<f64>(), text.parse(), "{text}");
                read += 1;
            }
        }
        assert!(read > 1000);
    }
}
