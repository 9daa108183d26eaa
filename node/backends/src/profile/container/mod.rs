//! Tasks with an image.
//!
//! The runtime is the confinement: it needs namespaces and mounts, which Landlock forbids. So it
//! starts unconfined, with the operator's environment and in a directory that no task can write.
//! The job's words come only after the image, and its variables only as data.

mod apptainer;
mod engine;
mod layer;
mod mounts;
mod oci;
mod pull;
mod view;
mod wrapper;

use std::path::PathBuf;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use smartgrid_proto::{Ending, Image, Limit, Size, Stream};

pub(crate) use self::engine::Engine;
pub(crate) use self::layer::Layer;
pub(crate) use self::pull::Puller;
use self::view::View;
pub(crate) use self::wrapper::Wrapper;
use super::{FirstProcess, ProfileFault, tool};
use crate::account::Account;
use crate::confinement::Policy;
use crate::limits::Limits;
use crate::protocol::{Command, Exit, Log};
use crate::scratch::SlotDir;
use crate::{Settings, processes};

/// What a runtime may use beyond its task's limits, as the helper counts the two together.
const RUNTIME_MEMORY: u64 = 128 << 20;
const RUNTIME_THREADS: u32 = 128;

/// A program that runs containers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    /// Rootless Podman.
    Podman,
    /// Docker's client, and an engine that the tasks' user may use.
    Docker,
    /// Apptainer.
    Apptainer,
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
            Self::Apptainer => "apptainer",
        })
    }
}

/// What the operator decides about containers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Containers {
    /// What runs them.
    pub runtime: Runtime,
    /// The images that tasks may run in, as [`Image::matches`] reads them.
    pub images: Vec<String>,
    /// The runtime's program and its global options. If empty, its usual name.
    pub command: Vec<String>,
    /// Further options for each container.
    pub options: Vec<String>,
    /// Where Apptainer finds the image NAME as `NAME.sif`, instead of pulling it.
    pub sif_directory: Option<PathBuf>,
}

impl Containers {
    /// Sees whether the runtime answers the tasks' user on this machine. It starts no container.
    pub fn try_out(&self, settings: &Settings) -> Result<(), ProfileFault> {
        let engine = Engine::find(self, settings, &Account::for_tasks(&settings.user)?)?;
        let question = if self.runtime == Runtime::Apptainer { "version" } else { "info" };
        engine.tool.try_as(&settings.user, &[question]).map(drop)
    }

    /// The runtime's home, if it has one of its own. Whoever can write there steers the runtime.
    pub(crate) fn home(&self, settings: &Settings, account: &Account) -> Option<PathBuf> {
        crate::account::is_root().then(|| engine::home_of(account, &settings.scratch))
    }
}

/// The profile of tasks that run in one image.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Container {
    pub(super) engine: Engine,
    image: Image,
    options: Vec<String>,
    sif_directory: Option<PathBuf>,
}

impl Container {
    pub(super) fn new(
        containers: &Containers,
        image: &Image,
        settings: &Settings,
        account: &Account,
    ) -> Result<Self, ProfileFault> {
        if !containers.images.iter().any(|pattern| image.matches(pattern)) {
            return Err(ProfileFault::Forbidden(image.clone()));
        }
        Ok(Self {
            engine: Engine::find(containers, settings, account)?,
            image: image.clone(),
            options: containers.options.clone(),
            sif_directory: containers.sif_directory.clone(),
        })
    }

    pub(super) fn launch(
        &self,
        policy: &Policy,
        slot: &SlotDir,
        task: &Command,
        run: impl FnOnce(&Command, &FirstProcess) -> io::Result<Exit>,
    ) -> io::Result<Exit> {
        if let Some(name) = task.env.keys().find(|name| !view::is_portable(name)) {
            return Ok(Exit::bare(Ending::NotRunnable(format!(
                "a container cannot have the variable {name:?}; name it with letters, digits and _"
            ))));
        }
        if let Some(Err(ending)) = task.layout.as_ref().map(|it| mounts::prepare(slot, it)) {
            return Ok(Exit::bare(ending));
        }
        let view = View::new(&self.engine, policy, slot, task)?;
        let (arguments, variables) = match self.engine.runtime {
            Runtime::Apptainer => apptainer::invocation(self, &view)?,
            Runtime::Podman | Runtime::Docker => oci::invocation(self, &view)?,
        };
        let tool = &self.engine.tool;
        let mut env = tool.environment.clone();
        env.insert("TMPDIR".into(), super::host::word(&slot.private())?);
        env.extend(variables);

        let runtime = Command {
            executable: tool.program.clone(),
            arguments: [tool.options.clone(), arguments].concat(),
            env,
            limits: Limits {
                memory: Size(task.limits.memory.0.saturating_add(RUNTIME_MEMORY)),
                processes: task.limits.processes.saturating_add(RUNTIME_THREADS),
                ..task.limits
            },
            ..task.clone()
        };
        let exit = run(&runtime, &FirstProcess::Runtime(Wrapper::new(&view)));
        let exit = exit.map(|exit| Exit { ending: self.interpret(&exit, &view), ..exit });
        self.engine.remove(&view.name);
        processes::kill_descendants(drop);
        view.layer.iter().try_for_each(Layer::remove).and(exit)
    }

    /// The task's ending, given the runtime's.
    fn interpret(&self, exit: &Exit, view: &View<'_>) -> Ending {
        let limits = view.task.limits;
        match exit.ending {
            Ending::OverLimit(Limit::Memory(_)) => Ending::OverLimit(Limit::Memory(limits.memory)),
            Ending::OverLimit(Limit::Processes(_)) => {
                Ending::OverLimit(Limit::Processes(limits.processes))
            }
            Ending::Exited(code @ 1..) => {
                let errors = errors(exit, view);
                let says = &tool::last_words(&errors).unwrap_or_else(|| "it gave no reason".into());
                match self.engine.runtime {
                    Runtime::Apptainer => apptainer::interpret(self, code, says),
                    Runtime::Podman | Runtime::Docker => oci::interpret(self, view, code, says),
                }
            }
            ref ending => ending.clone(),
        }
    }

    /// The job's layout is at fault, so no other site would do better.
    fn misfit(&self, says: &str) -> Ending {
        Ending::NotRunnable(format!("its paths do not fit the image {}: {says}", self.image))
    }

    fn failed(&self, says: &str) -> Ending {
        let Self { engine, image, .. } = self;
        Ending::StartFault(format!("{} cannot start the image {image}: {says}", engine.runtime))
    }
}

fn missing(image: &Image, says: &str) -> Ending {
    Ending::NotFound(format!(
        "the image {image} is not at this site, and was not fetched; check its name, or ask the \
         site's operator to pull it ({says})"
    ))
}

/// The end of what the runtime and its task have written to standard error.
fn errors(exit: &Exit, view: &View<'_>) -> String {
    const TAIL: u64 = 4096;
    let stream = if view.task.merges_streams { Stream::Stdout } else { Stream::Stderr };
    let read = || {
        let mut log = fs::File::open(view.slot.log(stream))?;
        let start = log.metadata()?.len().saturating_sub(TAIL);
        io::Seek::seek(&mut log, io::SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut log, &mut bytes).map(|_| bytes)
    };
    match exit.log(stream) {
        Log::Inline(bytes) => String::from_utf8_lossy(bytes).into(),
        Log::InSlot => String::from_utf8_lossy(&read().unwrap_or_default()).into(),
    }
}
