//! How one helper confines itself.

use std::ffi::OsString;
use std::io;

use rustix::thread::{self, UnshareFlags};
use serde::{Deserialize, Serialize};
use smartgrid_proto::Size;

use super::network::{self, Gateway, Network, Reach};
use super::{ABI_SCOPES, Confinement, files, namespaces, proxy, syscalls};
use crate::account::{self, Account};
use crate::profile::Profile;
use crate::scratch::SlotDir;
use crate::shared::Shares;

/// All that decides how a helper confines itself. Tasks share a helper only if theirs are equal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub confinement: Confinement,
    /// These three lists are free of symbolic links.
    pub readable: Vec<OsString>,
    pub writable: Vec<OsString>,
    /// Out of reach even where they lie under the above.
    pub hidden: Vec<OsString>,
    /// Each granted path that the operator has named through a link, and where it leads.
    pub aliases: Vec<(OsString, OsString)>,
    /// The device files of the task's GPUs.
    pub devices: Vec<OsString>,
    pub shares: Shares,
    pub network: Network,
    /// Whether the task's job was submitted at another site.
    pub is_guest: bool,
    /// Whether the task is held to its cores, at the lowest priority.
    pub yields: bool,
    /// The task's limit, which bounds its `/dev/shm`.
    pub memory: Size,
    pub account: Account,
    pub user_name: String,
    /// The processes of the node, and their groups, negated, as `kill` takes them.
    pub shielded: Vec<i32>,
    pub profile: Profile,
}

/// A confined helper's view of its slot.
pub(crate) struct Sandbox {
    pub slot: SlotDir,
    pub gateway: Option<Gateway>,
}

impl Policy {
    /// How many threads a process has once it is confined.
    pub(crate) fn threads(&self) -> u32 {
        1 + u32::from(self.confinement.has_proxy) + u32::from(self.has_gateway())
    }

    /// The namespaces that a helper must be forked into.
    pub(crate) fn namespaces(&self) -> UnshareFlags {
        if self.confinement.namespaces { namespaces::AT_FORK } else { UnshareFlags::empty() }
    }

    /// The host's loopback cannot be reached through a gateway, as the task's own hides it.
    pub(super) fn has_gateway(&self) -> bool {
        let is_wanted = matches!(&self.network, Network::Public(listed) if !listed.has_loopback());
        is_wanted && self.confinement.has_gateway
    }

    /// Whether the task has a network namespace.
    pub(crate) fn has_own_network(&self) -> bool {
        self.has_gateway() || (self.confinement.namespaces && self.network == Network::Loopback)
    }

    /// Whether the task is on the host's network, and the proxy keeps it from some of that.
    pub(crate) fn has_filtered_network(&self) -> bool {
        self.network != Network::Host && !self.has_own_network()
    }

    /// Whether the host's abstract Unix sockets are out of reach.
    pub(super) fn hides_abstract_sockets(&self) -> bool {
        self.has_own_network() || self.confinement.landlock_abi >= ABI_SCOPES
    }

    /// Whether the task has no `/tmp` that it may write in.
    pub(crate) fn closes_tmp(&self) -> bool {
        self.profile.confines_helper()
            && !self.confinement.namespaces
            && self.confinement.has_file_rules()
    }

    /// Whether the task's data is mounted in its directory. If not, it finds links to that.
    pub(crate) fn mounts_data(&self) -> bool {
        self.confinement.namespaces || self.profile.engine().is_some()
    }

    /// Whether the proxy stands in for read-only mounts. What the host mounts later in a `readable`
    /// directory, as autofs does, comes as it is.
    pub(super) fn guards_attributes(&self) -> bool {
        let is_needed = match self.confinement.namespaces {
            true => self.is_guest && !self.readable.is_empty(),
            // Shared data and software belong to the user of all tasks.
            false => self.is_guest || self.confinement.has_file_rules(),
        };
        is_needed && self.confinement.has_proxy
    }

    /// Confines the calling process, and all that it will start. It must have one thread, and have
    /// been forked into [`Self::namespaces`].
    pub(crate) fn enforce(&self, slot: &SlotDir) -> io::Result<Sandbox> {
        // Reads the host's settings, which the namespaces are about to hide.
        let reach = Reach::new(&self.network);
        let mut sandbox = Sandbox { slot: slot.clone(), gateway: None };
        if self.confinement.namespaces {
            sandbox.slot = namespaces::enter(self, slot, &reach)?;
        }
        if self.has_gateway() {
            sandbox.gateway = Some(network::enter_behind_gateway(reach.clone(), self.yields)?);
        } else if self.has_own_network() {
            network::enter()?;
        }
        account::drop_capabilities()?;
        thread::set_no_new_privs(true)?;
        std::env::set_current_dir(sandbox.slot.work())?;

        // The proxy opens what a task may not, so it starts before the file rules are in force.
        files::scope(self).map_err(io::Error::other)?;
        let proxy = self.confinement.has_proxy.then(|| proxy::start(self, &sandbox.slot, reach));
        files::restrict(self, &sandbox.slot).map_err(io::Error::other)?;
        match proxy {
            Some(proxy) => proxy?.serve(&syscalls::filter(self)?)?,
            None if self.confinement.seccomp => {
                seccompiler::apply_filter(&syscalls::filter(self)?).map_err(io::Error::other)?;
            }
            None => {}
        }
        Ok(sandbox)
    }
}
