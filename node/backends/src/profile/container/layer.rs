//! What a container writes over its image, which counts as its task's scratch space.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Engine, Runtime};
use crate::limits::{Amount, Trees};
use crate::removal;
use crate::scratch::SlotDir;

/// Below this many bytes, it is not asked which disk a layer is on.
const TRIFLE: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) enum Layer {
    /// Apptainer's is a directory in the slot.
    Directory(PathBuf),
    /// The others' is in their store, which may be on another disk.
    Stored { engine: Box<Engine>, container: String, store: OnceCell<Option<PathBuf>> },
}

impl Layer {
    pub(super) fn new(engine: &Engine, container: &str, slot: &SlotDir) -> io::Result<Self> {
        if engine.runtime == Runtime::Apptainer {
            let directory = slot.private().join(container);
            return fs::create_dir(&directory).map(|()| Self::Directory(directory));
        }
        let (engine, container) = (engine.clone().into(), container.into());
        Ok(Self::Stored { engine, container, store: OnceCell::new() })
    }

    /// What it holds. A store tells only of bytes, and takes a while to.
    pub(crate) fn size(&self) -> Amount {
        let (engine, container, store) = match self {
            Self::Directory(path) => return Trees::count(std::slice::from_ref(path), &[]).total,
            Self::Stored { engine, container, store } => (engine, container, store),
        };
        let said =
            engine.tool.ask(&["container", "inspect", "--size", "--format={{.SizeRw}}", container]);
        let bytes = said.ok().and_then(|it| it.parse().ok()).unwrap_or(0);
        if bytes > TRIFLE {
            let format = match engine.runtime {
                Runtime::Docker => "--format={{.DockerRootDir}}",
                _ => "--format={{.Store.GraphRoot}}",
            };
            store.get_or_init(|| engine.tool.ask(&["info", format]).ok().map(PathBuf::from));
        }
        [bytes, 0]
    }

    /// A place on the disk that it fills, if that may not be the slot's.
    pub(crate) fn store(&self) -> Option<&Path> {
        match self {
            Self::Directory(_) => None,
            Self::Stored { store, .. } => store.get()?.as_deref(),
        }
    }

    /// A stored one goes with its container.
    pub(super) fn remove(&self) -> io::Result<()> {
        if let Self::Directory(path) = self { removal::remove(path) } else { Ok(()) }
    }
}
