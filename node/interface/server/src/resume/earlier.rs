//! An earlier job's successes, on their way from its home to the node that resumes it.
//!
//! The stream is a [`Heading`], then each result, then nothing as its end: each in bincode, after
//! its length in four bytes. With `files`, a result is followed by the bytes of those of its blobs
//! that have not come before.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smartgrid_api::{Code, PREFIX};
use smartgrid_datastore::FileStore;
use smartgrid_magate::{Reusable, Submission, task_name};
use smartgrid_proto::{Attached, Blob, Hash, Job, JobId, Object, PublicKey, Right, codec};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::http::own_api::OwnApi;
use crate::http::{NodeState, QueryArg, RequestedJob, wait, written_body};
use crate::scheduler::tasks::AllTasks;
use crate::{ApiError, MAX_BODY, Node, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Heading {
    pub(super) job: Job,
    pub(super) has_ended: bool,
    owner: Option<PublicKey>,
    /// The key of the user whose token submitted it.
    user: Option<PublicKey>,
}

/// A success, with its task's [name](task_name).
type Named = (Hash, Reusable);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReusableOptions {
    /// With the content of their files.
    #[serde(default)]
    files: bool,
}

pub(crate) async fn serve(
    node: NodeState,
    options: QueryArg<ReusableOptions>,
    requested: RequestedJob,
) -> Result<impl IntoResponse> {
    let Query(ReusableOptions { files: with_files }) = options?;
    requested.require(Right::Read)?;
    let (status, id) = (&requested.status, requested.id());
    let heading = Heading {
        job: node.scheduler.plan(id).await?.job().clone(),
        has_ended: status.has_ended(),
        owner: status.owner,
        user: status.user.as_ref().map(|user| user.key),
    };
    let body = written_body(move |mut pipe| {
        write_frame(&mut pipe, &heading)?;
        let (files, mut sent) = (node.files.of_job(id), BTreeSet::new());
        let mut tasks = AllTasks::new(&node.scheduler, id);
        while let Some(task) = wait(tasks.next())? {
            let Some(mut result) = Reusable::of(&task) else { continue };
            // A task whose files are gone runs again.
            let Ok(blobs) = attach_small_files(&files, id, &mut result) else { continue };
            let number = task.number.unwrap_or(task.inherited_number);
            write_frame(&mut pipe, &Some((task_name(&task.step, number, &task.values), result)))?;
            for blob in blobs.into_iter().filter(|&blob| with_files && sent.insert(blob)) {
                io::copy(&mut files.read(id.home, blob, 0)?.take(blob.size.0), &mut pipe)?;
            }
        }
        write_frame(&mut pipe, &None::<Named>)?;
        pipe.flush()
    });
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body.await))
}

/// Those go with their job. Returns all the other blobs of the result, which it has found here.
fn attach_small_files(
    files: &FileStore,
    job: JobId,
    result: &mut Reusable,
) -> io::Result<Vec<Blob>> {
    let (mut attached, mut others) = (Attached::default(), Vec::new());
    for object in result.outcome.objects().filter(|it| matches!(it, Object::Blob(_))) {
        if let Some(bytes) = files.small(object.root())? {
            attached.add(bytes.into_vec());
        }
    }
    Arc::make_mut(&mut result.outcome).attached = attached;
    for object in result.outcome.objects() {
        files.each_blob(job.home, object, |blob| {
            others.push(blob);
            files.touch(job.home, blob).then_some(()).ok_or(io::ErrorKind::NotFound.into())
        })?;
    }
    Ok(others)
}

fn write_frame(to: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let bytes = codec::encode(value);
    to.write_all(&(bytes.len() as u32).to_be_bytes()).and_then(|()| to.write_all(&bytes))
}

fn read_frame<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 4], Vec::new());
    from.read_exact(&mut length)?;
    let length = u64::from(u32::from_be_bytes(length)).min(codec::MAX_ENCODED as u64);
    from.take(length).read_to_end(&mut bytes)?;
    codec::decode(&bytes).map_err(io::Error::other)
}

/// The receiving end. Reading it blocks.
pub(super) struct Earlier {
    id: JobId,
    pub(super) heading: Heading,
    stream: BufReader<Box<dyn Read + Send>>,
    /// The blobs that have come, if any are to.
    received: Option<BTreeSet<Blob>>,
}

impl Earlier {
    /// Asks for a job's successes, which must be those of a submission's own user. With `needs_files`,
    /// each result's files are in this home's file store once it has been read.
    pub(super) async fn open(
        node: &Node,
        api: &OwnApi,
        id: JobId,
        new: &Submission,
        needs_files: bool,
    ) -> Result<Self> {
        let is_own = id.home == node.id().tag();
        let files = needs_files && !(is_own && node.scheduler.local_copy(id).await?.is_here);
        let uri = format!("{PREFIX}/jobs/{id}/reusable?files={files}");
        let (head, body) = api.get(uri.parse().map_err(ApiError::invalid)?).await.into_parts();
        if !head.status.is_success() {
            let problem = to_bytes(body, MAX_BODY).await.map_err(|cause| broken(id, cause))?;
            return Err(ApiError(serde_json::from_slice(&problem).map_err(|it| broken(id, it))?));
        }
        let stream = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut stream =
            BufReader::new(Box::new(SyncIoBridge::new(stream)) as Box<dyn Read + Send>);
        let read = spawn_blocking(|| read_frame::<Heading>(&mut stream).map(|it| (it, stream)));
        let (heading, stream) = read.await?.map_err(|cause| broken(id, cause))?;

        let user = new.user.as_ref().map(|user| user.key);
        let is_same_user = match heading.user {
            Some(_) => heading.user == user,
            None => is_own && user.is_none() && heading.owner.is_none(),
        };
        if !is_same_user && (heading.owner.is_none() || heading.owner != new.owner) {
            return Err(ApiError::forbidden(format!(
                "job {id} is another user's, so its results are not reused"
            ))
            .hint(
                "if it is yours, copy ~/.config/smartgrid/key here from where you submitted it",
            ));
        }
        Ok(Self { id, heading, stream, received: files.then(BTreeSet::new) })
    }

    pub(super) fn id(&self) -> JobId {
        self.id
    }

    pub(super) fn next_result(&mut self, node: &Node) -> Result<Option<Named>> {
        let Self { id, stream, received, .. } = self;
        let next: Option<Named> = read_frame(stream).map_err(|cause| broken(*id, cause))?;
        let (files, home) = (&node.files, node.id().tag());
        if let Some(((_, result), received)) = next.as_ref().zip(received.as_mut()) {
            // Each is read, even if it is here: to know a hash is not to have the content.
            let mut receive = |blob: Blob| {
                if received.insert(blob)
                    && files.add(home, stream.by_ref().take(blob.size.0))? != blob
                {
                    return Err(io::Error::other("a file has broken off, or is damaged"));
                }
                Ok(())
            };
            let copied =
                result.outcome.objects().try_for_each(|it| files.each_blob(home, it, &mut receive));
            copied.map_err(|cause| broken(*id, cause))?;
        }
        Ok(next)
    }
}

fn broken(job: JobId, cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(
        Code::Unavailable,
        format!("the results of job {job} cannot be taken over: {cause}"),
    )
}
