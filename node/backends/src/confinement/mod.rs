//! What a task is kept from: by Landlock where the kernel can, and by seccomp for the rest.

mod files;
mod sockets;
mod syscalls;

use std::ffi::OsString;
use std::io;

use serde::{Deserialize, Serialize};

pub(crate) use self::files::around;
use crate::profile::Profile;
use crate::scratch::SlotDir;
use crate::{Settings, account};

/// The first Landlock ABI that lets a file be moved to another directory (Linux 5.19).
const ABI_MOVES: u8 = 2;
/// The first that governs truncation (Linux 6.2).
const ABI_TRUNCATION: u8 = 3;
/// The first that keeps signals and abstract sockets within a sandbox (Linux 6.12).
const ABI_SCOPES: u8 = 6;

/// The confinement that is in force on this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// 0 without Landlock.
    landlock_abi: u8,
    seccomp: bool,
    /// Whether a helper can make connections for its tasks.
    brokers_sockets: bool,
    /// Whether tasks run as another user than the node.
    separate_user: bool,
}

impl std::fmt::Display for Confinement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let means = [
            self.has_file_rules().then(|| format!("Landlock {}", self.landlock_abi)),
            self.seccomp.then(|| "a seccomp filter".into()),
            self.separate_user.then(|| "a user for tasks alone".into()),
        ];
        match means.into_iter().flatten().collect::<Vec<String>>() {
            means if means.is_empty() => f.write_str("none"),
            means => f.write_str(&means.join(", ")),
        }
    }
}

impl Confinement {
    /// Asks the kernel what it can enforce.
    pub fn probe(settings: &Settings) -> Self {
        let seccomp = syscalls::can_filter();
        Self {
            landlock_abi: files::landlock_abi().min(settings.max_landlock_abi.unwrap_or(u8::MAX)),
            seccomp,
            brokers_sockets: seccomp && sockets::can_broker(),
            separate_user: account::is_root(),
        }
    }

    /// Whether tasks are kept out of the node's directory, by file rules or by a separate user.
    pub fn meets_minimum(&self) -> bool {
        self.has_file_rules() || self.separate_user
    }

    /// Whether this machine can enforce what was probed on another. Landlock would do less and
    /// say nothing; a filter that cannot be loaded fails by itself.
    pub(crate) fn is_in_force_here(&self) -> bool {
        files::landlock_abi() >= self.landlock_abi.min(ABI_SCOPES)
    }

    pub(crate) fn has_file_rules(&self) -> bool {
        self.landlock_abi > 0
    }

    /// What a better kernel would close, a sentence for each.
    pub fn gaps(&self) -> Vec<String> {
        let Self { landlock_abi: abi, seccomp, brokers_sockets, separate_user } = *self;
        let gaps = [
            (
                abi == 0 && !separate_user,
                "tasks can read and change all that the node can, its keys and other jobs' files \
                 included: this takes Landlock (Linux 5.13), or starting the node as root so that \
                 tasks get a user of their own",
            ),
            (
                abi == 0 && separate_user,
                "tasks can read and change all that their user can, other jobs' files and memory \
                 included: this takes Landlock (Linux 5.13)",
            ),
            (
                abi < ABI_SCOPES && !separate_user,
                "a task that sets out to can signal other jobs, the node, and its user's other \
                 processes: this takes Landlock 6 (Linux 6.12)",
            ),
            (
                abi < ABI_SCOPES && separate_user,
                "a task can signal other jobs: this takes Landlock 6 (Linux 6.12)",
            ),
            (
                !seccomp,
                "every task can use the network and the host's Unix sockets: this takes seccomp \
                 filters, on x86_64, aarch64 or riscv64",
            ),
            (
                !seccomp && (1..ABI_TRUNCATION).contains(&abi),
                "tasks can truncate their user's files: this takes Landlock 3 (Linux 6.2)",
            ),
            (
                seccomp && !brokers_sockets,
                "to keep them from the host's Unix sockets, tasks cannot have named ones of their \
                 own: this takes Linux 5.6, and leave to use pidfd_getfd on a child",
            ),
            (
                (1..ABI_MOVES).contains(&abi),
                "tasks must copy a file to move it between directories, as `mv` does: renaming \
                 takes Landlock 2 (Linux 5.19)",
            ),
        ];
        gaps.into_iter().filter(|(open, _)| *open).map(|(_, gap)| gap.to_owned()).collect()
    }
}

/// All that decides how a helper confines itself. Tasks share a helper only if theirs are equal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub confinement: Confinement,
    pub readable: Vec<OsString>,
    pub writable: Vec<OsString>,
    /// Out of reach even where they lie under the above. Free of symbolic links.
    pub hidden: Vec<OsString>,
    /// The device files of the task's GPUs.
    pub devices: Vec<OsString>,
    pub network: bool,
    /// The processes of the node, and their groups, negated, as `kill` takes them.
    pub shielded: Vec<i32>,
    pub profile: Profile,
}

impl Policy {
    /// How many threads a process has once it is confined: its own, and perhaps the broker.
    pub(crate) fn threads(&self) -> u32 {
        1 + u32::from(self.confinement.brokers_sockets)
    }

    /// Confines the calling process, which must have one thread, and all that it will start.
    pub(crate) fn enforce(&self, slot: &SlotDir) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        if self.confinement.landlock_abi > 0 {
            files::restrict(self, slot).map_err(io::Error::other)?;
        }
        if self.confinement.brokers_sockets {
            sockets::filter_and_broker(self, slot)?;
        } else if self.confinement.seccomp {
            seccompiler::apply_filter(&syscalls::filter(self)?).map_err(io::Error::other)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(landlock_abi: u8, separate_user: bool) -> Confinement {
        Confinement { landlock_abi, seccomp: true, brokers_sockets: true, separate_user }
    }

    #[test]
    fn the_minimum_is_file_rules_or_a_separate_user() {
        assert!(with(1, false).meets_minimum());
        assert!(with(0, true).meets_minimum());
        assert!(!with(0, false).meets_minimum());
    }

    #[test]
    fn gaps_close_as_the_kernel_gets_newer() {
        assert_eq!([0, 1, 2, 5, 6].map(|abi| with(abi, false).gaps().len()), [2, 2, 1, 1, 0]);
        assert!(with(0, false).gaps()[0].contains("its keys"));
        assert!(!with(0, true).gaps()[0].contains("its keys"));
    }
}
