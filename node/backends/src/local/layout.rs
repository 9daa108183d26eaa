//! Laying files and trees from the file store out in a directory.
//!
//! They are copied, never linked, so that a task can change them. The kernel shares the blocks
//! where the file system can. Nothing is ever replaced: of two entries for one path, the first
//! stays. Symbolic links are made last, so that no entry is written through one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use smartgrid_datastore::{EntryContent, FileStore};
use smartgrid_proto::{
    DeclaredOutputs, FileEntry, FileKind, FileTime, HomeTag, JobId, Launch, RelPath, Replacement,
    Tree, TreeEntry, TreeKind,
};

use super::inputs::Interest;
use super::replace::replace;
use crate::account::Account;
use crate::shared::{Cache, Failure, Lease, Variables, Want};

/// How much is copied between two looks at whether it is still wanted.
const CHUNK: u64 = 32 << 20;

/// Is told of each entry that is made, and given it if it is a file.
pub(super) type OnPlaced<'a> = &'a mut dyn FnMut(&RelPath, Option<&File>) -> io::Result<()>;

/// A directory that is being filled.
pub(super) struct Layout<'a> {
    files: FileStore,
    account: &'a Account,
    home: HomeTag,
    root: &'a Path,
    interest: &'a Interest,
    /// Nothing is made at or below these paths.
    pub(super) skipped: BTreeSet<&'a str>,
    /// The paths of a checkpoint, and whether only those are made or none of them.
    checkpoint: (DeclaredOutputs<'a>, bool),
    directory_times: Vec<(PathBuf, FileTime)>,
    links: Vec<(PathBuf, String)>,
}

impl<'a> Layout<'a> {
    /// `root` must exist, and hold no symbolic link.
    pub(super) fn new(
        files: &FileStore,
        account: &'a Account,
        job: JobId,
        root: &'a Path,
        interest: &'a Interest,
    ) -> Self {
        Self {
            files: files.of_job(job),
            account,
            home: job.home,
            root,
            interest,
            skipped: BTreeSet::new(),
            checkpoint: Default::default(),
            directory_times: Vec::new(),
            links: Vec::new(),
        }
    }

    /// Puts a checkpoint back. Its paths hold nothing else, as the task may have deleted an input
    /// there; and it holds nothing else, whatever the site that made it has put in.
    pub(super) fn restore(
        &mut self,
        checkpoint: Tree,
        paths: DeclaredOutputs<'a>,
    ) -> io::Result<()> {
        self.checkpoint = (paths, true);
        self.add_tree(None, checkpoint, &mut |_, _| Ok(()))?;
        self.checkpoint.1 = false;
        Ok(())
    }

    /// Adds entries, with texts replaced in them. A later one covers what an earlier tree holds.
    pub(super) fn add(
        &mut self,
        entries: &[FileEntry],
        replacements: &[Replacement],
        placed: OnPlaced,
    ) -> io::Result<()> {
        let mut deepest_first = Vec::from_iter(entries);
        deepest_first.sort_by(|one, other| other.path.cmp(&one.path));
        for &FileEntry { ref path, kind, modified } in deepest_first {
            let added = match kind {
                FileKind::File { blob, executable } => {
                    let texts = Vec::from_iter(replacements.iter().filter(|it| it.file == *path));
                    let content = (EntryContent::Stored(blob), &texts[..]);
                    self.add_file(path, executable, modified, content, placed)
                }
                FileKind::Directory | FileKind::Tree(_) => {
                    self.add_directory(path, modified, placed)
                }
            };
            added.map_err(|error| about(path, &error))?;
            if let FileKind::Tree(tree) = kind {
                self.add_tree(Some(path), tree, placed)?;
            }
        }
        Ok(())
    }

    /// Adds what a tree holds, below a path or at the top.
    pub(super) fn add_tree(
        &mut self,
        at: Option<&RelPath>,
        tree: Tree,
        placed: OnPlaced,
    ) -> io::Result<()> {
        let (files, home) = (self.files.clone(), self.home);
        for page in files.pages(home, tree)? {
            files.each_entry(home, &files.page(home, page)?, |entry, content| {
                let &TreeEntry { ref path, ref kind, modified } = entry;
                let path = at.map_or(Ok(path.clone()), |at| format!("{at}/{path}").parse());
                let path = path.map_err(io::Error::other)?;
                let added = match kind {
                    TreeKind::Directory => self.add_directory(&path, modified, placed),
                    TreeKind::File { executable, .. } | TreeKind::Packed { executable, .. } => {
                        self.add_file(&path, *executable, modified, (content, &[]), placed)
                    }
                    TreeKind::Link(target) => {
                        self.add_link(&path, target).and_then(|()| placed(&path, None))
                    }
                };
                added.map_err(|error| about(&path, &error))
            })?;
        }
        Ok(())
    }

