//! An ant that has arrived at this nest: its runs, and the budget that it lends to its children,
//! which are the ants that it sends on.
//!
//! It divides its budget among them equally. A child that cannot afford all its own clones returns
//! early and says how many wait, and is resumed with what the others have left over. So a budget
//! goes where it is needed, and ants are stopped for lack of it only once the home has none.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::mem::take;
use std::sync::Arc;

use smartgrid_proto::message::scripted::{
    AntMessage, AntPayload, AntResults, Arrival, Budget, Mishap, MishapKind, Observation, Return,
    ScriptValue, Shortage,
};
use smartgrid_proto::{Advert, Signed, SiteId, SiteName, Stamp, Time};
use smartgrid_script::{Departure, RunCause};

use super::budget::{self, HOP, shares};
use super::ledger::VerifiedRelease;

/// The most hops between an ant and its home.
const MAX_DEPTH: u16 = 256;
/// The rounds of silence after which a child is asked for its state.
const ASK_AFTER: u8 = 2;
/// The rounds of silence after which it is given up.
const GIVE_UP_AFTER: u8 = 8;

pub(super) struct HostedAnt {
    pub(super) verified: Arc<VerifiedRelease>,
    /// Which visit of its release this is here.
    pub(super) visits: u32,
    pub(super) budget: Budget,
    pub(super) turn: u32,
    /// What it last returned to its parent, unless it has been resumed since.
    pub(super) answer: Option<Answer>,
    /// The hops that it has made since it left home.
    depth: u16,
    recalled: Option<Shortage>,
    pending_runs: VecDeque<RunCause>,
    /// The children that wait here for enough budget to leave.
    departures: VecDeque<Departure>,
    children: BTreeMap<Stamp, Child>,
    results: AntResults,
    /// The bytes of the reports in that, or in the answer.
    reported: u64,
}

pub(super) struct Answer {
    pub(super) back: Return,
    /// When it was last sent.
    pub(super) sent: Time,
}

/// An ant that has left, and is not done.
struct Child {
    departure: Departure,
    turn: u32,
    state: ChildState,
}

enum ChildState {
    /// `payload` began this turn, and is repeated until it is answered.
    Out { lent: Budget, payload: Option<AntPayload>, silence: u8 },
    /// It is back, and this many of its clones wait.
    Waiting(u32),
}

/// What a hosted ant has to send.
pub(super) enum Outgoing {
    ToChild(Signed<Advert>, AntMessage),
    /// The number of the turn that has ended, and its result.
    ToParent(u32, Return),
}

impl Child {
    fn send(&mut self, ant: Stamp, lent: Budget, payload: AntPayload) -> Outgoing {
        self.turn += u32::from(!matches!(payload, AntPayload::Arrive(_)));
        self.state = ChildState::Out { lent, payload: Some(payload.clone()), silence: 0 };
        Outgoing::ToChild(self.departure.to.clone(), AntMessage { ant, turn: self.turn, payload })
    }

    fn waiting(&self) -> u32 {
        if let ChildState::Waiting(count) = self.state { count } else { 0 }
    }
}

impl HostedAnt {
    pub(super) fn new(verified: Arc<VerifiedRelease>, visits: u32, arrival: Arrival) -> Self {
        Self {
            verified,
            visits,
            budget: budget::capped(arrival.budget),
            turn: 0,
            answer: None,
            depth: arrival.depth,
            recalled: None,
            pending_runs: [RunCause::Arrived(arrival.state)].into(),
            departures: VecDeque::new(),
            children: BTreeMap::new(),
            results: AntResults::default(),
            reported: 0,
        }
    }

    /// About how many bytes it holds.
    pub(super) fn bytes(&self) -> usize {
        let states = self.pending_runs.iter().map(|cause| match cause {
            RunCause::Arrived(state) | RunCause::Failed(Departure { state, .. }, _) => state,
        });
        let leaving = self.departures.iter().chain(self.children.values().map(|it| &it.departure));
        let size = |state: &ScriptValue| {
            state.json.len() + state.sites.iter().map(Signed::encoded_len).sum::<usize>()
        };
        states.chain(leaving.map(|it| &it.state)).map(size).sum::<usize>() + self.reported as usize
    }

    pub(super) fn take_run(&mut self) -> Option<RunCause> {
        let cause = self.pending_runs.pop_front()?;
        self.results.visits += u64::from(matches!(cause, RunCause::Arrived(_)));
        Some(cause)
    }

