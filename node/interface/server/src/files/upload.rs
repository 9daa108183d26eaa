//! How input files come in.

use std::io::{self, Read};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use futures::TryStreamExt;
use smartgrid_api::{MAX_PAGE, MissingFile, MissingFiles, MissingFilesRequest, UploadQuery};
use smartgrid_datastore::FileStore;
use smartgrid_proto::{Blob, HomeTag, Size};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::http::transfers::USERS_UPLOADS;
use crate::http::{Caller, JsonArg, NodeState, QueryArg};
use crate::{ApiError, Node, Result};

pub(crate) async fn post_file(
    node: NodeState,
    caller: Caller,
    query: QueryArg<UploadQuery>,
    body: Body,
) -> Result<Json<Blob>> {
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let bytes = SyncIoBridge::new(bytes);
    let Query(UploadQuery { hash, size, offset }) = query?;
    let Some(blob) = hash.zip(size).map(|(hash, size)| Blob { hash, size: Size(size) }) else {
        return match (hash, size, offset) {
            (None, None, None) => upload(&node, &caller, bytes).await.map(Json),
            _ => {
                Err(ApiError::invalid("a file that can be resumed needs its `hash` and its `size`"))
            }
        };
    };
    let (sender, offset) = (sender(&caller), offset.unwrap_or(0));
    let resume = move |files: &FileStore, home, bytes: &mut dyn Read| {
        files.add_rest(home, &sender, blob, offset, bytes)
    };
    store(&node, &caller, bytes, resume).await.map(Json)
}

/// Tells one caller's unfinished uploads from another's.
fn sender(caller: &Caller) -> String {
    caller.user().map_or_else(|| "operator".into(), |user| user.hash().to_string())
}

/// Stores a file, which this caller's jobs can then name as an input. The reader may block.
pub(crate) async fn upload(
    node: &Arc<Node>,
    caller: &Caller,
    content: impl Read + Send + 'static,
) -> Result<Blob> {
    store(node, caller, content, |files, home, content| files.add(home, content)).await
}

async fn store(
    node: &Arc<Node>,
    caller: &Caller,
    mut content: impl Read + Send + 'static,
    add: impl FnOnce(&FileStore, HomeTag, &mut dyn Read) -> io::Result<Blob> + Send + 'static,
) -> Result<Blob> {
    let shared = Arc::clone(node);
    let permit = if caller.user().is_some() { Some(USERS_UPLOADS.acquire().await) } else { None };
    let stored = spawn_blocking(move || {
        let _permit = permit;
        let stored = match shared.room.is_full() {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => add(&shared.files, shared.id().tag(), &mut content),
        };
        // A client that is still sending would see a broken pipe, and not the answer.
        io::copy(&mut content, &mut io::sink()).ok();
        stored
    });
    let blob = stored.await?.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => ApiError::invalid(error.to_string()).hint("send it again"),
        _ => error.into(),
    })?;
    if let Some(user) = caller.user().cloned() {
        node.scheduler.note_upload(user, blob.hash).await?;
    }
    Ok(blob)
}

/// What another user has uploaded counts as missing: to know a hash is not to have the content.
pub(crate) async fn missing(
    node: NodeState,
    caller: Caller,
    request: JsonArg<MissingFilesRequest>,
) -> Result<Json<MissingFiles>> {
    let Json(MissingFilesRequest { files }) = request?;
    if files.len() > MAX_PAGE {
        return Err(ApiError::invalid(format!("ask about at most {MAX_PAGE} files at once")));
    }
    let theirs = node.scheduler.has_uploaded(caller.user().cloned(), files.clone()).await?;
    let (store, home, sender) = (node.files.clone(), node.id().tag(), sender(&caller));
    let missing = spawn_blocking(move || {
        let is_missing =
            |&(blob, is_theirs): &(Blob, bool)| !is_theirs || store.verify(home, blob).is_err();
        let missing = files.into_iter().zip(theirs).filter(is_missing);
        missing
            .map(|(blob, _)| MissingFile { blob, offset: store.kept(home, &sender, blob) })
            .collect()
    });
    Ok(Json(MissingFiles { missing: missing.await? }))
}
