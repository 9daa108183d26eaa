//! The HTTP API, as programs and remote users meet it.

mod http;
mod users;
