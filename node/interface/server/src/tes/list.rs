//! The route that lists tasks, the newest first.

use std::sync::Arc;

use axum::Extension;
use axum::Json;
use axum::extract::Query;
use axum::extract::State;
use axum::extract::rejection::QueryRejection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::IntoDeserializer;
use serde::de::value;
use smartgrid_api::Code;
use smartgrid_datastore::Store;
use smartgrid_datastore::StoreError;
use smartgrid_magate::MaGate;
use smartgrid_proto::JobId;

use super::record::Record;
use super::record::Records;
use super::state;
use super::state::TaskSnapshot;
use super::view;
use super::view::TesTaskView;
use super::view::TesView;
use crate::Node;
use crate::http::access::Caller;
use crate::http::error::ApiError;

/// The specification's default, and its limit.
const PAGE: usize = 256;
const MAX_PAGE: usize = 2047;
/// A page ends early once it has more bytes than this.
const MAX_BYTES: usize = 16 << 20;
/// How many records one call on the event loop reads.
const RECORDS_PER_CALL: usize = 128;

#[derive(Serialize)]
pub(super) struct TesTaskPage {
    tasks: Vec<TesTaskView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_page_token: Option<JobId>,
}

#[derive(Default)]
struct TesListOptions {
    name_prefix: String,
    state: Option<state::TesState>,
    tag_keys: Vec<String>,
    tag_values: Vec<String>,
    page_size: Option<usize>,
    page_token: Option<JobId>,
    view: TesView,
}

pub(super) async fn list(
    State(node): State<Arc<Node>>,
    Extension(caller): Extension<Caller>,
    query: Result<Query<Vec<(String, String)>>, QueryRejection>,
) -> Result<Json<TesTaskPage>, ApiError> {
    let options = Arc::new(TesListOptions::read(query?.0).map_err(|why| {
        ApiError::new(Code::Invalid, why).hint(
            "a list takes name_prefix, state, tag_key, tag_value, page_size, page_token and view",
        )
    })?);
    let first = JobId { home: node.id().tag(), number: u64::MAX };
    let (mut before, mut tasks, mut bytes) =
        (options.page_token.or(Some(first)), Vec::<TesTaskView>::new(), 0);
    while let Some(end) = before {
        let (wanted, asker) = (Arc::clone(&options), caller.clone());
        let found =
            node.handle.ask(move |magate, store, _| wanted.find(magate, store, &asker, end));
        let (found, rest) = found.await??;
        for task in found {
            if tasks.len() == options.page_size.unwrap_or(PAGE) || bytes > MAX_BYTES {
                return Ok(Json(TesTaskPage {
                    next_page_token: tasks.last().map(|it| it.id),
                    tasks,
                }));
            }
            let task = match options.view {
                TesView::Minimal => Some(task),
                view => view::of(&node, &caller, task.id, view).await?,
            };
            // It may have moved on between the two looks.
            let task = task.filter(|it| options.state.is_none_or(|state| state == it.state));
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
                    options.page_token = Some(
                        value
                            .parse()
                            .map_err(|_| "page_token is not the next_page_token of a list")?,
                    );
                }
                _ => return Err(format!("unknown parameter `{key}`")),
            }
        }
        match options.tag_values.len() > options.tag_keys.len() {
            true => Err("each tag_value needs its tag_key".into()),
            false => Ok(options),
        }
    }

    fn admits(&self, record: &Record) -> bool {
        let has_tag = |(at, key): (usize, &String)| {
            let wanted = self.tag_values.get(at).filter(|value| !value.is_empty());
            record.tags.get(key).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
        };
        record.name.starts_with(&self.name_prefix) && self.tag_keys.iter().enumerate().all(has_tag)
    }

    /// The matches among the records just before one, and where to go on unless those were all.
    fn find(
        &self,
        magate: &MaGate,
        store: &Store,
        caller: &Caller,
        before: JobId,
    ) -> Result<(Vec<TesTaskView>, Option<JobId>), StoreError> {
        let records = store.scan_back::<Records>(..before, RECORDS_PER_CALL)?;
        let rest = records.first().filter(|_| records.len() == RECORDS_PER_CALL).map(|(id, _)| *id);
        let mut found = Vec::new();
        for (id, record) in records.into_iter().rev() {
            if record.is_seen_by(caller) && self.admits(&record) {
                found.extend(
                    TaskSnapshot::of(magate, store, id, record)?.as_ref().map(TesTaskView::minimal),
                );
            }
        }
        found.retain(|task| self.state.is_none_or(|state| state == task.state));
        Ok((found, rest))
    }
}

fn word<T: DeserializeOwned>(key: &str, text: String) -> Result<T, String> {
    T::deserialize(text.into_deserializer())
        .map_err(|error: value::Error| format!("{key}: {error}"))
}
