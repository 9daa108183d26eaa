//! What the DRM drives: the local runner, its confinement and limits, and hardware detection.
//!
//! Three kinds of process take part. In the daemon, [`Local`] moves files between the file store
//! and scratch, and sends orders. The *runner* outlives the daemon and holds each attempt until
//! it is told to forget it. It forks a *helper* for each slot and job, which confines itself once
//! and then spawns task after task in directories that it empties and reuses. Where there are
//! cgroups, a *sweeper* waits for the runner to end, and removes them.
//!
//! A task with an image or with several processes has another launch profile than that plain one:
//! its helper starts a container's runtime or an MPI launcher in its place.
//!
//! This crate shares out no resources and queues nothing: it starts what it is given, at once.

mod account;
mod backend;
mod batch;
mod confinement;
mod error;
mod hardware;
mod health;
mod heap;
mod helper;
mod leftovers;
mod limits;
mod link;
mod listing;
mod local;
mod processes;
mod profile;
mod protocol;
mod removal;
mod runner;
mod scratch;
mod settings;
mod shared;
mod software;
mod sys;

pub use backend::Backend;
pub use batch::{Batch, BatchSettings, PILOT, Queue, end_former_allocations, serve_as_pilot};
pub use confinement::{Confinement, Gap, GuestNetworks};
pub use error::Error;
pub use hardware::{Gpu, Hardware};
pub use health::{Fault, check_without_node};
pub use heap::{keep_heap_small, return_free_memory};
pub use limits::Enforcement;
pub use local::{Event, Local, Visitor};
pub use profile::{Containers, Launcher, Mpi, ProfileFault, Profiles, Runtime};
pub use runner::{has_runner, play_part_if_asked, stop_runner};
pub use settings::{Allocation, Settings};
pub use shared::Retention;
pub use software::Software;
