//! Unpacking a job's archive: its files and directories, and nothing that could lead out.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use smartgrid_api::{LOGS_DIRECTORY, OutputsRequest, PROBLEM_ENTRY, Problem};
use smartgrid_proto::Hash;

use super::large_files::LargeFiles;
use super::names::Names;

/// The files before a problem are whole. It notes the directories that are outputs themselves, and
/// do not just lead to one.
pub(super) fn unpack(
    archive: impl Read,
    to: &Path,
    (names, large): (&Names, &mut LargeFiles),
    directories: &mut BTreeSet<PathBuf>,
) -> io::Result<Result<(), Problem>> {
    let (mut archive, mut directory_times) =
        (tar::Archive::new(BufReader::new(archive)), Vec::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (kind, path) = (entry.header().entry_type(), names.rename(&entry.path()?));
        let (target, modified) = (to.join(&path), exact_time(&mut entry));
        if kind.as_byte() == PROBLEM_ENTRY {
            return Ok(Err(serde_json::from_reader(entry)?));
        } else if !path.components().all(|name| matches!(name, Component::Normal(_))) {
            continue;
        } else if kind.is_dir() {
            fs::create_dir_all(&target)?;
            directories.insert(path);
            directory_times.extend(modified.map(|time| (target, time)));
        } else if kind.is_file() {
            fs::create_dir_all(target.parent().unwrap_or(to))?;
            if path.starts_with(LOGS_DIRECTORY) && target.exists() {
                let clash = format!("{} is an output and a log; leave out --logs", path.display());
                return Err(io::Error::other(clash));
            }
            // It may be a link to a file of the user's.
            fs::remove_file(&target).ok();
            match rest_of(&mut entry) {
                Some(rest) => large.put(rest, &mut entry, &path, &target)?,
                None => drop(io::copy(&mut entry, &mut File::create_new(&target)?)?),
            }
            let file = File::open(&target)?;
            file.set_permissions(Permissions::from_mode(entry.header().mode()? & 0o755))?;
            modified.map_or(Ok(()), |time| file.set_modified(time))?;
        }
    }
    for (path, time) in directory_times {
        File::open(path)?.set_modified(time)?;
    }
    // An answer that was broken off shows only at its very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(Ok(()))
}

fn pax_record(entry: &mut tar::Entry<impl Read>, key: &str) -> Option<String> {
    let record = entry.pax_extensions().ok()??.flatten().find(|it| it.key() == Ok(key))?;
    record.value().ok().map(str::to_owned)
}

/// A large file's hash, and how many of its bytes the entry leaves out.
fn rest_of(entry: &mut tar::Entry<impl Read>) -> Option<(Hash, u64)> {
    let record = pax_record(entry, OutputsRequest::RECORD)?;
    let (hash, offset) = record.split_once(' ')?;
    hash.parse().ok().zip(offset.parse().ok())
}

/// An entry's time to the nanosecond.
fn exact_time(entry: &mut tar::Entry<impl Read>) -> Option<SystemTime> {
    let record = pax_record(entry, "mtime")?;
    let (seconds, nanos) = record.split_once('.')?;
    let since = Duration::from_secs(seconds.parse().ok()?);
    UNIX_EPOCH.checked_add(since.checked_add(Duration::from_nanos(nanos.parse().ok()?))?)
}
