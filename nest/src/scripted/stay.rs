//! One ant's stay at a nest: its runs, and its loans to the ants that it sends on.
//!
//! It divides its purse among them equally. One that cannot afford all its own clones comes back
//! early and says how many wait, and is resumed with what the others have left over. So a budget
//! goes where it is needed, and ants are stopped for want of it only once the home has none.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::sync::Arc;

use smartgrid_proto::message::scripted::{
    AntMessage, AntPayload, Arrival, Budget, Harvest, Mishap, MishapKind, Observation, Return,
    ScriptValue, Shortage,
};
use smartgrid_proto::{Advert, Signed, SiteId, SiteName, Stamp, Time};
use smartgrid_script::{Departure, Occasion};

use super::budget::{HOP, Purse, shares};
use super::ledger::Brood;

/// The most hops between an ant and its home.
const MAX_WAY: u16 = 256;
/// The rounds of silence after which an ant is asked after.
const ASK_AFTER: u8 = 2;
/// The rounds of silence after which it is given up.
const PATIENCE: u8 = 8;

pub(super) struct Stay {
    pub(super) brood: Arc<Brood>,
    /// Which visit of its release this is here.
    pub(super) visits: u32,
    pub(super) purse: Budget,
    pub(super) turn: u32,
    /// What it has last come back with, unless it has been resumed since.
    pub(super) answer: Option<Answer>,
    way: u16,
    recalled: Option<Shortage>,
    occasions: VecDeque<Occasion>,
    /// The ants that wait here for their fare.
    departures: VecDeque<Departure>,
    away: BTreeMap<Stamp, Away>,
    harvest: Harvest,
    /// The bytes of the reports in that, or in the answer.
    reported: u64,
}

pub(super) struct Answer {
    pub(super) back: Return,
    /// When it was last sent.
    pub(super) sent: Time,
}

/// An ant that has left, and is not done.
struct Away {
    departure: Departure,
    turn: u32,
    state: State,
}

enum State {
    /// `word` began this turn, and is repeated until it is answered.
    Out { lent: Budget, word: Option<AntPayload>, silence: u8 },
    /// It is back, and this many of its clones wait.
    Waiting(u32),
}

/// What a stay has to send.
pub(super) enum Post {
    Down(Signed<Advert>, AntMessage),
    /// The end of this turn.
    Up(u32, Return),
}

pub(super) fn back(ant: Stamp, turn: u32, back: Return) -> AntMessage {
    AntMessage { ant, turn, word: AntPayload::Back(back) }
}

impl Away {
    fn send(&mut self, ant: Stamp, lent: Budget, word: AntPayload) -> Post {
        self.turn += u32::from(!matches!(word, AntPayload::Arrive(_)));
        self.state = State::Out { lent, word: Some(word.clone()), silence: 0 };
        Post::Down(self.departure.to.clone(), AntMessage { ant, turn: self.turn, word })
    }

    fn waiting(&self) -> u32 {
        if let State::Waiting(count) = self.state { count } else { 0 }
    }
}

impl Stay {
    pub(super) fn new(
        brood: Arc<Brood>,
        visits: u32,
        way: u16,
        purse: Budget,
        occasion: Occasion,
    ) -> Self {
        Self {
            brood,
            visits,
            purse,
            turn: 0,
            answer: None,
            way,
            recalled: None,
            occasions: [occasion].into(),
            departures: VecDeque::new(),
            away: BTreeMap::new(),
            harvest: Harvest::default(),
            reported: 0,
        }
    }

    /// About how many bytes it holds.
    pub(super) fn held(&self) -> usize {
        let states = self.occasions.iter().map(|occasion| match occasion {
            Occasion::Arrived(state) | Occasion::Failed(Departure { state, .. }, _) => state,
        });
        let leaving = self.departures.iter().chain(self.away.values().map(|it| &it.departure));
        let size = |state: &ScriptValue| {
            state.json.len() + state.sites.iter().map(Signed::encoded_len).sum::<usize>()
        };
        states.chain(leaving.map(|it| &it.state)).map(size).sum::<usize>() + self.reported as usize
    }

