//! What a walk of one input, project or bundle has found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use smartgrid_proto::{FoundEntries, FoundEntry, FoundKind, RelPath, limits};

use crate::{Folder, Result, StagingBudget, bad_input};

/// What a directory is walked for, which decides what is left out and what becomes of links.
#[derive(Debug, Clone, Copy)]
pub enum Purpose<'a> {
    /// Secrets are left out, and links are followed.
    Input,
    /// Ignored files and environments are left out too, and a link stays a link unless it leads out.
    Project(&'a ProjectLayout),
    /// Nothing is left out, and links are as in a project.
    Bundle,
}

/// How a project makes way for a step's other files.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProjectLayout {
    /// The paths that are not a part of it.
    pub without: BTreeSet<RelPath>,
    /// The directories in which inputs arrive. A link to one travels as what it leads to.
    pub directories: BTreeSet<String>,
}

/// Why something in a directory does not travel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    /// An ignore file says so.
    Ignored,
    /// It is `.git`.
    Repository,
    /// It looks like a secret.
    Secret,
    /// It is a venv or a conda environment, which works only where it was made.
    Environment,
    /// It is a socket, a pipe or a device.
    Special,
}

impl LeftOut {
    /// In a word or two.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Ignored => "ignored",
            Self::Repository => "a repository",
            Self::Secret => "a secret",
            Self::Environment => "an environment",
            Self::Special => "not a file",
        }
    }

    /// What its user should hear at each submission, if anything.
    pub(crate) fn notice(self, path: &RelPath) -> Option<String> {
        let (what, remedy) = match self {
            Self::Ignored | Self::Repository | Self::Special => return None,
            Self::Secret => ("looks like a secret", "if the task needs it, name it as an input"),
            Self::Environment => ("is an environment", "--pip or --conda brings its packages"),
        };
        Some(format!("not sending {path}, which {what}; {remedy}"))
    }
}

/// What a walk comes upon.
pub enum Walked<O> {
    /// Something that travels.
    Entry(FoundEntry<O>),
    /// Something that does not.
    LeftOut(LeftOut),
}

/// All that lies below a directory.
#[derive(Debug)]
pub struct Directory<O> {
    /// What travels.
    pub entries: FoundEntries<O>,
    /// What does not, and why.
    pub left_out: BTreeMap<RelPath, LeftOut>,
}

impl<O> Directory<O> {
    /// The file or directory at a path, and all that lies below it.
    pub(crate) fn walk<F: Folder<Origin = O>>(
        base: &F,
        source: &Path,
        purpose: Purpose,
        budget: &StagingBudget,
    ) -> Result<(FoundEntry<O>, Self)> {
        let mut top = FoundEntry { kind: FoundKind::Directory, modified: None };
        let (mut entries, mut left_out) = (Vec::new(), BTreeMap::new());
        base.walk(source, purpose, &mut |below, walked| {
            let path = below.parse().map_err(|error| {
                bad_input(format!("cannot send the input {}: {error}", source.display()))
            });
            match walked {
                Walked::Entry(entry) if below.is_empty() => top = entry,
                Walked::Entry(entry) => entries.push((path?, entry)),
                Walked::LeftOut(why) => left_out.extend(path.ok().map(|path| (path, why))),
            }
            if entries.len() > limits::TREE_ENTRIES {
                let (source, most) = (source.display(), limits::TREE_ENTRIES);
                return Err(bad_input(format!(
                    "{source} holds more than {most} files and directories"
                ))
                .hint("send only those that the task needs, or pack them into an archive"));
            }
            budget.add_walked()
        })?;
        Ok((top, Self { entries: entries.into_iter().collect(), left_out }))
    }
}
