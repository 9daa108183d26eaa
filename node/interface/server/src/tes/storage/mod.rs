//! The URLs that an operator lets tasks name. Nothing here reaches any other.

mod disk;
mod s3;
mod web;

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use smartgrid_formats::tes::Location;
use smartgrid_proto::{RelPath, UserName};
use smartgrid_transport::{S3, S3Settings};
use tracing::warn;
use url::Url;

pub(super) use self::disk::AllowedPath;

/// A directory on this machine, in S3 or on a web server, with all that is below it.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Prefix(PrefixKind);

#[derive(Debug, Clone)]
enum PrefixKind {
    /// On this machine if the path is absolute, and else a bucket's name and a key.
    Directory(PathBuf),
    Web(Url),
}

impl Prefix {
    /// Whether outputs could go there.
    pub fn can_be_written(&self) -> bool {
        matches!(self.0, PrefixKind::Directory(_))
    }
}

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let root = match text.parse()? {
            Location::File(path) => check_path(&path).map(|()| PrefixKind::Directory(path)),
            Location::S3(path) => Ok(PrefixKind::Directory(path.into())),
            Location::Web(url) => web::prefix(&url).map(PrefixKind::Web),
            Location::Other(_) => Err(UNKNOWN_SCHEME.into()),
        };
        root.map(Self).map_err(|why| format!("{text:?} is no prefix: {why}"))
    }
}

const UNKNOWN_SCHEME: &str = "only paths, and file:, http:, https: and s3: URLs are supported";

/// Where tasks' inputs may come from, and their outputs go.
#[derive(Debug)]
pub struct Storage {
    directories: Vec<DirectoryPrefix>,
    web: Vec<Url>,
    s3: S3Settings,
}

#[derive(Debug)]
struct DirectoryPrefix {
    /// As the operator wrote it.
    path: PathBuf,
    /// Where that led when the node started.
    place: AllowedPath,
    access: Access,
}

impl DirectoryPrefix {
    /// As much of it as a user may name.
    fn part_of(&self, user: Option<&UserName>) -> PathBuf {
        let user = user.filter(|_| self.access == Access::OwnPart);
        user.map_or_else(|| self.path.clone(), |user| self.path.join(user.as_str()))
    }
}

/// What a user may do under a prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    /// Read and write below their own name.
    OwnPart,
    /// Read and write all of it.
    Shared,
}

