//! MaGates in virtual time, with stand-ins for the Nest, the network and the runner.

mod faults;
mod invites;
mod placement;
mod recovery;
mod slots;
mod world;
