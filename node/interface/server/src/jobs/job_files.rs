//! The routes that take a job file with its inputs, and read it as the command line would.

use std::io::{Cursor, Read};
use std::sync::Arc;

use axum::Json;
use smartgrid_api::{
    Code, JobFileRequest, JobFileView, MAX_PAGE, Problem, SubmitRequest, Submitted,
};
use smartgrid_formats::{Diagnostic, Draft, Files, read_job};
use smartgrid_proto::{Blob, FileEntry, Job, Plan, RelPath, TreePart, limits};
use smartgrid_staging::{Staging, UploadOrigin, UploadedFolder, check_directives};
use tokio::task::spawn_blocking;

use super::{explain, submit};
use crate::files::upload::upload;
use crate::http::large_json::{LargeBodyPermit, LargeJson, large_body_permit};
use crate::http::{Caller, NodeState};
use crate::{ApiError, Node, Result};

const FIX_HINT: &str = "mend the job file, or send what it names along with it";

pub(crate) async fn check(
    node: NodeState,
    caller: Caller,
    LargeJson(JobFileRequest { path, files, .. }, permit): LargeJson<JobFileRequest>,
) -> Result<Json<JobFileView>> {
    let sites = node.scheduler.sites().await?;
    let StagedJob { format, plan, mut warnings, _permit, .. } =
        read(&node, &caller, permit, path, files).await?;
    warnings.extend(explain::warnings(&plan, &sites));
    Ok(Json(JobFileView {
        format,
        name: plan.job().name.clone(),
        tasks: plan.tasks(),
        steps: plan.roots().iter().map(|&id| plan.step(id).name.clone()).collect(),
        warnings,
    }))
}

pub(crate) async fn submit(
    node: NodeState,
    caller: Caller,
    LargeJson(request, permit): LargeJson<JobFileRequest>,
) -> Result<Json<Submitted>> {
    let JobFileRequest { path, files, owner, idempotency_key } = request;
    let StagedJob { mut job, staging, warnings, _permit, .. } =
        read(&node, &caller, permit, path, files).await?;
    let (shared, uploader) = (Arc::clone(&node), caller.clone());
    let filled = spawn_blocking(move || {
        staging.fill(&mut job.steps, |part| store(&shared, &uploader, part)).map(|()| job)
    });
    let job = filled.await??;
    let mut submitted =
        submit::submit(&node, &caller, SubmitRequest { job, owner, idempotency_key, resume: None })
            .await?;
    submitted.warnings.splice(..0, warnings);
    Ok(Json(submitted))
}

/// Stores what a job refers to and its caller has not uploaded as such. It blocks.
fn store(node: &Arc<Node>, caller: &Caller, part: TreePart<UploadOrigin>) -> Result<Blob> {
    let mut bytes = Vec::new();
    let origins = match part {
        TreePart::File(UploadOrigin::Stored(blob)) => return Ok(*blob),
        TreePart::File(origin) => vec![origin],
        TreePart::Pack(origins, _) => origins.to_vec(),
        TreePart::Encoded(encoded) => {
            bytes = encoded;
            Vec::new()
        }
    };
    for origin in origins {
        match origin {
            UploadOrigin::Text(text) => bytes.extend_from_slice(text),
            UploadOrigin::Stored(blob) => {
                _ = node.files.read(node.id().tag(), *blob, 0)?.read_to_end(&mut bytes)?
            }
        }
    }
    tokio::runtime::Handle::current().block_on(upload(node, caller, Cursor::new(bytes)))
}

/// A job file's job, and the files that are to be its inputs.
struct StagedJob {
    format: String,
    job: Job,
    staging: Staging<UploadedFolder>,
    plan: Plan,
    warnings: Vec<String>,
    /// A small request can name a large job file.
    _permit: LargeBodyPermit,
}

async fn read(
    node: &Arc<Node>,
    caller: &Caller,
    permit: Option<LargeBodyPermit>,
    path: RelPath,
    files: Vec<FileEntry>,
) -> Result<StagedJob> {
    if files.len() > limits::GATHERED {
        let message = format!("a job file comes with at most {} files", limits::GATHERED);
        return Err(ApiError::invalid(message));
    }
    // A message may quote a file, so none is read before it is known to be the caller's.
    for page in files.chunks(MAX_PAGE) {
        let user = caller.user().cloned();
        node.scheduler.require_uploads(node.files.clone(), user, page.to_vec()).await?;
    }
    let (store, home) = (node.files.clone(), node.id().tag());
    let permit = match permit {
        Some(permit) => permit,
        None => large_body_permit(caller).await,
    };
    spawn_blocking(move || stage(&path, &UploadedFolder::new(&path, files, store, home), permit))
        .await?
        .map_err(|problem| if problem.hint.is_some() { problem } else { problem.hint(FIX_HINT) })
        .map_err(ApiError)
}

fn stage(
    path: &RelPath,
    uploads: &UploadedFolder,
    permit: LargeBodyPermit,
) -> Result<StagedJob, Problem> {
    let path = path.as_str();
    let in_file = |diagnostic: &Diagnostic| Problem {
        hint: diagnostic.hint.clone(),
        ..Problem::new(Code::Invalid, diagnostic.render(path))
    };
    let bytes = uploads.read(path.rsplit('/').next().unwrap_or(path)).map_err(|cause| {
        Problem::new(Code::Invalid, format!("cannot read the job file {path}: {cause}"))
    })?;
    let Draft { format, mut job, sent, warnings, unsupported } =
        read_job(&bytes, uploads, None).map_err(|diagnostic| in_file(&diagnostic))?;
    if let Some(first) = unsupported.first() {
        return Err(in_file(first));
    }
    if sent.iter().any(|it| it.pip.is_some() || it.conda.is_some()) {
        return Err(Problem::new(
            Code::Invalid,
            "a node resolves no `pip` or `conda` for a job file",
        )
        .hint("use `smartgrid submit`, which does that on your machine"));
    }
    let (staging, _) = Staging::find(uploads, &mut job, &sent, &mut Err)?;
    let plan = staging.plan(&job)?;
    let mut warnings = Vec::from_iter(warnings.iter().map(|warning| warning.with_hint(path)));
    warnings.extend(check_directives(&job, uploads)?);
    Ok(StagedJob { format: format.to_string(), job, staging, plan, warnings, _permit: permit })
}
