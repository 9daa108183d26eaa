//! How a job is checked and accepted, whether it came as JSON or as a job file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use smartgrid_api::{SubmitRequest, Submitted};
use smartgrid_magate::{Refused, Submission, User};
use smartgrid_proto::{Blob, Hash, Job, Keypair, Plan, RelPath, UserName};
use tokio::task::spawn_blocking;

use crate::http::error::not_uploaded;
use crate::http::large_json::LargeJson;
use crate::http::{Caller, NodeState};
use crate::{Node, Result};

pub(crate) async fn post_job(
    node: NodeState,
    caller: Caller,
    LargeJson(request, _permit): LargeJson<SubmitRequest>,
) -> Result<Json<Submitted>> {
    submit(&node, &caller, request).await.map(Json)
}

/// Checks a job, and accepts it as this caller's.
pub(crate) async fn submit(
    node: &Arc<Node>,
    caller: &Caller,
    SubmitRequest { job, owner, idempotency_key }: SubmitRequest,
) -> Result<Submitted> {
    let shared = Arc::clone(node);
    let plan = match is_quick_to_check(&job) {
        true => check(node, job)?,
        false => spawn_blocking(move || check(&shared, job)).await??,
    };
    let user = caller.user().map(|name| node.user(name));
    let owner = owner.or(user.as_ref().map(|user| user.key));
    let submission =
        Submission { plan, owner, user, idempotency_key, at: SystemTime::now().into() };
    node.scheduler.submit(submission, node.room.is_full()).await
}

/// Whether checking a job here is quicker than handing it to another thread.
fn is_quick_to_check(job: &Job) -> bool {
    matches!(&job.steps[..], [step] if step.sweep.is_none() && step.inputs.len() + step.stock.len() == 0)
}

fn check(node: &Node, job: Job) -> Result<Plan> {
    let plan = Plan::new(job).map_err(Refused::Invalid)?;
    for (blob, path) in inputs(plan.job()) {
        if !node.files.contains(node.id().tag(), blob) {
            return Err(not_uploaded(path));
        }
    }
    Ok(plan)
}

/// Each of a job's input files, with one of the paths that it has in the job.
pub(crate) fn inputs(job: &Job) -> BTreeMap<Blob, &RelPath> {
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
