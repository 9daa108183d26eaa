//! What goes where in a task's root.
//!
//! ```text
//! /usr /etc /opt ...   the host's, and those that are `readable`: read-only
//! /smartgrid           its slot, two directories of which are also /tmp and /var/tmp
//! /smartgrid/work/...  its data: read-only
//! SCRATCH/shared/...   its software, at the host's path: read-only
//! /dev /dev/shm /proc  its own
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::etc;
use crate::confinement::files::{DEVICES, SYSTEM, entries};
use crate::confinement::{Policy, around};
use crate::scratch::SlotDir;

/// Each task has its own, unless the operator makes the host's `writable`.
const TEMPORARY: [&str; 3] = ["/dev/shm", "/tmp", "/var/tmp"];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];

/// What stands at a path of the task's.
pub(super) enum Source {
    /// A file or a tree of the host's.
    Host { path: PathBuf, is_writable: bool },
    /// A new file system: its type and its options.
    New(&'static str, Vec<(&'static str, String)>),
    /// A symbolic link.
    Link(PathBuf),
}

/// A directory sorts before all that is mounted in it.
pub(super) type Plan = BTreeMap<PathBuf, Source>;

pub(super) fn of(policy: &Policy, slot: &SlotDir) -> Plan {
    let mut own = own(policy, slot);
    let reserved = Vec::from_iter(own.keys().cloned().chain(["/dev".into()]));
    let is_shared = |path: &Path| is_temporary(path) && policy.writable.iter().any(|it| it == path);
    own.retain(|path, _| !is_shared(path));

    // The host's top-level links, such as `/bin`.
    let is_free = |path: &PathBuf| !reserved.iter().any(|it| it.starts_with(path));
    let link = |path: PathBuf| Some((path.clone(), Source::Link(fs::read_link(path).ok()?)));
    let mut plan = Plan::from_iter(entries("/".as_ref()).filter(is_free).filter_map(link));

    for (target, path) in granted(policy, &reserved, is_shared) {
        // Writing to a device takes no writable mount, but `touch /dev/null` does.
        let is_writable = policy.writable.iter().any(|it| path.starts_with(it))
            || DEVICES.iter().any(|it| path == Path::new(it));
        let mut above = target.ancestors().take_while(|it| !own.contains_key(*it));
        let is_needed =
            match above.find_map(|it| Some((target.strip_prefix(it).ok()?, plan.get(it)?))) {
                None => true,
                Some((below, Source::Host { path: outer, is_writable: false })) => {
                    is_writable && outer.join(below) == path
                }
                Some(_) => false,
            };
        if is_needed {
            plan.insert(target, Source::Host { path, is_writable });
        }
    }
    plan.extend(own.into_iter().chain(shared(policy)));
    plan
}

fn shared(policy: &Policy) -> impl Iterator<Item = (PathBuf, Source)> {
    let data = policy.shares.data().map(|(target, path)| {
        (SlotDir::inside().work().join(target), Source::Host { path, is_writable: false })
    });
    let is_writable = policy.shares.writable_prefix().is_some();
    data.chain(
        policy.shares.prefix().map(|path| (path.clone(), Source::Host { path, is_writable })),
    )
}

pub(super) fn is_temporary(path: &Path) -> bool {
    TEMPORARY.iter().any(|it| path == Path::new(it))
}

fn own(policy: &Policy, slot: &SlotDir) -> Plan {
    // In one mount, so that a file can be renamed from `TMPDIR` into the working directory.
    let whole = (SlotDir::inside().path().into(), slot.path().into());
    let of_slot = slot.temporary_mounts().into_iter().chain([whole]);
    let mut own =
        Plan::from_iter(of_slot.map(|(it, path)| (it, Source::Host { path, is_writable: true })));
    // One page more than the limit shows that the task has passed it.
    let size = policy.memory.0.min(1 << 60) + rustix::param::page_size() as u64;
    let options = vec![("mode", "700".into()), ("size", size.to_string())];
    own.insert("/dev/shm".into(), Source::New("tmpfs", options));
    // All sandboxes of a machine share a few thousand terminals.
    let options = vec![("ptmxmode", "600".into()), ("max", "256".into())];
    own.insert("/dev/pts".into(), Source::New("devpts", options));
    own.insert("/proc".into(), Source::New("proc", Vec::new()));
    own.extend(DEVICE_LINKS.map(|(link, to)| (link.into(), Source::Link(to.into()))));
    own
}

/// Each path at which the task is to see something of the host's, and what that is.
fn granted(
    policy: &Policy,
    reserved: &[PathBuf],
    is_shared: impl Fn(&Path) -> bool,
) -> BTreeMap<PathBuf, PathBuf> {
    let system = SYSTEM.iter().filter_map(|it| fs::canonicalize(it).ok());
    let listed = [&policy.readable, &policy.writable, &policy.devices].into_iter().flatten();
    let all = system.chain(DEVICES.map(PathBuf::from)).chain(listed.map(PathBuf::from));
    let mut granted = BTreeMap::new();
    for path in all.filter(|path| !path.starts_with("/proc")) {
        // A grant of `/var` leaves the task its own `/var/tmp`, and one of `/tmp` adds to its `/tmp`.
        let below = reserved.iter().filter(|it| it.starts_with(&path) && **it != path);
        let hidden = policy.hidden.iter().map(Path::new).chain(etc::left_out(policy));
        let hidden = Vec::from_iter(hidden.chain(below.map(PathBuf::as_path)));
        let is_own = reserved.contains(&path) && !is_shared(&path);
        let tops = if is_own { entries(&path).collect() } else { vec![path] };
        for part in tops.into_iter().flat_map(|top| around(top, &hidden)) {
            for (alias, found) in &policy.aliases {
                let is_plain = !Path::new(alias).components().any(|it| it == Component::ParentDir);
                if let (Ok(below), true) = (part.strip_prefix(found), is_plain) {
                    granted
                        .insert(Path::new(alias).join(below).components().collect(), part.clone());
                }
            }
            granted.insert(part.clone(), part);
        }
    }
    granted
}
