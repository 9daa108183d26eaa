//! The points of one run of a step, whether the job lists them or the files that it receives.

use std::collections::BTreeSet;
use std::sync::Arc;

use glob::Pattern;
use smartgrid_datastore::{Result, Store, StoreError};
use smartgrid_proto::{
    Axis, FileEntry, FileKind, Form, Hash, JobId, Plan, Point, Spellings, StepId, Sweep, Table,
    ValidationError, Values,
};

use super::call::StepCall;
use super::files::{Files, opaque};
use super::indexer::Indexer;
use crate::Reading;
use crate::home::kernel::records::{BatchRecord, Listing, Listings};

#[derive(Debug, Clone, Default)]
pub(crate) struct Points {
    /// The sweep with the values that were found among received files, and where it is stored.
    listed: Option<(Hash, Arc<Sweep>)>,
    /// The received files that a pattern matches, which only their own points are given.
    matched: Arc<[FileEntry]>,
    /// The other received files, if that leaves some out.
    rest: Option<Files>,
}

pub(super) enum Found {
    Points(Points),
    /// These files must be read first.
    Unread(Vec<Reading>),
    /// The step cannot run, for this reason.
    Nothing(String),
}

impl Points {
    /// The points of a stored batch, without their files.
    pub(crate) fn of(store: &Store, job: JobId, record: &BatchRecord) -> Result<Self> {
        let Some(key) = record.listing else { return Ok(Self::default()) };
        let sweep = store.get::<Listings>(&(job, key))?.and_then(|listing| listing.sweep.ok());
        let sweep = sweep.filter(|sweep| sweep.count() == Some(record.indices.count()));
        let lost = || StoreError::Damaged(format!("job {job} has lost the values of a sweep"));
        Ok(Self { listed: Some((key, sweep.ok_or_else(lost)?)), ..Self::default() })
    }

    /// The same points, for a step that follows this one.
    pub(super) fn followed(&self) -> Self {
        Self { listed: self.listed.clone(), ..Self::default() }
    }

    pub(super) fn listing(&self) -> Option<Hash> {
        self.listed.as_ref().map(|&(key, _)| key)
    }

    pub(crate) fn sweep<'a>(&'a self, plan: &'a Plan, step: StepId) -> Option<&'a Sweep> {
        self.listed.as_ref().map(|(_, sweep)| &**sweep).or(plan.sweep(step))
    }

    pub(super) fn count(&self, plan: &Plan, step: StepId) -> u64 {
        self.sweep(plan, step).and_then(Sweep::count).unwrap_or(1)
    }

    /// What all the points are given.
    pub(super) fn shared(&self, plan: &Plan, call: &StepCall) -> Files {
        let sent = Files::of(Arc::clone(&plan.step(call.step).inputs));
        sent.under(self.rest.as_ref().unwrap_or(&call.received))
    }

    /// The number and the values of the point at a position, given those that it inherits.
    pub(crate) fn point(
        &self,
        plan: &Plan,
        step: StepId,
        (number, values): (u64, &Values),
        position: u64,
    ) -> Point {
        let mut point = Point { number, values: values.clone(), ..Point::default() };
        if let Some(sweep) = self.sweep(plan, step) {
            point.number = sweep.number(position);
            sweep.put_values(position, &mut point.values);
        }
        point
    }

    /// Gives a point the files that it picks, and those that it stands for.
    pub(super) fn pick(
        &self,
        plan: &Plan,
        step: StepId,
        point: &mut Point,
    ) -> Result<(), ValidationError> {
        let step = plan.step(step);
        point.inputs.extend(step.picked(point)?);
        for (name, ..) in received(step.sweep.as_ref()).filter(|(.., it)| **it == Form::Files) {
            let own =
                FileEntry::at_or_below(&self.matched, point.values.get(name).map_or("", |it| it));
            point.inputs.extend(own.cloned());
        }
        Ok(())
    }
}

/// The name, path and form of each axis that lies among received files.
fn received(sweep: Option<&Sweep>) -> impl Iterator<Item = (&String, &String, &Form)> {
    sweep.into_iter().flat_map(Sweep::axes).filter_map(|axis| match axis {
        Axis::Received { name, path, form } => Some((name, path, form)),
        _ => None,
    })
}

