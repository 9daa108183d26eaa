//! How files and jobs come in. Every route that takes either, in whatever format, ends here.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use axum::body::Body;
use axum::extract::State;
use axum::{Extension, Json};
use futures::TryStreamExt;
use smartgrid_api::{Code, MAX_PAGE, SubmitRequest, Submitted};
use smartgrid_datastore::Store;
use smartgrid_magate::{MaGate, Refused, Submission, User, has_uploaded, note_upload};
use smartgrid_proto::{Blob, Entry, Hash, HomeTag, Job, Keypair, Plan, RelPath, UserName};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::access::Caller;
use crate::large_json::LargeJson;
use crate::problem::ApiError;
use crate::transfers::USERS_UPLOADS;
use crate::{Node, explain};

pub(crate) async fn post_file(
    State(node): State<Arc<Node>>,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Result<Json<Blob>, ApiError> {
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    upload(&node, &caller, SyncIoBridge::new(bytes)).await.map(Json)
}

pub(crate) async fn post_job(
    State(node): State<Arc<Node>>,
    Extension(caller): Extension<Caller>,
    LargeJson(request, _turn): LargeJson<SubmitRequest>,
) -> Result<Json<Submitted>, ApiError> {
    submit(&node, &caller, request).await.map(Json)
}

/// Stores a file, which this caller's jobs can then name as an input. The reader may block.
pub(crate) async fn upload(
    node: &Arc<Node>,
    caller: &Caller,
    mut content: impl Read + Send + 'static,
) -> Result<Blob, ApiError> {
    let keeper = Arc::clone(node);
    let turn = if caller.user().is_some() { Some(USERS_UPLOADS.take().await) } else { None };
    let stored = spawn_blocking(move || {
        let _turn = turn;
        let stored = match keeper.room.is_full() {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => keeper.files.add(keeper.id().tag(), &mut content),
        };
        // A client that is still sending would see a broken pipe, and not the answer.
        io::copy(&mut content, &mut io::sink()).ok();
        stored
    });
    let blob = stored.await.map_err(io::Error::from)??;
    if let Some(user) = caller.user().cloned() {
        node.handle.ask(move |_, store, _| note_upload(store, &user, blob.hash)).await?;
    }
    Ok(blob)
}

/// Checks a job, and accepts it as this caller's.
pub(crate) async fn submit(
    node: &Arc<Node>,
    caller: &Caller,
    SubmitRequest { job, owner, idempotency_key }: SubmitRequest,
) -> Result<Submitted, ApiError> {
    let checker = Arc::clone(node);
    let plan = match is_slight(&job) {
        true => check(node, job)?,
        false => spawn_blocking(move || check(&checker, job)).await.map_err(io::Error::from)??,
    };
    let user = caller.user().map(|name| node.user(name));
    let owner = owner.or(user.as_ref().map(|user| user.key));
    let submission =
        Submission { plan, owner, user, idempotency_key, at: SystemTime::now().into() };
    let (home, is_full) = (node.id().tag(), node.room.is_full());
    let answer = node.handle.ask(move |magate, store, now| {
        if let Some(user) = &submission.user {
            check_rights(magate, store, (&user.name, home), submission.plan.job())?;
        }
        magate.set_disk_full(store, now, is_full)?;
        let id = magate.submit(store, now, submission)?;
        let plan = magate.plan(store, id)?;
        let warnings = plan.map(|plan| explain::warnings(&plan, &magate.sites(store)));
        let is_replicated = magate.custody(store, id).is_some();
        Ok::<_, ApiError>((Submitted { id, warnings: warnings.unwrap_or_default() }, is_replicated))
    });
    let (submitted, is_replicated) = answer.await??;
    if is_replicated {
        node.until_held(submitted.id).await?;
    }
    Ok(submitted)
}

/// Makes sure that these files are here, and that the caller may name them.
pub(crate) async fn require_uploads(
    node: &Arc<Node>,
    caller: &Caller,
    files: &[Entry],
) -> Result<(), ApiError> {
    for page in files.chunks(MAX_PAGE) {
        let (page, user, keeper) = (page.to_vec(), caller.user().cloned(), Arc::clone(node));
        let checked = node.handle.ask(move |_, store, _| {
            for (blob, path) in page.iter().filter_map(|it| Some((it.blob()?, &it.path))) {
                let is_theirs =
                    user.as_ref().map_or(Ok(true), |it| has_uploaded(store, it, blob.hash));
                if !is_theirs? || !keeper.files.contains(keeper.id().tag(), blob) {
                    return Err(not_uploaded(path));
                }
            }
            Ok(())
        });
        checked.await??;
    }
    Ok(())
}

/// Whether it takes less to check a job than to hand that to another thread.
fn is_slight(job: &Job) -> bool {
    matches!(&job.steps[..], [step] if step.sweep.is_none() && step.inputs.len() + step.stock.len() == 0)
}

fn check(node: &Node, job: Job) -> Result<Plan, ApiError> {
    let plan = Plan::new(job).map_err(Refused::Invalid)?;
    for (blob, path) in inputs(plan.job()) {
        if !node.files.contains(node.id().tag(), blob) {
            return Err(not_uploaded(path));
        }
    }
    Ok(plan)
}

/// A user's job names only their own files and jobs. Those of others are as good as absent.
fn check_rights(
    magate: &MaGate,
    store: &Store,
    (user, home): (&UserName, HomeTag),
    job: &Job,
) -> Result<(), ApiError> {
    for (blob, path) in inputs(job) {
        if !has_uploaded(store, user, blob.hash)? {
            return Err(not_uploaded(path));
        }
    }
    for &other in &job.after {
        if magate.status(store, other)?.is_none_or(|it| it.user_at(home) != Some(user)) {
            return Err(Refused::NoSuchJob(other).into());
        }
    }
    Ok(())
}

/// Each file that a job is sent, with one of its paths.
fn inputs(job: &Job) -> BTreeMap<Blob, &RelPath> {
    let entries = job.steps.iter().flat_map(|step| step.inputs.iter().chain(&*step.stock));
    entries.filter_map(|entry| Some((entry.blob()?, &entry.path))).collect()
}

fn not_uploaded(path: &RelPath) -> ApiError {
    ApiError::new(Code::Invalid, format!("the input {path} has not been uploaded"))
        .hint("send its bytes to POST /api/v1/files first, as the same user")
}

impl Node {
    /// A user, with the key that follows from this node's secret and their name.
    pub(crate) fn user(&self, name: &UserName) -> User {
        let secret = [b"smartgrid/user/1\0", &self.key.seed()[..], name.as_str().as_bytes()];
        User { name: name.clone(), key: Keypair::from_seed(Hash::of(&secret.concat()).0).public() }
    }
}
