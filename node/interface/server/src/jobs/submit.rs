//! How a job is checked and accepted, whether it came as JSON or as a job file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Extension;
use axum::Json;
use axum::extract::State;
use smartgrid_api::SubmitRequest;
use smartgrid_api::Submitted;
use smartgrid_datastore::Store;
use smartgrid_magate::MaGate;
use smartgrid_magate::Refused;
use smartgrid_magate::Submission;
use smartgrid_magate::User;
use smartgrid_magate::has_uploaded;
use smartgrid_proto::Blob;
use smartgrid_proto::Hash;
use smartgrid_proto::HomeTag;
use smartgrid_proto::Job;
use smartgrid_proto::Keypair;
use smartgrid_proto::Plan;
use smartgrid_proto::RelPath;
use smartgrid_proto::UserName;
use tokio::task::spawn_blocking;

use super::explain;
use crate::Node;
use crate::files::upload::not_uploaded;
use crate::http::access::Caller;
use crate::http::error::ApiError;
use crate::http::large_json::LargeJson;

pub(crate) async fn post_job(
    State(node): State<Arc<Node>>,
    Extension(caller): Extension<Caller>,
    LargeJson(request, _permit): LargeJson<SubmitRequest>,
) -> Result<Json<Submitted>, ApiError> {
    submit(&node, &caller, request).await.map(Json)
}

/// Checks a job, and accepts it as this caller's.
pub(crate) async fn submit(
    node: &Arc<Node>,
    caller: &Caller,
    SubmitRequest { job, owner, idempotency_key }: SubmitRequest,
) -> Result<Submitted, ApiError> {
    let shared = Arc::clone(node);
    let plan = match is_quick_to_check(&job) {
        true => check(node, job)?,
        false => spawn_blocking(move || check(&shared, job)).await??,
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

/// Whether it takes less to check a job than to hand that to another thread.
fn is_quick_to_check(job: &Job) -> bool {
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

impl Node {
    /// A user, with the key that follows from this node's secret and their name.
    pub(crate) fn user(&self, name: &UserName) -> User {
        let secret = [b"smartgrid/user/1\0", &self.key.seed()[..], name.as_str().as_bytes()];
        User { name: name.clone(), key: Keypair::from_seed(Hash::of(&secret.concat()).0).public() }
    }
}
