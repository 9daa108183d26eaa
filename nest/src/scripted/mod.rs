//! Scripted ants: the Nest as a platform for species that it has never seen (Solenopsis).
//!
//! An ant that arrives has a [`Stay`] here until it and all its clones are done. Each of its runs
//! waits for its turn in one line, which gets a budget of operations a round. `letters.rs` takes what
//! other nests say, and `upkeep.rs` what the time brings.

mod budget;
mod ledger;
mod letters;
mod notes;
mod stay;
mod upkeep;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use smartgrid_datastore::meet::scripted::{Expedition, Expeditions, Homecoming, Leads, Releases};
use smartgrid_datastore::{Store, Trigger};
use smartgrid_proto::message::NestPayload;
use smartgrid_proto::message::scripted::{AntMessage, Harvest, MishapKind, Release, Return};
use smartgrid_proto::{Signed, SiteId, Stamp};
use smartgrid_script::limits::{VISIT_OPERATIONS, VISIT_REPORT_BYTES};
use smartgrid_script::{Deeds, Occasion, Surroundings};

use self::budget::{Purse, capped};
use self::ledger::Ledger;
use self::notes::Notes;
use self::stay::{Post, Stay};
use crate::Nest;

/// The operations that all ants together get at a nest in one round.
const ROUND_OPERATIONS: i64 = 200_000;
/// What a run costs of those besides its own, and what compiling one byte does.
const RUN_OVERHEAD: i64 = 200;
const COMPILING: i64 = 2;
/// The most ants that stay at a nest, and the most bytes of state and reports that they hold.
const MAX_STAYS: usize = 1024;
const MAX_HELD: usize = 16 << 20;
/// This many of this site's releases are remembered once they have ended.
const MAX_ENDED: usize = 16;

/// An ant, by the nest that sent it and that one's number for it. The first of a release has its
/// home and its stamp.
type AntId = (SiteId, Stamp);

/// The scripted ants at a nest.
pub(crate) struct Guests {
    stays: BTreeMap<AntId, Stay>,
    /// One entry for each run that is due.
    line: VecDeque<AntId>,
    /// What is left of this round's operations. The last run may overdraw them.
    allowance: i64,
    ledger: Ledger,
    notes: Notes,
    /// The number of the latest ant that has left.
    sent: Stamp,
    pub(crate) releases: Trigger<Releases>,
}

impl Guests {
    pub(crate) fn new(store: &mut Store) -> Self {
        Self {
            stays: BTreeMap::new(),
            line: VecDeque::new(),
            allowance: ROUND_OPERATIONS,
            ledger: Ledger::default(),
            notes: Notes::default(),
            sent: Stamp { boot: store.boot(), sequence: 0 },
            releases: store.watch(),
        }
    }

    fn held(&self) -> usize {
        self.stays.values().map(Stay::held).sum()
    }
}

impl Nest {
    /// Lets this site's new releases loose.
    pub(crate) fn take_releases(&mut self, store: &mut Store) {
        for release in Vec::from_iter(store.rows::<Releases>().map(|(_, it)| it.clone())) {
            let stamp = release.stamp;
            store.unset::<Releases>(&stamp);
            store.set::<Expeditions>(
                stamp,
                Expedition { release: release.clone(), homecoming: None },
            );
            let (ant, budget) = ((self.id, stamp), capped(release.budget));
            match self.admit(store, ant, &release, release.lifetime) {
                Ok((brood, visits)) => {
                    self.lodge(ant, Stay::new(brood, visits, 0, budget, Occasion::birth()))
                }
                Err(refusal) => {
                    let mut harvest = Harvest::default();
                    stay::note_mishap(
                        &mut harvest,
                        MishapKind::Refused,
                        refusal,
                        self.advert.name(),
                        1,
                    );
                    conclude(store, release, Return { unspent: budget, waiting: 0, harvest });
                }
            }
        }
        self.run_line(store);
    }

    fn lodge(&mut self, ant: AntId, stay: Stay) {
        self.guests.stays.insert(ant, stay);
        self.guests.line.push_back(ant);
    }

