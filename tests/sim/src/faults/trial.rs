//! One seed: a community forms, suffers faults, is healed, and must then end all its jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use smartgrid_magate::{Policy, WaitOrder};
use smartgrid_proto::{Capacity, Job, Size, Timestamp};

use super::Options;
use super::checker::Checker;
use super::counts::{Counts, Milestone};
use super::injector::{Crash, EPOCH_MILLIS};
use super::promise::{Checked, Promise, Violation};
use super::workload::{self, pick};
use crate::world::{Conditions, Fact, Fault, Hazards, Spec, World};

const FORMING: Duration = Duration::from_secs(3);
const TURNS: usize = 40;
/// A turn is followed by a pause of up to one of these, in milliseconds.
const PAUSES: [u64; 8] = [10, 100, 300, 1000, 3000, 3000, 10_000, 30_000];
/// How long a healed community may take. It outlasts the slowest timer that repairs a lost
/// message, which is the renewal of an agreement after two hours.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(3 * 3600);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// No message is held up for longer.
const MAX_MESSAGE_DELAY: Duration = Duration::from_secs(31);

pub(super) struct Verdict {
    pub(super) seed: u64,
    /// How long after the healing the last job ended.
    pub(super) result: Result<Duration, Violation>,
    pub(super) faults: Counts<Fault>,
    pub(super) milestones: Counts<Milestone>,
}

pub(super) struct Trial {
    pub(super) world: World,
    pub(super) checker: Checker,
    /// All that users have handed in, and where.
    pub(super) submissions: Vec<(usize, Job)>,
    /// The nodes that are to go down in the middle of a commit.
    pub(super) commit_crashes: BTreeMap<usize, Crash>,
    /// The nodes that run with another policy than the default.
    pub(super) strict: BTreeSet<usize>,
    /// The share of jobs that are replicated.
    pub(super) replicated: f64,
    /// The node that may lose its disk, and so replicates all its jobs; and whether it has.
    pub(super) doomed: Option<(usize, bool)>,
    tells_story: bool,
}

pub(super) fn run(seed: u64, options: &Options) -> Verdict {
    let mut trial = Trial::new(seed, options);
    // The state machines assert their own invariants, and those deserve a seed too.
    let result = catch_unwind(AssertUnwindSafe(|| trial.run(options))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
        Err(Violation(Promise::NoPanic, text.into()))
    });
    let at = trial.world.now().as_secs_f64();
    let result = result.map_err(|Violation(it, how)| Violation(it, format!("at {at:.3} s, {how}")));
    Verdict { seed, result, faults: trial.checker.faults, milestones: trial.checker.milestones }
}

/// The first site suits every job, so that each can end.
fn spec(site: usize, random: &mut Rng) -> Spec {
    let (cores, gpus) = if site == 0 { (2, 1) } else { (random.u32(..=3), random.u32(..=1)) };
    Spec {
        capacity: Capacity {
            cores,
            gpus,
            memory: Size(4 << 30),
            extensions: Job::known_extensions().map(Into::into).collect(),
            ..Capacity::default()
        },
        order: pick(random, [WaitOrder::Fair, WaitOrder::Fifo]),
        policy: Policy {
            preempt_after: pick(random, [None, Some(Duration::from_secs(1))]),
            ..Policy::default()
        },
        grace: Some(Duration::from_secs(pick(random, [2, 10, 60]))),
        slowest_write: Some(Duration::from_millis(pick(random, [1, 10, 200]))),
        ..Spec::default()
    }
}

