//! Finding a task's outputs in its directory.
//!
//! None of the task's processes is left by now, so nothing changes under the walk. A symbolic link
//! travels as what it leads to, if that is in the directory.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use glob::Pattern;
use smartgrid_proto::{
    DeclaredOutputs, Form, FoundEntries, FoundEntry, FoundKind, RelPath, Size, limits,
};

use super::given::{Given, GivenAs};
use crate::scratch;

/// The most entries that are looked at for one output. Those of a project count too.
const MAX_VISITS: usize = 3 * limits::TREE_ENTRIES;

pub(super) struct Walk<'a> {
    work: &'a Path,
    is_rooted: bool,
    given: &'a Given,
    /// Each file with where it really lies.
    pub(super) found: FoundEntries<PathBuf>,
    /// How many entries it has come upon that are not just inputs. One of the project's may be a
    /// result that was up to date.
    results: usize,
    /// The directories that are outputs as a whole.
    pub(super) directories: Vec<RelPath>,
    /// The first thing that is wrong by the task's own doing. An `io::Error` is the site's.
    pub(super) complaint: Option<String>,
    /// The first thing among optional outputs that is there, and cannot travel.
    pub(super) left_out: Option<String>,
}

/// How a walk has come to a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reached {
    Named,
    InNamed,
    ByPattern,
}

impl<'a> Walk<'a> {
    pub(super) fn new(work: &'a Path, is_rooted: bool, given: &'a Given) -> Self {
        let (found, directories) = Default::default();
        Self {
            work,
            is_rooted,
            given,
            found,
            results: 0,
            directories,
            complaint: None,
            left_out: None,
        }
    }

    pub(super) fn add(&mut self, output: &RelPath) -> io::Result<()> {
        let pattern = DeclaredOutputs::pattern(output.as_str());
        let Some(pattern) = pattern.filter(|_| self.real(output.as_str()).is_err()) else {
            return self.add_whole(output, Reached::Named);
        };
        let (matches, before) = (self.matches(&pattern)?, self.results);
        matches.iter().try_for_each(|path| self.add_whole(path, Reached::ByPattern))?;
        if self.results == before && !self.given.has_optional_outputs {
            self.complain(
                output,
                if matches.is_empty() {
                    "matches no file"
                } else {
                    "matches only what it was given"
                },
            );
        }
        Ok(())
    }

    fn complain(&mut self, output: &RelPath, fault: impl std::fmt::Display) {
        self.complaint.get_or_insert_with(|| format!("its output {output} {fault}"));
    }

