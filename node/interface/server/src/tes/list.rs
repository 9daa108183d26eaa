//! The route that lists tasks, the newest first.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use smartgrid_proto::JobId;

use super::record::Record;
use super::state;
use super::view::{self, TesTaskView, TesView};
use crate::http::{Caller, NodeState};
use crate::{ApiError, Result};

/// The specification's default, and its limit.
const PAGE: usize = 256;
const MAX_PAGE: usize = 2047;
/// A page ends early once it has more bytes than this.
const MAX_BYTES: usize = 16 << 20;

#[derive(Serialize, JsonSchema)]
pub(crate) struct TesTaskPage {
    tasks: Vec<TesTaskView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_page_token: Option<JobId>,
}

#[derive(Default, JsonSchema)]
pub(crate) struct TesListOptions {
    name_prefix: String,
    state: Option<state::TesState>,
    #[schemars(rename = "tag_key")]
    tag_keys: Vec<String>,
    /// Each goes with the key in the same place. An empty one stands for any.
    #[schemars(rename = "tag_value")]
    tag_values: Vec<String>,
    #[schemars(range(max = MAX_PAGE))]
    page_size: Option<usize>,
    page_token: Option<JobId>,
    view: TesView,
}

impl<S: Sync> FromRequestParts<S> for TesListOptions {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::read(Query::try_from_uri(&parts.uri)?.0).map_err(|why| {
            ApiError::invalid(why).hint(
                "a list takes name_prefix, state, tag_key, tag_value, page_size, page_token and view",
            )
        })
    }
}

pub(crate) async fn list(
    node: NodeState,
    caller: Caller,
    options: TesListOptions,
) -> Result<Json<TesTaskPage>> {
    let options = Arc::new(options);
    let first = JobId { home: node.id().tag(), number: u64::MAX };
    let (mut before, mut tasks, mut bytes) =
        (options.page_token.or(Some(first)), Vec::<TesTaskView>::new(), 0);
    while let Some(end) = before {
        let (wanted, asker) = (Arc::clone(&options), caller.clone());
        let is_wanted = move |record: &Record| record.is_seen_by(&asker) && wanted.admits(record);
        let (found, rest) = node.scheduler.tes_tasks(end, is_wanted).await?;
        for task in found.into_iter().filter(|it| options.has_state(it)) {
            if tasks.len() == options.page_size.unwrap_or(PAGE) || bytes > MAX_BYTES {
                let next_page_token = tasks.last().map(|it| it.id);
                return Ok(Json(TesTaskPage { tasks, next_page_token }));
            }
            let task = match options.view {
                TesView::Minimal => Some(task),
                view => view::of(&node, &caller, task.id, view).await?,
            };
            // It may have moved on between the two looks.
            let task = task.filter(|it| options.has_state(it));
            bytes += serde_json::to_vec(&task).map_or(0, |json| json.len());
            tasks.extend(task);
        }
        before = rest;
    }
    Ok(Json(TesTaskPage { tasks, next_page_token: None }))
}

impl TesListOptions {
    fn read(query: Vec<(String, String)>) -> Result<Self, String> {
        let mut options = Self::default();
        for (key, value) in query {
            match key.as_str() {
                "tag_value" => options.tag_values.push(value),
                "tag_key" => options.tag_keys.push(value),
                _ if value.is_empty() => {}
                "name_prefix" => options.name_prefix = value,
                "state" => options.state = Some(word(&key, value)?),
                "view" => options.view = word(&key, value)?,
                "page_size" => {
                    let size = value.parse().ok().filter(|size| *size <= MAX_PAGE);
                    let size = size.ok_or(format!("page_size is a number up to {MAX_PAGE}"))?;
                    options.page_size = Some(size).filter(|size| *size > 0);
                }
                "page_token" => {
                    let why = "page_token is not the next_page_token of a list";
                    options.page_token = Some(value.parse().map_err(|_| why)?);
                }
                _ => return Err(format!("unknown parameter `{key}`")),
            }
        }
        match options.tag_values.len() > options.tag_keys.len() {
            true => Err("each tag_value needs its tag_key".into()),
            false => Ok(options),
        }
    }

    fn has_state(&self, task: &TesTaskView) -> bool {
        self.state.is_none_or(|state| state == task.state)
    }

    fn admits(&self, record: &Record) -> bool {
        let has_tag = |(at, key): (usize, &String)| {
            let wanted = self.tag_values.get(at).filter(|value| !value.is_empty());
            record.tags.get(key).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
        };
        record.name.starts_with(&self.name_prefix) && self.tag_keys.iter().enumerate().all(has_tag)
    }
}

fn word<T: DeserializeOwned>(key: &str, text: String) -> Result<T, String> {
    T::deserialize(text.into_deserializer())
        .map_err(|error: value::Error| format!("{key}: {error}"))
}
