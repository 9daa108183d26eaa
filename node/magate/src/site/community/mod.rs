//! The site's half of the community component: it answers the requests of homes.
//!
//! [`admission`] turns an offer into an [`agreement`], and takes the grants under it. The
//! [`wait_queue`] decides which agreement gets each free slot, and so credit.

mod admission;
mod agreement;
mod holdings;
mod preemption;
mod ranking;
mod wait_queue;

pub(crate) use admission::Host;
