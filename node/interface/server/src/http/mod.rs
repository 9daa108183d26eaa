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
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use futures::stream;
use smartgrid_api::MAX_PAGE;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

use crate::Node;

pub(crate) use self::access::{Caller, RequestedJob};

pub(crate) type NodeState = State<Arc<Node>>;

// A handler takes these as results, so that `?` turns a bad request into an `ApiError`.
pub(crate) type JsonArg<T> = Result<Json<T>, JsonRejection>;
pub(crate) type PathArg = Result<Path<String>, PathRejection>;
pub(crate) type QueryArg<T> = Result<Query<T>, QueryRejection>;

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
