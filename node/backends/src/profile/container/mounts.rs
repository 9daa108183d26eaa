//! Which of the site's files a container sees, and where.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use smartgrid_proto::{ContainerPath, Ending, Layout};

use crate::confinement::{Policy, around};
use crate::profile::host::word;
use crate::protocol::Command;
use crate::scratch::SlotDir;

pub(super) struct Mount {
    source: PathBuf,
    pub target: PathBuf,
    is_writable: bool,
}

/// Makes the directories that a layout names and the inputs have not brought.
pub(super) fn prepare(slot: &SlotDir, layout: &Layout) -> Result<(), Ending> {
    let is_mounted = |path: &&ContainerPath| layout.mounts.iter().any(|it| path.starts_with(it));
    for path in layout.mounts.iter().chain(layout.workdir.iter().filter(is_mounted)) {
        let source = source(slot, path);
        if source.ancestors().take_while(|&it| it != slot.work()).any(Path::is_symlink) {
            return Err(Ending::NotRunnable(format!("{path} leads through a symbolic link")));
        }
        match if source.is_file() { Ok(()) } else { fs::create_dir_all(source) } {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                return Err(Ending::NotRunnable(format!("{path} lies below one of its files")));
            }
            Err(error) => return Err(Ending::StartFault(format!("cannot make {path}: {error}"))),
        }
    }
    Ok(())
}

/// No link can lead this elsewhere: [`prepare`] has looked, and the task has not run yet.
fn source(slot: &SlotDir, path: &ContainerPath) -> PathBuf {
    path.relative().map_or_else(|| slot.work(), |path| slot.work().join(path))
}

/// The slot as a task sees it. With a layout, its own paths may take any other name.
pub(super) fn seen(task: &Command) -> SlotDir {
    if task.layout.is_some() { SlotDir::at(Layout::OWN.into()) } else { SlotDir::inside() }
}

pub(super) fn of(policy: &Policy, slot: &SlotDir, task: &Command) -> io::Result<Vec<Mount>> {
    let own = seen(task).task_directories().into_iter().zip(slot.task_directories()).take(3);
    let chosen = task.layout.as_deref().into_iter().flat_map(Layout::outermost);
    let chosen = chosen.map(|path| (path.as_str().into(), source(slot, path)));
    let writable = |(target, source)| Mount { source, target, is_writable: true };
    let of_task = Vec::from_iter(own.chain(chosen).map(writable));
    // For a mount within another, the runtime would make its place in the outer one's source.
    let is_apart = |granted: &Mount| {
        let overlap = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
        !of_task.iter().any(|it| overlap(&it.target, &granted.target))
    };
    let mut mounts = Vec::from_iter(granted(policy).filter(is_apart));
    mounts.extend(of_task);
    mounts.extend(policy.shares.data().map(|(path, source)| Mount {
        source,
        target: seen(task).work().join(path),
        is_writable: false,
    }));

    for outer in slot.temporary_mounts().map(writable) {
        if mounts.iter().any(|it| outer.target.starts_with(&it.target)) {
            continue;
        }
        // Docker would make these places as root, and Apptainer not at all.
        for inner in &mounts {
            let Ok(below) = inner.target.strip_prefix(&outer.target) else { continue };
            let place = outer.source.join(below);
            if inner.source.is_dir() {
                fs::create_dir_all(place)?;
            } else {
                fs::create_dir_all(place.parent().unwrap_or(&place))?;
                fs::write(place, "")?;
            }
        }
        mounts.insert(0, outer);
    }
    Ok(mounts)
}

/// The site's `readable` and `writable` directories, at the same paths as outside.
fn granted(policy: &Policy) -> impl Iterator<Item = Mount> {
    let hidden: Vec<&Path> = policy.hidden.iter().map(Path::new).collect();
    let parts = |granted: &[OsString]| {
        // They were free of links when the node started. One that is no longer is a task's work.
        let is_intact = |path: &PathBuf| fs::canonicalize(path).is_ok_and(|it| it == *path);
        let intact = granted.iter().map(PathBuf::from).filter(is_intact);
        let mut paths = Vec::from_iter(intact.flat_map(|path| around(path, &hidden)));
        paths.retain(|path| !path.is_symlink());
        // Runtimes refuse two mounts in one place.
        paths.sort();
        paths.dedup_by(|below, above| below.starts_with(above));
        paths
    };
    let (mut readable, writable) = (parts(&policy.readable), parts(&policy.writable));
    readable.retain(|path| !writable.iter().any(|above| path.starts_with(above)));
    let mount = |is_writable| {
        move |path: PathBuf| Mount { source: path.clone(), target: path, is_writable }
    };
    readable.into_iter().map(mount(false)).chain(writable.into_iter().map(mount(true)))
}

/// All three runtimes read each as a line of CSV.
pub(super) fn options(mounts: &[Mount]) -> io::Result<Vec<String>> {
    let option = |Mount { source, target, is_writable }: &Mount| {
        let [source, target] = [word(source)?, word(target)?].map(|it| it.replace('"', "\"\""));
        let mode = if *is_writable { "" } else { ",readonly" };
        Ok(format!(r#"--mount=type=bind,"source={source}","destination={target}"{mode}"#))
    };
    mounts.iter().map(option).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_add_a_field_to_its_mount() {
        let path = PathBuf::from(r#"/a",source=/"#);
        assert_eq!(
            options(&[Mount { source: path.clone(), target: path, is_writable: true }]).unwrap(),
            [r#"--mount=type=bind,"source=/a"",source=/","destination=/a"",source=/""#]
        );
    }
}
