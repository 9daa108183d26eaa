//! The Landlock rules: which files a task can reach.

use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, make_bitflags,
};
use rustix::fs::{Mode, OFlags};

use super::{ABI_SCOPES, Policy};
use crate::scratch::SlotDir;

/// `resolv.conf` is named because it is often a link into `/run`.
const SYSTEM: [&str; 14] = [
    "/bin",
    "/etc",
    "/etc/resolv.conf",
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

const DEVICES: [&str; 5] = ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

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

pub(super) fn restrict(policy: &Policy, slot: &SlotDir) -> Result<(), RulesetError> {
    // Later ABIs govern more, and would refuse things that no rule here allows.
    let abi = ABI::from(i32::from(policy.confinement.landlock_abi.min(ABI_SCOPES)));
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if policy.confinement.landlock_abi >= ABI_SCOPES {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut ruleset = ruleset.create()?;
    for (path, access) in grants(policy, slot, abi) {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        // For a file, the crate leaves out the rights that only a directory can have.
        if let Ok(opened) = rustix::fs::open(&path, flags, Mode::empty()) {
            ruleset =
                ruleset.add_rule(PathBeneath::new(opened, access & AccessFs::from_all(abi)))?;
        }
    }
    ruleset.restrict_self().map(drop)
}

fn grants(policy: &Policy, slot: &SlotDir, abi: ABI) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
    let (read, all) = (AccessFs::from_read(abi), AccessFs::from_all(abi));
    let hidden: Vec<&Path> = policy.hidden.iter().map(Path::new).collect();
    let mut grants = Vec::from(slot.task_directories().map(|path| (path, all)));
    let mut grant = |path: &Path, access| {
        let parts = fs::canonicalize(path).map(|path| around(path, &hidden));
        grants.extend(parts.into_iter().flatten().map(|part| (part, access)));
    };
    for path in SYSTEM.iter().map(Path::new).chain(policy.readable.iter().map(Path::new)) {
        grant(path, read);
    }
    for path in &policy.writable {
        grant(path.as_ref(), all);
    }
    for path in DEVICES.iter().map(Path::new).chain(policy.devices.iter().map(Path::new)) {
        grant(path, make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | IoctlDev}));
    }
    // POSIX semaphores live here. Unable to list it, a task finds only the names that it knows.
    let unlisted =
        make_bitflags!(AccessFs::{ReadFile | WriteFile | Truncate | MakeReg | RemoveFile});
    grant("/dev/shm".as_ref(), unlisted);
    if !policy.devices.is_empty() {
        // CUDA names its threads through /proc, and does not start if it cannot.
        grant("/proc".as_ref(), AccessFs::WriteFile | AccessFs::Truncate);
    }
    grants
}

/// The parts of a tree that hold nothing hidden. Landlock can only allow, and a rule covers all
/// that lies below it, so a directory on the way to a hidden one is replaced by its entries.
pub(crate) fn around(path: PathBuf, hidden: &[&Path]) -> Vec<PathBuf> {
    if hidden.iter().any(|hidden| path.starts_with(hidden)) {
        return Vec::new();
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
        return vec![path];
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .flat_map(|entry| around(entry.path(), hidden))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_goes_around_what_is_hidden_and_links_to_it() {
        let base = tempfile::tempdir().unwrap();
        let at = |path| base.path().join(path);
        for path in ["data/sets", "var/node/files", "var/other"] {
            fs::create_dir_all(at(path)).unwrap();
        }
        std::os::unix::fs::symlink(at("var/node"), at("shortcut")).unwrap();

        let mut parts = around(base.path().into(), &[&at("var/node")]);
        parts.sort();
        assert_eq!(parts, [at("data"), at("var/other")]);
        assert!(around(at("var/node/files"), &[&at("var/node")]).is_empty());
    }
}
