//! Keeping a container up for the processes that outlive its task's first one.
//!
//! The kernel kills all of a container when its program ends. So a shell's task runs under a small
//! script, which waits for the others and exits with the task's code. Other tasks do not, as their
//! image may have no shell. The script and the helper talk through two files in the task's `TMPDIR`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

use super::view::View;
use super::{Layer, mounts};
use crate::helper::program;
use crate::profile::host::word;
use crate::protocol::Command;
use crate::scratch::SlotDir;

const SHELLS: [&str; 8] = ["sh", "ash", "bash", "dash", "ksh", "zsh", "csh", "tcsh"];

/// The file that says that the script waits. The helper answers with one that ends in `.stop`.
const WAITING: &str = ".smartgrid-waiting";

/// `kill -0 -1` succeeds while there is another process. The script's own messages are dropped, and
/// it outlasts a TERM so that the task has its grace.
const SCRIPT: &str = r#"trap : TERM; exec 9>&2 2>/dev/null; (exec "$@" 2>&9 9>&-); code=$?; while kill -0 -1 && [ ! -e "$0.stop" ] && true >"$0"; do sleep 0.101; done; [ ! -e "$0" ] || rm "$0"; exit $code"#;

/// The command line of the script's own pause.
const PAUSE: &[u8] = b"sleep\x000.101\0";

/// The helper's side of the script.
pub(crate) struct Wrapper {
    /// The name of its container.
    pub container: String,
    pub layer: Option<Layer>,
    waiting: PathBuf,
}

impl Wrapper {
    pub(super) fn new(View { name, layer, slot, .. }: &View<'_>) -> Self {
        Self { container: name.clone(), layer: layer.clone(), waiting: slot.tmp().join(WAITING) }
    }

    /// Whether the task's first process has ended, and others have not.
    pub(crate) fn is_waiting(&self) -> bool {
        self.waiting.symlink_metadata().is_ok()
    }

    /// Whether a descendant of the helper is the task's, and not the runtime's or the script's.
    pub(crate) fn is_waiting_for(&self, process: Pid) -> bool {
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/pid")).ok();
        let line = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let is_init = status.lines().any(|it| it.starts_with("NSpid:") && it.ends_with("\t1"));
        namespace(&process.to_string()).is_some_and(|its| Some(its) != namespace("self"))
            && !is_init
            && line != PAUSE
            && !line.split(|byte| *byte == 0).any(|word| word == SCRIPT.as_bytes())
    }

    /// Has the script exit, which ends the container.
    pub(crate) fn stop_waiting(&self) {
        // Whatever else the task has put there, this follows no link.
        _ = File::create_new(self.waiting.with_file_name(format!("{WAITING}.stop")));
    }
}

/// The words that go before a task's program: none, unless that is a shell or an input for one.
pub(super) fn words(slot: &SlotDir, task: &Command) -> io::Result<Vec<String>> {
    let input = Some(Path::new(&task.executable)).filter(|it| it.is_relative());
    let line = input.and_then(|input| program::interpreter_line(&slot.work().join(input)));
    let runs_a_shell = match &line {
        Some(line) => is_a_shell(line.split_whitespace()),
        None => {
            is_a_shell([&task.executable].into_iter().chain(&task.arguments).map(String::as_str))
        }
    };
    let waiting = word(&mounts::seen(task).tmp().join(WAITING))?;
    Ok(if runs_a_shell {
        vec!["/bin/sh".into(), "-c".into(), SCRIPT.into(), waiting]
    } else {
        Vec::new()
    })
}

/// Whether a command starts a shell, directly or through `env`.
fn is_a_shell<'a>(words: impl Iterator<Item = &'a str>) -> bool {
    let mut names = words.filter(|word| !word.contains('=')).filter_map(|it| it.rsplit('/').next());
    names.find(|name| !matches!(*name, "env" | "-S")).is_some_and(|name| SHELLS.contains(&name))
}
