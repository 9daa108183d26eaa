//! The HTTP API, as programs and remote users meet it.

mod events;
pub(crate) mod http;
mod users;
