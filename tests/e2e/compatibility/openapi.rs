//! All that the OpenAPI document offers is still there, of the same type, and no less optional.

use serde_json::Value;

use crate::api::http::{Caller, serving};
use crate::harness::Lab;

#[test]
fn every_released_route_and_field_is_still_there() {
    let home = serving(&Lab::new(), 0);
    let document = Caller::operator(&home).get("/openapi.json").ok();
    let mut offers = Offers { document: &document, lines: Vec::new() };
    for (path, methods) in members(&document["paths"]) {
        for (method, operation) in members(methods) {
            offers.operation(&format!("{} {path}", method.to_uppercase()), operation);
        }
    }
    offers.bodies("error", &document["components"]["responses"]["Problem"], Way::Out);
    smartgrid_golden::assert_still_offered("routes", offers.lines);
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A caller relies on what it may leave out of a request, and on what is always in an answer.
#[derive(Clone, Copy)]
enum Way {
    In,
    Out,
}

struct Offers<'a> {
    document: &'a Value,
    lines: Vec<String>,
}

impl Offers<'_> {
    fn operation(&mut self, route: &str, operation: &Value) {
        let name = operation["operationId"].as_str().unwrap();
        self.lines.push(format!("{name} is {route}, for {}", operation["tags"][0]));
        for parameter in items(&operation["parameters"]) {
            let [place, key] = ["in", "name"].map(|it| parameter[it].as_str().unwrap());
            let (at, is_required) =
                (format!("{name} {place} {key}"), parameter["required"] == true);
            self.field(&at, &parameter["schema"], is_required, Way::In);
        }
        self.bodies(&format!("{name} takes"), &operation["requestBody"], Way::In);
        self.bodies(&format!("{name} gives"), &operation["responses"]["200"], Way::Out);
    }

    fn bodies(&mut self, at: &str, message: &Value, way: Way) {
        for (media, body) in members(&message["content"]) {
            self.lines.push(format!("{at} {media}"));
            self.schema(&format!("{at} $"), &body["schema"], way);
        }
    }

    fn field(&mut self, at: &str, schema: &Value, is_required: bool, way: Way) {
        self.lines.push(match (way, is_required) {
            (Way::In, false) => format!("{at} optional"),
            (Way::Out, true) => format!("{at} always"),
            _ => at.to_owned(),
        });
        self.schema(at, schema, way);
    }

    fn schema(&mut self, at: &str, schema: &Value, way: Way) {
        if let Some(reference) = schema["$ref"].as_str() {
            self.schema(at, self.document.pointer(&reference[1..]).unwrap(), way);
        }
        let types = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
        self.lines.extend(types.filter(|&it| it != "null").map(|it| format!("{at}: {it}")));
        let words = items(&schema["enum"]).chain(schema.get("const"));
        self.lines.extend(words.map(|word| format!("{at} = {word}")));

        for (name, field) in members(&schema["properties"]) {
            let is_required = items(&schema["required"]).any(|it| it == name);
            self.field(&format!("{at}.{name}"), field, is_required, way);
        }
        for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
            schema.get(key).inspect(|inner| self.schema(&format!("{at}{step}"), inner, way));
        }
        let choices = ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
        choices.for_each(|choice| self.schema(at, choice, way));
    }
}
