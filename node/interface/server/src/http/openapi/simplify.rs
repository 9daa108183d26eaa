//! Turns what is derived from Rust into what readers and client generators expect.

use schemars::Schema;
use serde_json::{Map, Value, json};

use super::SCHEMAS;

pub(super) fn simplify(schema: &mut Schema) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace("[`", "`").replace("`]", "`").replace('\n', " ");
    }
    // Many tools do not know `true` as the schema of any value.
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().filter(|it| **it == true).for_each(|it| *it = json!({}));
    }
    if schema.get("additionalProperties") == Some(&true.into()) {
        schema.insert("additionalProperties".into(), json!({}));
    }
    // Nor a default that is more than one value. What an object's is follows from its fields'.
    if schema.get("default").is_some_and(|it| it.is_object() || it.is_array()) {
        schema.remove("default");
    }
    // The width of a number is given only as a format of Rust's, which no validator knows.
    if let Some((least, most)) = schema.get("format").and_then(Value::as_str).and_then(range_of) {
        let fields = schema.ensure_object();
        fields.entry("minimum").or_insert(least.into());
        fields.entry("maximum").or_insert(most.into());
    }
    // An enum whose variants have comments comes as a choice among constants.
    if let Some(words) = schema.get("oneOf").and_then(words_of) {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), words.into());
    }
}

fn range_of(format: &str) -> Option<(i64, u64)> {
    Some(match format {
        "int32" => (i32::MIN.into(), i32::MAX as u64),
        "uint32" | "uint" => (0, u32::MAX.into()),
        "int64" => (i64::MIN, i64::MAX as u64),
        "uint64" => (0, u64::MAX),
        _ => return None,
    })
}

fn words_of(choices: &Value) -> Option<Vec<Value>> {
    let words = |choice: &Value| match choice.get("const") {
        Some(word) => Some(vec![word.clone()]),
        None => choice.get("enum")?.as_array().cloned(),
    };
    Some(choices.as_array()?.iter().map(words).collect::<Option<Vec<_>>>()?.concat())
}

/// Gives each variant of an enum a schema of its own, such as `BodyIf`, and its fields another,
/// `BodyIfFields`. Generators would have to invent their names, which then collide.
pub(super) fn name_variants(schemas: &mut Map<String, Value>) {
    let mut named = Map::new();
    let mut extract = |name: String, schema: &mut Value| {
        let reference = json!({ "$ref": format!("#{SCHEMAS}/{name}") });
        named.insert(name, std::mem::replace(schema, reference));
    };
    for (name, schema) in schemas.iter_mut() {
        for variant in schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten() {
            let Some(tag) = variant["required"][0].as_str().map(str::to_owned) else { continue };
            let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
            let name = format!("{name}{}", String::from_iter(tag.split('_').map(capitalised)));
            let fields = &mut variant["properties"][tag];
            if fields.get("properties").is_some() {
                extract(format!("{name}Fields"), fields);
            }
            extract(name, variant);
        }
    }
    schemas.append(&mut named);
}
