//! The launch profiles beside the plain one: containers and MPI.
//!
//! The daemon turns the operator's [`Profiles`] and a task's needs into a [`Profile`], which is
//! part of a helper's policy. The helper then starts a runtime or a launcher in the task's place,
//! and watches it as it would any task.

mod container;
mod host;
mod mpi;
mod tool;
mod visits;

use std::io;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use smartgrid_proto::{Ending, Needs, RelPath};

use self::container::{Container, Wrapper};
pub use self::container::{Containers, Runtime};
pub(crate) use self::container::{Engine, Layer, Puller};
pub use self::mpi::{Launcher, Mpi};
use self::mpi::{Parallel, Ranks};
pub(crate) use self::visits::{PortAccess, enter_network, exec_command, port_access};
use crate::account::Account;
use crate::confinement::{Gateway, Network, Policy, trial};
use crate::processes::{self, Member};
use crate::protocol::{Command, Exit};
use crate::scratch::SlotDir;
use crate::{Confinement, Settings};

/// How a site launches tasks with an image, and parallel ones.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Profiles {
    /// `None` at a site that runs no containers.
    pub containers: Option<Containers>,
    /// `None` at a site that runs no parallel tasks.
    pub mpi: Option<Mpi>,
}

impl Profiles {
    /// Whether containers with the network are behind the gateway, as guests' plain tasks are.
    pub fn has_gateway(&self, confinement: Confinement) -> bool {
        let is_podman = self.containers.as_ref().is_some_and(|it| it.runtime == Runtime::Podman);
        is_podman && confinement.can_link_gateway()
    }
}

/// Why a container's runtime or an MPI launcher cannot be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum ProfileFault {
    #[error("the site has not enabled [{0}]")]
    Disabled(&'static str),
    #[error("the site does not allow the image {0}")]
    Forbidden(smartgrid_proto::Image),
    #[error("there is no program {program} (PATH is {path})")]
    Missing { program: String, path: String },
    #[error("{program} fails: {says}")]
    Failed { program: String, says: String },
    #[error("cannot keep images in {path}: {cause}")]
    Home { path: String, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<ProfileFault> for Ending {
    fn from(fault: ProfileFault) -> Self {
        Self::StartFault(fault.to_string())
    }
}

/// How one helper launches its tasks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Profile {
    Plain,
    Container(Box<Container>),
    Parallel(Box<Parallel>),
}

impl Profile {
    /// Looks programs up, so it belongs on the machine that runs the task.
    pub(crate) fn choose(
        needs: &Needs,
        settings: &Settings,
        account: &Account,
    ) -> Result<Self, ProfileFault> {
        let Profiles { containers, mpi } = &settings.profiles;
        Ok(if let Some(image) = &needs.image {
            let containers = containers.as_ref().ok_or(ProfileFault::Disabled("containers"))?;
            Self::Container(Container::new(containers, image, settings, account)?.into())
        } else if let Some(processes) = needs.processes {
            let mpi = mpi.as_ref().ok_or(ProfileFault::Disabled("mpi"))?;
            Self::Parallel(Parallel::new(mpi, processes, needs.cores, settings)?.into())
        } else {
            Self::Plain
        })
    }

    /// Whether the helper confines itself. If not, a runtime or each rank's shim confines the
    /// task, and nothing of the job's may steer what the helper starts.
    pub(crate) fn confines_helper(&self) -> bool {
        match self {
            Self::Plain => true,
            Self::Container(_) => false,
            Self::Parallel(parallel) => !parallel.spans_machines(),
        }
    }

    /// Whether the task's processes descend from its helper.
    pub(crate) fn is_in_sight(&self) -> bool {
        self.engine().map_or(self.confines_helper(), Engine::starts_descendants)
    }

    pub(crate) fn engine(&self) -> Option<&Engine> {
        match self {
            Self::Container(container) => Some(&container.engine),
            _ => None,
        }
    }
}

/// What a helper starts for a task. That decides which processes count as left over, and when.
pub(crate) enum FirstProcess {
    Task,
    /// A container's runtime.
    Runtime(Wrapper),
    /// An MPI launcher.
    Launcher(Ranks),
}

impl FirstProcess {
    /// What its container writes over its image, if it may.
    pub(crate) fn layer(&self) -> Option<&Layer> {
        match self {
            Self::Runtime(wrapper) => wrapper.layer.as_ref(),
            _ => None,
        }
    }

    /// The task's processes that have outlived its program, if that has ended and left any.
    /// `running` is the first process, unless it has ended.
    pub(crate) fn leftovers(&self, running: Option<Pid>) -> Option<Vec<Member>> {
        let tree = || processes::tree().into_iter();
        match (self, running) {
            (Self::Runtime(wrapper), _) if wrapper.is_waiting() => {
                Some(tree().filter(|it| wrapper.is_waiting_for(it.pid)).collect())
            }
            (Self::Launcher(ranks), Some(launcher)) if ranks.have_ended() => {
                let mut its_own = processes::descendants(&[launcher]);
                its_own.push(launcher);
                let others = Vec::from_iter(tree().filter(|it| !its_own.contains(&it.pid)));
                (!others.is_empty()).then_some(others)
            }
            (Self::Task | Self::Launcher(_), None) => Some(tree().collect()),
            _ => None,
        }
    }

    /// Ends those, so that a runtime or a launcher goes on to exit with the task's code.
    pub(crate) fn kill(&self, leftovers: &[Member]) {
        match self {
            Self::Runtime(wrapper) => wrapper.stop_waiting(),
            _ => leftovers.iter().for_each(|it| processes::send(it.pid, Signal::SIGKILL)),
        }
    }
}

/// Makes the network that a helper's containers join, if they are to be behind a gateway.
pub(crate) fn open_network(policy: &Policy, slot: &SlotDir) -> io::Result<Option<Gateway>> {
    let engine = policy.profile.engine().filter(|_| matches!(policy.network, Network::Public(_)));
    engine.map(|engine| engine.open_network(policy, slot)).transpose()
}

/// Has `run` see a task through, or whatever its policy starts in the task's place.
pub(crate) fn launch(
    policy: &Policy,
    slot: &SlotDir,
    task: &Command,
    outputs: &[RelPath],
    run: impl FnOnce(&Command, &FirstProcess) -> io::Result<Exit>,
) -> io::Result<Exit> {
    match &policy.profile {
        Profile::Plain => run(task, &FirstProcess::Task),
        Profile::Container(container) => container.launch(policy, slot, task, run),
        Profile::Parallel(parallel) => parallel.launch(policy, slot, task, outputs, run),
    }
}

/// If this process was started as a rank's shim or for a trial, plays that part and never returns.
pub(crate) fn play_part_if_asked() {
    let mut words = std::env::args_os().skip(1);
    let play = match words.next() {
        Some(part) if part == mpi::rank::PART => mpi::rank::play,
        Some(part) if part == trial::PART => trial::play,
        Some(part) if part == tool::TRIAL => tool::play_trial,
        _ => return,
    };
    std::process::exit(play(words.collect()).unwrap_or_else(|error| {
        eprintln!("{error}");
        126
    }));
}