    /// What is wrong with an output that leads to nothing, if anything.
    fn absence(&self, path: &RelPath) -> Option<&'static str> {
        match self.work.join(path).is_symlink() {
            true => Some("is a symbolic link to something that is not among its files"),
            false => (!self.given.has_optional_outputs).then_some("is missing"),
        }
    }

    fn real(&self, path: &str) -> io::Result<PathBuf> {
        scratch::resolve(self.work, path.as_ref(), self.is_rooted, |it| self.is_data(it))
    }

    /// What lies at the place of some data is not what its task saw there.
    fn is_data(&self, real: &Path) -> bool {
        let path = real.strip_prefix(self.work).ok().and_then(Path::to_str);
        path.is_some_and(|path| self.given.data.contains(path))
    }

    /// The paths that a pattern matches. As in a shell, `**` follows no link.
    fn matches(&mut self, pattern: &Pattern) -> io::Result<BTreeSet<RelPath>> {
        let levels = pattern.as_str().split('/').map(|it| Pattern::new(it).unwrap_or_default());
        let levels = Vec::from_iter(levels);
        let (mut pending, mut seen) = (vec![(String::new(), 0)], BTreeSet::new());
        let (mut matches, mut visits) = (BTreeSet::new(), 0);
        while let Some((directory, depth)) = pending.pop() {
            let (level, is_last) = (&levels[depth], depth + 1 == levels.len());
            let is_deep = level.as_str() == "**" && !is_last;
            let real = self
                .real(&directory)
                .ok()
                .filter(|real| real.starts_with(self.work) && !self.is_data(real));
            let Some(real) = real.filter(|_| seen.insert((directory.clone(), depth))) else {
                continue;
            };
            pending.extend(is_deep.then(|| (directory.clone(), depth + 1)));
            let entries = match fs::read_dir(real) {
                Err(error) if is_the_sites(&error) => return Err(error),
                entries => entries.into_iter().flatten(),
            };
            for entry in entries {
                let (entry, name) = entry.map(|entry| (entry.file_type(), entry.file_name()))?;
                visits += 1;
                if visits > MAX_VISITS {
                    let fault = format!("its output {pattern} is sought in too many files");
                    self.complaint.get_or_insert(fault);
                    return Ok(matches);
                }
                if !level.matches_with(&name.to_string_lossy(), Form::MATCHING) {
                    continue;
                }
                let path = name
                    .to_str()
                    .and_then(|it| format!("./{directory}/{it}").parse::<RelPath>().ok());
                match path {
                    Some(path) if is_last => _ = matches.insert(path),
                    Some(path) if !is_deep => pending.push((path.to_string(), depth + 1)),
                    Some(path) if entry?.is_dir() => pending.push((path.to_string(), depth)),
                    None if is_last => {
                        let fault = format!("its output {pattern} matches {name:?}, {BAD_NAME}");
                        self.complaint.get_or_insert(fault);
                    }
                    _ => {}
                }
            }
        }
        matches.retain(|path| pattern.matches_with(path.as_str(), Form::MATCHING));
        Ok(matches)
    }

    /// Adds a file, or a directory and what it holds.
    fn add_whole(&mut self, output: &RelPath, reached: Reached) -> io::Result<()> {
        let (mut pending, mut visits) = (vec![(output.clone(), reached)], 0);
        while let Some((path, reached)) = pending.pop() {
            let is_optional = self.given.has_optional_outputs;
            let fault = match self.visit(&path, reached, &mut pending) {
                Ok(fault) => fault,
                Err(error) if is_the_sites(&error) => return Err(error),
                Err(error) => match error.kind() {
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                        self.absence(&path).map(Into::into)
                    }
                    _ => Some(format!("cannot be read: {error}")),
                },
            };
            match fault {
                Some(fault) if is_optional => {
                    self.left_out.get_or_insert_with(|| format!("its output {path} {fault}"));
                }
                Some(fault) => self.complain(&path, fault),
                None => {}
            }
            if visits == 0 && !pending.is_empty() {
                self.directories.push(output.clone());
            }
            visits += 1;
            if self.found.len() > limits::TREE_ENTRIES + 1 || visits + pending.len() > MAX_VISITS {
                self.found.retain(|path, _| !AsRef::<Path>::as_ref(path).starts_with(output));
                let most = limits::TREE_ENTRIES;
                let fault = format!("takes it past the limit of {most} files and directories");
                self.complain(output, fault + "; pack them with tar");
                break;
            }
        }
        Ok(())
    }

    /// Returns what is wrong with the output, if anything.
    fn visit(
        &mut self,
        path: &RelPath,
        reached: Reached,
        pending: &mut Vec<(RelPath, Reached)>,
    ) -> io::Result<Option<String>> {
        let (place, real, given) = (self.work.join(path), self.real(path.as_str()), self.given);
        if real.as_ref().is_ok_and(|real| self.is_data(real)) {
            return Ok((reached == Reached::Named).then(|| "is among its data, which stays".into()));
        }
        let is_given = |file| match given.role(path, file) {
            Some(GivenAs::Project) => reached != Reached::Named,
            Some(GivenAs::Input) => reached == Reached::ByPattern,
            None => false,
        };
        let link = fs::symlink_metadata(&place).ok().filter(fs::Metadata::is_symlink);
        if link.is_some() && is_given(None) {
            return Ok(None);
        }
        let real = real?;
        if !real.starts_with(self.work) {
            return Ok(Some("leads through a symbolic link out of the task's directory".into()));
        }
        let found = fs::metadata(&real)?;
        let role = given.role(path, found.is_file().then_some(&found));
        self.results += usize::from(role != Some(GivenAs::Input));
        let modified = found.modified().ok().map(Into::into);
        if found.is_file() {
            if !is_given(Some(&found)) {
                let executable = found.permissions().mode() & 0o100 != 0;
                // By length and not by blocks: a sparse file travels in full.
                let kind = FoundKind::File { origin: real, size: Size(found.len()), executable };
                self.found.insert(path.clone(), FoundEntry { kind, modified });
            }
            return Ok(None);
        }
        if !found.is_dir() {
            return Ok(Some("is neither a file nor a directory".into()));
        }
        if link.is_some() && place.parent().is_some_and(|it| it.starts_with(&real)) {
            return Ok(Some("is a symbolic link to a directory that holds it".into()));
        }
        if !is_given(None) {
            self.found.insert(path.clone(), FoundEntry { kind: FoundKind::Directory, modified });
        }
        let (mut fault, below) =
            (None, if reached == Reached::Named { Reached::InNamed } else { reached });
        for entry in fs::read_dir(&real)?.take(MAX_VISITS) {
            let name = entry?.file_name();
            match name.to_str().and_then(|name| format!("{path}/{name}").parse().ok()) {
                Some(child) => pending.push((child, below)),
                None => fault = Some(format!("holds {name:?}, {BAD_NAME}")),
            }
        }
        Ok(fault)
    }
}

const BAD_NAME: &str = "whose path is too long or not UTF-8";

/// Whether an error says that the machine is short of something or broken, whatever the file.
pub(super) fn is_the_sites(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EIO | libc::ESTALE)
    )
}
