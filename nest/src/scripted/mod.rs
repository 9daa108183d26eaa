//! Scripted ants: the Nest as a platform for species that it has never seen (Solenopsis).
//!
//! An ant that arrives is kept as a [`HostedAnt`] until it and all its clones are done. Its runs
//! wait in one queue, which gets a budget of operations each round. `messages.rs` handles what
//! other nests send, and `upkeep.rs` the timeouts.

mod budget;
mod hosted;
mod ledger;
mod messages;
mod notes;
mod upkeep;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use smartgrid_datastore::meet::scripted::{
    Leads, OwnRelease, OwnReleases, ReleaseOutcome, Releases,
};
use smartgrid_datastore::{Store, Trigger};
use smartgrid_proto::message::NestPayload;
use smartgrid_proto::message::scripted::{
    AntMessage, AntPayload, AntResults, Arrival, MishapKind, Release, Return,
};
use smartgrid_proto::{Signed, SiteId, Stamp};
use smartgrid_script::limits::{VISIT_OPERATIONS, VISIT_REPORT_BYTES};
use smartgrid_script::{Actions, RunCause, RunContext};

use self::budget::capped;
use self::hosted::{HostedAnt, Outgoing};
use self::ledger::{Ledger, Refusal};
use self::notes::Notes;
use crate::Nest;

/// The operations that all ants together get at a nest in one round.
const ROUND_OPERATIONS: i64 = 200_000;
/// What a run is charged on top of its own operations, and what compiling one byte is charged.
const RUN_OVERHEAD: i64 = 200;
const COMPILING: i64 = 2;
/// The most ants that a nest hosts, and the most bytes of state and reports that they hold.
const MAX_HOSTED: usize = 1024;
const MAX_HOSTED_BYTES: usize = 16 << 20;
/// How many of this site's ended releases are remembered.
const MAX_ENDED: usize = 16;

/// An ant, by the nest that sent it and that one's number for it. The first of a release has its
/// home and its stamp.
type AntId = (SiteId, Stamp);

/// The scripted ants at a nest.
pub(crate) struct ScriptedAnts {
    ants: BTreeMap<AntId, HostedAnt>,
    /// One entry for each run that is due.
    run_queue: VecDeque<AntId>,
    /// What is left of this round's operations. The last run may overdraw them.
    allowance: i64,
    ledger: Ledger,
    notes: Notes,
    /// The number of the latest ant that has left.
    sent: Stamp,
    pub(crate) releases: Trigger<Releases>,
}

impl ScriptedAnts {
    pub(crate) fn new(store: &mut Store) -> Self {
        Self {
            ants: BTreeMap::new(),
            run_queue: VecDeque::new(),
            allowance: ROUND_OPERATIONS,
            ledger: Ledger::default(),
            notes: Notes::default(),
            sent: Stamp { boot: store.boot(), sequence: 0 },
            releases: store.watch(),
        }
    }

    fn bytes(&self) -> usize {
        self.ants.values().map(HostedAnt::bytes).sum()
    }
}

impl Nest {
    /// Starts the first ant of each of this site's new releases.
    pub(crate) fn take_releases(&mut self, store: &mut Store) {
        for release in Vec::from_iter(store.rows::<Releases>().map(|(_, it)| it.clone())) {
            let stamp = release.stamp;
            store.unset::<Releases>(&stamp);
            let started = OwnRelease { release: release.clone(), outcome: None };
            store.set::<OwnReleases>(stamp, started);
            let (ant, budget) = ((self.id, stamp), capped(release.budget));
            let (state, time_left) = (RunCause::initial_state(), release.lifetime);
            let arrival = Arrival { release: release.clone(), state, depth: 0, budget, time_left };
            if let Err(refusal) = self.host(store, ant, arrival) {
                let (mut results, here) = (AntResults::default(), self.advert.name());
                hosted::note_mishap(&mut results, MishapKind::Refused, refusal, here, 1);
                finish_release(store, release, Return { unspent: budget, waiting: 0, results });
            }
        }
        self.run_queued(store);
    }

    /// Takes in an ant that has arrived, and queues its first run.
    fn host(&mut self, store: &mut Store, ant: AntId, arrival: Arrival) -> Result<(), Refusal> {
        let (verified, visits) = self.admit(store, ant, &arrival.release, arrival.time_left)?;
        self.scripted.ants.insert(ant, HostedAnt::new(verified, visits, arrival));
        self.scripted.run_queue.push_back(ant);
        Ok(())
    }

