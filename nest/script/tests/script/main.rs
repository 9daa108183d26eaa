//! Scripts against the sandbox, without a node.

mod ants;
mod checks;
mod nest;
mod policies;
