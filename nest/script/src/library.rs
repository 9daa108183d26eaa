//! What scripts can do with texts, arrays and maps.
//!
//! The names are those of Rhai's own library, except `to_number`. Each function here takes time in
//! proportion to its arguments, which are paid for, and pays for what it makes.

use std::cmp::Ordering;
use std::ops::{Range, RangeInclusive};

use rhai::{Array, Dynamic, Engine, ImmutableString, Map};

use crate::error::Fallible;
use crate::json;
use crate::meter::{paid, pay_for_bytes, spend};
use crate::site::Site;

pub(crate) fn register(engine: &mut Engine) {
    engine
        .register_iterator::<Array>()
        .register_iterator::<Range<i64>>()
        .register_iterator::<RangeInclusive<i64>>()
        .register_fn("contains", |range: Range<i64>, it: i64| range.contains(&it))
        .register_fn("contains", |range: RangeInclusive<i64>, it: i64| range.contains(&it))
        .register_fn("to_string", |value: Dynamic| paid(text_of(&value)?));
    comparisons(engine);
    texts(engine);
    arrays(engine);
    maps(engine);
}

/// To Rhai, `() > 1` and `"2" > 1` are false. A policy would so let in a task without a time limit.
fn comparisons(engine: &mut Engine) {
    let absent = || -> Fallible<bool> { Err("`()` is neither more nor less than anything".into()) };
    let unlike = || -> Fallible<bool> {
        Err("a text is compared with a number; `to_number` makes a number of it".into())
    };
    for operator in ["<", "<=", ">", ">="] {
        engine
            .register_fn(operator, move |(): (), _: Dynamic| absent())
            .register_fn(operator, move |_: Dynamic, (): ()| absent())
            .register_fn(operator, move |_: &str, _: i64| unlike())
            .register_fn(operator, move |_: &str, _: f64| unlike())
            .register_fn(operator, move |_: i64, _: &str| unlike())
            .register_fn(operator, move |_: f64, _: &str| unlike());
    }
}

fn texts(engine: &mut Engine) {
    let joined = |a: &str, b: &str| paid([a, b].concat());
    engine
        .register_fn("+", move |a: &str, b: Dynamic| joined(a, &text_of(&b)?))
        .register_fn("+", move |a: Dynamic, b: &str| joined(&text_of(&a)?, b))
        .register_fn("len", |text: &str| text.chars().count() as i64)
        .register_fn("is_empty", |text: &str| text.is_empty())
        .register_fn("contains", |text: &str, part: &str| text.contains(part))
        .register_fn("starts_with", |text: &str, part: &str| text.starts_with(part))
        .register_fn("ends_with", |text: &str, part: &str| text.ends_with(part))
        .register_fn("to_lower", |text: &str| paid(text.to_lowercase()))
        .register_fn("to_upper", |text: &str| paid(text.to_uppercase()))
        .register_fn("to_number", to_number)
        .register_fn("to_number", |(): ()| ())
        .register_fn("split", |text: &str, at: &str| {
            spend(text.split(at).count() as u64)?;
            paid(Array::from_iter(text.split(at).map(Into::into)))
        });
}

fn arrays(engine: &mut Engine) {
    let index_of = |items: &mut Array, wanted: Dynamic| {
        items.iter().position(|item| are_equal(item, &wanted)).map_or(-1, |index| index as i64)
    };
    engine
        .register_fn("len", |items: &mut Array| items.len() as i64)
        .register_fn("is_empty", |items: &mut Array| items.is_empty())
        .register_fn("push", |items: &mut Array, item: Dynamic| items.push(item))
        .register_fn("pop", |items: &mut Array| items.pop().unwrap_or_default())
        .register_fn("shift", |items: &mut Array| remove(items, 0))
        .register_fn("remove", remove)
        .register_fn("reverse", |items: &mut Array| items.reverse())
        .register_fn("sort", sort)
        .register_fn("index_of", index_of)
        .register_fn("contains", move |items: &mut Array, it: Dynamic| index_of(items, it) >= 0)
        .register_fn("+", |a: Array, b: Array| paid([a, b].concat()))
        .register_fn("==", |a: Array, b: Array| are_equal(&a.into(), &b.into()))
        .register_fn("!=", |a: Array, b: Array| !are_equal(&a.into(), &b.into()));
}

