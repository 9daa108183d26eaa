//! A step's project and its data: the directories that travel as trees, and that steps share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use smartgrid_formats::Sent;
use smartgrid_proto::{Action, DeclaredOutputs, FoundEntry, FoundKind, RelPath, template};

use crate::directory::{Directory, LeftOut, ProjectLayout};
use crate::finder::Finder;
use crate::{Folder, Purpose, Result, StagingBudget, bad_input};

type Walk<O> = (FoundEntry<O>, Arc<Directory<O>>);

/// The directories that have been walked, by their paths and, for a project, its layout.
pub(crate) struct SharedWalks<O>(BTreeMap<(PathBuf, Option<ProjectLayout>), Walk<O>>);

impl<O: Clone> SharedWalks<O> {
    pub(crate) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(crate) fn get<F: Folder<Origin = O>>(
        &mut self,
        base: &F,
        source: &Path,
        purpose: Purpose,
        budget: &StagingBudget,
    ) -> Result<Walk<O>> {
        let layout =
            if let Purpose::Project(layout) = purpose { Some(layout.clone()) } else { None };
        let key = (source.to_owned(), layout);
        if !self.0.contains_key(&key) {
            let (top, found) = Directory::walk(base, source, purpose, budget)?;
            self.0.insert(key.clone(), (top, Arc::new(found)));
        }
        Ok(self.0[&key].clone())
    }
}

/// Those of some paths that have no placeholder.
pub(crate) fn literal<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> Vec<RelPath> {
    paths.into_iter().filter_map(|path| template::literal(path.as_str())?.parse().ok()).collect()
}

/// A project is without its step's data. If the step has many tasks, it is also without the files
/// that all of them are to write: each task that failed to would bring the old one home.
pub(crate) fn layout(
    base: &impl Folder,
    source: &Path,
    action: &Action,
    sent: &Sent,
    has_many_tasks: bool,
) -> ProjectLayout {
    let is_old =
        |path: &RelPath| has_many_tasks && base.is_file(&source.join(path).to_string_lossy());
    let old_outputs = literal(action.all_outputs()).into_iter().filter(is_old);
    let inputs =
        sent.inputs.iter().chain(&sent.picked).chain(sent.picked_elsewhere.iter().map(|it| &it.1));
    ProjectLayout {
        without: literal(&action.data).into_iter().chain(old_outputs).collect(),
        directories: inputs.flat_map(|it| it.target.ancestors()).map(str::to_owned).collect(),
    }
}

/// A project with only what a step says that it uses, so that no other file can change its results.
pub(crate) fn narrowed<O: Clone>(
    project: Arc<Directory<O>>,
    uses: Option<&[RelPath]>,
) -> Result<Arc<Directory<O>>> {
    let Some(uses) = uses else { return Ok(project) };
    let mut entries = BTreeMap::new();
    for used in uses {
        let pattern = DeclaredOutputs::from_iter([used]);
        let mut found = project.entries.keys().filter(|path| pattern.cover(path)).peekable();
        found.peek().ok_or_else(|| {
            bad_input(format!("`uses` names {used}, which is not in the project"))
                .hint("its paths start from the project, which is without its ignored files and the step's data")
        })?;
        let places =
            found.flat_map(RelPath::places).filter_map(|it| project.entries.get_key_value(it));
        entries.extend(places.map(|(path, entry)| (path.clone(), entry.clone())));
    }
    let used = DeclaredOutputs::from_iter(uses);
    let left_out = project.left_out.iter().filter(|(path, _)| used.cover(path));
    Ok(Arc::new(Directory {
        entries,
        left_out: left_out.map(|(path, why)| (path.clone(), *why)).collect(),
    }))
}

/// The files that a site reads or changes before an action starts, so that a job must list them.
pub(crate) fn listed_files(action: &Action) -> Vec<RelPath> {
    literal(action.stdin.iter().chain(action.replacements.iter().map(|it| &it.file)))
}

