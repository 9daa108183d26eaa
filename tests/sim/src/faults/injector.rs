//! The fault injector: it crashes nodes, cuts links and moves clocks, and later repairs all that.

use std::time::Duration;

use smartgrid_datastore::meet::Site;
use smartgrid_magate::Policy;
use smartgrid_proto::Timestamp;

use super::counts::Milestone;
use super::promise::Checked;
use super::trial::Trial;
use super::workload::pick;
use crate::world::{Fault, Hazards, Purpose};

const DAY_MILLIS: u64 = 24 * 3600 * 1000;
/// The true time at which a world begins.
pub(super) const EPOCH_MILLIS: u64 = 20_000 * DAY_MILLIS;
/// A clock jumps by up to one of these, in seconds: past the short timers, past the grace period,
/// past an agreement's lease, and past the day after which a silent site is forgotten.
const JUMPS: [u64; 4] = [10, 200, 10 * 3600, 3 * 24 * 3600];

#[derive(Debug, Clone, Copy)]
pub(super) enum Crash {
    Kill,
    PowerCut,
}

impl Trial {
    /// One turn: some of what is broken mends, and then a user acts or a fault strikes.
    pub(super) fn take_turn(&mut self) -> Checked {
        let sites = self.world.nodes.len();
        for node in 0..sites {
            if self.world.chance(0.3) {
                self.restart_if_down(node)?;
                self.drain(node, false);
                self.lend_again(node);
                self.check(node)?;
            }
        }
        if !self.world.hazards.cuts.is_empty() && self.world.chance(0.15) {
            self.narrate(|| "the partitions heal".into());
            self.world.hazards.cuts.clear();
        }

        let node = self.world.random.usize(..sites);
        let crash = pick(&mut self.world.random, [Crash::Kill, Crash::PowerCut]);
        match self.world.random.u8(..50) {
            // What a killed daemon left unsynced is still at the mercy of a power cut.
            0..=3 if self.world.nodes[node].boot().is_none() => {
                self.crash_node(node, Crash::PowerCut)
            }
            _ if self.world.nodes[node].boot().is_none() => self.restart_if_down(node)?,
            0..=9 => self.submit(node)?,
            10 => {
                self.commit_crashes.insert(node, crash);
                self.submit(node)?;
            }
            11 if self.submissions.is_empty() => {}
            11 => {
                let which = self.world.random.usize(..self.submissions.len());
                self.submit_again(which)?;
            }
            12 | 13 => self.cancel()?,
            14..=17 => self.retry()?,
            18..=20 => self.crash_node(node, crash),
            21..=23 => drop(self.commit_crashes.insert(node, crash)),
            24 => {
                self.narrate(|| format!("n{node}'s runner dies"));
                self.world.kill_runner(node);
            }
            25..=28 => self.partition(node),
            29 => {
                let peer = (node + self.world.random.usize(1..sites)) % sites;
                self.narrate(|| format!("n{node}'s connection to n{peer} is reset"));
                self.world.note_fault(Fault::ConnectionReset);
                self.world.hang_up(node, peer);
            }
            30 | 31 => self.drain(node, true),
            32 | 47 => self.change_policy(node),
            33 | 34 => self.hand_over()?,
            35 | 36 => self.destroy(),
            37 | 38 => self.hold_or_release()?,
            39 | 40 => self.update()?,
            41 | 42 => self.delete()?,
            43..=46 => self.evict()?,
            _ => {
                let longest = pick(&mut self.world.random, JUMPS);
                let span = Duration::from_secs(self.world.random.u64(1..=longest));
                self.narrate(|| format!("n{node}'s clock jumps by {span:?}"));
                self.world.jump_clock(node, span);
            }
        }
        self.check(node)
    }

    /// Commits are so short that a crash at a random time would hardly ever hit one. So a crash
    /// in `commit_crashes` waits until its node is in the middle of a commit.
    pub(super) fn crash_if_committing(&mut self, node: usize) {
        if let Some(&crash) = self.commit_crashes.get(&node)
            && self.world.nodes[node].is_busy()
            && self.world.chance(0.3)
        {
            self.crash_node(node, crash);
        }
    }

    fn drain(&mut self, node: usize, is_drained: bool) {
        let own = self.world.nodes[node].magate().map(|(_, store)| Site::all(store));
        if own.is_some_and(|own| own[0].advert.capacity.closed.is_some() != is_drained) {
            self.narrate(|| format!("n{node} is drained: {is_drained}"));
            self.checker.milestones.add(Milestone::SiteDrained, is_drained);
            self.world.call(node, Purpose::Scheduling, |magate, store, now| {
                magate.drain(store, now, is_drained).expect("the store is in memory")
            });
        }
    }

