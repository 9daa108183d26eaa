//! How input files come in.

use std::io::{self, Read};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use futures::TryStreamExt;
use smartgrid_proto::Blob;
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::http::transfers::USERS_UPLOADS;
use crate::http::{Caller, NodeState};
use crate::{Node, Result};

pub(crate) async fn post_file(node: NodeState, caller: Caller, body: Body) -> Result<Json<Blob>> {
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    upload(&node, &caller, SyncIoBridge::new(bytes)).await.map(Json)
}

/// Stores a file, which this caller's jobs can then name as an input. The reader may block.
pub(crate) async fn upload(
    node: &Arc<Node>,
    caller: &Caller,
    mut content: impl Read + Send + 'static,
) -> Result<Blob> {
    let shared = Arc::clone(node);
    let permit = if caller.user().is_some() { Some(USERS_UPLOADS.acquire().await) } else { None };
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
        node.scheduler.note_upload(user, blob.hash).await?;
    }
    Ok(blob)
}
