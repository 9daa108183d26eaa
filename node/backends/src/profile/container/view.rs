//! What a task is to see from inside its container, whichever runtime makes that.

use std::io;
use std::path::Path;

use super::mounts::{self, Mount};
use super::{Engine, Layer, Runtime, engine, wrapper};
use crate::confinement::Policy;
use crate::profile::host::{Variables, word};
use crate::protocol::Command;
use crate::scratch::SlotDir;
use crate::software::PATH;

pub(super) struct View<'a> {
    pub policy: &'a Policy,
    pub slot: &'a SlotDir,
    pub task: &'a Command,
    /// The container's.
    pub name: String,
    pub mounts: Vec<Mount>,
    /// Where the program starts, if not where its image says.
    pub workdir: Option<String>,
    pub variables: Variables,
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Whether those begin with the [`wrapper`]'s.
    pub is_wrapped: bool,
    /// A task with a layout may write anywhere in its image.
    pub layer: Option<Layer>,
}

impl<'a> View<'a> {
    pub(super) fn new(
        runtime: &Engine,
        policy: &'a Policy,
        slot: &'a SlotDir,
        task: &'a Command,
    ) -> io::Result<Self> {
        let mut variables = task.env.clone();
        // The image knows where its programs are. NVIDIA's hook takes its orders from the
        // container's variables, and runs outside it.
        variables.retain(|name, value| {
            !(name == "PATH" && value == PATH || name.starts_with("NVIDIA_"))
        });
        for (name, path) in mounts::seen(task).variables() {
            variables.entry(name.into()).or_insert(word(&path)?);
        }
        if runtime.runtime == Runtime::Podman {
            // The task appears as root, for whom `tar` gives files away, and there is nobody else.
            variables.entry("TAR_OPTIONS".into()).or_insert_with(|| "--no-same-owner".into());
        }
        let workdir = match &task.layout {
            Some(layout) => layout.workdir.as_ref().map(ToString::to_string),
            None => Some(word(&mounts::seen(task).work())?),
        };
        let is_input = task.layout.is_none()
            && !task.executable.contains('/')
            && slot
                .work()
                .join(&task.executable)
                .canonicalize()
                .is_ok_and(|it| it.starts_with(slot.work()) && it.is_file());
        let program = format!("{}{}", if is_input { "./" } else { "" }, task.executable);
        let mut words = wrapper::words(slot, task)?;
        let is_wrapped = !words.is_empty();
        words.extend([program].into_iter().chain(task.arguments.iter().cloned()));
        let (name, mounts) = (engine::new_name()?, mounts::of(policy, slot, task)?);
        let layer = task.layout.as_ref().map(|_| Layer::new(runtime, &name, slot)).transpose()?;
        Ok(Self { policy, slot, task, name, mounts, workdir, variables, words, is_wrapped, layer })
    }

    /// Its NVIDIA GPUs, as CUDA names them.
    pub(super) fn nvidia_gpus(&self) -> Vec<&str> {
        let names = self.task.env.get("CUDA_VISIBLE_DEVICES").map_or("", String::as_str);
        let has_driver = self.devices().any(|device| device.ends_with("nvidiactl"));
        names.split(',').filter(|name| has_driver && !name.is_empty()).collect()
    }

    /// The device files of its GPUs.
    pub(super) fn devices(&self) -> impl Iterator<Item = &Path> {
        self.policy.devices.iter().map(Path::new).filter(|device| device.exists())
    }
}

/// Whether every runtime takes this as no more than a variable's name.
pub(super) fn is_portable(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
