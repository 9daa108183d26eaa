//! Placing an attempt's inputs and its project in scratch.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};

use smartgrid_proto::{DeclaredOutputs, Launch, Object, RelPath, Size, Work};

use super::given::{Given, GivenAs};
use super::layout::Layout;
use super::session::Places;
use crate::account::Account;
use crate::removal;
use crate::scratch::StageId;

/// Keeps a copy going for as long as it exists.
#[derive(Default)]
pub(crate) struct Wanted(Arc<()>);

pub(crate) struct Interest(Weak<()>);

impl Wanted {
    pub(crate) fn interest(&self) -> Interest {
        Interest(Arc::downgrade(&self.0))
    }
}

impl Interest {
    pub(crate) fn check(&self) -> io::Result<()> {
        self.0.upgrade().map(drop).ok_or_else(|| io::Error::other("it is no longer wanted"))
    }
}

/// Whether there is anything to place, or to note for the collection of its outputs.
pub(super) fn is_needed(launch: &Launch) -> bool {
    let Work { action, inputs } = &*launch.work;
    let may_meet_data = !action.data.is_empty() && !action.outputs.is_empty();
    let has_files = !inputs.is_empty() || action.project.is_some() || launch.resume.is_some();
    has_files || may_meet_data || action.optional_outputs
}

/// Places them in a new directory, or leaves nothing.
pub(super) fn place(places: &Places, launch: &Launch, interest: &Interest) -> io::Result<StageId> {
    let Work { action, inputs } = &*launch.work;
    if launch.is_guest {
        let trees = action.project.into_iter().chain(launch.resume.map(|it| it.files));
        let copied = inputs.iter().filter_map(|it| it.object());
        check_room(
            &places.account,
            &places.scratch,
            Object::total(copied.chain(trees.map(Object::Tree))),
        )?;
    }
    let stage = StageId(getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
    let directory = stage.under(&places.scratch);
    places.account.visit(|| fs::create_dir(&directory))?;
    fill(places, launch, &directory, interest).inspect_err(|_| remove(places, stage))?;
    Ok(stage)
}

/// A guest's files may take half of the room that is left.
pub(crate) fn check_room(account: &Account, directory: &Path, bytes: Size) -> io::Result<()> {
    let disk = account.visit(|| nix::sys::statvfs::statvfs(directory))?;
    let free = Size(disk.blocks_available() * disk.fragment_size());
    if bytes.0 > free.0 / 2 {
        let (bytes, free) = (bytes.rounded(), free.rounded());
        return Err(io::Error::other(format!(
            "they are {bytes}, over half of the {free} that are free"
        )));
    }
    Ok(())
}

fn fill(places: &Places, launch: &Launch, directory: &Path, interest: &Interest) -> io::Result<()> {
    let Work { action, inputs } = &*launch.work;
    let outputs = DeclaredOutputs::from_iter(action.outputs_to_collect());
    let mut given = Given::default();
    given.has_optional_outputs = action.optional_outputs;
    given.data.extend(action.data.iter().filter(|_| !action.outputs.is_empty()).cloned());
    let mut note = |path: &RelPath, file: Option<&File>, role| {
        if (role == GivenAs::Project || outputs.has_patterns()) && outputs.cover(path) {
            given.note(path, file.map(File::metadata).transpose()?.as_ref(), role);
        }
        Ok(())
    };
    let mut layout =
        Layout::new(&places.files, &places.account, launch.attempt.job, directory, interest);
    layout.skipped.extend(action.data.iter().map(RelPath::as_str));
    if let Some(resume) = launch.resume {
        layout.restore(resume.files, action.checkpoint.iter().collect())?;
    }
    layout.add(inputs, &action.replacements, &mut |path, file| note(path, file, GivenAs::Input))?;
    if let Some(project) = action.project {
        layout.add_tree(None, project, &mut |path, file| note(path, file, GivenAs::Project))?;
    }
    layout.finish()?;
    places.given.write(launch.attempt, &given)
}

pub(super) fn remove(places: &Places, stage: StageId) {
    _ = places.account.visit(|| removal::remove(&stage.under(&places.scratch)));
}
