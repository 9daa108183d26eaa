//! The layout of scratch, all of which belongs to the tasks' user.
//!
//! ```text
//! inputs-N/       the inputs of one attempt, while the daemon places them
//! shared/         data and software
//! slot-N/
//!   work/ home/        with tmp/ and var-tmp/, all that a task can write
//!   stdout stderr      written by the helper
//!   private/           where a helper that is not confined starts a runtime or a launcher
//! ```
//!
//! A slot may also have no helper, and only hold the `work/` and the logs of an ended attempt.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use smartgrid_proto::Stream;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SlotId(pub u64);

impl SlotId {
    pub(crate) const PREFIX: &str = "slot-";

    pub(crate) fn under(self, scratch: &Path) -> SlotDir {
        SlotDir::at(scratch.join(format!("{}{}", Self::PREFIX, self.0)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StageId(pub u64);

impl StageId {
    pub(crate) const PREFIX: &str = "inputs-";

    pub(crate) fn under(self, scratch: &Path) -> PathBuf {
        scratch.join(format!("{}{}", Self::PREFIX, self.0))
    }
}

/// The directory of one helper, as some process sees it.
#[derive(Debug, Clone)]
pub(crate) struct SlotDir {
    path: PathBuf,
    tmp: PathBuf,
}

impl SlotDir {
    pub(crate) const DELETED: &str = "its scratch directory was deleted";

    pub(crate) fn at(path: PathBuf) -> Self {
        Self { tmp: path.join("tmp"), path }
    }

    /// As a task sees it that has mounts of its own.
    pub(crate) fn inside() -> Self {
        Self::at("/smartgrid".into())
    }

    /// The same, with `tmp` reached through this link to scratch.
    pub(crate) fn with_tmp_through(self, link: &Path) -> Self {
        Self { tmp: link.join(self.path.file_name().unwrap_or_default()).join("tmp"), ..self }
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn work(&self) -> PathBuf {
        self.path.join("work")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.path.join("home")
    }

    pub(crate) fn tmp(&self) -> PathBuf {
        self.tmp.clone()
    }

    pub(crate) fn task_directories(&self) -> [PathBuf; 4] {
        [self.work(), self.home(), self.tmp(), self.path.join("var-tmp")]
    }

    /// The usual places for temporary files, each with the directory that is mounted there.
    pub(crate) fn temporary_mounts(&self) -> [(PathBuf, PathBuf); 2] {
        let [.., tmp, var_tmp] = self.task_directories();
        [("/tmp".into(), tmp), ("/var/tmp".into(), var_tmp)]
    }

    /// The variables that name those, unless a job sets them.
    pub(crate) fn variables(&self) -> [(&'static str, PathBuf); 3] {
        [("HOME", self.home()), ("TMPDIR", self.tmp()), ("SMARTGRID_SCRATCH", self.work())]
    }

    /// Whether someone has cleared it out. A task cannot: the log lies outside its directories.
    pub(crate) fn is_deleted(&self) -> bool {
        let log = fs::symlink_metadata(self.log(Stream::Stdout));
        log.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    pub(crate) fn private(&self) -> PathBuf {
        self.path.join("private")
    }

    /// The file on which its containers' network is mounted.
    pub(crate) fn network(&self) -> PathBuf {
        self.private().join("network")
    }

    pub(crate) fn log(&self, stream: Stream) -> PathBuf {
        self.path.join(match stream {
            Stream::Stdout => "stdout",
            Stream::Stderr => "stderr",
        })
    }
}

/// Opens a file that a task may have replaced: with a link, a FIFO, or a hard link to a file of
/// someone else's.
pub(crate) fn open_plain(path: &Path, owner: u32) -> io::Result<File> {
    open_plain_with(&mut File::options(), path, owner)
}

/// The same, for more than reading.
pub(crate) fn open_plain_with(
    options: &mut OpenOptions,
    path: &Path,
    owner: u32,
) -> io::Result<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = options.read(true).custom_flags(flags).open(path)?;
    let found = file.metadata()?;
    if !found.is_file() || found.uid() != owner {
        return Err(io::Error::other("it is not a plain file of the task's own"));
    }
    Ok(file)
}

/// Where a path of a task's leads on the host. `is_rooted` says that symbolic links and `..` take
/// the working directory for the root. It goes no further than a place at which it `stops`.
pub(crate) fn resolve(
    work: &Path,
    path: &Path,
    is_rooted: bool,
    stops: impl Fn(&Path) -> bool,
) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let (root, slot) =
        (if is_rooted { work } else { Path::new("/") }, work.parent().unwrap_or(work));
    let (mut reached, mut rest, mut links) = (work.to_owned(), path.to_owned(), 0);
    loop {
        if let (Ok(below), false) = (rest.strip_prefix(SlotDir::inside().path), is_rooted) {
            rest = slot.join(below);
        }
        let mut names = rest.components();
        let Some(name) = names.next() else { return Ok(reached) };
        let mut next = names.as_path().to_owned();
        match name {
            Component::RootDir => reached = root.to_owned(),
            Component::ParentDir if reached != root => _ = reached.pop(),
            Component::Normal(name) => reached.push(name),
            _ => {}
        }
        // The task may have run in another slot than the one that holds its files now.
        let is_slot = |name: &str| name.starts_with(SlotId::PREFIX);
        if reached.parent() == slot.parent() && name.as_os_str().to_str().is_some_and(is_slot) {
            reached = slot.to_owned();
        }
        if stops(&reached) {
            return Ok(reached);
        }
        let found = match fs::symlink_metadata(&reached) {
            Err(_) if !reached.starts_with(work) => return Ok(reached),
            found => found?,
        };
        if found.is_symlink() {
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::from_raw_os_error(libc::ELOOP));
            }
            next = fs::read_link(&reached)?.join(next);
            reached.pop();
        }
        rest = next;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_that_a_container_made_never_leads_to_the_site_s_files() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        fs::create_dir(root.join("data")).unwrap();
        fs::write(root.join("data/in"), "").unwrap();
        let links =
            [("whole", "/data"), ("up", "../../../data/in"), ("out", "/etc"), ("ring", "ring")];
        for (name, target) in links {
            symlink(target, root.join("data").join(name)).unwrap();
        }
        let resolved = |path: &str| resolve(root, path.as_ref(), true, |_| false).ok();
        assert_eq!(resolved("data/whole/in"), Some(root.join("data/in")));
        assert_eq!(resolved("data/up"), Some(root.join("data/in")));
        assert_eq!([resolved("data/out"), resolved("data/ring")], [None, None]);
    }
}