/// An input's source, which is allowed.
pub(super) enum InputSource<'a> {
    Disk(AllowedPath),
    S3(AllowedPath, &'a S3Settings),
    Web { url: Url, allowed: &'a [Url] },
}

/// What there is at a path of an input.
pub(super) enum InputEntry<'a> {
    Directory,
    File { content: &'a mut dyn Read, executable: bool },
}

type OnEntry<'a> = &'a mut dyn FnMut(&RelPath, InputEntry) -> io::Result<()>;

impl Storage {
    /// Each user has their own part of a `writable` prefix, even where a wider prefix holds that.
    /// The `closed` directories are out of reach under any prefix.
    pub fn new(
        readable: &[Prefix],
        writable: &[Prefix],
        shared: &[Prefix],
        closed: &[PathBuf],
        s3: S3Settings,
    ) -> Self {
        let closed: Arc<[PathBuf]> = closed.iter().map(|path| disk::resolved(path)).collect();
        let place = |Prefix(root): &Prefix| match root {
            PrefixKind::Directory(path) => Some(disk::resolved(path)),
            PrefixKind::Web(_) => None,
        };
        let is_divided = |path: &PathBuf| shared.iter().filter_map(place).all(|it| it != *path);
        let divided = Vec::from_iter(writable.iter().filter_map(place).filter(is_divided));
        let (mut directories, mut web) = (Vec::new(), Vec::new());
        // Of two with one path, the first decides.
        for (prefixes, access) in
            [(shared, Access::Shared), (writable, Access::OwnPart), (readable, Access::Read)]
        {
            for Prefix(root) in prefixes.iter().cloned() {
                match root {
                    PrefixKind::Directory(path) => {
                        if path.is_absolute() && !path.is_dir() {
                            warn!(prefix = %path.display(), "a prefix under [tes] is not a directory");
                        }
                        let place = AllowedPath::at(&path, Arc::clone(&closed), &divided);
                        directories.push(DirectoryPrefix { path, place, access });
                    }
                    PrefixKind::Web(url) => web.push(url),
                }
            }
        }
        Self { directories, web, s3 }
    }

    /// What a user may name. Here and below, `None` stands for the operator.
    pub(super) fn urls(&self, user: Option<&UserName>) -> Vec<String> {
        let url = |path: PathBuf| Url::from_file_path(&path).map_or(shown(&path), String::from);
        let directories = self.directories.iter().map(|it| url(it.part_of(user)));
        directories.chain(self.web.iter().cloned().map(String::from)).collect()
    }

    /// A client for the objects among the [allowed paths](AllowedPath::object).
    pub(super) fn s3(&self) -> io::Result<S3> {
        S3::new(&self.s3)
    }

    pub(super) fn for_reading(
        &self,
        user: Option<&UserName>,
        location: &Location,
    ) -> Result<InputSource<'_>, String> {
        match location {
            Location::File(path) => {
                check_path(path).and_then(|()| self.place(user, path, false)).map(InputSource::Disk)
            }
            Location::S3(path) => {
                self.place(user, path.as_ref(), false).map(|it| InputSource::S3(it, &self.s3))
            }
            Location::Web(url) => {
                let url = Url::parse(url).map_err(|error| error.to_string())?;
                web::check(&url, &self.web).map(|()| InputSource::Web { url, allowed: &self.web })
            }
            Location::Other(_) => Err(UNKNOWN_SCHEME.into()),
        }
    }

    pub(super) fn for_writing(
        &self,
        user: Option<&UserName>,
        location: &Location,
    ) -> Result<AllowedPath, String> {
        match location {
            Location::File(path) => check_path(path).and_then(|()| self.place(user, path, true)),
            Location::S3(path) => self.place(user, path.as_ref(), true),
            _ => Err("an output can only go to a path, or a file: or s3: URL".into()),
        }
    }

    fn place(
        &self,
        user: Option<&UserName>,
        path: &Path,
        writes: bool,
    ) -> Result<AllowedPath, String> {
        let allowed = self.directories.iter().filter(|it| it.access != Access::Read || !writes);
        let within = allowed.filter_map(|it| Some((it, path.strip_prefix(&it.path).ok()?)));
        // The innermost, as its own name may be a link.
        let (prefix, below) =
            within.min_by_key(|(_, below)| below.iter().count()).ok_or_else(|| {
                let act = if writes { "write" } else { "read" };
                format!("{} is under no prefix that this node may {act}", shown(path))
            })?;
        let own = prefix.part_of(user);
        if !path.starts_with(&own) {
            let (path, own) = (shown(path), shown(&own));
            return Err(format!("{path} is outside your own part of this storage, which is {own}"));
        }
        prefix.place.for_user(user).join(below)
    }
}

impl InputSource<'_> {
    /// Shows a visitor the file, or the directory and then all that it holds, as lying at a path.
    /// `is_directory` is what the task says, which S3 cannot always tell.
    pub(super) fn read(
        &self,
        path: &RelPath,
        is_directory: bool,
        visit: OnEntry,
    ) -> io::Result<()> {
        match self {
            Self::Disk(place) => place.read(path, visit),
            Self::S3(place, settings) => {
                s3::read(&S3::new(settings)?, place, path, is_directory, visit)
            }
            Self::Web { url, allowed } => {
                let content = &mut web::get(url, allowed)?;
                visit(path, InputEntry::File { content, executable: false })
            }
        }
    }
}

/// A directory's path as a task would write it.
fn shown(path: &Path) -> String {
    format!("{}{}", if path.is_absolute() { "" } else { "s3://" }, path.display())
}

fn check_path(path: &Path) -> Result<(), String> {
    match path.is_absolute() && !path.components().any(|name| name == Component::ParentDir) {
        true => Ok(()),
        false => Err("a path must be absolute, and without `..`".into()),
    }
}

#[cfg(test)]
mod tests;
