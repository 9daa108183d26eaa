//! Data and software: what is laid out once at a site, and shared read-only by its tasks.
//!
//! ```text
//! shared/             in scratch, or in a cluster's spool
//!   KEY -> NAME       made last, so that what it leads to is whole
//!   KEY.lock          held by whoever makes it; says why an install has just failed
//!   NAME/files/       the data, or the prefix of the software
//!   NAME/record       its size and variables; locked by its users, and dated by its last use
//!   NAME/jobs/JOB     an empty file for each job that has used it, and has not been deleted
//! ```
//!
//! Each try has a name of its own. So an installer that outlives its daemon harms no later one, and
//! a file system without locks costs only repeated work.

mod cache;
mod mount_points;
mod pruning;
mod shares;
mod variables;
mod wants;

pub(crate) use self::cache::{Cache, Failure, Lease};
pub(crate) use self::mount_points::MountPoints;
pub(crate) use self::pruning::Purge;
pub use self::pruning::Retention;
pub(crate) use self::shares::{Holds, Item, Shares};
pub(crate) use self::variables::{Variables, read_variables};
pub(crate) use self::wants::{Key, Source, Want, split};

/// The name of the directory.
pub(crate) const DIRECTORY: &str = "shared";
