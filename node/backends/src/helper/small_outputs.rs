//! Taking a task's outputs along with its exit, if all are small and plain.
//!
//! Its directory can then be emptied for the next task at once. Whatever takes thought, such as a
//! pattern, a link or a missing file, is left for the daemon to find.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use smartgrid_proto::{Attached, RelPath};

use crate::protocol::{Exit, Log, SmallOutput};
use crate::scratch;
use crate::shared::MountPoints;

/// All of the outputs, or none. No process of the task may be left.
pub(super) fn take(
    work: &Path,
    data: &MountPoints,
    outputs: &[RelPath],
    exit: &Exit,
) -> Option<Vec<SmallOutput>> {
    let (Log::Inline(stdout), Log::Inline(stderr)) = (&exit.stdout, &exit.stderr) else {
        return None;
    };
    let mut room = Attached::MAX_TOTAL.0.checked_sub((stdout.len() + stderr.len()) as u64)?;
    let take = |path: &RelPath| {
        let is_directory = |it| fs::symlink_metadata(work.join(it)).is_ok_and(|it| it.is_dir());
        if data.contains(path.places().next()?.as_ref()) || !path.ancestors().all(is_directory) {
            return None;
        }
        let file = scratch::open_plain(&work.join(path), nix::unistd::geteuid().as_raw()).ok()?;
        // In a user namespace, a hard link to another user's file can look like the task's own.
        let is_plain = |it: &fs::Metadata| it.nlink() == 1 && it.len() <= Attached::MAX_FILE.0;
        let found = file.metadata().ok().filter(is_plain)?;
        room = room.checked_sub(found.len())?;
        let mut bytes = vec![0; found.len() as usize];
        (&file).read_exact(&mut bytes).ok()?;
        Some(SmallOutput {
            path: path.clone(),
            executable: found.permissions().mode() & 0o100 != 0,
            modified: found.modified().ok().map(Into::into),
            bytes: bytes.into(),
        })
    };
    // The two logs count as files too.
    (outputs.len() + 2 <= Attached::MAX_FILES).then(|| outputs.iter().map(take).collect())?
}