    /// Runs the ants that wait, as far as this round's operations go.
    fn run_line(&mut self, store: &mut Store) {
        while self.guests.allowance > 0
            && let Some(ant) = self.guests.line.pop_front()
        {
            self.advance(store, ant);
            self.run(store, ant);
            self.advance(store, ant);
        }
    }

    fn run(&mut self, store: &mut Store, ant: AntId) {
        let Guests { stays, allowance, ledger, notes, .. } = &mut self.guests;
        let Some(stay) = stays.get_mut(&ant) else { return };
        let Some(occasion) = stay.take_occasion() else { return };
        let (brood, name) = (Arc::clone(&stay.brood), self.advert.name());
        let left = ledger.operations_left(&brood.release);
        if left < VISIT_OPERATIONS {
            return stay.note(MishapKind::Stopped, ledger::Refusal::Share, name);
        }
        if !brood.is_compiled() {
            *allowance -= COMPILING * brood.release.source.len() as i64;
        }
        let species = match brood.species() {
            Ok(species) => species,
            Err(fault) => return stay.note(MishapKind::Stopped, fault, name),
        };
        let neighbours = self.links.sites().filter_map(|site| self.directory.get(site));
        let surroundings = Surroundings {
            here: self.advert.clone(),
            neighbours: neighbours.map(|contact| contact.advert().clone()).collect(),
            visits: stay.visits,
            notes: notes.of(brood.kind, self.now),
            seed: self.random.u64(..),
            operations: stay.purse.operations.min(VISIT_OPERATIONS),
            report_bytes: stay.purse.report_bytes.min(VISIT_REPORT_BYTES),
        };
        let visited = species.run(&occasion, surroundings);
        *allowance -= RUN_OVERHEAD + visited.operations as i64;
        ledger.spend(&brood.release, visited.operations);
        stay.purse.operations -= visited.operations;
        let Deeds { departures, reports, notes: kept, leads } = match visited.deeds {
            Ok(deeds) => deeds,
            Err(fault) => return stay.note(MishapKind::Stopped, fault, name),
        };
        stay.carry_out(departures, reports, name);
        notes.keep(brood.kind, kept, self.now);
        for lead in leads.into_iter().filter(|lead| lead.site() != self.id) {
            store.set::<Leads>(lead.site(), lead);
        }
    }

    /// Sends whatever an ant's stay has come to call for.
    fn advance(&mut self, store: &mut Store, ant @ (sender, number): AntId) {
        let Some(stay) = self.guests.stays.get_mut(&ant) else { return };
        let (is_home, name) = (sender == self.id, self.advert.name());
        for post in stay.advance(self.now, name, is_home, &mut self.guests.sent) {
            match post {
                Post::Down(to, letter) => {
                    // The network dials by the table.
                    self.directory.file(&to, self.now);
                    self.post(to.site(), letter);
                }
                Post::Up(_, back) if is_home => {
                    let stay = self.guests.stays.remove(&ant).expect("it has just been advanced");
                    conclude(store, stay.brood.release.clone(), back);
                }
                Post::Up(turn, back) => self.post(sender, stay::back(number, turn, back)),
            }
        }
    }

    fn post(&mut self, to: SiteId, letter: AntMessage) {
        self.send(to, NestPayload::Scripted(Box::new(letter)));
    }
}

fn conclude(store: &mut Store, release: Signed<Release>, Return { unspent, harvest, .. }: Return) {
    let ended = store.rows::<Expeditions>().filter(|(_, it)| it.homecoming.is_some());
    let ended = Vec::from_iter(ended.map(|(&stamp, _)| stamp));
    ended.iter().rev().skip(MAX_ENDED - 1).for_each(|old| store.unset::<Expeditions>(old));
    let spent = capped(release.budget).less(unspent);
    let homecoming = Some(Arc::new(Homecoming { harvest, spent }));
    store.set::<Expeditions>(release.stamp, Expedition { release, homecoming });
}
