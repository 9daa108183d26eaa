//! Scripts' values outside the engine.

use rhai::{Array, Dynamic, Map};
use serde_json::{Number, Value, json};
use smartgrid_proto::message::scripted::ScriptValue;
use smartgrid_proto::{Advert, Signed};

use crate::error::Fallible;
use crate::meter::{paid, pay_for, pay_for_bytes};
use crate::site::{Site, site};

/// The one key of an object that stands for a site.
const SITE: &str = "$site";

/// A value for people to read, in which a site is its name.
pub(crate) fn plain(value: &Dynamic) -> Fallible<Value> {
    pay_for(value)?;
    write(value, &mut |advert| advert.name().as_str().into())
}

/// A value for a later run to read.
pub(crate) fn pack(value: &Dynamic) -> Fallible<ScriptValue> {
    pay_for(value)?;
    let mut sites: Vec<Signed<Advert>> = Vec::new();
    let json = write(value, &mut |advert| {
        let index = sites.iter().position(|it| it == advert).unwrap_or(sites.len());
        sites.extend((index == sites.len()).then(|| advert.clone()));
        json!({ SITE: index })
    })?;
    let packed = ScriptValue { json: json.to_string(), sites };
    pay_for_bytes(packed.size()).map(|()| packed)
}

/// Reads what another nest may have made up.
pub(crate) fn unpack(json: &str, sites: &[Signed<Advert>]) -> Fallible<Dynamic> {
    pay_for_bytes(json.len())?;
    let value = serde_json::from_str(json).map_err(|error| format!("damaged data: {error}"))?;
    paid(read(value, sites))
}

fn write(value: &Dynamic, of_site: &mut dyn FnMut(&Signed<Advert>) -> Value) -> Fallible<Value> {
    Ok(if value.is_unit() {
        Value::Null
    } else if let Ok(truth) = value.as_bool() {
        truth.into()
    } else if let Ok(whole) = value.as_int() {
        whole.into()
    } else if let Ok(real) = value.as_float() {
        Number::from_f64(real).ok_or_else(|| format!("{real} is not a finite number"))?.into()
    } else if value.is_string() || value.is_char() {
        value.to_string().into()
    } else if let Some(site) = value.read_lock::<Site>() {
        of_site(&site.0)
    } else if let Some(items) = value.read_lock::<Array>() {
        items.iter().map(|item| write(item, of_site)).collect::<Fallible<_>>()?
    } else if let Some(map) = value.read_lock::<Map>() {
        if map.contains_key(SITE) {
            return Err(format!("the key `{SITE}` is reserved").into());
        }
        let entries = map.iter().map(|(key, it)| Ok((key.to_string(), write(it, of_site)?)));
        Value::Object(entries.collect::<Fallible<_>>()?)
    } else {
        return Err("a range cannot be carried, kept or reported".into());
    })
}

fn read(value: Value, sites: &[Signed<Advert>]) -> Dynamic {
    let index = value.get(SITE).and_then(Value::as_u64);
    if let Some(advert) = index.and_then(|index| sites.get(usize::try_from(index).ok()?)) {
        return site(advert);
    }
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(truth) => truth.into(),
        Value::Number(number) => {
            let real = || number.as_f64().map(Dynamic::from_float);
            number.as_i64().map(Dynamic::from_int).or_else(real).unwrap_or_default()
        }
        Value::String(text) => text.into(),
        Value::Array(items) => Array::from_iter(items.into_iter().map(|it| read(it, sites))).into(),
        Value::Object(map) => {
            Map::from_iter(map.into_iter().map(|(key, it)| (key.into(), read(it, sites)))).into()
        }
    }
}
