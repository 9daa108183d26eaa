//! What holds between releases. `docs/compatibility.md` states the promises.

mod history;
mod newer;
mod openapi;
mod stored;
mod surface;
mod upgrade;
