//! Paying for a run's time and memory.
//!
//! Rhai counts one operation whatever the size of its operands, and its limits of size miss the
//! keys of maps, assignments to elements, and the sum of many values. So here each use of a
//! variable, and each result of a function of ours, is weighed and paid for in operations. Data can
//! come from nowhere else but literals, which are short. A run of N operations therefore copies,
//! compares and keeps no more than a small multiple of N × [`BYTES_PER_OPERATION`] bytes.

use std::cell::RefCell;

use rhai::{Array, Dynamic, EvalAltResult, ImmutableString, Map, Position};

use crate::error::{Fallible, too_large};
use crate::limits::{BYTES_PER_OPERATION, VALUE_BYTES, VALUE_DEPTH};

/// What a value takes in its container, which may be half empty.
const SLOT: usize = 32;
/// What a text or an array takes besides its content.
const HEADER: usize = 48;
/// A map's first entry brings room for eleven.
const MAP_NODE: usize = 512;

#[derive(Default)]
struct Meter {
    allowed: u64,
    spent: u64,
    /// Why the run must end. Every later step fails too, as Rhai swallows some errors.
    stop: Option<String>,
}

thread_local! {
    /// Rhai's hooks belong to the engine, which all runs share.
    static METER: RefCell<Meter> = RefCell::default();
}

/// Runs a script with `allowed` operations, and tells how many of them it has spent.
pub(crate) fn metered<T>(allowed: u64, run: impl FnOnce() -> Fallible<T>) -> (Fallible<T>, u64) {
    METER.set(Meter { allowed, ..Meter::default() });
    let result = run().and_then(|value| spend(0).map(|()| value));
    (result, METER.take().spent.min(allowed))
}

pub(crate) fn spend(operations: u64) -> Fallible<()> {
    METER.with_borrow_mut(|meter| {
        meter.spent += operations;
        if meter.spent > meter.allowed && meter.stop.is_none() {
            meter.stop = Some(format!("it takes more than {} operations", meter.allowed));
        }
        meter.stop.as_ref().map_or(Ok(()), |reason| Err(termination(reason)))
    })
}

/// Ends the run, at a limit.
pub(crate) fn stop<T>(reason: String) -> Fallible<T> {
    Err(METER.with_borrow_mut(|meter| termination(meter.stop.get_or_insert(reason))))
}

fn termination(reason: &str) -> Box<EvalAltResult> {
    EvalAltResult::ErrorTerminated(reason.into(), Position::NONE).into()
}

/// Pays for `bytes` of one value, before it is made if need be.
pub(crate) fn pay_for_bytes(bytes: usize) -> Fallible<()> {
    if bytes > VALUE_BYTES {
        return stop(too_large());
    }
    spend((bytes / BYTES_PER_OPERATION) as u64)
}

pub(crate) fn pay_for(value: &Dynamic) -> Fallible<()> {
    pay_for_bytes(weight(value, 0)?)
}

/// A new value, once it is paid for.
pub(crate) fn paid(value: impl Into<Dynamic>) -> Fallible<Dynamic> {
    let value = value.into();
    pay_for(&value).map(|()| value)
}

/// The bytes that a value takes, or somewhat more. They are the same on every machine.
pub(crate) fn weight(value: &Dynamic, depth: usize) -> Fallible<usize> {
    if depth > VALUE_DEPTH {
        return stop(format!("a value nests more than {VALUE_DEPTH} deep"));
    }
    let content = if let Some(text) = value.read_lock::<ImmutableString>() {
        HEADER + text.len()
    } else if let Some(items) = value.read_lock::<Array>() {
        HEADER + items.iter().map(|item| weight(item, depth + 1)).sum::<Fallible<usize>>()?
    } else if let Some(map) = value.read_lock::<Map>() {
        let entries = map.iter().map(|(key, it)| Ok(HEADER + key.len() + weight(it, depth + 1)?));
        MAP_NODE + entries.sum::<Fallible<usize>>()?
    } else {
        0
    };
    Ok(SLOT + content)
}