impl Trial {
    /// Each seed has a mix of its own, as one kind of fault in plenty can hide what another does.
    fn new(seed: u64, options: &Options) -> Self {
        let random = &mut Rng::with_seed(!seed);
        let loss = pick(random, [0.0, 0.02, 0.1, 0.2]);
        let [late, repeated, failed_pulls] = [(); 3].map(|()| pick(random, [0.0, 0.05, 0.2, 0.4]));
        let latency = pick(random, ["1-3", "10-100"]).parse().expect("it is a latency");
        let specs = Vec::from_iter((0..random.usize(3..=6)).map(|site| spec(site, random)));
        let mut world = World::new(Conditions { seed, latency, loss, churn: 0.0 }, specs);
        world.hazards = Hazards {
            late,
            repeated,
            failed_pulls,
            slowest_pull: Duration::from_millis(pick(random, [50, 2000, 15_000])),
            runner_lag: Duration::from_millis(pick(random, [1, 50])),
            bug: options.plant,
            ..Hazards::default()
        };
        world.program = Some(Box::new(|launch, _, random| workload::program(launch, random)));
        world.journal = Some(Vec::new());
        let (replicated, sites) = (pick(random, [0.0, 0.5, 1.0, 1.0]), world.nodes.len());
        Self {
            replicated,
            doomed: (replicated > 0.0 && random.bool()).then(|| (random.usize(1..sites), false)),
            checker: Checker::new(sites),
            world,
            submissions: Vec::new(),
            commit_crashes: BTreeMap::new(),
            strict: BTreeSet::new(),
            tells_story: options.story,
        }
    }

    fn run(&mut self, options: &Options) -> Result<Duration, Violation> {
        for node in 0..self.world.nodes.len() {
            let inviter = (node > 0).then(|| self.world.random.usize(..node));
            self.world.nodes[node].set_wall_clock(Timestamp(EPOCH_MILLIS));
            // An invite names other members too, so that the loss of the inviter strands nobody.
            self.world.join(node, BTreeSet::from_iter(inviter.into_iter().flat_map(|it| [it, 0])));
        }
        self.run_for(FORMING)?;
        for _ in 0..TURNS {
            self.take_turn()?;
            let longest = pick(&mut self.world.random, PAUSES);
            let pause = Duration::from_millis(self.world.random.u64(..longest));
            self.run_for(pause)?;
        }
        if options.no_healing {
            return Ok(Duration::ZERO);
        }

        self.heal()?;
        let healed = self.world.now();
        self.wait_for(Checker::all_ended)?;
        let recovery = self.world.now() - healed;
        self.run_for(MAX_MESSAGE_DELAY.saturating_sub(recovery))?;
        self.wait_for(|checker, world| {
            checker
                .all_ended(world)
                .and(checker.nothing_held(world))
                .and(checker.all_kept(world))
                .and(checker.all_deleted(world))
        })?;
        self.checker.count_endings(&self.world).map(|()| recovery)
    }

    fn wait_for(&mut self, check: fn(&Checker, &World) -> Checked) -> Checked {
        let deadline = self.world.now() + RECOVERY_TIMEOUT;
        while self.world.now() < deadline && check(&self.checker, &self.world).is_err() {
            self.tidy_up()?;
            self.run_for(CHECK_INTERVAL)?;
        }
        check(&self.checker, &self.world)
    }

    fn run_for(&mut self, span: Duration) -> Checked {
        let end = self.world.now() + span;
        while let Some(node) = self.world.step_until(end) {
            self.check(node)?;
            self.crash_if_committing(node);
        }
        Ok(())
    }

    /// Checks the promises after something has happened at a node.
    pub(super) fn check(&mut self, node: usize) -> Checked {
        self.checker.observe(&self.world, node)?;
        for fact in self.world.journal.replace(Vec::new()).into_iter().flatten() {
            // Most faults befall the Nests' messages, which would drown the story.
            if !matches!(fact, Fact::Fault(_)) {
                self.narrate(|| fact.to_string());
            }
            self.checker.on_fact(&self.world, fact)?;
        }
        Ok(())
    }

    pub(super) fn narrate(&self, line: impl FnOnce() -> String) {
        if self.tells_story {
            writeln!(io::stderr(), "{:9.3} {}", self.world.now().as_secs_f64(), line()).ok();
        }
    }
}
