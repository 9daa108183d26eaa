//! HyperQueue, through `hyperqueue_driver.py`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::SLOTS;

const WHEEL: &str = "hyperqueue==0.27.0";
const DRIVER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/bench/speed/hyperqueue_driver.py");

/// Its server listens on every interface, so it gets a network of its own. All that is started
/// there ends with the driver.
const NAMESPACES: [&str; 7] =
    ["--map-root-user", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"];

pub(crate) struct HyperQueue {
    driver: Child,
    _directory: TempDir,
}

impl HyperQueue {
    /// Starts a server and one worker: from this binary, or else from the PyPI build.
    pub(crate) fn start(binary: Option<&Path>) -> Self {
        let python = binary.map_or_else(install_wheel, |binary| {
            assert!(binary.is_file(), "{} is not a file", binary.display());
            "python3".into()
        });
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new("unshare");
        command.args(NAMESPACES).arg(python).args([DRIVER, &SLOTS.to_string()]).args(binary);
        command.current_dir(&directory).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { driver: command.spawn().expect("unshare is missing"), _directory: directory }
    }

    fn ask(&mut self, question: &str) -> String {
        let mut answer = String::new();
        if writeln!(self.driver.stdin.as_ref().unwrap(), "{question}").is_ok() {
            BufReader::new(self.driver.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        }
        assert!(!answer.is_empty(), "HyperQueue has failed; --no-hq goes without it");
        answer.trim().into()
    }

    /// Its version, and which build it is.
    pub(crate) fn build(&mut self) -> String {
        self.ask("build")
    }

    /// The seconds from the submission of a job of so many tasks to its end.
    pub(crate) fn run(&mut self, tasks: u32) -> f64 {
        self.ask(&tasks.to_string()).parse().unwrap()
    }

    /// What its server and its worker have resident, in MB.
    pub(crate) fn memory(&mut self) -> f64 {
        self.ask("memory").parse().unwrap()
    }
}

impl Drop for HyperQueue {
    fn drop(&mut self) {
        // Waiting closes the driver's input, which ends it.
        self.driver.wait().ok();
    }
}

/// Returns a Python that has it.
fn install_wheel() -> PathBuf {
    let place = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hyperqueue");
    let python = place.join("bin/python");
    let works = |command: &mut Command| command.status().is_ok_and(|status| status.success());
    let pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", WHEEL];
    let is_installed = works(Command::new("python3").args(["-m", "venv"]).arg(&place))
        && works(Command::new(&python).args(pip));
    assert!(is_installed, "{WHEEL} cannot be installed; give --hq PATH or --no-hq");
    python
}
