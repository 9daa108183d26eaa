//! Every order in which four nodes can hear, miss and hear again each other's messages, while
//! leaders change, restart and replace members, within a budget of such events.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use smartgrid_quorum::{Body, Driver, Entry, Epoch, HardState, Message, Replica};
use stateright::{Checker, HasDiscoveries, Model, Property};

const NODES: u8 = 4;

type Log = Vec<Entry<u8, ()>>;
/// From, to, in which epoch, and what.
type Letter = (u8, u8, Epoch, Message<u8, ()>);

/// How often each thing may still happen. Loss is free.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Budget {
    elections: u8,
    appends: u8,
    roster_changes: u8,
    repeats: u8,
    duplicates: u8,
    restarts: u8,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct State {
    nodes: Vec<(Replica<u8>, Log)>,
    network: BTreeSet<Letter>,
    budget: Budget,
    leaders: BTreeSet<(Epoch, u8)>,
    /// The longest log that any member has called final.
    settled: Log,
    has_overwritten: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum Action {
    Deliver(Letter),
    Duplicate(Letter),
    Lose(Letter),
    Stand(u8),
    HandOver(u8, u8),
    Append(u8),
    Remove(u8, u8),
    Add(u8, u8),
    Repeat(u8, u8),
    Restart(u8),
}

struct Wire<'a> {
    member: u8,
    log: &'a mut Log,
    network: &'a mut BTreeSet<Letter>,
    has_overwritten: &'a mut bool,
    /// The most entries in a message.
    load: usize,
}

impl Driver<u8> for Wire<'_> {
    type Data = ();

    fn write(&mut self, index: u64, entry: Entry<u8, ()>) {
        self.log.push(entry);
        assert_eq!(self.log.len() as u64, index);
    }

    fn erase(&mut self, indices: RangeInclusive<u64>) {
        self.log.truncate(*indices.start() as usize - 1);
        *self.has_overwritten = true;
    }

    fn read(&self, indices: RangeInclusive<u64>) -> Log {
        self.log[*indices.start() as usize - 1..].iter().take(self.load).cloned().collect()
    }

    fn send(&mut self, to: u8, epoch: Epoch, message: Message<u8, ()>) {
        self.network.insert((self.member, to, epoch, message));
    }
}

#[derive(Clone, Default)]
struct Community {
    budget: Budget,
    /// The most messages under way while anything but a loss happens.
    in_flight: usize,
    load: usize,
    /// How many members it begins with, on a roster that is final. With none, it is being founded.
    members: u8,
    /// The planted bug: a restart loses a follower's state, and yet it stays a member.
    is_forgetful: bool,
}

impl Community {
    fn at(&self, state: &mut State, member: u8, act: impl FnOnce(&mut Replica<u8>, &mut Wire)) {
        let State { nodes, network, has_overwritten, leaders, settled, .. } = state;
        let (replica, log) = &mut nodes[usize::from(member)];
        act(replica, &mut Wire { member, log, network, has_overwritten, load: self.load });
        leaders.extend(replica.leads().then_some((replica.epoch(), member)));
        settled.extend(log[..replica.settled() as usize].iter().skip(settled.len()).cloned());
        // Of the messages from earlier epochs, a late append stands for all that get any answer.
        network.retain(|(_, to, epoch, message)| {
            *to != member || *epoch >= replica.epoch() || matches!(message, Message::Append { .. })
        });
    }

    fn deliver(&self, state: &mut State, (from, to, epoch, message): Letter) {
        self.at(state, to, |replica, wire| replica.handle(wire, from, epoch, message));
    }
}

