//! The seccomp filter: what Landlock does not govern, or not on this kernel.

use std::collections::BTreeMap;
use std::io;

use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use super::{ABI_TRUNCATION, Policy, proxy};

/// A test of one argument, by position, as an `int`.
type Test = (u8, SeccompCmpOp, i32);

/// A system call, when all these tests pass.
type Call = (libc::c_long, Vec<Test>);

const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;

pub(super) fn can_filter() -> bool {
    TargetArch::try_from(std::env::consts::ARCH).is_ok()
        && std::fs::read_to_string("/proc/self/status").is_ok_and(|it| it.contains("\nSeccomp:"))
        && std::fs::exists("/proc/sys/kernel/seccomp/actions_avail").unwrap_or(false)
}

fn always<const N: usize>(calls: [libc::c_long; N]) -> [Call; N] {
    calls.map(|call| (call, Vec::new()))
}

/// A call, when its argument at this position has one of these values.
fn with_any<const N: usize>(call: libc::c_long, position: u8, values: [i32; N]) -> [Call; N] {
    values.map(|value| (call, vec![(position, Eq, value)]))
}

/// A call, when its argument at this position has all of these bits.
fn with_flag(call: libc::c_long, position: u8, flag: i32) -> Call {
    (call, vec![(position, MaskedEq(flag as u64), flag)])
}

/// Sockets that neither a namespace nor the proxy would keep within bounds.
fn unreachable(policy: &Policy) -> Vec<Call> {
    let mut families = vec![libc::AF_UNIX, libc::AF_NETLINK];
    if policy.confinement.has_proxy || !policy.has_filtered_network() {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    let others = families.into_iter().map(|family| (0, Ne, family));
    let mut calls = vec![(libc::SYS_socket, others.collect())];
    if policy.has_filtered_network() {
        // It may list the interfaces. The other three connect or route by an address of their own.
        calls.push((
            libc::SYS_socket,
            vec![(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)],
        ));
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            calls.push(with_flag(call, flags, libc::MSG_FASTOPEN));
        }
        for option in [libc::IPV6_RTHDR, libc::IPV6_2292PKTOPTIONS] {
            calls.push((libc::SYS_setsockopt, vec![(1, Eq, libc::IPPROTO_IPV6), (2, Eq, option)]));
        }
    }
    calls
}

/// Calls that would get around the filter. Programs do without them on old kernels, so they are
/// told that this is one.
fn absent(policy: &Policy) -> Vec<Call> {
    /// `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr`, on every architecture.
    const LATER_ATTRIBUTE_CALLS: [libc::c_long; 4] = [452, 463, 466, 469];
    let abi = policy.confinement.landlock_abi;
    // `clone3` can start a child in another cgroup without opening a file for Landlock to refuse.
    let mut calls = Vec::from(always([libc::SYS_io_uring_setup, libc::SYS_clone3]));
    if !policy.confinement.namespaces && (1..ABI_TRUNCATION).contains(&abi) {
        calls.extend(always([libc::SYS_openat2]));
    }
    if !policy.confinement.scopes_signals() {
        calls.extend(always([libc::SYS_pidfd_send_signal]));
    }
    if policy.guards_attributes() {
        calls.extend(always(LATER_ATTRIBUTE_CALLS));
    }
    if policy.is_guest && !policy.confinement.namespaces {
        // System V objects are found by small numbers, and outlive their task.
        calls.extend(always([libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl]));
        calls.extend(always([
            libc::SYS_semget,
            libc::SYS_semop,
            libc::SYS_semtimedop,
            libc::SYS_semctl,
        ]));
        calls.extend(always([
            libc::SYS_msgget,
            libc::SYS_msgsnd,
            libc::SYS_msgrcv,
            libc::SYS_msgctl,
        ]));
        calls.extend(always([libc::SYS_mq_open, libc::SYS_mq_unlink]));
    }
    calls
}

fn forbidden(policy: &Policy) -> Vec<Call> {
    const SOCKET_KIND: SeccompCmpOp = MaskedEq(0xf);
    // The user's keyrings.
    let mut calls = Vec::from(always([libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key]));
    if !policy.confinement.allows_datagrams() || !policy.hides_abstract_sockets() && policy.is_guest
    {
        for call in [libc::SYS_socket, libc::SYS_socketpair] {
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
                calls.push((call, vec![(0, Eq, libc::AF_UNIX), (1, SOCKET_KIND, kind)]));
            }
        }
    }
    if !policy.confinement.has_proxy {
        calls.push((libc::SYS_socket, vec![(0, Eq, libc::AF_UNIX)]));
    }
    if policy.is_guest {
        // In a user namespace of its own, it could call on parts of the kernel that are root's.
        let make = [libc::SYS_clone, libc::SYS_unshare];
        calls.extend(make.map(|call| with_flag(call, 0, libc::CLONE_NEWUSER)));
    }
    if !policy.confinement.namespaces {
        calls.extend(on_the_host(policy));
    }
    calls
}

