//! What nodes say to each other. Each version has its own libp2p protocol names, so that two
//! nodes agree on a version when they open a stream.

pub mod v1;
