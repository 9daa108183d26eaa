//! The routes by which an operator looks after the site.

pub(crate) mod findings;
mod plugins;
pub(crate) mod tokens;

use std::io;
use std::io::BufWriter;
use std::io::Seek;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use smartgrid_api::DrainRequest;
use smartgrid_api::DrainView;
use smartgrid_api::UsageView;
use smartgrid_datastore::StoreError;
use smartgrid_magate::Usage;
use smartgrid_proto::Closure;

use crate::Node;
use crate::http::error::ApiError;
use crate::http::file_body;

/// It goes through the event loop, and so waits for the commit under way.
pub(crate) async fn health(State(node): State<Arc<Node>>) -> Result<&'static str, ApiError> {
    Ok(node.handle.ask(|_, _, _| "ok\n").await?)
}

pub(crate) async fn drained(State(node): State<Arc<Node>>) -> Result<Json<DrainView>, ApiError> {
    let view = node.handle.ask(|magate, store, now| {
        let closed = magate.sites(store).first().and_then(|own| own.advert.capacity.closed);
        DrainView { drained: closed == Some(Closure::Drained), running: magate.running(now) }
    });
    Ok(Json(view.await?))
}

pub(crate) async fn drain(
    State(node): State<Arc<Node>>,
    request: Result<Json<DrainRequest>, JsonRejection>,
) -> Result<Json<DrainView>, ApiError> {
    let Json(request) = request?;
    node.handle.ask(move |magate, store, now| magate.drain(store, now, request.drained)).await??;
    drained(State(node)).await
}

pub(crate) async fn usage(State(node): State<Arc<Node>>) -> Result<Json<Vec<UsageView>>, ApiError> {
    let hours = |millis: u64| millis as f64 / 3_600_000.0;
    let view = |(id, Usage { name, given, taken })| UsageView {
        name,
        id,
        given_core_hours: hours(given),
        taken_core_hours: hours(taken),
    };
    let accounts = node.handle.ask(|magate, store, _| magate.usage(store)).await??;
    let mut views = Vec::from_iter(accounts.into_iter().map(view));
    views.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Json(views))
}

/// The store's rows. They go by way of a file, so that a slow reader holds up no commit.
pub(crate) async fn export(State(node): State<Arc<Node>>) -> Result<impl IntoResponse, ApiError> {
    let spooled = tokio::task::spawn_blocking(move || -> Result<_, StoreError> {
        let mut spool = BufWriter::new(tempfile::tempfile()?);
        node.disk.export(&mut spool)?;
        let mut file = spool.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        Ok(file)
    });
    Ok(([(CONTENT_TYPE, "application/octet-stream")], file_body(spooled.await??)))
}
