//! From what the MaGate knows of a site to what the API shows.

use smartgrid_api::{GroupView, InviteView, Invitee, Learned, SiteState, SiteView};
use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Liveness, Neighbours, Site, Sites, Twins};
use smartgrid_magate::{OpenInvite, Record};
use smartgrid_proto::Advert;

pub(crate) fn site_view(
    store: &Store,
    Site { advert, liveness }: &Site,
    learned: Learned,
    is_member: bool,
    own: bool,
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
        group: group_view(advert),
        own: own && (is_member || store.row::<Sites>(&advert.site()).is_none()),
        relayed: advert.is_hidden(),
        closed: advert.capacity.closed,
        not_lending: advert.capacity.not_lending,
        neighbour: store.row::<Neighbours>(&advert.site()).is_some(),
        twin: store.row::<Twins>(&advert.site()).is_some(),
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

pub(crate) fn group_view(advert: &Advert) -> Option<GroupView> {
    advert.capacity.group().map(|it| GroupView { name: it.name.clone(), founder: it.founder })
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

pub(crate) fn invite_view(
    store: &Store,
    OpenInvite { hash, terms, group, joined }: &OpenInvite,
) -> InviteView {
    let name = |id| store.row::<Sites>(id).map(|site| site.advert.name().clone());
    InviteView {
        id: InviteView::id(*hash),
        uses_left: terms.uses,
        expires: terms.expires.to_string(),
        delegate: terms.delegate,
        group: group.clone(),
        joined: joined.iter().map(|id| Invitee { name: name(id), id: *id }).collect(),
    }
}
