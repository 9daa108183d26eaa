//! The routes by which an operator looks after the site.

pub(crate) mod findings;
pub(crate) mod guests;
pub(crate) mod plugins;
pub(crate) mod storage;
pub(crate) mod tokens;

use std::io::{self, BufWriter, Seek};

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use smartgrid_api::{DrainRequest, DrainView, UsageView};
use smartgrid_magate::Usage;

use crate::Result;
use crate::http::{JsonArg, NodeState, file_body};
use crate::sites::view::group_view;

pub(crate) async fn health(node: NodeState) -> Result<&'static str> {
    node.scheduler.ping().await.map(|()| "ok\n")
}

pub(crate) async fn drained(node: NodeState) -> Result<Json<DrainView>> {
    node.scheduler.drain_state().await.map(Json)
}

pub(crate) async fn drain(
    node: NodeState,
    request: JsonArg<DrainRequest>,
) -> Result<Json<DrainView>> {
    node.scheduler.drain(request?.drained).await?;
    drained(node).await
}

pub(crate) async fn usage(node: NodeState) -> Result<Json<Vec<UsageView>>> {
    let hours = |millis: u64| millis as f64 / 3_600_000.0;
    let sites = node.scheduler.sites().await?;
    let view = |(id, Usage { name, given, taken })| UsageView {
        name,
        group: sites.iter().find(|it| it.advert.site() == id).and_then(|it| group_view(&it.advert)),
        id,
        given_core_hours: hours(given),
        taken_core_hours: hours(taken),
    };
    let accounts = node.scheduler.usage().await?;
    let mut views = Vec::from_iter(accounts.into_iter().map(view));
    views.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Json(views))
}

/// The store's rows. They go by way of a file, so that a slow reader holds up no commit.
pub(crate) async fn export(node: NodeState) -> Result<impl IntoResponse> {
    let spooled = tokio::task::spawn_blocking(move || -> smartgrid_datastore::Result<_> {
        let mut spool = BufWriter::new(tempfile::tempfile()?);
        for job in node.disk.export(&mut spool)? {
            tracing::error!(%job, "a small file is damaged, and left out of a backup");
        }
        let mut file = spool.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        Ok(file)
    });
    Ok(([(CONTENT_TYPE, "application/octet-stream")], file_body(spooled.await??)))
}
