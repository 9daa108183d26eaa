//! Files below a prefix.
//!
//! Others may write there too. So each name is opened from its directory, and no symbolic link is
//! followed: nothing that changes meanwhile can lead elsewhere.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{
    AtFlags, Dir, FileType, Mode, OFlags, mkdirat, openat, renameat, statat, unlinkat,
};
use rustix::io::Errno;
use smartgrid_proto::{RelPath, UserName};

use super::{InputEntry, OnEntry, shown};

/// A path that is allowed.
#[derive(Debug, Clone)]
pub(in crate::tes) struct AllowedPath {
    /// Free of links.
    prefix: PathBuf,
    below: PathBuf,
    closed: Arc<[PathBuf]>,
    /// The directories, at or below the prefix, in which each user has only their own part.
    divided: Arc<[PathBuf]>,
    /// `None` for the operator, who reaches every part.
    user: Option<UserName>,
}

/// A path without its links, as far as it exists. A relative one is in S3, which has none.
pub(super) fn resolved(path: &Path) -> PathBuf {
    if path.is_relative() {
        return path.to_owned();
    }
    fs::canonicalize(path).unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolved(parent).join(name),
        None => path.to_owned(),
    })
}

impl AllowedPath {
    /// It must be [joined](Self::join) before it is used.
    pub(super) fn at(prefix: &Path, closed: Arc<[PathBuf]>, divided: &[PathBuf]) -> Self {
        let prefix = resolved(prefix);
        let divided = divided.iter().filter(|it| it.starts_with(&prefix)).cloned().collect();
        Self { prefix, below: PathBuf::new(), closed, divided, user: None }
    }

    pub(super) fn for_user(&self, user: Option<&UserName>) -> Self {
        Self { user: user.cloned(), ..self.clone() }
    }

    /// Takes plain names.
    pub(in crate::tes) fn join(&self, names: &Path) -> Result<Self, String> {
        let below = self.below.join(names);
        let path = self.prefix.join(&below);
        if self.closed.iter().any(|closed| path.starts_with(closed)) {
            return Err("it reaches into the node's own files".into());
        }
        match self.own_parts().find(|(all, own)| path.starts_with(all) && !path.starts_with(own)) {
            Some((all, _)) => Err(format!("it reaches into other users' parts of {}", shown(all))),
            None => Ok(Self { below, ..self.clone() }),
        }
    }

    /// Its bucket and key, if it is in S3.
    pub(in crate::tes) fn object(&self) -> Option<String> {
        let path = PathBuf::from_iter(self.prefix.iter().chain(&self.below));
        path.is_relative().then(|| path.display().to_string())
    }

    /// Each divided directory, with the user's part of it. A user's name is one plain name.
    fn own_parts(&self) -> impl Iterator<Item = (&PathBuf, PathBuf)> {
        self.user.iter().flat_map(|user| self.divided.iter().map(|it| (it, it.join(user.as_str()))))
    }

    pub(super) fn read(&self, path: &RelPath, visit: OnEntry) -> io::Result<()> {
        let file =
            self.below.iter().try_fold(self.open_prefix()?, |above, name| open(&above, name))?;
        self.walk(file, path, visit)
    }

    fn walk(&self, mut file: File, path: &RelPath, visit: OnEntry) -> io::Result<()> {
        let found = file.metadata()?;
        if !found.is_dir() {
            let executable = found.permissions().mode() & 0o111 != 0;
            return visit(path, InputEntry::File { content: &mut file, executable });
        }
        visit(path, InputEntry::Directory)?;
        for entry in Dir::read_from(&file)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                let inner = name.to_str().and_then(|name| format!("{path}/{name}").parse().ok());
                let inner = inner
                    .ok_or_else(|| refusal(name, "makes a path that is too long, or not UTF-8"))?;
                let place = self.join(name.as_ref()).map_err(io::Error::other)?;
                place.walk(open(&file, name)?, &inner, visit)?;
            }
        }
        Ok(())
    }

    pub(in crate::tes) fn make_directory(&self) -> io::Result<()> {
        self.make(&self.below).map(drop)
    }

    /// Writes a file under the name of a draft, and gives it its own once it is whole and on disk.
    pub(in crate::tes) fn write(
        &self,
        mut content: impl Read,
        executable: bool,
        draft: &str,
    ) -> io::Result<()> {
        let (above, name) = self.below.parent().zip(self.below.file_name()).ok_or(Errno::ISDIR)?;
        if self.own_parts().any(|(_, own)| own == self.prefix.join(&self.below)) {
            return Err(Errno::ISDIR.into());
        }
        let directory = self.make(above)?;
        let clear_up = || _ = unlinkat(&directory, draft, AtFlags::empty());
        let mut write = || {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mode = Mode::from_raw_mode(if executable { 0o777 } else { 0o666 });
            let mut file = File::from(openat(&directory, draft, flags, mode)?);
            io::copy(&mut content, &mut file)?;
            file.sync_all()?;
            renameat(&directory, draft, &directory, name)?;
            directory.sync_all()
        };
        clear_up();
        write().inspect_err(|_| clear_up())
    }

    fn make(&self, below: &Path) -> io::Result<File> {
        let directory = below.iter().try_fold(self.open_prefix()?, |above, name| {
            match mkdirat(&above, name, Mode::from_raw_mode(0o777)) {
                Ok(()) => above.sync_all()?,
                Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            open(&above, name)
        })?;
        if directory.metadata()?.is_dir() { Ok(directory) } else { Err(Errno::NOTDIR.into()) }
    }

    fn open_prefix(&self) -> io::Result<File> {
        let refused = |why: &str| refusal(self.prefix.as_ref(), why);
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::open(&self.prefix, flags, Mode::empty())
            .map_err(|cause| refused(&format!("cannot be opened: {cause}")))?;
        match fs::read_link(format!("/proc/self/fd/{}", directory.as_raw_fd()))? == self.prefix {
            true => Ok(directory.into()),
            false => Err(refused("has come to lead elsewhere since the node started")),
        }
    }
}

/// Opens a file or a directory, and nothing else.
fn open(directory: &File, name: &OsStr) -> io::Result<File> {
    let check = |mode| match FileType::from_raw_mode(mode) {
        FileType::RegularFile | FileType::Directory => Ok(()),
        FileType::Symlink => Err(refusal(name, "is a symbolic link, and the node follows none")),
        _ => Err(refusal(name, "is neither a file nor a directory")),
    };
    check(statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)?;
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = openat(directory, name, flags, Mode::empty())?;
    check(rustix::fs::fstat(&file)?.st_mode).map(|()| file.into())
}

fn refusal(name: &OsStr, why: &str) -> io::Error {
    io::Error::other(format!("{} {why}", name.display()))
}
