//! The external component: the MaGate's side of the tables where it meets the Nest.

mod advertiser;
mod discovery;
mod monitor;

pub(crate) use advertiser::Advertiser;
pub(crate) use discovery::Discovery;
pub(crate) use monitor::{Monitor, News};