    pub(super) fn note(&mut self, fate: MishapKind, reason: impl Display, site: &SiteName) {
        note_mishap(&mut self.results, fate, reason, site, 1);
    }

    pub(super) fn apply(
        &mut self,
        departures: Vec<Departure>,
        reports: Vec<Observation>,
        here: &SiteName,
    ) {
        let bytes: u64 = reports.iter().map(Observation::size).sum();
        self.budget.report_bytes -= bytes;
        self.reported += bytes;
        self.results.reports.extend(reports);
        if self.depth < MAX_DEPTH {
            self.departures.extend(departures);
        } else {
            let reason = format!("it has made {MAX_DEPTH} hops since it left home");
            let ants = departures.len() as u64;
            note_mishap(&mut self.results, MishapKind::Stopped, reason, here, ants);
        }
    }

    /// Begins a further turn, with more to spend or with the reason why there is no more.
    pub(super) fn resume(&mut self, turn: u32, more: Result<Budget, Shortage>) {
        (self.turn, self.answer, self.reported) = (turn, None, 0);
        (self.budget, self.recalled) = (more.unwrap_or_default(), more.err());
    }

    pub(super) fn awaits(&self, from: SiteId, ant: Stamp, turn: u32) -> bool {
        self.children.get(&ant).is_some_and(|it| {
            (it.departure.to.site(), it.turn) == (from, turn)
                && matches!(it.state, ChildState::Out { .. })
        })
    }

    /// Whether the nest that an ant was sent to has said that it is there.
    pub(super) fn has_arrived(&self, ant: Stamp) -> bool {
        let state = self.children.get(&ant).map(|it| &it.state);
        !matches!(state, Some(ChildState::Out { payload: Some(AntPayload::Arrive(_)), .. }))
    }

    pub(super) fn on_busy(&mut self, ant: Stamp) {
        if let Some(Child { state: ChildState::Out { payload, silence, .. }, .. }) =
            self.children.get_mut(&ant)
        {
            (*payload, *silence) = (None, 0);
        }
    }

    /// Takes back no more than was lent. `room` is how many bytes of reports the nest can hold.
    pub(super) fn on_back(&mut self, ant: Stamp, back: Return, room: usize) {
        let Some(child) = self.children.get_mut(&ant) else { return };
        let ChildState::Out { lent, .. } = child.state else { return };
        let Return { unspent, waiting, results } = back;
        let bytes: u64 = results.reports.iter().map(Observation::size).sum();
        if bytes > lent.report_bytes.min(room as u64) {
            self.on_busy(ant);
            self.give_up(ant, MishapKind::Lost, "there is no room for its reports");
            return;
        }
        let reports = Budget { report_bytes: bytes, ..Budget::default() };
        let unspent = budget::min(unspent, budget::subtract(lent, reports));
        // An honest nest that is resumed spends a hop. Any other could be resumed for ever.
        let has_moved = child.turn == 0 || unspent.hops < lent.hops;
        child.state = ChildState::Waiting(waiting);
        if waiting == 0 || !has_moved {
            self.children.remove(&ant);
        }
        self.budget = budget::add(self.budget, unspent);
        self.reported += bytes;
        self.results.visits += results.visits.min(lent.hops + 1);
        self.results.reports.extend(results.reports);
        for Mishap { fate, reason, site, ants } in results.mishaps {
            note_mishap(&mut self.results, fate, reason, &site, ants);
        }
    }

    /// Gives a child up. If it is not known to have arrived, its budget comes back and the script's
    /// `failed` is to run here. Returns whether such a run is due.
    pub(super) fn give_up(&mut self, ant: Stamp, fate: MishapKind, reason: &str) -> bool {
        let Some(Child { departure, state, .. }) = self.children.remove(&ant) else { return false };
        self.note(fate, reason, departure.to.name());
        let ChildState::Out { lent, payload: Some(AntPayload::Arrive(_)), .. } = state else {
            return false;
        };
        self.budget = budget::add(self.budget, lent);
        self.pending_runs.push_back(RunCause::Failed(departure, reason.to_owned()));
        true
    }

    /// Counts one round of silence. Returns the messages to repeat, and the children to give up.
    pub(super) fn poll_children(&mut self) -> (Vec<(SiteId, AntMessage)>, Vec<Stamp>) {
        let (mut messages, mut silent) = (Vec::new(), Vec::new());
        for (&ant, Child { departure, turn, state }) in &mut self.children {
            let ChildState::Out { payload, silence, .. } = state else { continue };
            *silence += 1;
            if *silence > GIVE_UP_AFTER {
                silent.push(ant);
            } else if *silence >= ASK_AFTER {
                let payload = payload.clone().unwrap_or(AntPayload::Ask);
                messages.push((departure.to.site(), AntMessage { ant, turn: *turn, payload }));
            }
        }
        (messages, silent)
    }

