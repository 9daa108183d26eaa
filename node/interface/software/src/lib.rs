//! The submitter's side of `--pip` and `--conda`.
//!
//! [`prepare`] turns a [`Source`] into a [`Bundle`]: a directory in the user's cache with the
//! packages, an interpreter and a script. A site runs `./install PREFIX` in a copy of it, with no
//! network, and gives its tasks the NUL-terminated records of `PREFIX/smartgrid.env`.
//!
//! uv and micromamba resolve, download and build. This crate writes only in the cache.

mod build;
mod cache;
mod conda;
mod error;
mod files;
mod hint;
mod platform;
mod python;
mod source;
mod submitter;
mod tool;
mod watch;

use std::fs::File;
use std::path::PathBuf;

pub use error::Error;
pub use hint::{Failure, hint};
pub use platform::{Glibc, Platform};
pub use source::Source;
pub use submitter::Submitter;

use cache::Cache;
use source::Plan;

/// Software that is ready to travel. The cache keeps its directory while this value lives.
#[derive(Debug)]
pub struct Bundle {
    /// The tree to upload.
    pub directory: PathBuf,
    /// What a site must be to run it.
    pub platform: Platform,
    /// One line for the user, such as `Python 3.12.4, 5 pip packages; needs glibc 2.28 (numpy)`.
    pub summary: String,
    _lease: File,
}

/// Makes the bundle, or finds it in the cache without running a tool. `progress` gets lines for
/// the user, and none if the cache answers.
pub fn prepare(
    source: &Source,
    submitter: &Submitter,
    progress: &mut dyn FnMut(&str),
) -> Result<Bundle, Error> {
    let plan = Plan::read(source, submitter)?;
    let cache = Cache::open(submitter)?;
    let key = plan.key(submitter);
    if let Some(bundle) = cache.current(&key, &plan) {
        return Ok(bundle);
    }
    let _lock = cache.lock(progress)?;
    if let Some(bundle) = cache.current(&key, &plan) {
        return Ok(bundle);
    }
    let built = build::build(&plan, &key, &cache, submitter, progress);
    cache.prune();
    built
}

/// Reads the source and looks for the tools, but runs and downloads nothing. Returns the bundle's
/// summary if the cache has it.
pub fn check(source: &Source, submitter: &Submitter) -> Result<Option<String>, Error> {
    let plan = Plan::read(source, submitter)?;
    if let Some(bundle) = Cache::open(submitter)?.current(&plan.key(submitter), &plan) {
        return Ok(Some(bundle.summary));
    }
    plan.tools().try_for_each(|tool| tool.find(submitter).map(drop))?;
    Ok(None)
}