    pub(super) fn take_occasion(&mut self) -> Option<Occasion> {
        let occasion = self.occasions.pop_front()?;
        self.harvest.visits += u64::from(matches!(occasion, Occasion::Arrived(_)));
        Some(occasion)
    }

    pub(super) fn note(&mut self, fate: MishapKind, reason: impl Display, site: &SiteName) {
        note_mishap(&mut self.harvest, fate, reason, site, 1);
    }

    pub(super) fn carry_out(
        &mut self,
        departures: Vec<Departure>,
        reports: Vec<Observation>,
        here: &SiteName,
    ) {
        let bytes: u64 = reports.iter().map(Observation::size).sum();
        self.purse.report_bytes -= bytes;
        self.reported += bytes;
        self.harvest.reports.extend(reports);
        if self.way < MAX_WAY {
            self.departures.extend(departures);
        } else {
            let reason = format!("it has made {MAX_WAY} hops since it left home");
            note_mishap(
                &mut self.harvest,
                MishapKind::Stopped,
                reason,
                here,
                departures.len() as u64,
            );
        }
    }

    /// Begins a further turn, with more to spend or with the word that there is no more.
    pub(super) fn resume(&mut self, turn: u32, more: Result<Budget, Shortage>) {
        (self.turn, self.answer, self.reported) = (turn, None, 0);
        (self.purse, self.recalled) = (more.unwrap_or_default(), more.err());
    }

    pub(super) fn awaits(&self, from: SiteId, ant: Stamp, turn: u32) -> bool {
        self.away.get(&ant).is_some_and(|it| {
            (it.departure.to.site(), it.turn) == (from, turn)
                && matches!(it.state, State::Out { .. })
        })
    }

    /// Whether the nest that an ant was sent to has said that it is there.
    pub(super) fn has_arrived(&self, ant: Stamp) -> bool {
        let state = self.away.get(&ant).map(|it| &it.state);
        !matches!(state, Some(State::Out { word: Some(AntPayload::Arrive(_)), .. }))
    }

    pub(super) fn on_busy(&mut self, ant: Stamp) {
        if let Some(Away { state: State::Out { word, silence, .. }, .. }) = self.away.get_mut(&ant)
        {
            (*word, *silence) = (None, 0);
        }
    }

    /// Takes back no more than was lent. `room` is how many bytes of reports the nest can hold.
    pub(super) fn on_back(&mut self, ant: Stamp, back: Return, room: usize) {
        let Some(away) = self.away.get_mut(&ant) else { return };
        let State::Out { lent, .. } = away.state else { return };
        let Return { unspent, waiting, harvest } = back;
        let bytes: u64 = harvest.reports.iter().map(Observation::size).sum();
        if bytes > lent.report_bytes.min(room as u64) {
            self.on_busy(ant);
            self.give_up(ant, MishapKind::Lost, "there is no room for its reports");
            return;
        }
        let unspent =
            unspent.at_most(lent.less(Budget { report_bytes: bytes, ..Budget::default() }));
        // An honest nest that is resumed spends a hop. Any other could be resumed for ever.
        let has_moved = away.turn == 0 || unspent.hops < lent.hops;
        away.state = State::Waiting(waiting);
        if waiting == 0 || !has_moved {
            self.away.remove(&ant);
        }
        self.purse = self.purse.plus(unspent);
        self.reported += bytes;
        self.harvest.visits += harvest.visits.min(lent.hops + 1);
        self.harvest.reports.extend(harvest.reports);
        for Mishap { fate, reason, site, ants } in harvest.mishaps {
            note_mishap(&mut self.harvest, fate, reason, &site, ants);
        }
    }

    /// Writes an ant off. If it is not known to have arrived, its loan comes back and it gets a
    /// run here, to be told; this returns whether so.
    pub(super) fn give_up(&mut self, ant: Stamp, fate: MishapKind, reason: &str) -> bool {
        let Some(Away { departure, state, .. }) = self.away.remove(&ant) else { return false };
        self.note(fate, reason, departure.to.name());
        let State::Out { lent, word: Some(AntPayload::Arrive(_)), .. } = state else {
            return false;
        };
        self.purse = self.purse.plus(lent);
        self.occasions.push_back(Occasion::Failed(departure, reason.to_owned()));
        true
    }

