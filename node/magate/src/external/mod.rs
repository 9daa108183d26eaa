//! The external component: the MaGate's side of the tables where it meets the Nest, and the
//! policies that the other components consult.

mod advertiser;

pub(crate) mod attributes;
mod candidates;
mod discovery;
mod monitor;
pub(crate) mod priority;
pub(crate) mod scripts;
pub(crate) mod selection;

pub(crate) use advertiser::Advertiser;
pub(crate) use candidates::{Candidate, arrival, candidates, capable_sites};
pub(crate) use discovery::Discovery;
pub(crate) use monitor::{Monitor, News};

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{SMALL_COMMUNITY, Sites};

/// Whether every site hears every advert.
pub(crate) fn is_small_community(store: &Store) -> bool {
    store.count::<Sites>() <= SMALL_COMMUNITY
}
