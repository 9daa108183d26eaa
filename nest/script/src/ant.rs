//! The functions by which an ant sees its nest and acts. They only record its actions, which
//! the Nest carries out once the run has ended well.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use rhai::{Array, Dynamic, Engine};
use smartgrid_proto::message::scripted::{Observation, ScriptValue};
use smartgrid_proto::{Advert, Signed};

use crate::error::Fallible;
use crate::json;
use crate::limits::{CLONES, LEADS, NOTE_BYTES, NOTE_LIFE, NOTES, VISIT_STATE_BYTES};
use crate::meter::{paid, stop};
use crate::site::{Site, site};

/// The functions that no other script has.
pub(crate) const FUNCTIONS: [&str; 10] = [
    "here",
    "neighbours",
    "visits",
    "random",
    "note",
    "keep",
    "migrate",
    "clone",
    "report",
    "tell",
];

/// What an ant can see during one run, and what it has to spend.
#[derive(Debug)]
pub struct RunContext {
    /// The site where it is.
    pub here: Signed<Advert>,
    /// Those that this is linked to.
    pub neighbours: Vec<Signed<Advert>>,
    /// How many visits its release has made here, with this one.
    pub visits: u32,
    /// What its species has noted here.
    pub notes: BTreeMap<String, Arc<ScriptValue>>,
    /// For its random numbers.
    pub seed: u64,
    /// The most operations that it may take.
    pub operations: u64,
    /// The most that it may report.
    pub report_bytes: u64,
}

/// What an ant has asked for in one run.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Actions {
    /// It and its clones, on their way out.
    pub departures: Vec<Departure>,
    /// For its home.
    pub reports: Vec<Observation>,
    /// By their names.
    pub notes: BTreeMap<String, Note>,
    /// The sites to tell the MaGate of.
    pub leads: Vec<Signed<Advert>>,
}

/// An ant that is to leave.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Departure {
    /// Where to.
    pub to: Signed<Advert>,
    /// What it takes along.
    pub state: ScriptValue,
}

/// Something that an ant leaves at a nest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    /// What it says.
    pub value: Arc<ScriptValue>,
    /// For how long it is kept.
    pub life: Duration,
}

struct Visit {
    context: RunContext,
    random: Rng,
    actions: Actions,
    has_migrated: bool,
}

thread_local! {
    static VISIT: RefCell<Option<Visit>> = const { RefCell::new(None) };
}

/// Lets a run call these functions, and returns what it has asked of them.
pub(crate) fn with_context<T>(context: RunContext, run: impl FnOnce() -> T) -> (T, Actions) {
    let (random, actions) = (Rng::with_seed(context.seed), Actions::default());
    VISIT.set(Some(Visit { context, random, actions, has_migrated: false }));
    (run(), VISIT.take().map(|visit| visit.actions).unwrap_or_default())
}

fn at_nest<T>(act: impl FnOnce(&mut Visit) -> Fallible<T>) -> Fallible<T> {
    VISIT.with_borrow_mut(|visit| act(visit.as_mut().ok_or("only an ant at a nest can do that")?))
}

pub(crate) fn register(engine: &mut Engine) {
    let neighbours =
        |it: &mut Visit| paid(Array::from_iter(it.context.neighbours.iter().map(site)));
    engine
        .register_fn("here", || at_nest(|it| Ok(site(&it.context.here))))
        .register_fn("neighbours", move || at_nest(neighbours))
        .register_fn("visits", || at_nest(|it| Ok(i64::from(it.context.visits))))
        .register_fn("random", |below: i64| at_nest(|it| it.random(below)))
        .register_fn("note", |name: &str| at_nest(|it| it.note(name)))
        .register_fn("keep", |name: &str, value: Dynamic, seconds: i64| {
            at_nest(|it| it.keep(name, &value, seconds))
        })
        .register_fn("migrate", |to: Site, state: Dynamic| at_nest(|it| it.migrate(to, &state)))
        .register_fn("clone", |to: Site, state: Dynamic| at_nest(|it| it.send_clone(to, &state)))
        .register_fn("report", |value: Dynamic| at_nest(|it| it.report(&value)))
        .register_fn("tell", |of: Site| at_nest(|it| it.tell(of)));
}

impl Visit {
    fn random(&mut self, below: i64) -> Fallible<i64> {
        if below < 1 {
            return Err(format!("`random({below})` has no number to choose from").into());
        }
        Ok(self.random.i64(0..below))
    }

    fn note(&self, name: &str) -> Fallible<Dynamic> {
        let own = self.actions.notes.get(name).map(|note| &note.value);
        let found = own.or_else(|| self.context.notes.get(name));
        found.map_or(Ok(Dynamic::UNIT), |it| json::unpack(&it.json, &it.sites))
    }

    fn keep(&mut self, name: &str, value: &Dynamic, seconds: i64) -> Fallible<()> {
        let life = u64::try_from(seconds).map(Duration::from_secs);
        let Some(life) = life.ok().filter(|&life| life <= NOTE_LIFE) else {
            return Err(format!("a note is kept for 0 to {} seconds", NOTE_LIFE.as_secs()).into());
        };
        let value = Arc::new(json::pack(value)?);
        if name.len() + value.size() > NOTE_BYTES {
            return stop(format!("a note is larger than {} KiB", NOTE_BYTES >> 10));
        }
        self.actions.notes.insert(name.to_owned(), Note { value, life });
        within(self.actions.notes.len(), NOTES, "notes")
    }

    fn migrate(&mut self, to: Site, state: &Dynamic) -> Fallible<()> {
        if self.has_migrated {
            return Err("an ant migrates once in a visit; `clone` sends further ones".into());
        }
        self.depart(to, state).map(|()| self.has_migrated = true)
    }

    fn send_clone(&mut self, to: Site, state: &Dynamic) -> Fallible<()> {
        self.depart(to, state)?;
        within(self.actions.departures.len() - usize::from(self.has_migrated), CLONES, "clones")
    }

    fn depart(&mut self, Site(to): Site, state: &Dynamic) -> Fallible<()> {
        if to.site() == self.context.here.site() {
            return Err(format!("the ant is at {} already", to.name()).into());
        }
        let state = json::pack(state)?;
        if state.size() > ScriptValue::MAX_BYTES {
            return stop(format!("its state is larger than {} KiB", ScriptValue::MAX_BYTES >> 10));
        }
        self.actions.departures.push(Departure { to, state });
        let bytes = self.actions.departures.iter().map(|it| it.state.size()).sum();
        within(bytes, VISIT_STATE_BYTES, "bytes of state")
    }

    fn report(&mut self, value: &Dynamic) -> Fallible<()> {
        let (site, json) = (self.context.here.name().clone(), json::plain(value)?.to_string());
        self.actions.reports.push(Observation { site, json });
        let bytes: u64 = self.actions.reports.iter().map(Observation::size).sum();
        within(bytes as usize, self.context.report_bytes as usize, "bytes of reports")
    }

    fn tell(&mut self, Site(of): Site) -> Fallible<()> {
        self.actions.leads.push(of);
        within(self.actions.leads.len(), LEADS, "calls of `tell`")
    }
}

fn within(count: usize, most: usize, what: &str) -> Fallible<()> {
    if count > most { stop(format!("one visit has more than {most} {what}")) } else { Ok(()) }
}
