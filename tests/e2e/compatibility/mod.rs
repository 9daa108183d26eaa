//! What holds between releases. `docs/compatibility.md` states the promises.

mod newer;