/// The points of a step that is about to start. Values that were found once are never sought again.
pub(super) fn find(
    store: &mut Store,
    indexer: &Indexer,
    plan: &Plan,
    call: &StepCall,
) -> Result<Found> {
    let axes = || received(plan.step(call.step).sweep.as_ref());
    if axes().next().is_none() {
        return Ok(Found::Points(Points::default()));
    }
    let entries = match call.received.entries() {
        Ok(entries) => entries,
        Err(reason) => return Ok(Found::Nothing(reason)),
    };
    if let Some(tree) = entries.iter().find(|it| axes().any(|axis| reaches_into(axis.1, it))) {
        return Ok(Found::Nothing(opaque(&tree.path)));
    }
    let key = indexer.ticket(call).run;
    let known = store.get::<Listings>(&(indexer.job, key))?;
    let sweep = match known.filter(|it| it.sweep.is_ok() || it.pass == indexer.pass) {
        Some(listing) => listing.sweep,
        None => {
            let to_read = axes().filter(|(.., form)| **form != Form::Files);
            match to_read.map(|axis| reading(&entries, axis)).collect::<Result<Vec<_>, _>>() {
                Ok(readings) if !readings.is_empty() => return Ok(Found::Unread(readings)),
                none => record(store, indexer, plan, call, none.map(|_| Vec::new())),
            }
        }
    };
    Ok(sweep.map_or_else(Found::Nothing, |sweep| {
        let patterns = axes().filter(|(.., form)| **form == Form::Files);
        let paths: BTreeSet<&str> = patterns.flat_map(|it| matches(&entries, it.1)).collect();
        let is_matched =
            |entry: &&FileEntry| entry.path.places().any(|place| paths.contains(place));
        let (matched, rest): (Vec<&FileEntry>, Vec<&FileEntry>) =
            entries.iter().partition(is_matched);
        Found::Points(Points {
            listed: Some((key, sweep)),
            matched: matched.into_iter().cloned().collect(),
            rest: Some(Files::of(Vec::from_iter(rest.into_iter().cloned()))),
        })
    }))
}

/// Stores a step's points, given the tables that were read for it, and returns them.
pub(super) fn record(
    store: &mut Store,
    indexer: &Indexer,
    plan: &Plan,
    call: &StepCall,
    tables: Result<Vec<Table>, String>,
) -> Result<Arc<Sweep>, String> {
    let sweep = tables.and_then(|tables| {
        let (entries, mut tables) = (call.received.entries()?, tables.into_iter());
        let mut factors = plan.sweep(call.step).map_or(&[][..], Sweep::factors).to_vec();
        for axis in factors.iter_mut().flatten() {
            let Axis::Received { name, path, form } = axis else { continue };
            let mut table = match form {
                Form::Files => Table::list(name, matches(&entries, path).into_iter().collect()),
                _ => tables.next().ok_or("a file was left unread")?,
            };
            if matches!(form, Form::Csv(named) if named.is_empty()) {
                Spellings::of(&plan.job().steps, []).apply(&mut table);
            }
            if table.cells.count() == 0 {
                return Err(format!("nothing matches {path}; {}", inventory(&entries)));
            }
            *axis = Axis::Table(table);
        }
        let sweep = Sweep::ForEach(factors);
        sweep.validate().map_err(|error| error.to_string())?;
        Ok(Arc::new(sweep))
    });
    let listing = Listing { pass: indexer.pass, sweep };
    store.put::<Listings>(&(indexer.job, indexer.ticket(call).run), &listing);
    listing.sweep
}

fn reading(
    entries: &[FileEntry],
    (name, path, form): (&String, &String, &Form),
) -> Result<Reading, String> {
    let blob = entries.iter().find(|entry| entry.path.as_str() == path).and_then(FileEntry::blob);
    let blob = blob.ok_or_else(|| format!("there is no file {path}; {}", inventory(entries)))?;
    Ok(Reading { name: name.clone(), path: path.clone(), form: form.clone(), blob })
}

/// Whether an entry is a tree, in which a path or a pattern may name something.
fn reaches_into(pattern: &str, entry: &FileEntry) -> bool {
    let FileKind::Tree(_) = entry.kind else { return false };
    let mut levels = pattern.split('/');
    for name in entry.path.as_str().split('/') {
        match levels.next() {
            Some("**") => return true,
            Some(level) if Pattern::new(level).is_ok_and(|it| it.matches(name)) => {}
            _ => return false,
        }
    }
    levels.next().is_some()
}

fn matches<'a>(entries: &'a [FileEntry], pattern: &str) -> BTreeSet<&'a str> {
    let pattern = Pattern::new(pattern).unwrap_or_default();
    let is_match = |path: &&str| pattern.matches_with(path, Form::MATCHING);
    entries.iter().flat_map(|entry| entry.path.places()).filter(is_match).collect()
}

fn inventory(entries: &[FileEntry]) -> String {
    let some: Vec<&str> = entries.iter().take(3).map(|entry| entry.path.as_str()).collect();
    match entries.len() {
        0 => "the step received no files".to_owned(),
        1..=3 => format!("the step received {}", some.join(", ")),
        all => format!("the step received {} and {} more", some.join(", "), all - 3),
    }
}
