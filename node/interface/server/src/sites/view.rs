//! From what the MaGate knows of a site to what the API shows.

use smartgrid_api::{Learned, SiteState, SiteView};
use smartgrid_datastore::meet::{Liveness, Site};
use smartgrid_magate::Record;

pub(crate) fn site_view(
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