impl<F: Folder> Finder<'_, F> {
    pub(crate) fn in_project(&self, path: &RelPath) -> Option<&FoundEntry<F::Origin>> {
        let entries = &self.project?.entries;
        let link = |place| entries.get(place).filter(|it| matches!(it.kind, FoundKind::Link(_)));
        entries.get(path).or_else(|| path.ancestors().find_map(link))
    }

    /// The project without the data that is each task's own, if it has any of that.
    pub(crate) fn project_without_picked_data(
        &self,
        action: &Action,
    ) -> Option<Directory<F::Origin>> {
        let project = self.project.filter(|_| literal(&action.data).len() < action.data.len())?;
        let fixed = Vec::from_iter(
            action.data.iter().filter_map(|it| Some(it.as_str().split_once("{{")?.0)),
        );
        let is_data = |path: &RelPath| {
            fixed.iter().any(|it| path.as_str().starts_with(it)) && self.stock.contains(path)
        };
        let entries = project
            .entries
            .iter()
            .filter(|it| !is_data(it.0))
            .map(|(path, it)| (path.clone(), it.clone()));
        Some(Directory { entries: entries.collect(), left_out: project.left_out.clone() })
    }

    /// Makes a file of the project an input too.
    pub(crate) fn take_from_project(&mut self, path: &RelPath) -> Result<()> {
        match self.in_project(path).filter(|it| it.size().is_some() && !self.inputs.contains(path))
        {
            Some(file) => self.inputs.add_entry(path.clone(), file.clone()),
            None => Ok(()),
        }
    }

    /// A program may count on the directories for its outputs, even if what they hold is ignored.
    pub(crate) fn add_output_directories(&mut self, project: &Path, action: &Action) -> Result<()> {
        action.all_outputs().try_for_each(|path| self.add_ignored_directories(project, path))
    }

    /// Adds those at and above a path, empty.
    fn add_ignored_directories(&mut self, project: &Path, path: &RelPath) -> Result<()> {
        let Some(Directory { left_out, .. }) = self.project else { return Ok(()) };
        for place in path.places() {
            let Ok(path) = place.parse::<RelPath>() else { continue };
            let is_ignored = path.places().any(|it| left_out.get(it) == Some(&LeftOut::Ignored));
            if is_ignored
                && !self.inputs.contains(&path)
                && self.base.is_subdirectory(&project.join(&path).to_string_lossy())
            {
                self.inputs
                    .add_entry(path, FoundEntry { kind: FoundKind::Directory, modified: None })?;
            }
        }
        Ok(())
    }

    /// A script may write in any directory that it names. It says so if what they hold is ignored.
    pub(crate) fn add_directories_of_script(&mut self, project: &Path, script: &str) -> Result<()> {
        let Some(Directory { left_out, .. }) = self.project else { return Ok(()) };
        let code = script.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words =
            code.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)));
        let paths = words.filter_map(|word| word.trim_start_matches('/').parse::<RelPath>().ok());
        let mut ignored = Vec::new();
        for path in BTreeSet::from_iter(paths) {
            let is_ignored = |place: &&str| left_out.get(*place) == Some(&LeftOut::Ignored);
            match path.places().find(is_ignored).and_then(|place| place.parse().ok()) {
                Some(place) if self.inputs.contains(&place) || self.inputs.contains(&path) => {}
                Some(place) => {
                    self.notices.insert(format!(
                        "not sending {place}, which the project ignores; add --data {place} if the script reads it"
                    ));
                    ignored.push(path.clone());
                }
                None if self.in_project(&path).is_some_and(|it| it.size().is_none()) => {
                    self.note_ignored_in(&path)
                }
                None => {}
            }
        }
        ignored.iter().try_for_each(|path| self.add_ignored_directories(project, path))
    }

    /// Says so if the command names a directory of the project that arrives without some files.
    pub(crate) fn note_ignored_in(&mut self, directory: &RelPath) {
        let Some(Directory { left_out, .. }) = self.project else { return };
        let is_missed = |(path, why): &(&RelPath, &LeftOut)| {
            **why == LeftOut::Ignored
                && path.below(directory.as_str()).is_some()
                && !path.as_str().ends_with("__pycache__")
                && !self.inputs.contains(path)
        };
        if let Some((path, _)) = left_out.iter().find(is_missed) {
            self.notices.insert(format!(
                "not sending what the project ignores in {directory}/, such as {path}; if the task needs it, add --data {directory}"
            ));
        }
    }
}
