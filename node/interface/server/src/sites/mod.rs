//! The routes of the community. Those here describe this node and the sites that it knows.

pub(crate) mod ants;
pub(crate) mod invites;
pub(crate) mod overlay;
pub(crate) mod revocations;

use std::sync::Arc;
use std::time::SystemTime;

use axum::Extension;
use axum::Json;
use axum::extract::State;
use serde_json::Value;
use smartgrid_api::Learned;
use smartgrid_api::NodeView;
use smartgrid_api::SiteState;
use smartgrid_api::SiteView;
use smartgrid_datastore::meet::Liveness;
use smartgrid_datastore::meet::Neighbours;
use smartgrid_datastore::meet::Site;
use smartgrid_formats::sites_as_glue;
use smartgrid_magate::Record;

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
    site_views(&node).await.map(Json)
}

/// The known sites, by name.
pub(crate) async fn site_views(node: &Node) -> Result<Vec<SiteView>, ApiError> {
    let revoked = node.network.revocations();
    let views = node.handle.ask(move |magate, store, _| {
        let is_neighbour = |site: &Site| store.row::<Neighbours>(&site.advert.site()).is_some();
        magate
            .sites(store)
            .iter()
            .map(|site| {
                let (record, fitness) = magate.learned(site.advert.site());
                let learned = learned_view(record, fitness);
                site_view(
                    site,
                    learned,
                    is_neighbour(site),
                    revoked.admits(&site.advert.credentials),
                )
            })
            .collect()
    });
    let mut views: Vec<SiteView> = views.await?;
    views.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(views)
}

pub(crate) async fn glue(State(node): State<Arc<Node>>) -> Result<Json<Value>, ApiError> {
    let revoked = node.network.revocations();
    let sites = node.handle.ask(|magate, store, _| magate.sites(store)).await?;
    let members = sites.iter().filter(|site| revoked.admits(&site.advert.credentials));
    let members = members.map(|site| (&*site.advert, site.liveness == Liveness::Up));
    Ok(Json(sites_as_glue(&Vec::from_iter(members), SystemTime::now().into())))
}

fn site_view(
    Site { advert, liveness }: &Site,
    learned: Learned,
    neighbour: bool,
    is_member: bool,
) -> SiteView {
    let is_up = *liveness == Liveness::Up && is_member;
    SiteView {
        name: advert.name().clone(),
        id: advert.site(),
        state: match (is_member, is_up) {
            (false, _) => SiteState::Revoked,
            (_, true) => SiteState::Up,
            (_, false) => SiteState::Down,
        },
        closed: advert.capacity.closed,
        neighbour,
        cores: advert.capacity.cores,
        free_cores: if is_up { advert.load.free_cores } else { 0 },
        running: advert.load.running,
        memory_bytes: advert.capacity.memory.0,
        disk_bytes: advert.capacity.disk.0,
        gpus: advert.capacity.gpus,
        labels: advert.capacity.labels.clone(),
        addresses: advert.addresses.clone(),
        features: advert.capacity.features.clone(),
        images: advert.capacity.images.clone(),
        mpi: advert.capacity.mpi,
        trouble: advert.capacity.trouble.clone(),
        learned,
    }
}

pub(crate) fn learned_view(record: Record, fitness: f64) -> Learned {
    let rounded = |share: f64| (share * 1000.0).round() / 1000.0;
    Learned {
        fitness: rounded(fitness),
        success_rate: rounded(record.success),
        speed: rounded(record.speed),
        attempts: record.attempts,
        failing: record.is_failing(),
    }
}
