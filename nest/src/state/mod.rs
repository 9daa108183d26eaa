//! What a Nest knows. Each of these tables has a bound, and none sends anything.

pub(crate) mod alpha;
pub(crate) mod bootstrap;
pub(crate) mod directory;
pub(crate) mod links;
pub(crate) mod peers;
