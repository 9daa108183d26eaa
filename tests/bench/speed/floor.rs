//! The floor: a command that does nothing but `posix_spawn` the tasks.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::SLOTS;
use crate::measure::seconds;

pub(crate) struct Floor(PathBuf);

impl Floor {
    pub(crate) fn build() -> Self {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/bench/speed/floor.c");
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("floor");
        let built = Command::new("cc").args(["-O2", source, "-o"]).arg(&program).status();
        assert!(built.expect("the floor needs a C compiler").success());
        Self(program)
    }

    /// The seconds from the command's start to its exit.
    pub(crate) fn run(&self, tasks: u32) -> f64 {
        let mut command = Command::new(&self.0);
        command.args([tasks, SLOTS].map(|number| number.to_string())).env_clear();
        seconds(|| assert!(command.status().unwrap().success()))
    }
}