    /// One round's questions after the ants that are out, and those that have been silent too long.
    pub(super) fn inquire(&mut self) -> (Vec<(SiteId, AntMessage)>, Vec<Stamp>) {
        let (mut letters, mut silent) = (Vec::new(), Vec::new());
        for (&ant, Away { departure, turn, state }) in &mut self.away {
            let State::Out { word, silence, .. } = state else { continue };
            *silence += 1;
            if *silence > PATIENCE {
                silent.push(ant);
            } else if *silence >= ASK_AFTER {
                let word = word.clone().unwrap_or(AntPayload::Ask);
                letters.push((departure.to.site(), AntMessage { ant, turn: *turn, word }));
            }
        }
        (letters, silent)
    }

    /// The ants that are not done.
    pub(super) fn absent(&self) -> Vec<Stamp> {
        self.away.keys().copied().collect()
    }

    /// Sends what it can afford, and comes back once nothing is under way.
    pub(super) fn advance(
        &mut self,
        now: Time,
        here: &SiteName,
        is_home: bool,
        numbers: &mut Stamp,
    ) -> Vec<Post> {
        if self.answer.is_some() {
            return Vec::new();
        }
        let end = self.recalled.or((now >= self.brood.deadline).then_some(Shortage::Lifetime));
        let mut posts = match end {
            Some(shortage) => self.recall(shortage, here),
            None if self.occasions.is_empty() => self.share_out(now, numbers),
            None => return Vec::new(),
        };
        if self.away.values().any(|it| matches!(it.state, State::Out { .. })) {
            return posts;
        }
        let waiting = self.waiting();
        if is_home && waiting > 0 {
            self.recalled = Some(self.purse.shortage());
            return self.advance(now, here, is_home, numbers);
        }
        let (unspent, harvest) =
            (std::mem::take(&mut self.purse), std::mem::take(&mut self.harvest));
        let back = Return { unspent, waiting, harvest };
        posts.push(Post::Up(self.turn, back.clone()));
        self.answer = Some(Answer { back, sent: now });
        posts
    }

    fn waiting(&self) -> u32 {
        self.away
            .values()
            .map(Away::waiting)
            .fold(self.departures.len() as u32, u32::saturating_add)
    }

    fn share_out(&mut self, now: Time, numbers: &mut Stamp) -> Vec<Post> {
        let (whole, parts) = (self.purse, self.purse.fares().min(self.waiting().into()));
        let (mut posts, mut left) = (Vec::new(), parts);
        while left > 0
            && let Some(departure) = self.departures.pop_front()
        {
            let (ant, share) = (numbers.advance(), shares(whole, 1, parts));
            let arrival = Arrival {
                release: self.brood.release.clone(),
                state: departure.state.clone(),
                way: self.way + 1,
                budget: share.less(HOP),
                time_left: (self.brood.deadline - now).into(),
            };
            let mut away = Away { departure, turn: 0, state: State::Waiting(1) };
            posts.push(away.send(ant, arrival.budget, AntPayload::Arrive(arrival)));
            self.away.insert(ant, away);
            (self.purse, left) = (self.purse.less(share), left - 1);
        }
        for (&ant, away) in &mut self.away {
            let count = left.min(away.waiting().into());
            if count > 0 {
                let share = shares(whole, count, parts);
                posts.push(away.send(ant, share, AntPayload::Resume(share)));
                (self.purse, left) = (self.purse.less(share), left - count);
            }
        }
        posts
    }

    fn recall(&mut self, shortage: Shortage, here: &SiteName) -> Vec<Post> {
        let stopped = self.occasions.drain(..).count() + self.departures.drain(..).count();
        note_mishap(&mut self.harvest, MishapKind::Stopped, shortage, here, stopped as u64);
        let waiting = self.away.iter_mut().filter(|(_, away)| away.waiting() > 0);
        waiting
            .map(|(&ant, it)| it.send(ant, Budget::default(), AntPayload::Recall(shortage)))
            .collect()
    }
}

/// Counts ants under their fate and reason. The last few places are kept for all further reasons.
pub(super) fn note_mishap(
    harvest: &mut Harvest,
    fate: MishapKind,
    reason: impl Display,
    site: &SiteName,
    ants: u64,
) {
    let all = &mut harvest.mishaps;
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
