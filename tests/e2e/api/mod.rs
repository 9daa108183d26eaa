//! The HTTP API, as programs and remote users meet it.

mod document;
mod events;
mod files;
pub(crate) mod http;
mod large;
mod metrics;
mod page;
mod ports;
mod remote;
mod storage;
mod users;
