//! A pilot's own directory on its machine, which holds its runner's socket, its files and scratch.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use smartgrid_datastore::NodeDir;

use crate::{removal, stop_runner};

/// Waits for the pilot's end. A runner whose directory goes stops its tasks, and then itself.
const WATCH: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf "$0/node"; sleep 2; rm -rf "$0""#;

pub(super) struct PilotDirectory {
    path: PathBuf,
    pub dir: NodeDir,
    /// Some batch systems end a job by killing its process group, which the runner is not in.
    cleaner: Child,
}

impl PilotDirectory {
    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        let blame = |error| io::Error::other(format!("cannot make {}: {error}", path.display()));
        path.parent().map(std::fs::create_dir_all).transpose().map_err(blame)?;
        for directory in [&path, &path.join("node")] {
            DirBuilder::new().mode(0o700).create(directory).map_err(blame)?;
        }
        let mut cleaner = Command::new("/bin/sh");
        cleaner.args(["-c", WATCH]).arg(&path).process_group(0).current_dir("/");
        let cleaner =
            cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { dir: NodeDir::new(&path.join("node"))?, path, cleaner })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for PilotDirectory {
    fn drop(&mut self) {
        _ = stop_runner(&self.dir);
        _ = removal::remove(&self.path);
        _ = self.cleaner.kill();
        _ = self.cleaner.wait();
    }
}
