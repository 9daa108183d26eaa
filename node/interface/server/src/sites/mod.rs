//! The routes of the community. Those here describe this node and the sites that it knows.

pub(crate) mod ants;
pub(crate) mod invites;

pub(crate) mod revocations;
pub(crate) mod view;

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::State;
use axum::{Extension, Json};
use serde_json::Value;
use smartgrid_api::{NodeView, OverlayView, SiteView};
use smartgrid_datastore::meet::Liveness;
use smartgrid_formats::sites_as_glue;

use crate::Node;
use crate::http::access::Caller;
use crate::http::error::ApiError;

pub(crate) async fn node(
    State(node): State<Arc<Node>>,
    Extension(caller): Extension<Caller>,
) -> Json<NodeView> {
    Json(NodeView {
        name: node.credentials.certificate().name.clone(),
        id: node.id(),
        version: env!("CARGO_PKG_VERSION").into(),
        url: node.url.clone(),
        user: caller.user().cloned(),
    })
}

pub(crate) async fn sites(State(node): State<Arc<Node>>) -> Result<Json<Vec<SiteView>>, ApiError> {
    node.scheduler.site_views(node.network.revocations()).await.map(Json)
}

pub(crate) async fn glue(State(node): State<Arc<Node>>) -> Result<Json<Value>, ApiError> {
    let revoked = node.network.revocations();
    let sites = node.scheduler.sites().await?;
    let members = sites.iter().filter(|site| revoked.admits(&site.advert.credentials));
    let members = members.map(|site| (&*site.advert, site.liveness == Liveness::Up));
    Ok(Json(sites_as_glue(&Vec::from_iter(members), SystemTime::now().into())))
}

pub(crate) async fn overlay(State(node): State<Arc<Node>>) -> Result<Json<OverlayView>, ApiError> {
    node.scheduler.overlay().await.map(Json)
}
