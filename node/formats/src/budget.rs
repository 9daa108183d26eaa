//! How far a file may expand. Defaults, inheritance and sweeps repeat one text in many steps, so
//! each step is counted as it is made.

use smartgrid_proto::{Action, Axis, Step, Sweep, codec, limits};

use crate::{Builder, Diagnostic, Input, Result, Sent};

/// The most arguments, variables, paths, steps and messages in a job. Each takes far more memory
/// than its text, if that is short.
const MAX_ITEMS: usize = 1_000_000;

/// This many cells of a table count as one item, since they share an allocation.
const CELLS_PER_ITEM: usize = 20;

/// The size of a job's steps so far.
#[derive(Debug, Default)]
pub struct Budget {
    bytes: usize,
    items: usize,
}

impl Budget {
    /// Counts a whole step, and refuses one that takes the job past its limits.
    pub fn add_step(&mut self, step: &Step, sent: &Sent) -> Result<(), Diagnostic> {
        let axes = step.sweep.iter().flat_map(Sweep::axes);
        let actions = step.action().map_or(0, items_of_action);
        self.add(codec::length(step), 1 + actions + axes.map(items_of_axis).sum::<usize>())?;
        let picked_elsewhere = sent.picked_elsewhere.iter().map(|(_, input)| input);
        let inputs = sent.inputs.iter().chain(&sent.stock).chain(&sent.picked);
        self.add_inputs(inputs.chain(picked_elsewhere))?;
        let texts = sent.texts.iter().map(|(path, text)| path.as_str().len() + text.len());
        self.add(texts.sum(), sent.texts.len())
    }

    /// Likewise for a step whose files and messages, and maybe its action, are still in its builder.
    pub(crate) fn add_built(
        &mut self,
        offset: usize,
        step: &Step,
        builder: &Builder,
    ) -> Result<()> {
        let messages = builder.warnings.iter().chain(&builder.unsupported);
        self.add_step(step, &builder.sent)
            .and_then(|()| self.add_inputs(builder.inputs()))
            .and_then(|()| {
                self.add(codec::length(&builder.action), items_of_action(&builder.action))
            })
            .and_then(|()| messages.into_iter().try_for_each(|it| self.add(it.bytes(), 1)))
            .map_err(|diagnostic| diagnostic.at(offset))
    }

    pub(crate) fn add_axis(&mut self, axis: &Axis) -> Result<(), Diagnostic> {
        self.add(codec::length(axis), items_of_axis(axis))
    }

    pub(crate) fn add_inputs<'a>(
        &mut self,
        mut inputs: impl Iterator<Item = &'a Input>,
    ) -> Result<(), Diagnostic> {
        inputs
            .try_for_each(|it| self.add(it.source.as_os_str().len() + it.target.as_str().len(), 1))
    }

    /// Counts `items`, whose texts have `bytes` in all.
    pub fn add(&mut self, bytes: usize, items: usize) -> Result<(), Diagnostic> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.items = self.items.saturating_add(items);
        let limit = if self.bytes > limits::JOB_BYTES {
            format!("{} MiB", limits::JOB_BYTES >> 20)
        } else if self.items > MAX_ITEMS {
            format!("{MAX_ITEMS} arguments, variables and paths")
        } else {
            return Ok(());
        };
        Err(Diagnostic::new(format!("the job expands past the limit of {limit}")).hint(
            "what steps share counts once for each of them; use a sweep in place of many steps, \
             and send long texts or many files as one input",
        ))
    }
}

fn items_of_action(action: &Action) -> usize {
    let needs = &action.needs;
    let features: usize = needs.features.values().map(|words| 1 + words.len()).sum();
    let mounts = action.layout.as_ref().map_or(0, |layout| layout.mounts.len());
    // An expression is kept as a tree, with up to one node for each byte.
    let expressions = codec::length(&(&needs.requirements, &needs.rank)) / 8;
    action.templates().count()
        + needs.require.len()
        + needs.sites.len()
        + features
        + mounts
        + expressions
}

fn items_of_axis(axis: &Axis) -> usize {
    let cells = if let Axis::Table(table) = axis { table.cells.count() } else { 0 };
    axis.names().len() + cells / CELLS_PER_ITEM
}
