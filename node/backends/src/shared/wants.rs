//! Telling the files that a task shares from those that it gets copies of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smartgrid_proto::{
    FileEntry, Hash, Image, JobId, Launch, Object, RelPath, Size, Tree, Work, codec,
};

/// Each path of data is laid out by itself, so that other jobs can share it. More than this many go
/// together, as each takes an open file.
const MOST_APART: usize = 8;

/// Names some data or software of one home's, or an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub(super) Hash);

/// Something that must be laid out before a task starts.
#[derive(Debug, Clone)]
pub(crate) struct Want {
    pub key: Key,
    pub job: JobId,
    pub source: Source,
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    /// The entries at or below each path.
    Data(BTreeMap<RelPath, Vec<FileEntry>>),
    Software(Tree),
    Image(Image),
}

impl Want {
    pub(crate) fn new(job @ JobId { home, .. }: JobId, source: Source) -> Self {
        let encoded = match &source {
            Source::Data(entries) => codec::encode(&(home, "data", entries)),
            Source::Software(bundle) => codec::encode(&(home, "software", bundle)),
            Source::Image(image) => codec::encode(&("image", image)),
        };
        Self { key: Key(Hash::of(&encoded)), job, source }
    }

    /// The entries of each of its paths, if it is data.
    pub(crate) fn data(&self) -> impl Iterator<Item = &Vec<FileEntry>> {
        let all = if let Source::Data(all) = &self.source { Some(all.values()) } else { None };
        all.into_iter().flatten()
    }

    /// That of its files in the file store.
    pub(crate) fn size(&self) -> Size {
        match &self.source {
            Source::Data(_) => Object::total(self.data().flatten().filter_map(FileEntry::object)),
            Source::Software(bundle) => Object::total([Object::Tree(*bundle)]),
            Source::Image(_) => Size(0),
        }
    }
}

/// The launch without the inputs and the software that it shares, and those.
pub(crate) fn split(launch: &Launch) -> (Launch, Vec<Want>) {
    if launch.work.action.data.is_empty() && launch.work.action.software.is_none() {
        return (launch.clone(), Vec::new());
    }
    let (job, paths) = (launch.attempt.job, shareable(&launch.work));
    let mut own = Work { action: launch.work.action.clone(), inputs: Vec::new() };
    let mut data = BTreeMap::<RelPath, Vec<FileEntry>>::new();
    for entry in &launch.work.inputs {
        match entry.path.places().find_map(|place| paths.get(place)) {
            Some(path) => data.entry(path.clone()).or_default().push(entry.clone()),
            None => own.inputs.push(entry.clone()),
        }
    }
    own.action.data = data.keys().cloned().collect();
    let groups = match data.len() {
        ..=MOST_APART => data.into_iter().map(|one| [one].into()).collect(),
        _ => vec![data],
    };
    let software = own.action.software.take().map(Source::Software);
    let sources = groups.into_iter().map(Source::Data).chain(software);
    let wants = sources.map(|source| Want::new(job, source)).collect();
    (Launch { work: Arc::new(own), ..launch.clone() }, wants)
}

/// The paths of its data, less those that only a copy can serve.
fn shareable(Work { action, .. }: &Work) -> BTreeSet<RelPath> {
    // A container would get its standard input by a mount that is not read-only.
    let stdin = action.stdin.iter().filter(|_| action.needs.image.is_some());
    let copied = action.replacements.iter().map(|it| &it.file).chain(stdin);
    let copied = BTreeSet::from_iter(copied.flat_map(RelPath::places));
    let is_shareable = |path: &&RelPath| action.layout.is_none() && !copied.contains(path.as_str());
    action.data.iter().filter(is_shareable).cloned().collect()
}
