//! The OpenAPI document, which is made from the table of routes and their handlers' types.

mod signature;
mod simplify;

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};
use smartgrid_api::Problem;

use crate::routes::{self, Access, Route};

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
    for (access, routes) in routes::all() {
        for route in routes {
            let mut operation = Operation::new(&route, access, &mut requests, &mut answers);
            (route.describe)(&mut operation);
            paths[&route.path][route.method.as_str().to_lowercase()] = operation.json;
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

impl<'a> Operation<'a> {
    fn new(
        route: &Route,
        access: Access,
        requests: &'a mut SchemaGenerator,
        answers: &'a mut SchemaGenerator,
    ) -> Self {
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
        let mut operation = Self { json, requests, answers };
        for name in route.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')) {
            let about = (name == "job").then_some("A job's id, or `last` for the caller's newest.");
            operation.parameter("path", name, about.map(Into::into), json!({ "type": "string" }));
        }
        operation
    }

    fn parameter(&mut self, place: &str, name: &str, description: Option<Value>, schema: Value) {
        let mut parameter = json!({ "name": name, "in": place, "schema": schema });
        parameter["required"] = (place == "path").into();
        description.into_iter().for_each(|text| parameter["description"] = text);
        self.json["parameters"].as_array_mut().expect("it began as a list").push(parameter);
    }

    /// Each field of the type is a parameter, which may be left out but cannot be null.
    fn query<T: JsonSchema>(&mut self) {
        let schema = T::json_schema(self.requests).to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let mut field: Map<_, _> = field.as_object().cloned().unwrap_or_default();
            let description = field.remove("description");
            let field = match (field.get("anyOf"), field.get("type")) {
                (Some(choices), _) => choices[0].clone(),
                (_, Some(Value::Array(types))) => json!({ "type": types[0] }),
                _ => field.into(),
            };
            self.parameter("query", name, description, field);
        }
    }

    fn body(&mut self, media: &str, schema: Value) {
        let content = json!({ media: { "schema": schema } });
        self.json["requestBody"] = json!({ "required": true, "content": content });
    }

    fn json_body<T: JsonSchema>(&mut self) {
        let schema = self.requests.subschema_for::<T>();
        self.body("application/json", schema.into());
    }

    fn json_answer<T: JsonSchema>(&mut self) {
        let mut schema = self.answers.subschema_for::<T>();
        // Many tools do not know `true` as the schema of any value.
        schema.ensure_object();
        self.json["responses"]["200"]["content"]["application/json"]["schema"] = schema.into();
    }

    fn answer_header(&mut self, name: &str, description: &str) {
        self.json["responses"]["200"]["headers"][name] =
            json!({ "description": description, "schema": { "type": "string" } });
    }
}
