//! MaGates in virtual time, with stand-ins for the Nest, the network and the runner.

mod allocations;
mod claims;
mod cluster;
mod extensions;
mod faults;
mod flows;
mod invites;
mod late;
mod layers;
mod lies;
mod limits;
mod lineage;
mod operating;
mod placement;
mod policy;
mod priority;
mod recovery;
mod replication;
mod retries;
mod scripts;
mod selection;
mod skeletons;
mod slots;
mod sums;
mod trust;
mod world;
