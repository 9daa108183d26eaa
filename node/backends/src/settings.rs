//! What the operator decides about tasks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use smartgrid_datastore::NodeDir;
use smartgrid_proto::{SiteName, Size, Span};

use crate::account::Account;
use crate::{Gpu, GuestNetworks, Profiles};

/// How a site runs tasks on its own machine.
///
/// A change applies to the tasks launched after it, except that a runner keeps the `scratch` and
/// `user` that it started with.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The node's directory, which tasks cannot read.
    pub dir: NodeDir,
    /// The name that tasks see.
    pub site: SiteName,
    /// A directory for this node alone. The runner makes it, and removes it when it ends.
    pub scratch: PathBuf,
    /// Who tasks run as when the node is started as root: a name or a number.
    pub user: String,
    /// What tasks may read besides the system's directories.
    pub readable: Vec<PathBuf>,
    /// What tasks may read and write besides their own directories.
    pub writable: Vec<PathBuf>,
    /// What guests with the network may reach besides public addresses.
    pub guest_networks: GuestNetworks,
    /// The GPUs that a slot's indices refer to.
    pub gpus: Vec<Gpu>,
    /// How long a task that is being stopped has between TERM and KILL.
    pub kill_grace: Span,
    /// The most processes and threads that one task may have.
    pub max_processes: u32,
    /// The most that one task's logs and outputs may hold together.
    pub max_output: Size,
    /// The memory for all tasks, which is the limit of one that sets none aside.
    pub memory: Size,
    /// Acts as if the kernel had no later Landlock than this; 0 turns Landlock off.
    pub max_landlock_abi: Option<u8>,
    /// Further directories that tasks must not reach, whatever else they may read.
    pub hidden: Vec<PathBuf>,
    /// How tasks with an image, and parallel ones, are launched.
    pub profiles: Profiles,
    /// Set inside a batch job.
    pub allocation: Option<Allocation>,
}

impl Settings {
    /// Scratch, and the container runtime's home: whoever can write there steers others' tasks.
    pub fn own_directories(&self) -> Vec<PathBuf> {
        let home =
            || self.profiles.containers.as_ref()?.home(self, &Account::for_tasks(&self.user).ok()?);
        [self.scratch.clone()].into_iter().chain(home()).collect()
    }
}

/// What a pilot adds to the settings, inside a batch job.
#[derive(Debug, Clone)]
pub struct Allocation {
    /// How many machines the job has. With several, scratch is on the shared file system.
    pub machines: u32,
    /// The job's environment after the operator's prologue, by which a launcher finds them.
    pub environment: BTreeMap<String, String>,
    /// This program, where every machine can run it.
    pub program: PathBuf,
}
