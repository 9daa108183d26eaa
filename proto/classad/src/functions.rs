//! The built-in functions. One that is unknown, or is given the wrong arguments, is `error`.

use std::cmp::Ordering;

use crate::Value::{self, Bool, Error, Int, List, Real, Record, Text, Undefined};
use crate::evaluate::{Budget, Exhausted};
use crate::operators::compare;
use crate::{Binary, pattern};

/// The evaluator has this one, since it leaves an argument unevaluated.
pub(crate) const IF_THEN_ELSE: &str = "ifthenelse";

/// Those that [`call`] and [`apply_strict`] know.
const NAMES: &str = "isundefined iserror isboolean isinteger isreal isstring islist isclassad \
    regexp regexpmember member ismember identicalmember stringlistmember stringlistimember \
    stringlistsize split join strcat string substr toupper tolower strcmp stricmp size \
    int real bool floor ceiling round pow sum avg min max";

/// Whether there is a function of this name, in any case.
pub fn is_function(name: &str) -> bool {
    NAMES.split(' ').chain([IF_THEN_ELSE]).any(|known| known.eq_ignore_ascii_case(name))
}

pub(crate) fn call(name: &str, all: &[Value], budget: &mut Budget) -> Result<Value, Exhausted> {
    let name = name.to_ascii_lowercase();
    let answer = match (name.as_str(), all) {
        ("isundefined", [it]) => matches!(it, Undefined),
        ("iserror", [it]) => matches!(it, Error),
        ("isboolean", [it]) => matches!(it, Bool(_)),
        ("isinteger", [it]) => matches!(it, Int(_)),
        ("isreal", [it]) => matches!(it, Real(_)),
        ("isstring", [it]) => matches!(it, Text(_)),
        ("islist", [it]) => matches!(it, List(_)),
        ("isclassad", [it]) => matches!(it, Record(_)),
        ("identicalmember", [it, List(items)]) => items.contains(it),
        _ if !is_function(&name) => return Ok(Error),
        _ => return Value::propagate(all).map_or_else(|| call_charged(&name, all, budget), Ok),
    };
    Ok(Bool(answer))
}

/// Pays beforehand for those whose work can outgrow their arguments.
fn call_charged(name: &str, all: &[Value], budget: &mut Budget) -> Result<Value, Exhausted> {
    match (name, all) {
        ("regexp" | "regexpmember", [Text(pattern), subject, options @ ..]) => {
            let texts = if let List(all) = subject { all } else { std::slice::from_ref(subject) };
            return match options {
                [] => pattern::matches_any(pattern, "", texts, budget),
                [Text(options)] => pattern::matches_any(pattern, options, texts, budget),
                _ => Ok(Error),
            };
        }
        ("join", [between, rest @ ..]) => {
            budget.spend(between.weight().saturating_mul(rest.iter().map(Value::weight).sum()))?;
        }
        _ if name == "split" || name.starts_with("stringlist") => {
            let lengths = all.iter().map(|it| 1 + it.weight());
            budget.spend(lengths.fold(4, usize::saturating_mul))?;
        }
        _ => {}
    }
    Ok(apply_strict(name, all).unwrap_or(Error))
}