fn maps(engine: &mut Engine) {
    let keys = |map: &mut Map| paid(Array::from_iter(map.keys().map(|it| it.as_str().into())));
    engine
        .register_fn("len", |map: &mut Map| map.len() as i64)
        .register_fn("is_empty", |map: &mut Map| map.is_empty())
        .register_fn("contains", |map: &mut Map, key: &str| map.contains_key(key))
        .register_fn("get", |map: &mut Map, key: &str| map.get(key).cloned().unwrap_or_default())
        .register_fn("remove", |map: &mut Map, key: &str| map.remove(key).unwrap_or_default())
        .register_fn("keys", keys)
        .register_fn("values", |map: &mut Map| paid(Array::from_iter(map.values().cloned())))
        .register_fn("==", |a: Map, b: Map| are_equal(&a.into(), &b.into()))
        .register_fn("!=", |a: Map, b: Map| !are_equal(&a.into(), &b.into()));
}

/// A site is its name, and an array or a map is its JSON.
fn text_of(value: &Dynamic) -> Fallible<String> {
    if let Some(site) = value.read_lock::<Site>() {
        Ok(site.0.name().to_string())
    } else if value.is_array() || value.is_map() {
        Ok(json::plain(value)?.to_string())
    } else {
        let text = value.to_string();
        pay_for_bytes(text.len()).map(|()| text)
    }
}

/// Other sites choose their labels, so one that is no number must not make a script fail.
fn to_number(text: &str) -> Dynamic {
    let real =
        || text.trim().parse().ok().filter(|it: &f64| it.is_finite()).map(Dynamic::from_float);
    text.trim().parse().ok().map(Dynamic::from_int).or_else(real).unwrap_or_default()
}

fn remove(items: &mut Array, index: i64) -> Dynamic {
    let index = usize::try_from(index).ok().filter(|&index| index < items.len());
    index.map(|index| items.remove(index)).unwrap_or_default()
}

fn sort(items: &mut Array) -> Fallible<()> {
    spend(items.len() as u64)?;
    let are_all = |is: fn(&Dynamic) -> bool| items.iter().all(is);
    if !(are_all(Dynamic::is_string) || are_all(|it| number(it).is_some())) {
        return Err("`sort` takes an array of numbers, or one of texts".into());
    }
    items.sort_by(|a, b| match number(a).zip(number(b)) {
        Some((a, b)) => a.total_cmp(&b),
        None => order_of_texts(a, b).unwrap_or(Ordering::Equal),
    });
    Ok(())
}

pub(crate) fn number(value: &Dynamic) -> Option<f64> {
    value.as_float().ok().or_else(|| value.as_int().ok().map(|whole| whole as f64))
}

fn order_of_texts(a: &Dynamic, b: &Dynamic) -> Option<Ordering> {
    Some(a.read_lock::<ImmutableString>()?.as_str().cmp(b.read_lock::<ImmutableString>()?.as_str()))
}

fn are_equal(a: &Dynamic, b: &Dynamic) -> bool {
    if let (Some(a), Some(b)) = (a.read_lock::<Array>(), b.read_lock::<Array>()) {
        a.len() == b.len() && a.iter().zip(&*b).all(|(a, b)| are_equal(a, b))
    } else if let (Some(a), Some(b)) = (a.read_lock::<Map>(), b.read_lock::<Map>()) {
        a.len() == b.len() && a.iter().zip(&*b).all(|(a, b)| a.0 == b.0 && are_equal(a.1, b.1))
    } else if let (Some(a), Some(b)) = (a.read_lock::<Site>(), b.read_lock::<Site>()) {
        *a == *b
    } else if let (Ok(a), Ok(b)) = (a.as_int(), b.as_int()) {
        a == b
    } else {
        (a.is_unit() && b.is_unit())
            || a.as_bool().is_ok_and(|a| b.as_bool() == Ok(a))
            || a.as_char().is_ok_and(|a| b.as_char() == Ok(a))
            || number(a).is_some_and(|a| number(b) == Some(a))
            || order_of_texts(a, b) == Some(Ordering::Equal)
    }
}
