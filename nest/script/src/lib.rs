//! The sandbox for scripts in [Rhai](https://rhai.rs): a [`Species`] of ant, which the Nest runs,
//! and the [`Ranking`] and [`Admission`] policies, which the MaGate consults.
//!
//! A run is a pure function of what it is handed, and ends within its operations. Those bound its
//! memory as well as its time, because copying is paid for by the byte: `meter.rs` tells how.
//! The engine is built when the first script is compiled.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod ant;
mod compile;
mod engine;
mod error;
mod json;
mod library;
pub mod limits;
mod meter;
mod policy;
mod site;
mod species;
mod terms;

pub use ant::{Actions, Departure, Note, RunContext};
pub use error::ScriptError;
pub use policy::{Admission, Learned, Offer, Ranking, Verdict, check_policy};
pub use species::{RunCause, Species, sum_up};
pub use terms::Terms;
