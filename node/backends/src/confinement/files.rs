//! The Landlock rules: which files a task can reach.

use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, make_bitflags,
};
use rustix::fs::{Mode, OFlags};

use super::{ABI_SCOPES, ABI_SOCKETS, Policy};
use crate::scratch::SlotDir;

pub(super) const SYSTEM: [&str; 13] = [
    "/bin",
    "/etc",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/proc",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
];

pub(super) const DEVICES: [&str; 7] =
    ["/dev/full", "/dev/null", "/dev/ptmx", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

const DEVICE_ACCESS: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev});

type Grants = Vec<(PathBuf, BitFlags<AccessFs>)>;

/// The kernel's Landlock ABI, or 0.
#[allow(unsafe_code)]
pub(super) fn landlock_abi() -> u8 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and only returns a number.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    };
    abi.clamp(0, u8::MAX.into()) as u8
}

/// Keeps the proxy, which connects for the task, from the host's abstract sockets.
pub(super) fn scope(policy: &Policy) -> Result<(), RulesetError> {
    if policy.confinement.landlock_abi < ABI_SCOPES || policy.has_own_network() {
        return Ok(());
    }
    // A layer that says nothing of moving files between directories forbids it.
    let ruleset = Ruleset::default().scope(Scope::AbstractUnixSocket)?;
    enforce(ruleset.handle_access(AccessFs::Refer)?, vec![("/".into(), AccessFs::Refer.into())])
}

pub(super) fn restrict(policy: &Policy, slot: &SlotDir) -> Result<(), RulesetError> {
    if !policy.confinement.has_file_rules() {
        return Ok(());
    }
    // Later ABIs govern more, and would refuse things that no rule here allows.
    let abi = ABI::from(i32::from(policy.confinement.landlock_abi.min(ABI_SOCKETS)));
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if policy.confinement.landlock_abi >= ABI_SCOPES {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut grants = grants(policy, slot, abi);
    grants.iter_mut().for_each(|(_, access)| *access &= AccessFs::from_all(abi));
    enforce(ruleset, grants)
}

fn enforce(ruleset: Ruleset, grants: Grants) -> Result<(), RulesetError> {
    let mut ruleset = ruleset.create()?;
    for (path, access) in grants {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        // For a file, the crate leaves out the rights that only a directory can have.
        if let Ok(opened) = rustix::fs::open(&path, flags, Mode::empty()) {
            ruleset = ruleset.add_rule(PathBeneath::new(opened, access))?;
        }
    }
    ruleset.restrict_self().map(drop)
}

fn grants(policy: &Policy, slot: &SlotDir, abi: ABI) -> Grants {
    let (read, all) = (AccessFs::from_read(abi), AccessFs::from_all(abi));
    let hidden: Vec<&Path> = policy.hidden.iter().map(Path::new).collect();
    let mut grants = Vec::from_iter(slot.task_directories().into_iter().map(|path| (path, all)));
    // These lie in a hidden directory.
    let shared = policy.shares.data().map(|(_, source)| source).chain(policy.shares.prefix());
    grants.extend(shared.map(|path| (path, read)));
    grants.extend(policy.shares.writable_prefix().map(|path| (path, all)));
    let mut grant = |path: &Path, access| {
        let parts = fs::canonicalize(path).map(|path| around(path, &hidden));
        grants.extend(parts.into_iter().flatten().map(|part| (part, access)));
    };
    policy.writable.iter().for_each(|path| grant(path.as_ref(), all));
    if !policy.devices.is_empty() {
        // CUDA names its threads through /proc, and does not start if it cannot.
        grant("/proc".as_ref(), AccessFs::WriteFile | AccessFs::Truncate);
    }
    if policy.confinement.namespaces {
        // Nothing else has been mounted there.
        grants.extend([
            ("/".into(), read),
            ("/dev".into(), DEVICE_ACCESS),
            ("/dev/shm".into(), all),
        ]);
        return grants;
    }
    // `resolv.conf` is often a link into `/run`.
    let system = SYSTEM.iter().chain(&["/etc/resolv.conf"]).map(Path::new);
    system.chain(policy.readable.iter().map(Path::new)).for_each(|path| grant(path, read));
    let devices = DEVICES.iter().map(Path::new).chain(policy.devices.iter().map(Path::new));
    devices.for_each(|path| grant(path, DEVICE_ACCESS));
    // POSIX semaphores live here. Unable to list it, a task finds only the names that it knows.
    let unlisted =
        make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});
    grant("/dev/shm".as_ref(), unlisted);
    grants
}

/// The parts of a tree that hold nothing hidden. A rule or a mount covers all that lies below it,
/// so a directory on the way to a hidden one is replaced by its entries. Those may be links.
pub(crate) fn around(path: PathBuf, hidden: &[&Path]) -> Vec<PathBuf> {
    if hidden.iter().any(|hidden| path.starts_with(hidden)) {
        return Vec::new();
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
        return vec![path];
    }
    entries(&path).flat_map(|entry| around(entry, hidden)).collect()
}

pub(super) fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_goes_around_what_is_hidden_and_follows_no_link() {
        let base = tempfile::tempdir().unwrap();
        let at = |path| base.path().join(path);
        for path in ["data/sets", "var/node/files", "var/other"] {
            fs::create_dir_all(at(path)).unwrap();
        }
        std::os::unix::fs::symlink(at("var/node"), at("shortcut")).unwrap();

        let mut parts = around(base.path().into(), &[&at("var/node")]);
        parts.sort();
        assert_eq!(parts, [at("data"), at("shortcut"), at("var/other")]);
        assert!(around(at("var/node/files"), &[&at("var/node")]).is_empty());
    }
}
