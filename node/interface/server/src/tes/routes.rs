//! The routes of the service itself, and of one task.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Path, Query, Request};
use axum::http::HeaderValue;
use axum::http::header::AUTHORIZATION;
use data_encoding::BASE64;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_formats::Diagnostic;
use smartgrid_formats::tes::{BACKEND_PARAMETERS, FileType, Location, Source, Task};
use smartgrid_magate::Refused;
use smartgrid_proto::{JobId, Plan, UserName};
use tokio::task::spawn_blocking;

use super::record::{Document, Phase, Record};
use super::view::{self, TesTaskView, TesView};
use super::{Storage, lifecycle};
use crate::http::{Caller, NodeState, PathArg, QueryArg};
use crate::{ApiError, Result};

/// The most bytes in a task's name and tags together, all of which a list reads.
const MAX_LABELS: usize = 16 << 10;

/// Many clients know only Basic authentication. No answer asks for it, so no browser offers it.
pub(super) async fn password_as_token(mut request: Request) -> Request {
    let as_bearer = |header: &HeaderValue| {
        let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
        let encoded = scheme.eq_ignore_ascii_case("basic").then_some(encoded.trim())?;
        let pair = BASE64.decode(encoded.as_bytes()).ok()?;
        format!("Bearer {}", str::from_utf8(&pair).ok()?.split_once(':')?.1).try_into().ok()
    };
    if let Some(header) = request.headers().get(AUTHORIZATION).and_then(as_bearer) {
        request.headers_mut().insert(AUTHORIZATION, header);
    }
    request
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TesService {
    id: String,
    name: String,
    #[serde(rename = "type")]
    kind: BTreeMap<&'static str, &'static str>,
    organization: BTreeMap<&'static str, String>,
    version: &'static str,
    /// The URLs below which the caller's tasks may read or write.
    storage: Vec<String>,
    #[serde(rename = "tesResources_backend_parameters")]
    backend_parameters: Vec<&'static str>,
}

pub(crate) async fn service_info(node: NodeState, caller: Caller) -> Json<TesService> {
    let site = &node.credentials.certificate().name;
    let url = node.url.as_deref().unwrap_or("http://localhost");
    Json(TesService {
        id: format!("smartgrid.{}", node.id().tag()),
        name: format!("SmartGRID at {site}"),
        kind: [("group", "org.ga4gh"), ("artifact", "tes"), ("version", "1.1.0")].into(),
        organization: [("name", site.to_string()), ("url", url.into())].into(),
        version: env!("CARGO_PKG_VERSION"),
        storage: node.tes.storage.urls(caller.user()),
        backend_parameters: BACKEND_PARAMETERS.into(),
    })
}

/// A task that is yet to be read.
pub(crate) struct TaskBody(Bytes);

impl<S: Send + Sync> FromRequest<S> for TaskBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        Bytes::from_request(request, state).await.map(Self).map_err(|rejection| {
            let most = Task::MAX_BYTES >> 20;
            ApiError::invalid(rejection.body_text())
                .hint(&format!("a task has at most {most} MiB; give large inputs by URL"))
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TesCreated {
    id: JobId,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct TesCancelled {}

/// Clients send a task again after an error or a long silence. So this waits for no transfer, and
/// nothing can fail once the task is written.
pub(crate) async fn create(
    node: NodeState,
    caller: Caller,
    TaskBody(body): TaskBody,
) -> Result<Json<TesCreated>> {
    let (checker, user) = (Arc::clone(&node), caller.user().cloned());
    let checked = spawn_blocking(move || check(&checker.tes.storage, user.as_ref(), &body));
    let (task, plan, document) = checked.await??;
    let has_urls = task.inputs.iter().any(|input| input.url.is_some());
    let record = Record {
        user: caller.user().cloned(),
        name: task.name.unwrap_or_default(),
        tags: task.tags,
        created: SystemTime::now().into(),
        phase: Phase::Fetching { has_urls },
    };
    let (job, is_full) = (lifecycle::submission(&node, &record, plan), node.room.is_short());
    let shared = Arc::clone(&node);
    let start = |id| drop(tokio::spawn(lifecycle::advance(shared, id)));
    let id = node.scheduler.create_tes_task((record, document), job, is_full, start).await?;
    Ok(Json(TesCreated { id }))
}

fn check(
    storage: &Storage,
    user: Option<&UserName>,
    body: &[u8],
) -> Result<(Task, Plan, Document)> {
    let invalid = |fault: Diagnostic| {
        let hint = fault.hint.as_deref().unwrap_or("send a task as GA4GH TES 1.1 describes it");
        ApiError::invalid(fault.one_line("task")).hint(hint)
    };
    let mut task = Task::read(body).map_err(invalid)?;
    let lowering = task.lower().map_err(invalid)?;
    let labels = task.name.iter().chain(task.tags.iter().flat_map(|(key, value)| [key, value]));
    if labels.map(String::len).sum::<usize>() > MAX_LABELS {
        let message = format!("the task's name and tags have more than {MAX_LABELS} bytes");
        return Err(ApiError::invalid(message).hint("put long texts in its `description`"));
    }
    let refused = |list: &str, at: usize, why: &str| {
        ApiError::invalid(format!("task: {list}[{at}].url: {why}")).hint(
            "service-info lists what you can reach under `storage`; the node's operator sets `readable`, `writable` and `shared` under [tes]",
        )
    };
    for (at, ((_, source), input)) in lowering.inputs.iter().zip(&task.inputs).enumerate() {
        match source {
            Source::Stored(Location::Web(_)) if input.kind == Some(FileType::Directory) => {
                Err("HTTP cannot list a DIRECTORY".into())
            }
            Source::Stored(location) => storage.for_reading(user, location).map(drop),
            Source::Text(_) => Ok(()),
        }
        .map_err(|why| refused("inputs", at, &why))?;
    }
    for (at, output) in lowering.outputs.iter().enumerate() {
        storage.for_writing(user, &output.to).map_err(|why| refused("outputs", at, &why))?;
    }
    task.resources.iter_mut().for_each(|resources| resources.drop_unsupported());
    let warnings = lowering.warnings.iter().map(|it| it.with_hint("task")).collect();
    let document = Document::new(&task, warnings);
    Ok((task, Plan::resume(lowering.job).map_err(Refused::Invalid)?, document))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TesViewOptions {
    #[serde(default)]
    view: TesView,
}

pub(crate) async fn get(
    node: NodeState,
    caller: Caller,
    name: PathArg,
    options: QueryArg<TesViewOptions>,
) -> Result<Json<TesTaskView>> {
    let (Path(name), Query(TesViewOptions { view })) = (name?, options?);
    let id = name.parse().map_err(|_| no_such_task(&name))?;
    view::of(&node, &caller, id, view).await?.map(Json).ok_or_else(|| no_such_task(&name))
}

pub(crate) async fn cancel(
    node: NodeState,
    caller: Caller,
    name: PathArg,
) -> Result<Json<TesCancelled>> {
    let Path(name) = name?;
    let name = name.strip_suffix(":cancel").ok_or_else(|| {
        ApiError::not_found("there is no such route").hint("to cancel, POST to /tasks/ID:cancel")
    })?;
    let id: JobId = name.parse().map_err(|_| no_such_task(name))?;
    let found = node.scheduler.cancel_tes_task(caller, id).await?;
    found.map(|()| Json(TesCancelled {})).ok_or_else(|| no_such_task(name))
}

/// Also the answer about another user's task.
fn no_such_task(name: &str) -> ApiError {
    ApiError::not_found(format!("there is no task {name}"))
        .hint("a user sees only the tasks that they created at this node, and only while it keeps their jobs")
}
