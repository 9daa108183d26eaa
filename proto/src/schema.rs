//! The JSON Schemas that cannot be derived, for the API's OpenAPI document.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{
    Address, Array, ContainerPath, Expression, Hash, Image, JobId, PublicKey, RelPath, Revocation,
    Signed, SiteId, SiteName, Size, Span, StepName, TaskIndex, Texts, UserName, Weights,
};

macro_rules! schema {
    ($type:ty as $name:expr, $schema:tt) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// The types that are strings in JSON, each with what it is, an example and its form.
macro_rules! texts {
    ($($type:ident: $description:literal, $example:expr, $pattern:expr;)+) => {
        $(schema!($type as stringify!($type), {
            "type": "string",
            "description": $description,
            "examples": [$example],
            "pattern": format!("^(?:{})$", $pattern),
        });)+

        #[test]
        fn each_pattern_fits_its_type() {
            $(tests::hold_against::<$type>(stringify!($type), $example, &$pattern);)+
        }
    };
}

const KEY: &str = "k3f9x2ab7m0c5dq8r1t4v6wyz2e9g3h7j0n5p8s1a4b6c9d2f5g0";
/// One of Crockford's digits, and a key of them, whose last has only one bit.
const DIGIT: &str = "[0-9a-hjkmnp-tv-z]";
const KEY_PATTERN: &str = "[0-9a-hjkmnp-tv-z]{51}[0g]";
/// A file's name, other than `.` and `..`.
const NAME: &str = r"(?:[^/.\x00][^/\x00]*|\.[^/.\x00][^/\x00]*|\.\.[^/\x00]+)";
const WORD: &str = "[A-Za-z0-9][A-Za-z0-9_.-]";
const RANGE: &str = "[0-9]{1,15}(?:-[0-9]{1,15}(?::[1-9][0-9]*)?)?";
const TIME_UNIT: &str = "(?:ms|s|m|h|d|w|(?:sec|second|min|minute|hr|hour|day|week|month|year)s?)";
const DECIMAL: &str = r"[0-9]{1,7}(?:\.[0-9]+)?";

texts! {
    Address: "HOST:PORT.", "grid.lab.example:7411", r"[^\s]+:[0-9]{1,5}";
    Array: "Numbers, rising ranges and ranges with a step.", "1,3,10-100:5",
        format!("{RANGE}(?:, ?{RANGE})*");
    ContainerPath: "An absolute path inside a container.", "/data", format!("/|(?:/{NAME})+/?");
    Expression: "A ClassAd expression about a site.", "other.GlueCEInfoTotalCPUs >= 8", r"[\s\S]+";
    Hash: "A BLAKE3 hash in hexadecimal.",
        "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262", "[0-9a-fA-F]{64}";
    Image: "The name of a container image.", "docker.io/library/alpine:3",
        format!("{WORD}*(?:[/:@]{WORD}*)*");
    JobId: "The start of its home's id, and its number there.", "k3f9x2ab-17",
        format!("{DIGIT}{{8}}-[0-9]{{1,19}}");
    PublicKey: "An Ed25519 key in Crockford's base 32.", KEY, KEY_PATTERN;
    RelPath: "A path inside a task's directory.", "data/a.csv",
        format!(r"(?:\./)?{NAME}(?:/{NAME})*/?");
    SiteId: "A site's public key.", KEY, KEY_PATTERN;
    SiteName: "A site's name.", "alpha", format!("{WORD}{{0,62}}");
    Size: "A number of bytes, with a unit that is a power of 1,024.", "200M",
        format!("0|[0-9]{{1,19}}[Bb]|[0-9]{{1,13}}[KM]|[0-9]{{1,10}}G|{DECIMAL} ?[KMGTkmgt](?:i?[Bb])?");
    Span: "A length of time, with units.", "1h 30m",
        format!("0|(?:[0-9]{{1,9}}{TIME_UNIT} ?)+|(?:[0-9]{{1,4}}-)?[0-9]{{1,6}}:[0-9]{{2}}:[0-9]{{2}}");
    StepName: "Names a step within its job.", "count", format!("{WORD}{{0,199}}");
    UserName: "What a node's operator calls one of its users.", "ada",
        "[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}";
    Weights: "How much a site's success rate counts against its speed.", "60:40",
        format!("{DECIMAL}:{DECIMAL}");
}

schema!(TaskIndex as "TaskIndex", {
    "type": "integer",
    "minimum": 0,
    "maximum": u64::MAX,
    "description": "Names a task within its job. In a job that is one array, its array value.",
});

schema!(Texts as "Texts", { "type": "array", "items": { "type": "string" } });

schema!(Revocation as "Revocation", {
    "type": "object",
    "description": "A revocation as the node has drafted it, to be handed back unchanged.",
});

schema!(Signed<Revocation> as "SignedRevocation", {
    "type": "array",
    "items": { "type": "array", "items": { "type": "integer", "minimum": 0, "maximum": 255 } },
    "description": "The bytes of an encoded revocation, and those of its signature.",
});

#[cfg(test)]
mod tests {
    use std::fmt::Display;

    use serde::de::{DeserializeOwned, value};

    /// No pattern can say all that these must be.
    const ROUGH: [&str; 4] = ["Address", "Array", "Expression", "Weights"];

    /// Of the texts near an example, those that match are read, and those that are read are
    /// written so that they match.
    pub(super) fn hold_against<T: DeserializeOwned + Display>(
        name: &str,
        example: &str,
        pattern: &str,
    ) {
        let pattern = regex_lite::Regex::new(&format!("^(?:{pattern})$")).unwrap();
        let read = |text: &str| T::deserialize(value::StrDeserializer::<value::Error>::new(text));
        assert!(pattern.is_match(example) && read(example).is_ok(), "{name}");
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut text = example.to_owned();
            for _ in 0..random.u8(1..4) {
                let start = random.usize(..=text.len());
                let end = random.usize(start..=text.len().min(start + 3));
                let pieces =
                    ["", "0", "9", "g", "u", "d", "B", "K", ".", "..", "/", ":", "-", " ", "\0"];
                text.replace_range(start..end, random.choice(pieces).unwrap());
            }
            match read(&text) {
                Ok(value) => assert!(pattern.is_match(&value.to_string()), "{name}: {value}"),
                Err(_) => {
                    assert!(ROUGH.contains(&name) || !pattern.is_match(&text), "{name}: {text:?}")
                }
            }
        }
    }
}
