//! The MaGate's interface component: the HTTP API, and the command line that is its client.
//!
//! The server reaches the MaGate only through a [`Handle`] on the node's event loop. The command
//! line reaches a node only through the API.

pub mod api;
pub mod cli;
mod directives;
mod downloads;
mod handle;
mod journal;
mod meters;
mod secrets;
mod server;
mod staging;
mod transport;

pub use handle::{Call, Handle, Reply, Stopping};
pub use meters::{Direction, Meters};
pub use secrets::{create_key, create_token, random, read_key, read_token};
pub use server::{Api, HttpListener, Node, Prefix, Storage, Tes, Tokens, add_faults};
pub use transport::Tls;
