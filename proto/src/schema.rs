//! The JSON Schemas that cannot be derived, for the API's OpenAPI document.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{
    Address, Array, ContainerPath, Expression, Hash, Image, JobId, PublicKey, RelPath, Revocation,
    Signed, SiteId, SiteName, Size, Span, StepName, TaskIndex, Texts, Weights,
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

/// The types that are strings in JSON, each with what it is and an example.
macro_rules! texts {
    ($($type:ident: $description:literal, $example:expr;)+) => {
        $(schema!($type as stringify!($type), {
            "type": "string",
            "description": $description,
            "examples": [$example],
        });)+

        #[test]
        fn every_example_is_valid() {
            use serde::de::{Deserialize, value};
            $($type::deserialize(value::StrDeserializer::<value::Error>::new($example)).unwrap();)+
        }
    };
}

const KEY: &str = "k3f9x2ab7m0c5dq8r1t4v6wyz2e9g3h7j0n5p8s1a4b6c9d2f5g0";

texts! {
    Address: "HOST:PORT.", "grid.lab.example:7411";
    Array: "Numbers, ranges and ranges with a step.", "1,3,10-100:5";
    ContainerPath: "An absolute path inside a container.", "/data";
    Expression: "A ClassAd expression about a site.", "other.GlueCEInfoTotalCPUs >= 8";
    Hash: "A BLAKE3 hash in hexadecimal.",
        "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262";
    Image: "The name of a container image.", "docker.io/library/alpine:3";
    JobId: "The start of its home's id, and its number there.", "k3f9x2ab-17";
    PublicKey: "An Ed25519 key in Crockford's base 32.", KEY;
    RelPath: "A path inside a task's directory.", "data/a.csv";
    SiteId: "A site's public key.", KEY;
    SiteName: "A site's name.", "alpha";
    Size: "A number of bytes, with a unit that is a power of 1,024.", "200M";
    Span: "A length of time, with units.", "1h 30m";
    StepName: "Names a step within its job.", "count";
    Weights: "How much a site's success rate counts against its speed.", "60:40";
}

schema!(TaskIndex as "TaskIndex", {
    "type": "integer",
    "minimum": 0,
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
