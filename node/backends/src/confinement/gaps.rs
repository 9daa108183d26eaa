//! What a machine's confinement leaves open, and what would close it.

use std::fs;

use super::{ABI_MOVES, ABI_SOCKETS, ABI_TRUNCATION, Confinement, trial};

/// Something that tasks can do and should not, or cannot do and should.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    /// What it is.
    pub open: String,
    /// What closes it.
    pub advice: String,
}

impl Confinement {
    /// What a better kernel, or leave to use it, would close.
    pub fn gaps(&self) -> Vec<Gap> {
        let Self { landlock_abi: abi, seccomp, has_proxy, separate_user, namespaces, .. } = *self;
        let (is_open, signals) = (abi == 0 && !namespaces, !self.scopes_signals());
        let gaps = [
            (
                is_open && !separate_user,
                "tasks can read and change all that the node can, its keys and other jobs' files \
                 included",
                "Landlock (Linux 5.13), or start the node as root so that tasks get a user of \
                 their own",
            ),
            (
                is_open && separate_user,
                "tasks can read and change all that their user can, other jobs' files and memory \
                 included",
                "Landlock (Linux 5.13)",
            ),
            (
                signals && !separate_user,
                "a task that sets out to can signal other jobs, the node, and its user's other \
                 processes",
                "Landlock 6 (Linux 6.12)",
            ),
            (signals && separate_user, "a task can signal other jobs", "Landlock 6 (Linux 6.12)"),
            (
                !seccomp && !namespaces,
                "every task can use the network and the host's Unix sockets",
                "seccomp filters, on x86_64, aarch64 or riscv64",
            ),
            (
                !seccomp && !namespaces && (1..ABI_TRUNCATION).contains(&abi),
                "tasks can truncate their user's files",
                "Landlock 3 (Linux 6.2)",
            ),
            (
                seccomp && !has_proxy,
                "to keep them from the host's Unix sockets, tasks cannot have named ones of their \
                 own",
                "Linux 5.9, and leave to use pidfd_getfd on a child",
            ),
            (
                !has_proxy && !namespaces,
                "tasks have no loopback, guests get no network, and a guest can change the mode \
                 and times of its user's files",
                "Linux 5.9, and leave to use pidfd_getfd on a child",
            ),
            (
                namespaces && !self.has_gateway,
                "a guest with the network shares the host's ports, and has no UDP",
                "the kernel's veth and af_packet modules",
            ),
            (
                (1..ABI_MOVES).contains(&abi),
                "tasks must copy a file to move it between directories, as `mv` does",
                "Landlock 2 (Linux 5.19)",
            ),
        ];
        let open = gaps.into_iter().filter(|(is_open, ..)| *is_open);
        let gap = |(_, open, takes): (_, &str, _)| Gap {
            open: open.into(),
            advice: format!("get {takes}"),
        };
        self.lack_of_namespaces().into_iter().chain(open.map(gap)).collect()
    }

    fn lack_of_namespaces(&self) -> Option<Gap> {
        let datagrams =
            if self.landlock_abi < ABI_SOCKETS { ", Unix datagram sockets" } else { "" };
        (!self.namespaces).then(|| Gap {
            open: format!(
                "tasks have no namespaces: they lack /tmp (but have $TMPDIR){datagrams} and UDP, \
                 see other processes' command lines, and share the host's ports and /dev/shm, \
                 where what they leave stays and may not be counted"
            ),
            advice: remedy(),
        })
    }
}

/// The command that allows user namespaces on this machine, if its settings show why they are not.
fn remedy() -> String {
    let is = |name: &str, value| {
        fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|it| it.trim() == value)
    };
    let set = |setting| {
        format!("run: echo {setting} | sudo tee /etc/sysctl.d/60-smartgrid.conf | sudo sysctl -p -")
    };
    if is("user/max_user_namespaces", "0") {
        set("user.max_user_namespaces=15000")
    } else if is("user/max_net_namespaces", "0") {
        set("user.max_net_namespaces=15000")
    } else if is("kernel/unprivileged_userns_clone", "0") {
        set("kernel.unprivileged_userns_clone=1")
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        allow_in_apparmor(&std::env::current_exe().unwrap_or_default().to_string_lossy())
    } else {
        let cause = trial::failure().unwrap_or("they were not tried");
        format!("use Linux 5.12 or later, outside any container that forbids them ({cause})")
    }
}

/// The package's profile, `deploy/debian/apparmor`, for a binary elsewhere.
fn allow_in_apparmor(program: &str) -> String {
    let profile = format!(
        "abi <abi/4.0>, profile smartgrid-local {program:?} flags=(unconfined) {{ userns, }}"
    );
    format!(
        "run: echo {} | sudo tee /etc/apparmor.d/smartgrid-local | sudo apparmor_parser -r",
        shlex::try_quote(&profile).unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(namespaces: bool, landlock_abi: u8, separate_user: bool) -> Confinement {
        Confinement {
            landlock_abi,
            seccomp: true,
            has_proxy: true,
            separate_user,
            namespaces,
            has_gateway: namespaces,
        }
    }

    #[test]
    fn the_minimum_is_namespaces_or_file_rules_or_a_separate_user() {
        assert!(with(true, 0, false).meets_minimum());
        assert!(with(false, 1, false).meets_minimum());
        assert!(with(false, 0, true).meets_minimum());
        assert!(!with(false, 0, false).meets_minimum());
    }

    #[test]
    fn gaps_close_as_the_kernel_gets_newer() {
        let count = |namespaces| [0, 1, 2, 6].map(|abi| with(namespaces, abi, false).gaps().len());
        assert_eq!([count(false), count(true)], [[3, 3, 2, 1], [0, 1, 0, 0]]);
        assert!(with(false, 0, false).gaps()[1].open.contains("its keys"));
        assert!(!with(false, 0, true).gaps()[1].open.contains("its keys"));
    }

    #[test]
    fn a_program_s_path_stays_text_in_the_command_that_mends_apparmor() {
        let words = shlex::split(&allow_in_apparmor("/home/o'neil/$x y/smartgrid")).unwrap();
        assert!(
            words[2].ends_with(r#" "/home/o'neil/$x y/smartgrid" flags=(unconfined) { userns, }"#)
        );
    }
}