    /// Runs the ants that wait, as far as this round's operations go.
    fn run_queued(&mut self, store: &mut Store) {
        while self.scripted.allowance > 0
            && let Some(ant) = self.scripted.run_queue.pop_front()
        {
            self.advance(store, ant);
            self.run(store, ant);
            self.advance(store, ant);
        }
    }

    fn run(&mut self, store: &mut Store, ant: AntId) {
        let ScriptedAnts { ants, allowance, ledger, notes, .. } = &mut self.scripted;
        let Some(hosted) = ants.get_mut(&ant) else { return };
        let Some(cause) = hosted.take_run() else { return };
        let (verified, name) = (Arc::clone(&hosted.verified), self.advert.name());
        let left = ledger.operations_left(&verified.release);
        if left < VISIT_OPERATIONS {
            return hosted.note(MishapKind::Stopped, Refusal::Share, name);
        }
        if !verified.is_compiled() {
            *allowance -= COMPILING * verified.release.source.len() as i64;
        }
        let species = match verified.species() {
            Ok(species) => species,
            Err(fault) => return hosted.note(MishapKind::Stopped, fault, name),
        };
        let neighbours = self.links.sites().filter_map(|site| self.directory.get(site));
        let context = RunContext {
            here: self.advert.clone(),
            neighbours: neighbours.map(|contact| contact.advert().clone()).collect(),
            visits: hosted.visits,
            notes: notes.of(verified.species_id, self.now),
            seed: self.random.u64(..),
            operations: hosted.budget.operations.min(VISIT_OPERATIONS),
            report_bytes: hosted.budget.report_bytes.min(VISIT_REPORT_BYTES),
        };
        let (actions, operations) = species.run(&cause, context);
        *allowance -= RUN_OVERHEAD + operations as i64;
        ledger.spend(&verified.release, operations);
        hosted.budget.operations -= operations;
        let Actions { departures, reports, notes: kept, leads } = match actions {
            Ok(actions) => actions,
            Err(fault) => return hosted.note(MishapKind::Stopped, fault, name),
        };
        hosted.apply(departures, reports, name);
        notes.keep(verified.species_id, kept, self.now);
        for lead in leads.into_iter().filter(|lead| lead.site() != self.id) {
            store.set::<Leads>(lead.site(), lead);
        }
    }

    /// Sends the messages that a hosted ant has ready.
    fn advance(&mut self, store: &mut Store, ant @ (sender, number): AntId) {
        let Some(hosted) = self.scripted.ants.get_mut(&ant) else { return };
        let (is_home, name) = (sender == self.id, self.advert.name());
        for outgoing in hosted.advance(self.now, name, is_home, &mut self.scripted.sent) {
            match outgoing {
                Outgoing::ToChild(to, message) => {
                    // The network dials by the table.
                    self.directory.insert(&to, self.now);
                    self.send_scripted(to.site(), message);
                }
                Outgoing::ToParent(_, back) if is_home => {
                    let hosted =
                        self.scripted.ants.remove(&ant).expect("it has just been advanced");
                    finish_release(store, hosted.verified.release.clone(), back);
                }
                Outgoing::ToParent(turn, back) => {
                    let payload = AntPayload::Back(back);
                    self.send_scripted(sender, AntMessage { ant: number, turn, payload });
                }
            }
        }
    }

    fn send_scripted(&mut self, to: SiteId, message: AntMessage) {
        self.send(to, NestPayload::Scripted(Box::new(message)));
    }
}

fn finish_release(store: &mut Store, release: Signed<Release>, back: Return) {
    let ended = store.rows::<OwnReleases>().filter(|(_, it)| it.outcome.is_some());
    let ended = Vec::from_iter(ended.map(|(&stamp, _)| stamp));
    ended.iter().rev().skip(MAX_ENDED - 1).for_each(|old| store.unset::<OwnReleases>(old));
    let spent = budget::subtract(capped(release.budget), back.unspent);
    let outcome = Some(Arc::new(ReleaseOutcome { results: back.results, spent }));
    store.set::<OwnReleases>(release.stamp, OwnRelease { release, outcome });
}