/// What would reach the host's files and processes where no namespace hides them.
fn on_the_host(policy: &Policy) -> Vec<Call> {
    /// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, as `chattr` uses them.
    const SET_FLAGS: [i32; 2] = [0x4008_6602, 0x401c_5820];
    const IOPRIO_WHO_PROCESS: i32 = 1;
    let abi = policy.confinement.landlock_abi;
    let mut calls = vec![(libc::SYS_prlimit64, vec![(0, Ne, 0)])];
    if policy.is_guest || policy.guards_attributes() {
        calls.extend(with_any(libc::SYS_ioctl, 1, SET_FLAGS));
    }
    if policy.is_guest {
        // It may change no priority but that of the calling thread, whose id is 0 here.
        for (call, process) in
            [(libc::SYS_setpriority, 0), (libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS)]
        {
            calls.extend([(call, vec![(0, Ne, process)]), (call, vec![(1, Ne, 0)])]);
        }
        let scheduling =
            [libc::SYS_sched_setscheduler, libc::SYS_sched_setparam, libc::SYS_sched_setattr];
        calls.extend(scheduling.map(|call| (call, vec![(0, Ne, 0)])));
        calls.extend((!policy.yields).then(|| (libc::SYS_sched_setaffinity, vec![(0, Ne, 0)])));
    }
    if abi == 0 {
        calls.extend(always([
            libc::SYS_ptrace,
            libc::SYS_process_vm_readv,
            libc::SYS_process_vm_writev,
            libc::SYS_pidfd_getfd,
        ]));
    }
    if (1..ABI_TRUNCATION).contains(&abi) {
        // The two ways to shorten a file without opening it for writing.
        let read_only = |flags| {
            let mask = (libc::O_ACCMODE | libc::O_TRUNC) as u64;
            [libc::O_RDONLY, libc::O_ACCMODE]
                .map(|mode| vec![(flags, MaskedEq(mask), mode | libc::O_TRUNC)])
        };
        calls.extend(always([libc::SYS_truncate]));
        calls.extend(read_only(2).map(|tests| (libc::SYS_openat, tests)));
        #[cfg(target_arch = "x86_64")]
        calls.extend(read_only(1).map(|tests| (libc::SYS_open, tests)));
    }
    if !policy.confinement.scopes_signals() {
        // A filter cannot tell whose child a process is, so this only shields known ids. Asking
        // the helper about each signal would make `kill` fail with EINTR, which shells do not
        // expect.
        let (runner, everyone) = (nix::unistd::getppid().as_raw(), -1);
        for &target in policy.shielded.iter().chain(&[runner, -runner, everyone]) {
            let senders = [
                libc::SYS_kill,
                libc::SYS_tkill,
                libc::SYS_tgkill,
                libc::SYS_rt_sigqueueinfo,
                libc::SYS_rt_tgsigqueueinfo,
            ];
            calls.extend(senders.map(|call| (call, vec![(0, Eq, target)])));
        }
    }
    calls
}

/// Calls that go to the proxy.
fn proxied(policy: &Policy) -> Vec<Call> {
    let mut calls = Vec::from(always([libc::SYS_connect]));
    if policy.has_filtered_network() {
        calls.extend(with_any(libc::SYS_socket, 0, [libc::AF_INET, libc::AF_INET6]));
    }
    if policy.guards_attributes() {
        calls.extend(proxy::attribute_calls().map(|call| (call, Vec::new())));
    }
    if policy.closes_tmp() {
        calls.push(with_flag(libc::SYS_openat, 2, libc::O_TMPFILE));
        calls.extend(with_any(libc::SYS_ioctl, 1, [libc::TIOCGPTPEER as i32]));
    }
    calls
}

/// The filter for this policy. Where there is a proxy, it needs a listener.
pub(super) fn filter(policy: &Policy) -> io::Result<BpfProgram> {
    let error = |number: i32| libc::SECCOMP_RET_ERRNO | number as u32;
    let mut sections = vec![
        (unreachable(policy), error(libc::ENETUNREACH)),
        (absent(policy), error(libc::ENOSYS)),
        (forbidden(policy), error(libc::EPERM)),
    ];
    if policy.yields {
        // It stays on its cores. OpenMP and MPI libraries would give up if they were told so.
        sections.push((always([libc::SYS_sched_setaffinity]).into(), error(0)));
    }
    if policy.confinement.has_proxy {
        sections.push((proxied(policy), libc::SECCOMP_RET_USER_NOTIF));
    }
    let mut program = Vec::new();
    for (calls, verdict) in sections {
        program.extend(section(calls, verdict).map_err(io::Error::other)?);
    }
    // x32 calls pass for x86_64 ones, under numbers that no rule above matches.
    program.extend([
        instruction((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, 0),
        sock_filter { code: (libc::BPF_JMP | libc::BPF_JGE) as u16, jt: 0, jf: 1, k: 1 << 30 },
        instruction(RETURN, error(libc::ENOSYS)),
    ]);
    program.extend(allow_all());
    Ok(program)
}

pub(super) fn allow_all() -> BpfProgram {
    vec![instruction(RETURN, libc::SECCOMP_RET_ALLOW)]
}

fn instruction(code: u16, k: u32) -> sock_filter {
    sock_filter { code, jt: 0, jf: 0, k }
}

/// Code that gives these calls the verdict, and goes on past its end with any other.
///
/// A seccompiler filter has one verdict, and the kernel charges for each filter that it loads.
fn section(calls: Vec<Call>, verdict: u32) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<i64, Vec<SeccompRule>>::new();
    for (call, tests) in calls {
        let condition = |(index, op, value): Test| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, (value as u32).into())
        };
        let conditions = tests.into_iter().map(condition).collect::<Result<Vec<_>, _>>()?;
        let rule = (!conditions.is_empty()).then(|| SeccompRule::new(conditions)).transpose()?;
        rules.entry(call).or_default().extend(rule);
    }
    let arch = std::env::consts::ARCH.try_into()?;
    let mut code: BpfProgram =
        SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trap, arch)?.try_into()?;
    for (to_end, step) in (0..).zip(code.iter_mut().rev()).filter(|(_, step)| step.code == RETURN) {
        match step.k {
            libc::SECCOMP_RET_TRAP => step.k = verdict,
            libc::SECCOMP_RET_ALLOW => *step = instruction(libc::BPF_JMP as u16, to_end),
            _ => {}
        }
    }
    Ok(code)
}