impl Model for Community {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let hard_state =
            |member| if member == 0 { HardState::of_founder(0) } else { HardState::default() };
        let mut state = State {
            nodes: (0..NODES)
                .map(|member| (Replica::new(member, hard_state(member)), Log::new()))
                .collect(),
            network: BTreeSet::new(),
            budget: self.budget,
            leaders: BTreeSet::new(),
            settled: Log::new(),
            has_overwritten: false,
        };
        if self.members == 0 {
            self.at(&mut state, 0, |replica, wire| replica.append(wire, [()]));
        }
        self.at(&mut state, 0, |replica, wire| replica.found(wire, [1, 2]));
        for members in 3..=self.members {
            self.at(&mut state, 0, |replica, wire| replica.add(wire, members - 1));
            while let Some(letter) = state.network.pop_first() {
                self.deliver(&mut state, letter);
            }
        }
        vec![state]
    }

    fn actions(&self, State { nodes, network, budget, .. }: &State, actions: &mut Vec<Action>) {
        if network.len() > self.in_flight {
            return actions.extend(network.iter().cloned().map(Action::Lose));
        }
        let mut offer = |left: u8, action| actions.extend((left > 0).then_some(action));
        for letter in network {
            offer(1, Action::Deliver(letter.clone()));
            offer(budget.duplicates, Action::Duplicate(letter.clone()));
        }
        for (member, (replica, _)) in (0..).zip(nodes) {
            let is_member = |member| replica.roster().contains(&member);
            if replica.leads() || self.is_forgetful {
                offer(budget.restarts, Action::Restart(member));
            }
            if !replica.leads() {
                offer(budget.elections * u8::from(is_member(member)), Action::Stand(member));
                continue;
            }
            offer(budget.appends, Action::Append(member));
            for other in (0..NODES).filter(|&other| other != member) {
                offer(budget.repeats, Action::Repeat(member, other));
                if is_member(other) {
                    offer(budget.elections.min(budget.restarts), Action::HandOver(member, other));
                }
                let change = if is_member(other) { Action::Remove } else { Action::Add };
                offer(budget.roster_changes, change(member, other));
            }
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state = before.clone();
        let (next, mut left) = (&mut state, before.budget);
        let mut free = 1;
        let spent = match action {
            Action::Deliver(letter) => {
                next.network.remove(&letter);
                self.deliver(next, letter);
                &mut free
            }
            Action::Lose(letter) => {
                next.network.remove(&letter);
                &mut free
            }
            Action::Duplicate(letter) => {
                self.deliver(next, letter);
                &mut left.duplicates
            }
            Action::Stand(member) => {
                self.at(next, member, |replica, wire| replica.stand(wire));
                &mut left.elections
            }
            Action::HandOver(member, to) => {
                self.at(next, member, |replica, wire| replica.hand_over(wire, to));
                &mut left.elections
            }
            Action::Append(member) => {
                self.at(next, member, |replica, wire| replica.append(wire, [()]));
                &mut left.appends
            }
            Action::Remove(member, other) => {
                self.at(next, member, |replica, wire| replica.remove(wire, other));
                &mut left.roster_changes
            }
            Action::Add(member, other) => {
                self.at(next, member, |replica, wire| replica.add(wire, other));
                &mut left.roster_changes
            }
            Action::Repeat(member, to) => {
                self.at(next, member, |replica, wire| {
                    replica.add_follower(to);
                    replica.repeat(wire, to);
                });
                &mut left.repeats
            }
            Action::Restart(member) => {
                let (replica, log) = &mut next.nodes[usize::from(member)];
                let is_lost = self.is_forgetful && !replica.leads();
                log.retain(|_| !is_lost);
                let hard_state =
                    if is_lost { HardState::default() } else { replica.hard_state().clone() };
                *replica = Replica::new(member, hard_state);
                &mut left.restarts
            }
        };
        *spent -= 1;
        (state != *before).then_some(State { budget: left, ..state })
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(ONE_LEADER, |_, state: &State| {
                BTreeMap::from_iter(state.leaders.iter().copied()).len() == state.leaders.len()
            }),
            Property::always(NEVER_CHANGES, |_, state: &State| {
                let is_prefix = |(replica, log): &(Replica<u8>, Log)| {
                    state.settled.starts_with(&log[..replica.settled() as usize])
                };
                state.nodes.iter().all(is_prefix)
            }),
            Property::always(HELD_BY_TWO, |_, state: &State| {
                state.nodes.iter().filter(|(_, log)| log.starts_with(&state.settled)).count() >= 2
            }),
            Property::always("a leader holds all that was final before it", |_, state: &State| {
                let latest = state.leaders.last().map(|&(epoch, _)| epoch);
                let mut leaders = state.nodes.iter().filter(|(it, _)| it.leads());
                leaders
                    .all(|(it, log)| Some(it.epoch()) < latest || log.starts_with(&state.settled))
            }),
            Property::sometimes(TAKEN_OVER, |_, state: &State| {
                state.settled.iter().any(|entry| entry.epoch > Epoch(0))
            }),
            Property::sometimes(OVERWRITTEN, |_, state: &State| state.has_overwritten),
            Property::sometimes(REPLACED, |_, state: &State| {
                state.settled.iter().any(
                    |it| matches!(&it.body, Body::Roster(it) if it.len() == 3 && it.contains(&3)),
                )
            }),
        ]
    }
}

const ONE_LEADER: &str = "an epoch has one leader";
const NEVER_CHANGES: &str = "a final entry never changes";
const HELD_BY_TWO: &str = "two nodes hold all that is final";
const TAKEN_OVER: &str = "a new leader makes an entry final";
const OVERWRITTEN: &str = "an entry that was not final is overwritten";
const REPLACED: &str = "a member is replaced";

