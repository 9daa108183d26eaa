//! The seccomp filter: what Landlock does not govern, or not on this kernel.

use std::collections::BTreeMap;
use std::io;

use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use super::{ABI_SCOPES, ABI_TRUNCATION, Policy};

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

/// Sockets that lead off the machine, or to its own servers.
fn unreachable(policy: &Policy) -> Vec<Call> {
    let mut families = vec![libc::AF_UNIX];
    if policy.network {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    vec![(libc::SYS_socket, families.into_iter().map(|family| (0, Ne, family)).collect())]
}

/// Calls that would get around the filter. Programs do without them on old kernels, so they are
/// told that this is one.
fn absent(policy: &Policy) -> Vec<Call> {
    let abi = policy.confinement.landlock_abi;
    // `clone3` can start a child in another cgroup without opening a file for Landlock to refuse.
    let mut calls = Vec::from(always([libc::SYS_io_uring_setup, libc::SYS_clone3]));
    if (1..ABI_TRUNCATION).contains(&abi) {
        calls.extend(always([libc::SYS_openat2]));
    }
    if abi < ABI_SCOPES {
        calls.extend(always([libc::SYS_pidfd_send_signal]));
    }
    calls
}

fn forbidden(policy: &Policy) -> Vec<Call> {
    const SOCKET_KIND: SeccompCmpOp = MaskedEq(0xf);
    let abi = policy.confinement.landlock_abi;
    // The user's keyrings, and the limits of other processes.
    let mut calls = Vec::from(always([libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key]));
    calls.push((libc::SYS_prlimit64, vec![(0, Ne, 0)]));

    // A datagram can be sent to any Unix socket, without a `connect` for the broker to see.
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            calls.push((call, vec![(0, Eq, libc::AF_UNIX), (1, SOCKET_KIND, kind)]));
        }
    }
    if !policy.confinement.brokers_sockets {
        calls.push((libc::SYS_socket, vec![(0, Eq, libc::AF_UNIX)]));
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
    if abi < ABI_SCOPES {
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

/// The filter for this policy. Where sockets are brokered, it needs a listener.
pub(super) fn filter(policy: &Policy) -> io::Result<BpfProgram> {
    let error = |number: i32| libc::SECCOMP_RET_ERRNO | number as u32;
    let mut sections = vec![
        (unreachable(policy), error(libc::ENETUNREACH)),
        (absent(policy), error(libc::ENOSYS)),
        (forbidden(policy), error(libc::EPERM)),
    ];
    if policy.confinement.brokers_sockets {
        sections.push((always([libc::SYS_connect]).into(), libc::SECCOMP_RET_USER_NOTIF));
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