    /// The new policy lasts until the node's next start.
    fn change_policy(&mut self, node: usize) {
        let policy = Policy {
            guest_share: pick(&mut self.world.random, [0, 50, 100]),
            cores_per_site: pick(&mut self.world.random, [None, Some(1)]),
            preempt_after: pick(&mut self.world.random, [None, Some(0), Some(2)])
                .map(Duration::from_secs),
            ..Policy::default()
        };
        self.checker.milestones.one(Milestone::PolicyChanged);
        self.strict.insert(node);
        self.set_policy(node, policy);
    }

    fn set_policy(&mut self, node: usize, policy: Policy) {
        self.narrate(|| format!("n{node} has {policy:?}"));
        self.world.call(node, Purpose::Scheduling, |magate, store, now| {
            magate.reconfigure(store, now, policy, None, false)
        });
    }

    fn crash_node(&mut self, node: usize, crash: Crash) {
        self.narrate(|| format!("n{node} goes down: {crash:?}"));
        self.commit_crashes.remove(&node);
        self.strict.remove(&node);
        match crash {
            Crash::Kill => self.world.kill(node),
            Crash::PowerCut => self.world.cut_power(node),
        }
    }

    /// Destroys one node at most: a replicated job survives one loss until its keeper is replaced.
    fn destroy(&mut self) {
        if let Some((node, is_gone @ false)) = &mut self.doomed {
            *is_gone = true;
            let node = *node;
            self.narrate(|| format!("n{node} is gone for good"));
            self.world.destroy(node);
        }
    }

    /// Cuts this node and maybe others off from the rest: out, in, or both ways.
    fn partition(&mut self, node: usize) {
        let sites = self.world.nodes.len();
        let outsider = (node + self.world.random.usize(1..sites)) % sites;
        let (ours, theirs): (Vec<usize>, Vec<usize>) =
            (0..sites).partition(|&it| it == node || (it != outsider && self.world.chance(0.25)));
        let directions = [(true, false), (false, true), (true, true), (true, true)];
        let (out, into) = pick(&mut self.world.random, directions);
        self.narrate(|| format!("{ours:?} are cut off: out {out}, in {into}"));
        for (&us, &them) in ours.iter().flat_map(|us| theirs.iter().map(move |them| (us, them))) {
            self.world.hazards.cuts.extend(out.then_some((us, them)));
            self.world.hazards.cuts.extend(into.then_some((them, us)));
        }
        let fault = if out && into { Fault::FullPartition } else { Fault::OneWayPartition };
        self.world.note_fault(fault);
    }

    /// Starts a node if it is down, and still exists.
    fn restart_if_down(&mut self, node: usize) -> Checked {
        if self.world.nodes[node].boot().is_some() || self.doomed == Some((node, true)) {
            return Ok(());
        }
        let mut millis = EPOCH_MILLIS + self.world.now().as_millis() as u64;
        if self.world.chance(0.3) {
            // A machine without a battery wakes up in 1970.
            let error = self.world.random.u64(1..10 * DAY_MILLIS);
            millis = pick(&mut self.world.random, [0, millis - error, millis + error]);
            self.world.note_fault(Fault::WrongWallClock);
        }
        self.narrate(|| format!("n{node} starts, with {millis} on its wall clock"));
        let survivors = self.world.nodes[node].attempts().count() as u64;
        self.checker.milestones.add(Milestone::AttemptOutlivedDaemon, survivors);
        self.world.restart(node, Timestamp(millis));
        self.check(node)?;
        self.submit_unanswered(node)
    }

    /// From here on nothing goes wrong, though messages that were held up are still to come.
    pub(super) fn heal(&mut self) -> Checked {
        self.narrate(|| "all is healed".into());
        self.commit_crashes.clear();
        self.world.conditions.loss = 0.0;
        let Hazards { slowest_pull, runner_lag, bug, .. } = self.world.hazards;
        self.world.hazards = Hazards { slowest_pull, runner_lag, bug, ..Hazards::default() };
        for node in 0..self.world.nodes.len() {
            self.restart_if_down(node)?;
            self.drain(node, false);
            self.lend_again(node);
            // A new policy renews all agreements, which would hide one that is stuck.
            if self.strict.remove(&node) {
                self.set_policy(node, Policy::default());
            }
            self.check(node)?;
        }
        Ok(())
    }
}
