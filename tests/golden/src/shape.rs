//! All that a type is made of, as lines of text.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;

use crate::probe::Kind;

struct Shape {
    kind: Kind,
    parts: Vec<Shape>,
}

/// What decides a type's bytes: a line for this use of it, and one for each struct and each
/// variant that it can hold. What is signed is only bytes here, and has a layout of its own.
pub fn layout<T: DeserializeOwned>(usage: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    let name = Shape::at::<T>(&[]).name(&mut lines);
    lines.insert(format!("{usage}: {name}"));
    lines
}

/// The dotted keys that a type reads from a text format, and the words that it takes for each enum.
pub fn keys<T: DeserializeOwned>() -> Vec<String> {
    Shape::at::<T>(&[]).keys("")
}

impl Shape {
    fn at<T: DeserializeOwned>(path: &[usize]) -> Self {
        let kind = Kind::at::<T>(path);
        let parts = (0..kind.parts()).map(|part| Self::at::<T>(&[path, &[part]].concat()));
        Self { kind, parts: parts.collect() }
    }

    /// What it is called, given these definitions, to which it adds those that it needs.
    fn name(&self, definitions: &mut BTreeSet<String>) -> String {
        let parts = Vec::from_iter(self.parts.iter().map(|part| part.name(definitions)));
        match self.kind {
            Kind::Plain(name) => name.into(),
            Kind::Option => format!("{}?", parts[0]),
            Kind::List => format!("[{}]", parts[0]),
            Kind::Map => format!("{{{} => {}}}", parts[0], parts[1]),
            Kind::Tuple(length @ 3..) if parts.iter().all(|part| *part == parts[0]) => {
                format!("[{}; {length}]", parts[0])
            }
            Kind::Tuple(_) => format!("({})", parts.join(", ")),
            Kind::Enum("Result", _) => format!("Result<{}>", parts.join(", ")),
            Kind::Enum(name, variants) => {
                definitions.insert(format!("enum {name} of {}", variants.len()));
                for (number, (variant, content)) in variants.iter().zip(&parts).enumerate() {
                    definitions.insert(format!("enum {name}.{number:02} {variant} {content}"));
                }
                name.into()
            }
            Kind::Struct(name, fields) => {
                let fields = fields.iter().zip(&parts).map(|(name, it)| format!("{name}: {it}"));
                let body = format!("{{ {} }}", Vec::from_iter(fields).join(", "));
                let Some(name) = name else { return body };
                definitions.insert(format!("struct {name} {body}"));
                name.into()
            }
        }
    }

    fn keys(&self, own: &str) -> Vec<String> {
        let below = |key: &str| if own.is_empty() { key.into() } else { format!("{own}.{key}") };
        match self.kind {
            Kind::Plain(_) | Kind::Tuple(_) => vec![own.into()],
            Kind::Option | Kind::List => self.parts[0].keys(own),
            Kind::Map => self.parts[1].keys(&below("*")),
            Kind::Enum(_, words) => words.iter().map(|word| format!("{own} = {word}")).collect(),
            Kind::Struct(_, fields) => {
                fields.iter().zip(&self.parts).flat_map(|(key, it)| it.keys(&below(key))).collect()
            }
        }
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "only the types' shapes are of use")]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use smartgrid_proto::Address;

    use super::*;

    #[derive(Deserialize)]
    struct Site {
        /// No made-up text is a valid one.
        address: Address,
        queues: BTreeMap<String, Option<Queue>>,
    }

    #[derive(Deserialize)]
    enum Queue {
        Closed,
        Open { waiting: Vec<(u8, i64)> },
    }

    #[test]
    fn a_layout_has_every_field_and_variant_in_its_place() {
        let expected = [
            "advert: Site",
            "enum Queue of 2",
            "enum Queue.00 Closed ()",
            "enum Queue.01 Open { waiting: [(u8, i64)] }",
            "struct Site { address: text, queues: {text => Queue?} }",
        ];
        assert_eq!(Vec::from_iter(layout::<Site>("advert")), expected);
    }

    #[test]
    fn keys_reach_into_tables() {
        assert_eq!(keys::<Site>(), ["address", "queues.* = Closed", "queues.* = Open"]);
    }
}