/// Explores every state, and demands that no promise breaks and that these things come to pass.
fn explore(community: Community, reached: &[&'static str]) {
    let checker = community.checker().threads(2).spawn_dfs().join();
    println!("{} states, {} steps deep", checker.unique_state_count(), checker.max_depth());
    for property in checker.model().properties() {
        if property.expectation == stateright::Expectation::Always {
            checker.assert_no_discovery(property.name);
        }
    }
    reached.iter().for_each(|name| drop(checker.assert_any_discovery(name)));
}

fn founded(budget: Budget) -> Community {
    Community { budget, in_flight: 2, load: 1, members: 3, is_forgetful: false }
}

#[test]
fn leaders_that_come_and_go_keep_one_log() {
    let budget = Budget { elections: 2, appends: 1, ..Budget::default() };
    explore(founded(budget), &[TAKEN_OVER, OVERWRITTEN]);
}

#[test]
fn a_member_is_replaced_while_the_leader_changes() {
    let budget = Budget { elections: 1, roster_changes: 2, ..Budget::default() };
    explore(Community { load: 4, ..founded(budget) }, &[TAKEN_OVER, OVERWRITTEN, REPLACED]);
}

#[test]
#[ignore = "explores millions of states"]
fn two_elections_cross_a_change_of_roster_and_a_duplicate() {
    let budget = Budget { elections: 2, roster_changes: 1, duplicates: 1, ..Budget::default() };
    explore(Community { load: 4, ..founded(budget) }, &[TAKEN_OVER, OVERWRITTEN]);
}

#[test]
fn a_log_is_founded_despite_restarts_repeats_and_duplicates() {
    let budget = Budget {
        elections: 1,
        appends: 1,
        repeats: 1,
        duplicates: 1,
        restarts: 1,
        roster_changes: 0,
    };
    explore(Community { members: 0, in_flight: 1, ..founded(budget) }, &[TAKEN_OVER, OVERWRITTEN]);
}

#[test]
#[ignore = "explores millions of states"]
fn an_entry_of_an_earlier_epoch_is_not_final_just_because_two_hold_it() {
    let budget = Budget { elections: 3, appends: 1, ..Budget::default() };
    explore(founded(budget), &[TAKEN_OVER, OVERWRITTEN]);
}

#[test]
#[ignore = "explores millions of states"]
fn two_leaders_cannot_split_a_roster_of_four() {
    let budget = Budget { elections: 2, roster_changes: 2, ..Budget::default() };
    explore(
        Community { members: 4, load: 4, ..founded(budget) },
        &[TAKEN_OVER, OVERWRITTEN, REPLACED],
    );
}

/// It takes three elections, a change of roster and a duplicate, which is too much to explore.
#[test]
fn a_candidate_that_has_lost_counts_no_late_vote() {
    let budget = Budget { elections: 3, roster_changes: 1, ..Budget::default() };
    let community = Community { load: 4, ..founded(budget) };
    let mut state = community.init_states().remove(0);
    let act = |state: &mut State, action| *state = community.next_state(state, action).unwrap();
    let pass = |state: &mut State, from, to| {
        let newest = state.network.iter().rfind(|it| (it.0, it.1) == (from, to));
        community.deliver(state, newest.unwrap().clone());
    };
    act(&mut state, Action::Add(0, 3));
    act(&mut state, Action::Stand(1));
    pass(&mut state, 1, 0);
    // In the next epoch 0, on a roster of four, gets one of the two votes that it needs. But 1 wins.
    for (candidate, voter) in [(0, 3), (1, 2)] {
        act(&mut state, Action::Stand(candidate));
        pass(&mut state, candidate, voter);
        pass(&mut state, voter, candidate);
    }
    state.network.retain(|it| !matches!(it.3, Message::RequestVote(_)));
    pass(&mut state, 1, 0);
    pass(&mut state, 3, 0);
    assert_eq!(state.leaders, [(Epoch(0), 0), (Epoch(2), 1)].into());
}

#[test]
fn a_member_that_outlives_its_state_is_caught() {
    let budget = Budget { elections: 2, appends: 1, restarts: 1, ..Budget::default() };
    let broken = BTreeSet::from([ONE_LEADER, NEVER_CHANGES, HELD_BY_TWO]);
    let checker = Community { is_forgetful: true, ..founded(budget) }.checker();
    let checker = checker.finish_when(HasDiscoveries::AllOf(broken.clone())).spawn_bfs().join();
    broken.iter().for_each(|name| drop(checker.assert_any_discovery(name)));
}
