//! What a handler's types say of its route. A handler with a type that is not here does not
//! compile, so the document cannot fall behind the code.

use axum::body::Body;
use axum::extract::{OriginalUri, Path, Query, State};
use axum::http::HeaderMap;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde_json::{Value, json};
use smartgrid_api::{UPGRADE_PROTOCOL, WARRANT_HEADER};
use smartgrid_formats::tes::Task;

use super::Operation;
use crate::Result;
use crate::http::large_json::LargeJson;
use crate::http::own_api::OwnApi;
use crate::http::upgrade::Upgrade;
use crate::http::{Caller, OptionalJson, RequestedJob};
use crate::jobs::list::Paged;
use crate::tes::list::TesListOptions;
use crate::tes::routes::TaskBody;

/// An async function with these arguments.
pub(crate) trait Signature<Arguments> {
    type Answer;

    fn describe_arguments(operation: &mut Operation);
}

macro_rules! signature {
    ($($argument:ident),*) => {
        impl<F, Answer: Future, $($argument: DescribeArgument),*> Signature<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Answer,
        {
            type Answer = Answer::Output;

            fn describe_arguments(_operation: &mut Operation) {
                $($argument::describe(_operation);)*
            }
        }
    };
}

signature!();
signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);
signature!(A, B, C, D, E);

/// A handler's argument.
trait DescribeArgument {
    fn describe(_: &mut Operation) {}
}

impl<T> DescribeArgument for State<T> {}
impl<T> DescribeArgument for Extension<T> {}
impl<T> DescribeArgument for Path<T> {}
impl DescribeArgument for Caller {}
impl DescribeArgument for HeaderMap {}
impl DescribeArgument for OwnApi {}
impl DescribeArgument for OriginalUri {}

impl<T: DescribeArgument, Rejection> DescribeArgument for Result<T, Rejection> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

/// Each field of the type is a parameter, which may be left out but cannot be null.
impl<T: JsonSchema> DescribeArgument for Query<T> {
    fn describe(operation: &mut Operation) {
        let schema = T::json_schema(operation.requests).to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let mut field = field.as_object().cloned().unwrap_or_default();
            let description = field.remove("description");
            let field = match (field.get("anyOf"), field.get("type")) {
                (Some(choices), _) => choices[0].clone(),
                (_, Some(Value::Array(types))) => {
                    let kind = types[0].clone();
                    field.retain(|key, _| key != "default");
                    field.insert("type".into(), kind);
                    field.into()
                }
                _ => field.into(),
            };
            operation.parameter("query", name, description, field);
        }
    }
}

impl<T: JsonSchema> DescribeArgument for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.requests.subschema_for::<T>();
        operation.body("application/json", schema.into());
    }
}

impl<T: JsonSchema> DescribeArgument for LargeJson<T> {
    fn describe(operation: &mut Operation) {
        <Json<T> as DescribeArgument>::describe(operation);
    }
}

impl<T: JsonSchema> DescribeArgument for OptionalJson<T> {
    fn describe(operation: &mut Operation) {
        <Json<T> as DescribeArgument>::describe(operation);
        operation.json["requestBody"]["required"] = false.into();
    }
}

impl DescribeArgument for TaskBody {
    fn describe(operation: &mut Operation) {
        <Json<Task> as DescribeArgument>::describe(operation);
    }
}

impl DescribeArgument for TesListOptions {
    fn describe(operation: &mut Operation) {
        <Query<Self> as DescribeArgument>::describe(operation);
    }
}

impl DescribeArgument for Body {
    fn describe(operation: &mut Operation) {
        operation.body("application/octet-stream", json!({ "type": "string", "format": "binary" }));
    }
}

impl DescribeArgument for Upgrade {
    fn describe(operation: &mut Operation) {
        let about =
            "With `Connection: upgrade`. The answer is then 101, and the stream follows.".into();
        let schema = json!({ "type": "string", "enum": [UPGRADE_PROTOCOL] });
        operation.parameter("header", "Upgrade", Some(about), schema);
    }
}

impl DescribeArgument for RequestedJob {
    fn describe(operation: &mut Operation) {
        let about = "For another home's job: a warrant that its owner has signed.".into();
        operation.parameter("header", WARRANT_HEADER, Some(about), json!({ "type": "string" }));
    }
}

/// What a handler returns, if that is JSON.
pub(crate) trait DescribeAnswer {
    fn describe(operation: &mut Operation);
}

impl<T: DescribeAnswer> DescribeAnswer for Result<T> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> DescribeAnswer for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.json_answer::<T>();
    }
}

impl<T: JsonSchema> DescribeAnswer for Paged<T> {
    fn describe(operation: &mut Operation) {
        operation.json_answer::<Vec<T>>();
        let about = "The next page, as `rel=\"next\"`, if there may be one.";
        operation.json["responses"]["200"]["headers"]["Link"] =
            json!({ "description": about, "schema": { "type": "string" } });
    }
}