    /// The ants that are not done.
    pub(super) fn unfinished_children(&self) -> Vec<Stamp> {
        self.children.keys().copied().collect()
    }

    /// Sends what it can afford, and comes back once nothing is under way.
    pub(super) fn advance(
        &mut self,
        now: Time,
        here: &SiteName,
        is_home: bool,
        numbers: &mut Stamp,
    ) -> Vec<Outgoing> {
        if self.answer.is_some() {
            return Vec::new();
        }
        let end = self.recalled.or((now >= self.verified.deadline).then_some(Shortage::Lifetime));
        let mut outgoing = match end {
            Some(shortage) => self.recall(shortage, here),
            None if self.pending_runs.is_empty() => self.lend_budget(now, numbers),
            None => return Vec::new(),
        };
        if self.children.values().any(|it| matches!(it.state, ChildState::Out { .. })) {
            return outgoing;
        }
        let waiting = self.waiting();
        if is_home && waiting > 0 {
            self.recalled = Some(budget::shortage(self.budget));
            return self.advance(now, here, is_home, numbers);
        }
        let (unspent, results) = (take(&mut self.budget), take(&mut self.results));
        let back = Return { unspent, waiting, results };
        outgoing.push(Outgoing::ToParent(self.turn, back.clone()));
        self.answer = Some(Answer { back, sent: now });
        outgoing
    }

    fn waiting(&self) -> u32 {
        let here = self.departures.len() as u32;
        self.children.values().map(Child::waiting).fold(here, u32::saturating_add)
    }

    fn lend_budget(&mut self, now: Time, numbers: &mut Stamp) -> Vec<Outgoing> {
        let whole = self.budget;
        let parts = budget::affordable_ants(whole).min(self.waiting().into());
        let (mut outgoing, mut left) = (Vec::new(), parts);
        while left > 0
            && let Some(departure) = self.departures.pop_front()
        {
            let (ant, share) = (numbers.advance(), shares(whole, 1, parts));
            let arrival = Arrival {
                release: self.verified.release.clone(),
                state: departure.state.clone(),
                depth: self.depth + 1,
                budget: budget::subtract(share, HOP),
                time_left: (self.verified.deadline - now).into(),
            };
            let mut child = Child { departure, turn: 0, state: ChildState::Waiting(1) };
            outgoing.push(child.send(ant, arrival.budget, AntPayload::Arrive(arrival)));
            self.children.insert(ant, child);
            (self.budget, left) = (budget::subtract(self.budget, share), left - 1);
        }
        for (&ant, child) in &mut self.children {
            let count = left.min(child.waiting().into());
            if count > 0 {
                let share = shares(whole, count, parts);
                outgoing.push(child.send(ant, share, AntPayload::Resume(share)));
                (self.budget, left) = (budget::subtract(self.budget, share), left - count);
            }
        }
        outgoing
    }

    fn recall(&mut self, shortage: Shortage, here: &SiteName) -> Vec<Outgoing> {
        let stopped = self.pending_runs.drain(..).count() + self.departures.drain(..).count();
        note_mishap(&mut self.results, MishapKind::Stopped, shortage, here, stopped as u64);
        let waiting = self.children.iter_mut().filter(|(_, child)| child.waiting() > 0);
        waiting
            .map(|(&ant, it)| it.send(ant, Budget::default(), AntPayload::Recall(shortage)))
            .collect()
    }
}

/// Counts ants under their fate and reason. When the list is nearly full, a new reason counts as
/// "other reasons", for which there is one place for each fate.
pub(super) fn note_mishap(
    results: &mut AntResults,
    fate: MishapKind,
    reason: impl Display,
    site: &SiteName,
    ants: u64,
) {
    let all = &mut results.mishaps;
    let find = |reason: &str| all.iter().position(|it| it.fate == fate && it.reason == reason);
    let mut reason = reason.to_string();
    if find(&reason).is_none() && all.len() >= Mishap::MOST - 3 {
        reason = "other reasons".to_owned();
    }
    match find(&reason) {
        Some(index) => all[index].ants = all[index].ants.saturating_add(ants),
        None if ants > 0 => all.push(Mishap { fate, reason, site: site.clone(), ants }),
        None => {}
    }
}
