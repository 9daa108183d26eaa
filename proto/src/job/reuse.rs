//! What makes a task the same as one of an earlier job, and how a step has changed since.
//!
//! A task's needs, its retries and the times of its files are no part of that.

use std::collections::BTreeMap;

use super::{Action, Replacement, Step, Values, Work};
use crate::digest::Digest;
use crate::{FileEntry, FileKind, Hash, RelPath, Tree};

impl Work {
    /// Is equal for two tasks that do the same, but for their numbers. The work has no placeholders.
    pub fn reuse_key(&self, values: &Values, is_condition: bool) -> Hash {
        let Action { env, project, software, .. } = &self.action;
        let mut key = Digest::default();
        key.hashes([command(&self.action), outputs(&self.action)]).number(is_condition);
        for pairs in [env, values] {
            key.texts(pairs.iter().flat_map(|(name, value)| [name.as_str(), value]));
        }
        for tree in [project, software] {
            key.hashes(tree.map(|tree| tree.content));
        }
        for FileEntry { path, kind, modified: _ } in &self.inputs {
            let (kind, hash) = content(*kind);
            key.text(path.as_str()).text(kind).hashes(hash);
        }
        key.finish()
    }
}

fn command(action: &Action) -> Hash {
    // Each field is named, so that a new one is not left out by mistake.
    let Action {
        executable: _,
        arguments: _,
        stdin,
        needs,
        replacements,
        layout,
        ignore_error,
        open_stdin,
        env: _,
        project: _,
        software: _,
        stdout: _,
        stderr: _,
        outputs: _,
        metrics: _,
        data: _,
        checkpoint: _,
        checkpoint_every: _,
        optional_outputs: _,
        merge_outputs: _,
        network_if_allowed: _,
        retries: _,
        retry_delay: _,
        at_most_once: _,
        speculate: _,
        unknown: _,
    } = action;
    let mut digest = Digest::default();
    digest.texts(action.words().map(String::as_str)).texts(needs.app.as_deref());
    digest.texts(needs.image.as_ref().map(|it| it.as_str())).number(needs.processes.unwrap_or(0));
    digest.texts(stdin.as_ref().map(RelPath::as_str)).number(*open_stdin).number(*ignore_error);
    digest.number(layout.is_some());
    digest.texts(layout.iter().flat_map(|it| &it.mounts).map(|it| it.as_str()));
    digest.texts(layout.iter().flat_map(|it| &it.workdir).map(|it| it.as_str()));
    for Replacement { file, token, value } in replacements {
        digest.texts([file.as_str(), token, value]);
    }
    digest.finish()
}

fn outputs(Action { stdout, stderr, outputs, optional_outputs, .. }: &Action) -> Hash {
    let mut outputs = Vec::from_iter(outputs.iter().map(RelPath::as_str));
    outputs.sort_unstable();
    outputs.dedup();
    let [stdout, stderr] = [stdout, stderr].map(|path| path.as_ref().map(RelPath::as_str));
    Digest::default().texts(stdout).texts(stderr).texts(outputs).number(*optional_outputs).finish()
}

fn content(kind: FileKind) -> (&'static str, Option<Hash>) {
    match kind {
        FileKind::Directory => ("directory", None),
        FileKind::File { blob, executable: false } => ("file", Some(blob.hash)),
        FileKind::File { blob, executable: true } => ("program", Some(blob.hash)),
        FileKind::Tree(tree) => ("tree", Some(tree.content)),
    }
}

/// One way in which a step differs from an earlier version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Difference {
    /// Its program, its arguments, or how it is started.
    Command,
    /// The variable of this name.
    Variable(String),
    /// Which files it is to leave.
    Outputs,
    /// Its packages.
    Software,
    /// Its project, with both versions if it has one in both.
    Project(Option<[Tree; 2]>),
    /// The input at this path, with both versions if both are trees.
    Input(RelPath, Option<[Tree; 2]>),
}

impl Step {
    /// The changes since an earlier version that keep results from being reused.
    pub fn differences(&self, earlier: &Self) -> Vec<Difference> {
        let mut all = Vec::new();
        if let Some((old, new)) = earlier.action().zip(self.action()) {
            let [software, project] = [[old.software, new.software], [old.project, new.project]];
            let differs = |trees: [Option<Tree>; 2]| {
                let [old, new] = trees.map(|tree| Some(tree?.content));
                old != new
            };
            all.extend((command(old) != command(new)).then_some(Difference::Command));
            let added = new.env.keys().filter(|name| !old.env.contains_key(*name));
            let changed = old.env.keys().filter(|name| old.env.get(*name) != new.env.get(*name));
            all.extend(changed.chain(added).cloned().map(Difference::Variable));
            all.extend((outputs(old) != outputs(new)).then_some(Difference::Outputs));
            all.extend(differs(software).then_some(Difference::Software));
            let both = old.project.zip(new.project).map(Into::into);
            all.extend(differs(project).then_some(Difference::Project(both)));
        }
        for (path, versions) in paired([&earlier.inputs, &self.inputs]) {
            all.extend(input_difference(path, versions));
        }
        // A file that only one of the stocks has belongs to a point that only that one has.
        for (path, versions) in paired([&earlier.stock, &self.stock]) {
            all.extend(input_difference(path, versions).filter(|_| !versions.contains(&None)));
        }
        all
    }
}

fn paired(lists: [&[FileEntry]; 2]) -> BTreeMap<&RelPath, [Option<FileKind>; 2]> {
    let mut pairs = BTreeMap::<_, [_; 2]>::new();
    for (side, entries) in lists.into_iter().enumerate() {
        entries.iter().for_each(|it| pairs.entry(&it.path).or_default()[side] = Some(it.kind));
    }
    pairs
}

fn input_difference(path: &RelPath, [old, new]: [Option<FileKind>; 2]) -> Option<Difference> {
    let trees = match (old, new) {
        (Some(FileKind::Tree(old)), Some(FileKind::Tree(new))) => Some([old, new]),
        _ => None,
    };
    (old.map(content) != new.map(content)).then(|| Difference::Input(path.clone(), trees))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Blob, FileTime, Size};

    fn key(change: impl FnOnce(&mut Work)) -> Hash {
        let kind = FileKind::File { blob: Blob::of(b"a"), executable: false };
        let mut work = Work {
            action: Action { executable: "ab".into(), ..Action::default() },
            inputs: vec![FileEntry::new("in".parse().unwrap(), kind)],
        };
        change(&mut work);
        work.reuse_key(&Values::new(), false)
    }

    #[test]
    fn needs_and_times_leave_a_key_as_it_is_and_all_else_changes_it() {
        let same = key(|work| {
            (work.action.needs.memory, work.action.retries) = (Size(1), 2);
            work.inputs[0].modified = Some(FileTime(3));
        });
        assert_eq!(same, key(|_| {}));
        let changes: [fn(&mut Work); 7] = [
            |_| {},
            |it| (it.action.executable, it.action.arguments) = ("a".into(), vec!["b".into()]),
            |it| it.action.env = [("a".into(), "b".into())].into(),
            |it| it.action.outputs = vec!["out".parse().unwrap()],
            |it| it.action.stdout = Some("out".parse().unwrap()),
            |it| it.inputs[0].path = "other".parse().unwrap(),
            |it| it.inputs[0].kind = FileKind::File { blob: Blob::of(b"a"), executable: true },
        ];
        assert_eq!(std::collections::BTreeSet::from(changes.map(key)).len(), changes.len());
    }
}
