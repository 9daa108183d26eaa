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

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{SMALL_COMMUNITY, Sites};

pub(crate) use self::advertiser::Advertiser;
pub(crate) use self::candidates::{Candidate, arrival, candidates, capable_sites};
pub(crate) use self::discovery::Discovery;
pub(crate) use self::monitor::{Monitor, News};

/// Whether every site hears every advert.
pub(crate) fn is_small_community(store: &Store) -> bool {
    store.count::<Sites>() <= SMALL_COMMUNITY
}