    /// Makes the links, and gives the directories their times.
    pub(super) fn finish(self) -> io::Result<()> {
        self.account.visit(|| {
            for (path, target) in &self.links {
                unless_taken(symlink(target, path))?;
            }
            let mut times = self.directory_times.iter().rev();
            times.try_for_each(|(path, time)| File::open(path)?.set_modified((*time).into()))
        })
    }

    /// Makes something at a path, and the directories that lead to it, unless the path is taken.
    fn make<T>(
        &self,
        path: &RelPath,
        make: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        self.interest.check()?;
        let (checkpoint, is_restoring) = &self.checkpoint;
        if path.places().any(|place| self.skipped.contains(place))
            || checkpoint.cover(path) != *is_restoring
        {
            return Ok(None);
        }
        let path = self.root.join(path);
        self.account.visit(|| {
            unless_taken(make(&path).or_else(|error| match (error.kind(), path.parent()) {
                (io::ErrorKind::NotFound, Some(parent)) => {
                    fs::create_dir_all(parent).and_then(|()| make(&path))
                }
                _ => Err(error),
            }))
        })
    }

    fn add_directory(
        &mut self,
        path: &RelPath,
        modified: Option<FileTime>,
        placed: OnPlaced,
    ) -> io::Result<()> {
        if self.make(path, |path| fs::create_dir_all(path))?.is_none() {
            return Ok(());
        }
        self.directory_times.extend(modified.map(|time| (self.root.join(path), time)));
        placed(path, None)
    }

    fn add_link(&mut self, path: &RelPath, target: &str) -> io::Result<()> {
        if self.make(path, |path| path.parent().map_or(Ok(()), fs::create_dir_all))?.is_some() {
            self.links.push((self.root.join(path), target.into()));
        }
        Ok(())
    }

    fn add_file(
        &self,
        path: &RelPath,
        executable: bool,
        modified: Option<FileTime>,
        (content, texts): (EntryContent, &[&Replacement]),
        placed: OnPlaced,
    ) -> io::Result<()> {
        let mode = if executable { 0o755 } else { 0o644 };
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let Some(mut copy) = self.make(path, create)? else { return Ok(()) };
        match content {
            EntryContent::Bytes(bytes) => copy.write_all(bytes)?,
            EntryContent::Stored(blob) => {
                let source = self.files.read(self.home, blob, 0)?;
                if !texts.is_empty() {
                    replace(&source, texts, &copy)?;
                }
                while io::copy(&mut (&source).take(CHUNK), &mut copy)? == CHUNK {
                    self.interest.check()?;
                }
            }
        }
        // Even the present time is finer than the one that a write would give it.
        let modified = modified.map_or_else(SystemTime::now, SystemTime::from);
        self.account.visit(|| copy.set_modified(modified))?;
        placed(path, Some(&copy))
    }
}

/// Lays a task's data out in the cache, unless it is there.
pub(crate) fn share(
    cache: &Cache,
    files: &FileStore,
    account: &Account,
    launch: &Launch,
    want: &Want,
    interest: &Interest,
) -> Result<Lease, Failure> {
    cache.obtain(want, interest, |item| {
        cache.make_room(want.size(), launch.is_guest)?;
        let root = item.files();
        let mut layout = Layout::new(files, account, launch.attempt.job, &root, interest);
        for entries in want.data() {
            layout.add(entries, &[], &mut |_, _| Ok(()))?;
        }
        layout.finish()?;
        Ok(Variables::new())
    })
}

fn unless_taken<T>(made: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{AlreadyExists, NotADirectory};
    match made {
        Err(error) if matches!(error.kind(), AlreadyExists | NotADirectory) => Ok(None),
        made => made.map(Some),
    }
}

fn about(path: &RelPath, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{path}: {error}"))
}
