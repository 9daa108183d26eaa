//! The user that tasks run as.

use std::ffi::CString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

use nix::unistd::{self, Gid, Uid, User};
use rustix::thread::{CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

/// The customary number of `nobody` and its group, for systems that list neither.
const NOBODY: u32 = 65534;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub uid: u32,
    pub gid: u32,
    groups: Vec<u32>,
}

pub(crate) fn is_root() -> bool {
    unistd::geteuid().is_root()
}

/// Those of the calling thread, which keeps none.
pub(crate) fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

impl Account {
    /// The named user if this process is root's, and else its own.
    pub(crate) fn for_tasks(name: &str) -> io::Result<Self> {
        if is_root() {
            return Self::named(name);
        }
        Ok(Self { uid: unistd::geteuid().into(), gid: unistd::getegid().into(), groups: vec![] })
    }

    pub(crate) fn owning(file: &Metadata) -> Self {
        Self { uid: file.uid(), gid: file.gid(), groups: Vec::new() }
    }

    /// Its login name, or its number if it has none.
    pub(crate) fn name(&self) -> String {
        let user = User::from_uid(Uid::from_raw(self.uid)).ok().flatten();
        user.map_or_else(|| self.uid.to_string(), |user| user.name)
    }

    fn named(name: &str) -> io::Result<Self> {
        let refuse = |why: &str| io::Error::other(format!("{why}; set `user` under [tasks]"));
        let number = name.parse().ok();
        let user = match number {
            Some(uid) => User::from_uid(Uid::from_raw(uid))?,
            None => User::from_name(name)?,
        };
        let account = match (user, number.or((name == "nobody").then_some(NOBODY))) {
            (Some(user), _) => {
                let groups = unistd::getgrouplist(&CString::new(user.name)?, user.gid)?;
                let groups = groups.into_iter().map(Gid::as_raw).collect();
                Self { uid: user.uid.into(), gid: user.gid.into(), groups }
            }
            (None, Some(uid)) => Self { uid, gid: uid, groups: Vec::new() },
            (None, None) => return Err(refuse(&format!("there is no user {name:?}"))),
        };
        if account.uid == 0 {
            return Err(refuse("tasks never run as root"));
        }
        Ok(account)
    }

    /// Turns this process into the user's for good, with no capabilities.
    pub(crate) fn assume(&self) -> io::Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        if is_root() {
            unistd::setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        }
        unistd::setresgid(gid, gid, gid)?;
        unistd::setresuid(uid, uid, uid)?;
        drop_capabilities()
    }

    /// Runs `work` with this thread's access to files lowered to the user's, so that no link
    /// left in scratch can lead a root daemon where a task could not go itself.
    pub(crate) fn visit<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Uid, Gid);
        impl Drop for Restore {
            fn drop(&mut self) {
                unistd::setfsuid(self.0);
                unistd::setfsgid(self.1);
            }
        }
        let _restore = is_root().then(|| {
            let gid = unistd::setfsgid(Gid::from_raw(self.gid));
            Restore(unistd::setfsuid(Uid::from_raw(self.uid)), gid)
        });
        work()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_is_refused_by_name_and_by_number() {
        for name in ["root", "0"] {
            assert!(Account::named(name).unwrap_err().to_string().contains("never run as root"));
        }
    }

    #[test]
    fn a_number_needs_no_entry_but_a_name_does() {
        assert_eq!(Account::named("61234").unwrap().uid, 61234);
        assert!(Account::named("no-such-user").unwrap_err().to_string().contains("`user`"));
    }
}
