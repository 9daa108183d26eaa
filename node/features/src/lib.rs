//! Choosing sites by what an application is made of and how it behaves.
//!
//! A [`Vocabulary`] turns an application's structure into needs that rule sites out, and says what
//! a site provides. [`Rules`] rank the sites that remain by the application's behaviour. This crate
//! touches no clock, file or socket: whoever calls it reads the files, and probes the [`Machine`].

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod error;
mod rules;
mod vocabulary;

pub use error::{FeatureError, RulesError, VocabularyError};
pub use rules::Rules;
pub use vocabulary::{Machine, Vocabulary};
