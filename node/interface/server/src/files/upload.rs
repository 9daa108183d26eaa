//! How input files come in.

use std::collections::BTreeMap;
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

use super::quota::sender;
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
    let (sender, offset) = (sender(caller.user()), offset.unwrap_or(0));
    let resume = move |files: &FileStore, home, bytes: &mut dyn Read| {
        files.add_rest(home, &sender, blob, offset, bytes)
    };
    store(&node, &caller, bytes, resume).await.map(Json)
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
    let (node, user) = (Arc::clone(node), caller.user().cloned());
    // A task of its own, so that a file is counted even if its sender hangs up at the end.
    let counted = tokio::spawn(async move {
        let (_permit, allowance) = match &user {
            Some(user) => (Some(USERS_UPLOADS.acquire().await), Some(node.allowance(user).await?)),
            None => (None, None),
        };
        let (shared, metering) = (Arc::clone(&node), allowance.clone());
        let stored = spawn_blocking(move || {
            let (files, home) = (&shared.files, shared.id().tag());
            let stored = match metering {
                _ if shared.room.is_short() => Err(io::ErrorKind::StorageFull.into()),
                Some(allowance) => add(files, home, &mut allowance.meter(&mut content)),
                None => add(files, home, &mut content),
            };
            // A client that is still sending would see a broken pipe, and not the answer.
            io::copy(&mut content, &mut io::sink()).ok();
            stored
        });
        let blob = match (stored.await?, allowance.map(|it| it.check(0))) {
            (Ok(blob), _) => blob,
            (Err(_), Some(Err(refusal))) => {
                node.files.drop_unfinished(&sender(user.as_ref()))?;
                return Err(refusal);
            }
            (Err(error), _) if error.kind() == io::ErrorKind::InvalidInput => {
                return Err(ApiError::invalid(error.to_string()).hint("send it again"));
            }
            (Err(error), _) => return Err(error.into()),
        };
        if let Some(user) = user {
            node.scheduler.note_upload(user, blob).await?;
        }
        Ok(blob)
    });
    counted.await?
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
    let (store, home, sender) = (node.files.clone(), node.id().tag(), sender(caller.user()));
    let missing = spawn_blocking(move || {
        let is_missing =
            |&(blob, is_theirs): &(Blob, bool)| !is_theirs || store.verify(home, blob).is_err();
        let missing = files.into_iter().zip(theirs).filter(is_missing);
        missing
            .map(|(blob, _)| MissingFile { blob, offset: store.kept(home, &sender, blob) })
            .collect()
    });
    let missing: Vec<MissingFile> = missing.await?;
    if let Some(user) = caller.user().filter(|_| !missing.is_empty()) {
        let sizes =
            BTreeMap::from_iter(missing.iter().map(|it| (it.blob, it.blob.size.0 - it.offset)));
        node.allowance(user).await?.check(sizes.into_values().fold(0, u64::saturating_add))?;
    }
    Ok(Json(MissingFiles { missing }))
}
