//! The runner's cgroups, which hold its helpers': making them, and seeing that they go.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd;

use super::grant::{self, Grant, Version};
use super::group::Group;
use crate::account::Account;
use crate::scratch::SlotId;
use crate::{processes, sys};

/// Belongs to the tasks' user, so that a runner that was root can still make cgroups in it.
#[derive(Debug, Clone)]
pub(crate) struct Branch {
    version: Version,
    memory: PathBuf,
    pids: PathBuf,
}

impl Branch {
    /// Named after the runner's lock, so whoever holds that knows an existing one to be stale.
    fn of(grant: &Grant, lock: &Metadata) -> Self {
        let name = format!("smartgrid-tasks-{}-{}", lock.dev(), lock.ino());
        let (memory, pids) = (grant.memory.join(&name), grant.pids.join(&name));
        Self { version: grant.version, memory, pids }
    }

    /// Makes it, if the node was granted cgroups. Call it before giving up root, and before
    /// becoming a subreaper.
    pub(crate) fn make(lock: &fs::File, account: &Account) -> io::Result<Option<Self>> {
        let ours = [unistd::getpid(), unistd::getppid()];
        let Ok(grant) = Grant::find(&ours) else { return Ok(None) };
        let branch = Self::of(&grant, &lock.metadata()?);
        grant.open(&ours)?;
        branch.remove();
        branch.remove_after_exit(lock.as_raw_fd())?;

        let give = |path: &Path| chown(path, Some(account.uid), Some(account.gid));
        for path in branch.paths() {
            fs::create_dir_all(path)?;
            give(path)?;
        }
        if branch.version == Version::V2 {
            // To move, a helper must be able to write to a cgroup above both its old and its new.
            let (top, runner) = (&branch.memory, branch.memory.join("runner"));
            give(&top.join("cgroup.procs"))?;
            grant::share_out(top)?;
            fs::create_dir(&runner)?;
            fs::write(runner.join("cgroup.procs"), "0")?;
        }
        Ok(Some(branch))
    }

    fn paths(&self) -> [&Path; 2] {
        [&self.memory, &self.pids]
    }

    /// Leaves a process behind to do it. The runner cannot: it may be killed, it may be inside,
    /// and it gives up the right. The sweeper takes no input, and holds the lock until it is done.
    fn remove_after_exit(&self, lock: RawFd) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        let kept = [reader.as_raw_fd(), lock];
        let sweep = || {
            _ = nix::sys::prctl::set_name(c"sg-sweeper");
            _ = nix::sys::prctl::set_dumpable(false);
            _ = (&reader).read(&mut [0]);
            self.remove();
        };
        // Forked twice, as a runner that ends waits for all its descendants.
        let between = sys::fork(&kept, || _ = sys::fork(&kept, sweep))?;
        nix::sys::wait::waitpid(between, None)?;
        // Closes when this process ends, and not before.
        std::mem::forget(writer);
        Ok(())
    }

    /// Kills whatever is still inside.
    fn remove(&self) {
        for _ in (0..2000).take_while(|_| self.paths().map(remove_tree) != [true; 2]) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub(crate) fn group(&self, slot: SlotId) -> Group {
        let [memory, pids] = self.paths().map(|path| slot.under(path).path().to_owned());
        Group { version: self.version, memory, pids }
    }

    /// Removes the cgroups of helpers that have gone. The kernel refuses while one is in use.
    pub(crate) fn prune(&self, is_wanted: impl Fn(SlotId) -> bool) {
        let slot = |path: &Path| {
            path.file_name()?.to_str()?.strip_prefix(SlotId::PREFIX)?.parse().ok().map(SlotId)
        };
        for group in self.paths().into_iter().flat_map(subgroups) {
            if slot(&group).is_some_and(|slot| !is_wanted(slot)) {
                _ = fs::remove_dir(group);
            }
        }
    }
}

/// Removes the branch of a runner that was killed along with its sweeper. The caller holds `lock`.
pub(crate) fn clear_after(lock: &fs::File) {
    if let Some((grant, lock)) = Grant::find(&[unistd::getpid()]).ok().zip(lock.metadata().ok()) {
        Branch::of(&grant, &lock).remove();
    }
}

fn subgroups(group: &Path) -> impl Iterator<Item = PathBuf> {
    // Landlock has no rule against a task's `chmod`.
    _ = fs::set_permissions(group, Permissions::from_mode(0o755));
    let entries = fs::read_dir(group).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path())
}

/// Tries once, and says whether it is gone.
fn remove_tree(group: &Path) -> bool {
    subgroups(group).for_each(|below| _ = remove_tree(&below));
    grant::members(group).into_iter().for_each(|pid| processes::send(pid, Signal::SIGKILL));
    fs::remove_dir(group).is_ok() || !group.exists()
}