/// The functions of arguments that are neither undefined nor errors.
fn apply_strict(name: &str, all: &[Value]) -> Option<Value> {
    let count = |count: usize| count.try_into().ok().map(Int);
    match (name, all) {
        // EDG's JDL had the list first.
        ("member" | "ismember", [it, List(items)] | [List(items), it]) => {
            it.text().map(|_| Bool(has(items, it)))
        }
        ("stringlistmember", [it, list @ ..]) => Some(Bool(split(list)?.contains(it))),
        ("stringlistimember", [it, list @ ..]) => Some(Bool(has(&split(list)?, it))),
        ("stringlistsize", _) => count(split(all)?.len()),
        ("split", _) => split(all).map(List),
        ("join", [List(items)]) => join("", items),
        ("join", [Text(between), List(items)]) => join(between, items),
        ("join", [Text(between), items @ ..]) => join(between, items),
        ("strcat", _) | ("string", [_]) => join("", all),
        ("substr", [Text(text), Int(start)]) => substring(text, *start, i64::MAX),
        ("substr", [Text(text), Int(start), Int(length)]) => substring(text, *start, *length),
        ("toupper", [it]) => Some(Text(it.text()?.to_ascii_uppercase())),
        ("tolower", [it]) => Some(Text(it.text()?.to_ascii_lowercase())),
        ("strcmp", [a, b]) => Some(Int(a.text()?.cmp(&b.text()?) as i64)),
        ("stricmp", [a, b]) => Some(Int(compare(&Text(a.text()?), &Text(b.text()?))? as i64)),
        ("size", [Text(text)]) => count(text.chars().count()),
        ("size", [List(items)]) => count(items.len()),
        ("size", [Record(fields)]) => count(fields.len()),
        ("int", [it]) => whole(it, f64::trunc),
        ("floor", [it]) => whole(it, f64::floor),
        ("ceiling", [it]) => whole(it, f64::ceil),
        ("round", [it]) => whole(it, f64::round_ties_even),
        ("real", [it]) => real(it).map(Value::from),
        ("bool", [Text(text)]) => text.to_ascii_lowercase().parse().ok().map(Bool),
        ("bool", [it]) => it.truth().map(Bool),
        ("pow", [Int(base), Int(power @ 0..)]) => {
            base.checked_pow((*power).try_into().ok()?).map(Int)
        }
        ("pow", [base, power]) => Some(base.number()?.powf(power.number()?).into()),
        ("sum", [List(items)]) => Some(sum(items)),
        ("avg", [List(items)]) => {
            Some(Binary::Divide.apply(&sum(items), &Real(items.len().max(1) as f64)))
        }
        ("min", [List(items)]) => extreme(items, Ordering::Less),
        ("max", [List(items)]) => extreme(items, Ordering::Greater),
        _ => None,
    }
}

fn has(items: &[Value], wanted: &Value) -> bool {
    items.iter().any(|item| compare(item, wanted) == Some(Ordering::Equal))
}

/// The words of a string, between the characters of a second or else commas and spaces.
fn split(arguments: &[Value]) -> Option<Vec<Value>> {
    let (text, between) = match arguments {
        [Text(text)] => (text, ", \t"),
        [Text(text), Text(between)] => (text, between.as_str()),
        _ => return None,
    };
    let words = text.split(|c| between.contains(c)).filter(|word| !word.is_empty());
    Some(words.map(Value::from).collect())
}

fn join(between: &str, items: &[Value]) -> Option<Value> {
    Some(Text(items.iter().map(Value::text).collect::<Option<Vec<_>>>()?.join(between)))
}

/// A negative start counts from the end, and a negative length leaves that many characters off.
fn substring(text: &str, start: i64, length: i64) -> Option<Value> {
    let size = i64::try_from(text.chars().count()).ok()?;
    let start = if start < 0 { size + start } else { start }.clamp(0, size);
    let end = if length < 0 { size + length } else { start.saturating_add(length) };
    Some(Text(text.chars().take(end.clamp(0, size) as usize).skip(start as usize).collect()))
}

fn real(value: &Value) -> Option<f64> {
    if let Text(text) = value { text.trim().parse().ok() } else { value.number() }
}

fn whole(value: &Value, round: fn(f64) -> f64) -> Option<Value> {
    let fits = |real: &f64| real.abs() < i64::MAX as f64;
    value.whole().or_else(|| real(value).map(round).filter(fits).map(|it| it as i64)).map(Int)
}

fn sum(items: &[Value]) -> Value {
    items.iter().fold(Int(0), |sum, item| Binary::Add.apply(&sum, item))
}

fn extreme(items: &[Value], wanted: Ordering) -> Option<Value> {
    let Some(first) = items.first() else { return Some(Undefined) };
    Value::propagate(items).or_else(|| {
        let best = items.iter().try_fold(first, |best, item| {
            item.number()?;
            Some(if compare(item, best)? == wanted { item } else { best })
        });
        best.cloned()
    })
}
