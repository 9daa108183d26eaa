//! HyperQueue, through `hyperqueue_driver.py`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::SLOTS;

const DRIVER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/bench/speed/hyperqueue_driver.py");

/// Its server listens on every interface, so it gets a network of its own. All that is started
/// there ends with the driver.
const NAMESPACES: [&str; 7] =
    ["--map-root-user", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"];

pub(crate) struct HyperQueue {
    binary: PathBuf,
    driver: Child,
    directory: TempDir,
}

impl HyperQueue {
    /// Starts a server and one worker.
    pub(crate) fn start(binary: &Path) -> Self {
        assert!(binary.is_file(), "{} is not a file", binary.display());
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new("unshare");
        command.args(NAMESPACES).args(["python3", DRIVER, &SLOTS.to_string()]).arg(binary);
        command.current_dir(&directory).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self {
            binary: binary.into(),
            driver: command.spawn().expect("unshare is missing"),
            directory,
        }
    }

    /// The seconds from the start of `hq submit --wait` to its exit.
    fn submit(&mut self, arguments: &[&str]) -> f64 {
        let (mut answer, words) = (String::new(), [&["submit", "--wait"], arguments].concat());
        if writeln!(self.driver.stdin.as_ref().unwrap(), "{}", serde_json::json!(words)).is_ok() {
            BufReader::new(self.driver.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        }
        answer.trim().parse().expect("HyperQueue has failed")
    }

    pub(crate) fn version(&self) -> String {
        let printed = Command::new(&self.binary).arg("--version").output().unwrap().stdout;
        String::from_utf8_lossy(&printed).trim().into()
    }

    /// Its tasks share one directory, and their output is streamed, as its manual advises.
    pub(crate) fn sweep(&mut self, directory: &Path, tasks: u32, script: &str) -> f64 {
        let stream = tempfile::tempdir_in(&self.directory).unwrap();
        let (array, place) =
            (format!("--array=1-{tasks}"), format!("--cwd={}", directory.display()));
        self.submit(&[
            &array,
            &place,
            &format!("--stream={}", stream.path().display()),
            "sh",
            "-c",
            script,
        ])
    }

    pub(crate) fn one_job(&mut self) -> f64 {
        self.submit(&["--stdout=none", "--stderr=none", "/bin/true"])
    }
}

impl Drop for HyperQueue {
    fn drop(&mut self) {
        // Waiting closes the driver's input, which ends it.
        self.driver.wait().ok();
    }
}
