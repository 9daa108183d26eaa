//! What all routes share: listeners, access checks, errors, bodies and the OpenAPI document.

pub(crate) mod access;
pub(crate) mod error;
pub(crate) mod forward;
pub(crate) mod large_json;
pub(crate) mod listen;
pub(crate) mod openapi;
pub(crate) mod tokens;
pub(crate) mod transfers;

use std::fs::File;
use std::io;

use axum::body::Body;
use bytes::Bytes;
use futures::stream;
use smartgrid_api::MAX_PAGE;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

/// A body, and the sender that feeds it. An error breaks the answer off, for the client to see.
pub(crate) fn piped_body() -> (mpsc::Sender<io::Result<Bytes>>, Body) {
    let (sender, mut receiver) = mpsc::channel(4);
    let pieces = stream::poll_fn(move |context| receiver.poll_recv(context));
    (sender, Body::from_stream(pieces))
}

pub(crate) fn file_body(file: File) -> Body {
    Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10))
}

/// How many items an answer lists, given the `limit` in its request.
pub(crate) fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(MAX_PAGE).min(MAX_PAGE)
}
