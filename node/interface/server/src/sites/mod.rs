//! The routes of the community. Those here describe this node and the sites that it knows.

pub(crate) mod ants;
pub(crate) mod invites;
pub(crate) mod revocations;
pub(crate) mod view;

use std::time::SystemTime;

use axum::Json;
use serde_json::Value;
use smartgrid_api::{NodeView, OverlayView, SiteView};
use smartgrid_datastore::meet::Liveness;
use smartgrid_formats::sites_as_glue;

use crate::Result;
use crate::http::{Caller, NodeState};

pub(crate) async fn node(node: NodeState, caller: Caller) -> Json<NodeView> {
    Json(NodeView {
        name: node.credentials.certificate().name.clone(),
        id: node.id(),
        version: env!("CARGO_PKG_VERSION").into(),
        url: node.url.clone(),
        user: caller.user().cloned(),
    })
}

pub(crate) async fn sites(node: NodeState) -> Result<Json<Vec<SiteView>>> {
    node.scheduler.site_views(node.network.revocations()).await.map(Json)
}

pub(crate) async fn glue(node: NodeState) -> Result<Json<Value>> {
    let revoked = node.network.revocations();
    let sites = node.scheduler.sites().await?;
    let members = sites.iter().filter(|site| revoked.admits(&site.advert.credentials));
    let members = members.map(|site| (&*site.advert, site.liveness == Liveness::Up));
    Ok(Json(sites_as_glue(&Vec::from_iter(members), SystemTime::now().into())))
}

pub(crate) async fn overlay(node: NodeState) -> Result<Json<OverlayView>> {
    node.scheduler.overlay().await.map(Json)
}
