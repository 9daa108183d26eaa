//! How input files come in, and who may then name them.

use std::io;
use std::io::Read;
use std::sync::Arc;

use axum::Extension;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use futures::TryStreamExt;
use smartgrid_api::Code;
use smartgrid_api::MAX_PAGE;
use smartgrid_magate::has_uploaded;
use smartgrid_magate::note_upload;
use smartgrid_proto::Blob;
use smartgrid_proto::Entry;
use smartgrid_proto::RelPath;
use tokio::task::spawn_blocking;
use tokio_util::io::StreamReader;
use tokio_util::io::SyncIoBridge;

use crate::Node;
use crate::http::access::Caller;
use crate::http::error::ApiError;
use crate::http::transfers::USERS_UPLOADS;

pub(crate) async fn post_file(
    State(node): State<Arc<Node>>,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Result<Json<Blob>, ApiError> {
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    upload(&node, &caller, SyncIoBridge::new(bytes)).await.map(Json)
}

/// Stores a file, which this caller's jobs can then name as an input. The reader may block.
pub(crate) async fn upload(
    node: &Arc<Node>,
    caller: &Caller,
    mut content: impl Read + Send + 'static,
) -> Result<Blob, ApiError> {
    let shared = Arc::clone(node);
    let permit = if caller.user().is_some() { Some(USERS_UPLOADS.take().await) } else { None };
    let stored = spawn_blocking(move || {
        let _permit = permit;
        let stored = match shared.room.is_full() {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => shared.files.add(shared.id().tag(), &mut content),
        };
        // A client that is still sending would see a broken pipe, and not the answer.
        io::copy(&mut content, &mut io::sink()).ok();
        stored
    });
    let blob = stored.await??;
    if let Some(user) = caller.user().cloned() {
        node.handle.ask(move |_, store, _| note_upload(store, &user, blob.hash)).await?;
    }
    Ok(blob)
}

/// Makes sure that these files are here, and that the caller may name them.
pub(crate) async fn require_uploads(
    node: &Arc<Node>,
    caller: &Caller,
    files: &[Entry],
) -> Result<(), ApiError> {
    for page in files.chunks(MAX_PAGE) {
        let (page, user, shared) = (page.to_vec(), caller.user().cloned(), Arc::clone(node));
        let checked = node.handle.ask(move |_, store, _| {
            for (blob, path) in page.iter().filter_map(|it| Some((it.blob()?, &it.path))) {
                let is_theirs =
                    user.as_ref().map_or(Ok(true), |it| has_uploaded(store, it, blob.hash));
                if !is_theirs? || !shared.files.contains(shared.id().tag(), blob) {
                    return Err(not_uploaded(path));
                }
            }
            Ok(())
        });
        checked.await??;
    }
    Ok(())
}

pub(crate) fn not_uploaded(path: &RelPath) -> ApiError {
    ApiError::new(Code::Invalid, format!("the input {path} has not been uploaded"))
        .hint("send its bytes to POST /api/v1/files first, as the same user")
}
