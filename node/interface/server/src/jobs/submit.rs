//! How a job is checked and accepted, whether it came as JSON or as a job file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use smartgrid_api::{MAX_PAGE, SubmitRequest, Submitted};
use smartgrid_magate::{Refused, Submission, User};
use smartgrid_proto::{Blob, Hash, Job, Keypair, Object, Plan, RelPath, UserName};
use tokio::task::spawn_blocking;

use crate::http::error::not_uploaded;
use crate::http::large_json::LargeJson;
use crate::http::own_api::OwnApi;
use crate::http::{Caller, NodeState};
use crate::{ApiError, Node, Result, resume};

pub(crate) async fn post_job(
    node: NodeState,
    caller: Caller,
    api: OwnApi,
    LargeJson(request, permit): LargeJson<SubmitRequest>,
) -> Result<Json<Submitted>> {
    let Some(earlier) = request.resume else {
        return submit(&node, &caller, request).await.map(Json);
    };
    // It must undo what it has begun, even if its client hangs up.
    let resumed = tokio::spawn(async move {
        let (_permit, _protection) = (permit, node.files.protect_new_files());
        resume::submit(&node, &api, earlier, submission(&node, &caller, request).await?).await
    });
    resumed.await?.map(Json)
}

/// Checks a job, and accepts it as this caller's.
pub(crate) async fn submit(
    node: &Arc<Node>,
    caller: &Caller,
    request: SubmitRequest,
) -> Result<Submitted> {
    let _protection = node.files.protect_new_files();
    let submission = submission(node, caller, request).await?;
    node.scheduler.submit(submission, None, node.room.is_short()).await
}

/// Checks a job, and that its files are here.
pub(crate) async fn submission(
    node: &Arc<Node>,
    caller: &Caller,
    SubmitRequest { job, owner, idempotency_key, resume: _ }: SubmitRequest,
) -> Result<Submission> {
    let shared = Arc::clone(node);
    let plan = match is_quick_to_check(&job) {
        true => check(node, job)?,
        false => spawn_blocking(move || check(&shared, job)).await??,
    };
    require_trees(node, caller, plan.job()).await?;
    let user = caller.user().map(|name| node.user(name));
    let owner = owner.or(user.as_ref().map(|user| user.key));
    Ok(Submission {
        owner,
        user,
        idempotency_key,
        ..Submission::new(plan, SystemTime::now().into())
    })
}

/// Fails unless all that a job's trees hold is here, and this caller has uploaded it.
async fn require_trees(node: &Node, caller: &Caller, job: &Job) -> Result<()> {
    let refusal = || {
        ApiError::invalid("one of the job's trees is malformed, or has not been uploaded in full")
            .hint("send its listing, pages, packs and files to POST /api/v1/files first, as the same user")
    };
    for tree in BTreeSet::from_iter(job.objects().filter(|it| matches!(it, Object::Tree(_)))) {
        let (files, home) = (node.files.clone(), node.id().tag());
        let listed = spawn_blocking(move || {
            let mut blobs = Vec::new();
            let note = |blob| {
                blobs.push(blob);
                files.touch(home, blob).then_some(()).ok_or(io::ErrorKind::NotFound.into())
            };
            files.each_blob(home, tree, note).map(|()| blobs)
        });
        for some in listed.await?.map_err(|_| refusal())?.chunks(MAX_PAGE) {
            let theirs = node.scheduler.has_uploaded(caller.user().cloned(), some.to_vec()).await?;
            if theirs.contains(&false) {
                return Err(refusal());
            }
        }
    }
    Ok(())
}

/// Whether checking a job here is quicker than handing it to another thread.
fn is_quick_to_check(job: &Job) -> bool {
    matches!(&job.steps[..], [step] if step.sweep.is_none() && step.inputs.len() + step.stock.len() == 0)
}

fn check(node: &Node, job: Job) -> Result<Plan> {
    let plan = Plan::new(job).map_err(Refused::Invalid)?;
    for (blob, path) in inputs(plan.job()) {
        if !node.files.touch(node.id().tag(), blob) {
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
