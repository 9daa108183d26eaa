//! Changing a file's mode, owner, times or extended attributes, which Landlock does not govern.

use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::call::Call;
use super::{Rules, pinned};

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
enum Target {
    Descriptor,
    Path,
    Link,
    /// A directory and a path, with flags at this position if the call has any.
    At(Option<usize>),
}

/// What its other arguments say.
#[derive(Clone, Copy)]
enum Change {
    Mode,
    Owner,
    /// Two times, each in seconds and then, unless this is 0, in parts of this many nanoseconds.
    Times(i64),
    SetAttribute,
    RemoveAttribute,
}

const CALLS: &[(libc::c_long, Target, Change)] = &[
    (libc::SYS_fchmod, Target::Descriptor, Change::Mode),
    (libc::SYS_fchmodat, Target::At(None), Change::Mode),
    (libc::SYS_fchown, Target::Descriptor, Change::Owner),
    (libc::SYS_fchownat, Target::At(Some(4)), Change::Owner),
    (libc::SYS_utimensat, Target::At(Some(3)), Change::Times(1)),
    (libc::SYS_setxattr, Target::Path, Change::SetAttribute),
    (libc::SYS_lsetxattr, Target::Link, Change::SetAttribute),
    (libc::SYS_fsetxattr, Target::Descriptor, Change::SetAttribute),
    (libc::SYS_removexattr, Target::Path, Change::RemoveAttribute),
    (libc::SYS_lremovexattr, Target::Link, Change::RemoveAttribute),
    (libc::SYS_fremovexattr, Target::Descriptor, Change::RemoveAttribute),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Target::Path, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Target::Path, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Target::Link, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Target::Path, Change::Times(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Target::Path, Change::Times(1000)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Target::At(None), Change::Times(1000)),
];

/// The longest value of an extended attribute.
const MAX_VALUE: u64 = 64 << 10;

pub(in crate::confinement) fn calls() -> impl Iterator<Item = libc::c_long> {
    CALLS.iter().map(|(number, ..)| *number)
}

pub(super) fn change(call: &Call, rules: &Rules) -> Result<(), Errno> {
    let known = CALLS.iter().find(|(number, ..)| *number == call.number());
    let (&(_, target, change), arguments) = (known.ok_or(Errno::NOSYS)?, call.arguments());
    let file = find(call, target)?;
    let is_null =
        || std::fs::read_link(pinned(&file)).is_ok_and(|it| it.as_os_str() == "/dev/null");
    if !(rules.may_write(&file) || matches!(change, Change::Times(_)) && is_null()) {
        return Err(Errno::ACCESS);
    }
    let (path, rest) =
        (pinned(&file), &arguments[if let Target::At(_) = target { 2 } else { 1 }..]);
    match change {
        Change::Mode => fs::chmod(path, Mode::from_raw_mode(rest[0] as u32)),
        Change::Owner => {
            let [uid, gid] = [0, 1].map(|it| Some(rest[it] as u32).filter(|id| *id != u32::MAX));
            fs::chown(path, uid.map(Uid::from_raw), gid.map(Gid::from_raw))
        }
        Change::Times(unit) => {
            fs::utimensat(CWD, path, &times(call, rest[0], unit)?, AtFlags::empty())
        }
        Change::SetAttribute if rest[2] > MAX_VALUE => Err(Errno::TOOBIG),
        Change::SetAttribute => {
            let (name, value) = (call.string(rest[0])?, call.bytes(rest[1], rest[2] as usize)?);
            fs::setxattr(path, name, &value, XattrFlags::from_bits_retain(rest[3] as u32))
        }
        Change::RemoveAttribute => fs::removexattr(path, call.string(rest[0])?),
    }
}

fn find(call: &Call, target: Target) -> Result<OwnedFd, Errno> {
    let arguments = call.arguments();
    let (at, path, flags) = match target {
        Target::Descriptor => return call.descriptor(arguments[0]),
        Target::At(_) if arguments[1] == 0 => return call.descriptor(arguments[0]),
        Target::Path => (libc::AT_FDCWD, arguments[0], 0),
        Target::Link => (libc::AT_FDCWD, arguments[0], libc::AT_SYMLINK_NOFOLLOW),
        Target::At(flags) => {
            (arguments[0] as i32, arguments[1], flags.map_or(0, |it| arguments[it] as i32))
        }
    };
    let follows =
        if flags & libc::AT_SYMLINK_NOFOLLOW == 0 { OFlags::empty() } else { OFlags::NOFOLLOW };
    match call.string(path)? {
        path if !path.is_empty() => call.find(at, path.as_ref(), follows),
        _ if flags & libc::AT_EMPTY_PATH != 0 => call.descriptor(arguments[0]),
        _ => Err(Errno::NOENT),
    }
}

fn times(call: &Call, pointer: u64, unit: i64) -> Result<Timestamps, Errno> {
    let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
    if pointer == 0 {
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let width = if unit == 0 { 1 } else { 2 };
    let bytes = call.bytes(pointer, 2 * width * size_of::<i64>())?;
    let numbers = Vec::from_iter(bytes.as_chunks().0.iter().map(|it| i64::from_ne_bytes(*it)));
    let [last_access, last_modification] = [0, width].map(|at| Timespec {
        tv_sec: numbers[at],
        tv_nsec: numbers[at + width - 1].saturating_mul(unit),
    });
    Ok(Timestamps { last_access, last_modification })
}
