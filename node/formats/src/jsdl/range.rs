//! Range values: the amounts of a resource that a job would accept.

use super::element::{Children, Element};
use crate::{Builder, Result};

/// The whole numbers that a range value allows, as far as a task's needs can tell them apart.
#[derive(Clone, Copy)]
pub(super) struct Amount {
    pub(super) least: u64,
    pub(super) most: u64,
}

/// The range of that name, and where to point for it. One that is left out allows any amount.
pub(super) fn named<'a>(
    resources: &Children<'a>,
    name: &str,
    builder: &mut Builder,
) -> Result<(Element<'a>, Amount)> {
    Ok(match resources.filled(name)? {
        Some(element) => (element, read(element, builder)?),
        None => (resources.parent, Amount { least: 0, most: u64::MAX }),
    })
}

pub(super) fn read(element: Element, builder: &mut Builder) -> Result<Amount> {
    if element.elements().next().is_none() {
        let amount = exact(element)?;
        element.warn(builder, format!("the bare number in {element} is read as <Exact>"));
        return Ok(amount);
    }
    let parts =
        element.children(&["UpperBoundedRange", "LowerBoundedRange", "Exact", "Range"], builder)?;
    let mut choices = parts.all("Exact").map(exact).collect::<Result<Vec<_>, _>>()?;
    for range in parts.all("Range") {
        let bounds = range.children(&["LowerBound", "UpperBound"], builder)?;
        choices.push(between(bounds.one("LowerBound")?, bounds.one("UpperBound")?)?);
    }
    // By the letter these two are alternatives, which would allow any amount. Whoever writes
    // both means the stretch between them, if there is one.
    match (parts.one("LowerBoundedRange")?, parts.one("UpperBoundedRange")?) {
        (None, None) => {}
        (lower, upper) => match between(lower, upper)? {
            Amount { least, most } if least > most => {
                choices.extend([between(lower, None)?, between(None, upper)?])
            }
            span => choices.push(span),
        },
    }
    let possible = choices.into_iter().filter(|choice| choice.least <= choice.most);
    possible
        .reduce(|a, b| Amount { least: a.least.min(b.least), most: a.most.max(b.most) })
        .ok_or_else(|| element.error(format!("{element} allows no amount")))
}

fn exact(element: Element) -> Result<Amount> {
    let amount = element.number()?.ceil() as u64;
    Ok(Amount { least: amount, most: amount })
}

fn between(lower: Option<Element>, upper: Option<Element>) -> Result<Amount> {
    let excluded = |bound: Element| bound.is_marked("exclusiveBound");
    let least = match lower {
        Some(bound) if excluded(bound) => bound.number()?.floor() + 1.0,
        Some(bound) => bound.number()?.ceil(),
        None => 0.0,
    };
    let most = match upper {
        Some(bound) if excluded(bound) => bound.number()?.ceil() - 1.0,
        Some(bound) => bound.number()?.floor(),
        None => f64::INFINITY,
    };
    // These casts saturate.
    Ok(Amount { least: least as u64, most: most as u64 })
}
