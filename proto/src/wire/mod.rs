//! What nodes say to each other. Each version has its own libp2p protocol names, so that two
//! nodes agree on a version when they open a stream. A version that has been released never
//! changes, nor grows: whatever is new belongs to the next.

pub mod v1;
