//! The world that a task finds, and what it is kept from.
//!
//! Namespaces give it its own files, processes and network, where the kernel allows them. Landlock
//! and seccomp lie beneath, and stand alone elsewhere. The proxy makes, on a task's behalf, the
//! system calls that only some arguments make safe.

mod files;
mod gaps;
mod namespaces;
mod network;
mod policy;
mod proxy;
mod syscalls;

use serde::{Deserialize, Serialize};

pub(crate) use self::files::around;
pub use self::gaps::Gap;
pub(crate) use self::namespaces::{ipc, trial};
pub use self::network::GuestNetworks;
pub(crate) use self::network::{Gateway, Network, container};
pub(crate) use self::policy::{Policy, Sandbox};
use crate::{Settings, account};

/// The first Landlock ABI that lets a file be moved to another directory (Linux 5.19).
const ABI_MOVES: u8 = 2;
/// The first that governs truncation (Linux 6.2).
const ABI_TRUNCATION: u8 = 3;
/// The first that keeps signals and abstract sockets within a sandbox (Linux 6.12).
const ABI_SCOPES: u8 = 6;
/// The first that governs the paths of Unix sockets, and the last that is used.
const ABI_SOCKETS: u8 = 9;

/// The confinement that is in force on this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// 0 without Landlock.
    landlock_abi: u8,
    seccomp: bool,
    /// Whether a helper can make system calls for its tasks.
    has_proxy: bool,
    /// Whether tasks run as another user than the node.
    separate_user: bool,
    namespaces: bool,
    /// Whether a network namespace can be linked to a gateway.
    has_gateway: bool,
}

impl std::fmt::Display for Confinement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let means = [
            self.namespaces.then(|| "namespaces".into()),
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
        Self::probe_for(&settings.user, settings.max_landlock_abi)
    }

    /// The same, given the two settings that bear on it.
    pub fn probe_for(user: &str, max_landlock_abi: Option<u8>) -> Self {
        let seccomp = syscalls::can_filter();
        let found = trial::outcome(user);
        Self {
            landlock_abi: files::landlock_abi().min(max_landlock_abi.unwrap_or(u8::MAX)),
            seccomp,
            has_proxy: seccomp && proxy::is_possible(),
            separate_user: account::is_root(),
            namespaces: found.is_ok(),
            has_gateway: found.as_ref().is_ok_and(|it| it.has_gateway),
        }
    }

    /// Whether tasks are kept out of the node's directory.
    pub fn meets_minimum(&self) -> bool {
        self.namespaces || self.has_file_rules() || self.separate_user
    }

    /// Whether tasks have their own files, processes and network.
    pub fn has_namespaces(&self) -> bool {
        self.namespaces
    }

    /// Whether a task with the network can be kept to some addresses.
    pub fn can_filter_network(&self) -> bool {
        self.has_gateway || self.has_proxy
    }

    /// Whether a network namespace can be linked to a gateway.
    pub(crate) fn can_link_gateway(&self) -> bool {
        self.has_gateway
    }

    /// For a task that a container's runtime confines, or that shares its machines' network with
    /// its launcher.
    pub(crate) fn without_namespaces(self) -> Self {
        Self { namespaces: false, has_gateway: false, ..self }
    }

    /// Whether this machine can enforce what was probed on another. Landlock would do less and
    /// say nothing; a filter that cannot be loaded fails by itself.
    pub(crate) fn is_in_force_here(&self) -> bool {
        files::landlock_abi() >= self.landlock_abi.min(ABI_SOCKETS)
    }

    pub(crate) fn has_file_rules(&self) -> bool {
        self.landlock_abi > 0
    }

    /// Whether a task's signals and `ptrace` end at its own processes.
    fn scopes_signals(&self) -> bool {
        self.namespaces || self.landlock_abi >= ABI_SCOPES
    }

    /// Whether a datagram cannot be sent to the host's Unix sockets. No `connect` need come first
    /// for the proxy to see.
    pub(crate) fn allows_datagrams(&self) -> bool {
        self.namespaces || self.landlock_abi >= ABI_SOCKETS
    }
}
