//! The OpenAPI document, which is made from the table of routes and their handlers' types.

mod signature;
mod simplify;

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
use smartgrid_api::Problem;

use crate::routes::{Access, Route};

pub(crate) use self::signature::{DescribeAnswer, Signature};

const SCHEMAS: &str = "/components/schemas";

/// It is made when it is first asked for.
static DOCUMENT: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", document()));

pub(crate) async fn serve() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    (settings.definitions_path, settings.meta_schema) = (SCHEMAS.into(), None);
    settings.transforms.push(Box::new(RecursiveTransform(simplify::simplify)));
    let mut requests = settings.clone().for_deserialize().into_generator();
    let mut answers = settings.for_serialize().into_generator();
    let problem = json!({ "application/json": { "schema": answers.subschema_for::<Problem>() } });

    let mut paths = json!({});
    for access in Access::ALL {
        for route in access.routes() {
            let json = outline(&route, access);
            let mut operation = Operation { json, requests: &mut requests, answers: &mut answers };
            operation.path_parameters(&route.path);
            (route.describe)(&mut operation);
            let prefix = if access == Access::Tes { crate::tes::PREFIX } else { "" };
            paths[format!("{prefix}{}", route.path)][route.method.as_str().to_lowercase()] =
                operation.json;
        }
    }
    // A type that goes both ways is described as it is read, which asks for no more.
    let mut schemas = answers.take_definitions(true);
    schemas.extend(requests.take_definitions(true));
    simplify::name_variants(&mut schemas);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "SmartGRID",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A node of a peer-to-peer job scheduler. Answers may gain fields.",
            "license": { "name": "MIT", "identifier": "MIT" },
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": { "Problem": { "description": "An error.", "content": problem } },
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

/// The description of one route, to which each of its handler's types adds.
pub(crate) struct Operation<'a> {
    json: Value,
    requests: &'a mut SchemaGenerator,
    answers: &'a mut SchemaGenerator,
}

/// What the table of routes says of one.
fn outline(route: &Route, access: Access) -> Value {
    let mut json = json!({
        "operationId": route.name,
        "summary": route.summary,
        "tags": [access.tag()],
        "parameters": [],
        "responses": {
            "200": { "description": "Success." },
            "default": { "$ref": "#/components/responses/Problem" },
        },
    });
    if access == Access::Open {
        json["security"] = json!([]);
    }
    for &media in route.media {
        json["responses"]["200"]["content"][media] = json!({});
    }
    json
}

impl Operation<'_> {
    fn path_parameters(&mut self, path: &str) {
        for name in path.split('/').filter_map(|it| it.strip_prefix('{')?.split('}').next()) {
            let about = (name == "job").then_some("A job's id, or `last` for the caller's newest.");
            let mut schema = json!({ "type": "string" });
            about
                .into_iter()
                .for_each(|_| schema["pattern"] = "^(last|[0-9a-z]{8}-[0-9]+)$".into());
            self.parameter("path", name, about.map(Into::into), schema);
        }
    }

    fn parameter(&mut self, place: &str, name: &str, description: Option<Value>, schema: Value) {
        let mut parameter = json!({ "name": name, "in": place, "schema": schema });
        parameter["required"] = (place == "path").into();
        description.into_iter().for_each(|text| parameter["description"] = text);
        self.json["parameters"].as_array_mut().expect("it began as a list").push(parameter);
    }

    fn body(&mut self, media: &str, schema: Value) {
        let content = json!({ media: { "schema": schema } });
        self.json["requestBody"] = json!({ "required": true, "content": content });
    }

    fn json_answer<T: JsonSchema>(&mut self) {
        let mut schema = self.answers.subschema_for::<T>();
        // Many tools do not know `true` as the schema of any value.
        schema.ensure_object();
        self.json["responses"]["200"]["content"]["application/json"]["schema"] = schema.into();
    }
}
