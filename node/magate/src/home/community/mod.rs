//! The home's half of the community component: its requests to sites, and their responses.
//!
//! A task stays at home until some site has a slot for it. The [`Broker`] offers each queue to a
//! few sites, and so holds a place in each one's wait queue. The site whose turn comes first gives
//! credit, and is granted the oldest tasks. The [`Supervisor`] then follows those attempts until
//! their results are home.

mod broker;
mod inquiries;
mod negotiation;
mod offer;
mod saver;
mod supervisor;

pub(super) use broker::Broker;
pub(crate) use inquiries::Inquiries;
pub use negotiation::Standing;
pub(super) use offer::Bid;
pub use supervisor::Holdup;
pub(super) use supervisor::Supervisor;
