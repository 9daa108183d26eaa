//! A runtime as it is called on this machine, and the containers that it keeps for a runner.

use std::fs::{self, DirBuilder};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};

use nix::unistd::{self, Pid, Uid, User};
use serde::{Deserialize, Serialize};

use smartgrid_proto::message::Terminal;

use super::{Containers, Runtime};
use crate::account::{self, Account};
use crate::confinement::{Gateway, Policy, container};
use crate::profile::tool::Tool;
use crate::profile::{ProfileFault, host};
use crate::scratch::SlotDir;
use crate::{Settings, processes};

const PREFIX: &str = "smartgrid-";
const NOTHING_TO_JOIN: &str = "could not find any running process";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Engine {
    pub(super) runtime: Runtime,
    pub(super) tool: Tool,
}

impl Engine {
    pub(crate) fn find(
        containers: &Containers,
        settings: &Settings,
        account: &Account,
    ) -> Result<Self, ProfileFault> {
        let mut environment = host::for_runtime(settings.allocation.as_ref());
        if account::is_root() {
            let home = claim(&home_of(account, &settings.scratch), account)?;
            environment.retain(|name, _| !name.starts_with("XDG_"));
            environment.insert("HOME".into(), home);
        }
        let (runtime, mut words) = (containers.runtime, containers.command.clone());
        if words.is_empty() {
            words.push(runtime.to_string());
        }
        match runtime {
            // Systemd would move the container out of its helper's cgroup.
            Runtime::Podman => words.push("--cgroup-manager=cgroupfs".into()),
            Runtime::Apptainer => words.push("--silent".into()),
            Runtime::Docker => {}
        }
        Ok(Self { runtime, tool: Tool::find(&words, environment)? })
    }

    /// Apptainer's containers are nothing but their processes.
    fn keeps_containers(&self) -> bool {
        self.runtime != Runtime::Apptainer
    }

    /// Docker's containers are its engine's children.
    pub(crate) fn starts_descendants(&self) -> bool {
        self.runtime != Runtime::Docker
    }

    /// The runtime's arguments that go before a further command in a running container.
    pub(in crate::profile) fn exec_words(
        &self,
        name: &str,
        terminal: Option<&Terminal>,
    ) -> Result<Vec<String>, String> {
        if !self.keeps_containers() {
            return Err("Apptainer cannot start a second command in its container".into());
        }
        let mut words = self.tool.options.clone();
        words.extend(["exec".into(), "--interactive".into()]);
        words.extend(
            terminal.into_iter().flat_map(|it| ["--tty".into(), format!("--env=TERM={}", it.kind)]),
        );
        words.push(name.into());
        Ok(words)
    }

    /// Makes the network that the containers of this slot join. Only Podman can.
    pub(in crate::profile) fn open_network(
        &self,
        policy: &Policy,
        slot: &SlotDir,
    ) -> io::Result<Gateway> {
        let mut member = self.tool.start(&["unshare", "/bin/sh", "-c", "echo $$; read -r _"])?;
        let said = member.stdout.take().and_then(|it| BufReader::new(it).lines().next());
        let id = said.transpose()?.and_then(|line| line.parse().ok()).map(Pid::from_raw);
        let id = id.ok_or_else(|| io::Error::other("`podman unshare` fails"));
        let gateway = id.and_then(|id| container::open(policy, id, &slot.network()));
        // This closes its standard input.
        member.wait().and(gateway)
    }

    /// Kills and removes a container, if it exists. A failure is left for a sweep.
    pub(super) fn remove(&self, name: &str) {
        if self.keeps_containers() {
            let at_once = (self.runtime == Runtime::Podman).then_some("--time=0");
            let words = ["rm", "--force", "--volumes"].into_iter().chain(at_once).chain([name]);
            let words: Vec<&str> = words.collect();
            // Podman's first try fails if it finds only then that the container has died.
            _ = self.tool.ask(&words).or_else(|_| self.tool.ask(&words));
        }
    }

    /// Removes the containers in this scratch whose helpers have died.
    ///
    /// Rootless Podman's first call leaves a process that holds the namespaces of all the user's
    /// containers. A new helper sweeps before it adopts orphans, so that this falls to the
    /// runner and does not end with a task.
    pub(crate) fn sweep(&self, scratch: &Path) {
        if self.keeps_containers() {
            let filter = format!("--filter=label={}", label(scratch));
            let list = || self.tool.ask(&["ps", "--all", &filter, "--format={{.Names}}"]);
            let names = list().or_else(|fault| self.recover(fault).and_then(|_| list()));
            let is_stray = |name: &&str| helper_of(name).is_some_and(processes::has_ended);
            names.unwrap_or_default().lines().filter(is_stray).for_each(|name| self.remove(name));
        }
    }

    /// Once that process has been killed along with every container, Podman refuses all calls
    /// but this one. It stops the user's containers, of which it has just found none alive.
    fn recover(&self, fault: ProfileFault) -> Result<String, ProfileFault> {
        match fault {
            ProfileFault::Failed { says, .. } if says.contains(NOTHING_TO_JOIN) => {
                self.tool.ask(&["system", "migrate"])
            }
            fault => Err(fault),
        }
    }
}

/// What marks the containers of the runners that have had this scratch.
pub(super) fn label(scratch: &Path) -> String {
    let hash = smartgrid_proto::Hash::of(scratch.as_os_str().as_encoded_bytes());
    format!("smartgrid.scratch={hash}")
}

/// A name for a new container of the calling helper.
pub(super) fn new_name() -> io::Result<String> {
    let random = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{PREFIX}{}-{random:08x}", unistd::getpid()))
}

fn helper_of(name: &str) -> Option<Pid> {
    name.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok().map(Pid::from_raw)
}

/// Where the runtime keeps its settings and images when tasks have a user of their own: in that
/// user's home or, as `nobody` has none, beside scratch.
pub(super) fn home_of(account: &Account, scratch: &Path) -> PathBuf {
    let listed = User::from_uid(Uid::from_raw(account.uid)).ok().flatten().map(|user| user.dir);
    listed.filter(|home| belongs_to(home, account)).unwrap_or_else(|| {
        let mut name = scratch.components().as_path().as_os_str().to_owned();
        name.push("-containers");
        name.into()
    })
}

fn belongs_to(directory: &Path, account: &Account) -> bool {
    let found = fs::symlink_metadata(directory);
    found.is_ok_and(|it| it.is_dir() && it.uid() == account.uid && it.mode() & 0o002 == 0)
}

/// Makes the home if need be.
fn claim(home: &Path, account: &Account) -> Result<String, ProfileFault> {
    let claim = || {
        match DirBuilder::new().mode(0o700).create(home) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => made.and_then(|()| lchown(home, Some(account.uid), Some(account.gid)))?,
        }
        if !belongs_to(home, account) {
            return Err(io::Error::other("it is not a directory of the tasks' user alone"));
        }
        host::word(home)
    };
    claim().map_err(|cause| ProfileFault::Home { path: home.display().to_string(), cause })
}
