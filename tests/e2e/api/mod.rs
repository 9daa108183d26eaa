//! The HTTP API, as programs and remote users meet it.

mod events;
mod http;
mod users;
