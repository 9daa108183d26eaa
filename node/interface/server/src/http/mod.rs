//! What all routes share: listeners, access checks, errors, bodies and the OpenAPI document.

pub(crate) mod access;
pub(crate) mod error;
pub(crate) mod forward;
pub(crate) mod large_json;
pub(crate) mod listen;
pub(crate) mod openapi;
pub(crate) mod own_api;
pub(crate) mod tokens;
pub(crate) mod transfers;
pub(crate) mod upgrade;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, Path, Query, Request, State};
use bytes::Bytes;
use futures::stream;
use serde::de::DeserializeOwned;
use smartgrid_api::MAX_PAGE;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

use crate::{ApiError, Node};

pub(crate) use self::access::{Caller, RequestedJob};

pub(crate) type NodeState = State<Arc<Node>>;

// A handler takes these as results, so that `?` turns a bad request into an `ApiError`.
pub(crate) type JsonArg<T> = Result<Json<T>, JsonRejection>;
pub(crate) type PathArg = Result<Path<String>, PathRejection>;
pub(crate) type QueryArg<T> = Result<Query<T>, QueryRejection>;

/// A JSON body that may be left out, and is then the default.
pub(crate) struct OptionalJson<T>(pub(crate) T);

impl<T: DeserializeOwned + Default, S: Send + Sync> FromRequest<S> for OptionalJson<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let body = Bytes::from_request(request, state).await?;
        Ok(Self(if body.is_empty() { T::default() } else { Json::from_bytes(&body)?.0 }))
    }
}

/// A body whose pieces a function writes, on a thread of its own. If it fails, the answer breaks off.
pub(crate) async fn written_body(
    write: impl FnOnce(BufWriter<Pipe>) -> io::Result<()> + Send + 'static,
) -> Body {
    let ((pieces, body), permit) = (piped_body(), transfers::ARCHIVES.acquire().await);
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
        if let Err(error) = write(BufWriter::with_capacity(256 << 10, Pipe(pieces.clone()))) {
            pieces.blocking_send(Err(error)).ok();
        }
    });
    body
}

pub(crate) struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = Bytes::copy_from_slice(bytes);
        self.0.blocking_send(Ok(piece)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits for a future on a blocking thread.
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(future)
}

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
