//! Walking a directory on the submitter's disk.

use std::fmt::Display;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use smartgrid_api::Problem;
use smartgrid_proto::{FoundEntry, FoundKind, Size};

use super::{LocalOrigin, read_up_to, secrets};
use crate::{LeftOut, OnFound, Purpose, Result, Walked, bad_input};

/// Of two patterns that match, that of the later file counts.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".smartgridignore"];
/// What `fetch` leaves in a directory, beside a job's files.
const OUR_OWN: [&str; 4] =
    [".smartgrid-fetched.json", ".smartgrid-fetching", "_earlier", "_withheld"];

struct Walker<'a, 'b> {
    purpose: Purpose<'a>,
    /// The rules of the directories that lead here, outermost first.
    ignores: Vec<Gitignore>,
    /// The devices and inodes of those directories.
    ancestors: Vec<(u64, u64)>,
    found: OnFound<'b, LocalOrigin>,
}

pub(super) fn walk(root: &Path, purpose: Purpose, found: OnFound<LocalOrigin>) -> Result<()> {
    let metadata = fs::metadata(root).map_err(|error| cannot("read", root, error))?;
    let mut walker = Walker { purpose, ignores: Vec::new(), ancestors: Vec::new(), found };
    let Purpose::Project(_) = purpose else { return walker.visit(root, "", &metadata, false) };
    if !metadata.is_dir() {
        return Err(bad_input(format!("the project {} is not a directory", root.display()))
            .hint("send a file with --input"));
    }
    // As in git, the rules of the directories above count, up to the top of the repository.
    let root = root.canonicalize().map_err(|error| cannot("read", root, error))?;
    let depth = root.ancestors().position(|above| above.join(".git").exists()).unwrap_or(0);
    for above in Vec::from_iter(root.ancestors().skip(1).take(depth)).into_iter().rev() {
        walker.ignores.push(rules(above)?);
    }
    walker.visit(&root, "", &metadata, false)
}

fn cannot(verb: &str, path: &Path, cause: impl Display) -> Problem {
    bad_input(format!("cannot {verb} the input {}: {cause}", path.display()))
}

fn rules(directory: &Path) -> Result<Gitignore> {
    let mut rules = GitignoreBuilder::new(directory);
    for file in IGNORE_FILES.map(|name| directory.join(name)).into_iter().filter(|it| it.is_file())
    {
        let unreadable =
            |cause: String| bad_input(format!("cannot read {}: {cause}", file.display()));
        let bytes = read_up_to(&file, smartgrid_formats::MAX_FILE_BYTES);
        let text = smartgrid_formats::decode(&bytes.map_err(|it| unreadable(it.to_string()))?);
        for line in text.map_err(|it| unreadable(it.message))?.split(['\r', '\n']) {
            // git, too, passes over a pattern that it cannot read.
            rules.add_line(None, line).ok();
        }
    }
    rules.build().map_err(|cause| cannot("read", directory, cause))
}

/// Whether a link at this depth below the top leads to a place below the top, as it is written.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let step = |depth: usize, name| match name {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    target.components().try_fold(depth, step).is_some()
}

impl Walker<'_, '_> {
    /// `is_outside` says that a link has led out of the top directory.
    fn visit(
        &mut self,
        path: &Path,
        below: &str,
        found: &Metadata,
        is_outside: bool,
    ) -> Result<()> {
        let kind = if found.is_dir() {
            FoundKind::Directory
        } else if found.is_file() {
            let (size, executable) = (Size(found.len()), found.mode() & 0o111 != 0);
            FoundKind::File { origin: LocalOrigin::Path(path.into()), size, executable }
        } else if let Purpose::Project(_) = self.purpose {
            return (self.found)(below, Walked::LeftOut(LeftOut::Special));
        } else {
            return Err(cannot("send", path, "it is neither a file nor a directory"));
        };
        let modified = found.modified().ok().map(Into::into);
        (self.found)(below, Walked::Entry(FoundEntry { kind, modified }))?;
        if !found.is_dir() {
            return Ok(());
        }
        if self.ancestors.contains(&(found.dev(), found.ino())) {
            return Err(cannot("read", path, "its links form a loop"));
        }
        self.ancestors.push((found.dev(), found.ino()));
        let is_project = matches!(self.purpose, Purpose::Project(_));
        self.ignores.push(if is_project { rules(path)? } else { Gitignore::empty() });
        let entries = fs::read_dir(path).and_then(|all| all.collect::<Result<Vec<_>, _>>());
        for entry in entries.map_err(|error| cannot("read", path, error))? {
            self.visit_child(&entry, below, is_outside)?;
        }
        self.ignores.pop();
        self.ancestors.pop();
        Ok(())
    }

    fn visit_child(&mut self, entry: &fs::DirEntry, parent: &str, is_outside: bool) -> Result<()> {
        let (path, name) = (entry.path(), entry.file_name());
        let unreadable = |error| cannot("read", &path, error);
        let slash = if parent.is_empty() { "" } else { "/" };
        let below = format!("{parent}{slash}{}", name.to_string_lossy());
        if matches!(self.purpose, Purpose::Project(layout) if layout.without.contains(&*below)) {
            return Ok(());
        }
        let own = entry.metadata().map_err(unreadable)?;
        let target =
            own.is_symlink().then(|| fs::read_link(&path)).transpose().map_err(unreadable)?;
        let followed = if own.is_symlink() { fs::metadata(&path) } else { Ok(own) };
        if let Some(why) = self.left_out(&path, followed.as_ref().ok(), target.as_deref()) {
            return (self.found)(&below, Walked::LeftOut(why));
        }
        if name.to_str().is_none() {
            return Err(cannot("send", &path, "its name is not UTF-8"));
        }
        let is_kept = |target: &&str| {
            let is_inside = !is_outside && stays_inside(target.as_ref(), self.ancestors.len() - 1);
            match self.purpose {
                Purpose::Input => false,
                Purpose::Project(layout)
                    if layout.directories.contains(&below) && followed.is_ok() =>
                {
                    false
                }
                _ => is_inside || followed.is_err(),
            }
        };
        match target.as_deref().and_then(Path::to_str).filter(is_kept) {
            Some(target) => {
                let link = FoundEntry { kind: FoundKind::Link(target.into()), modified: None };
                (self.found)(&below, Walked::Entry(link))
            }
            None => self.visit(
                &path,
                &below,
                &followed.map_err(unreadable)?,
                is_outside || target.is_some(),
            ),
        }
    }

    fn left_out(
        &self,
        path: &Path,
        found: Option<&Metadata>,
        link: Option<&Path>,
    ) -> Option<LeftOut> {
        let (name, is_dir) = (path.file_name()?, found.is_some_and(Metadata::is_dir));
        let is_project = match self.purpose {
            Purpose::Bundle => return None,
            purpose => matches!(purpose, Purpose::Project(_)),
        };
        let rule =
            self.ignores.iter().rev().map(|it| it.matched(path, is_dir)).find(|it| !it.is_none());
        if rule.is_some_and(|it| it.is_ignore())
            || is_project && OUR_OWN.iter().any(|it| name == *it)
        {
            Some(LeftOut::Ignored)
        } else if name == ".git" {
            Some(LeftOut::Repository)
        } else if match link {
            Some(_) => secrets::leads_to_secret(path),
            None => found.is_some_and(|found| secrets::is_secret(path, found)),
        } {
            Some(LeftOut::Secret)
        } else if is_project
            && is_dir
            && ["pyvenv.cfg", "conda-meta"].iter().any(|it| path.join(it).exists())
        {
            Some(LeftOut::Environment)
        } else {
            None
        }
    }
}
