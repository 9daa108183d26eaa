//! One job on a grid of thirty sites that advertise the same, and do not behave the same.

use std::time::Duration;

use fastrand::Rng;
use smartgrid_magate::{Policy, Submission};
use smartgrid_proto::{
    Action, Array, Body, Capacity, Ending, Job, Needs, Outcome, Plan, Selection, Step, StepName,
    Strategy, Sweep, Timestamp, limits,
};

use super::Setup;
use crate::report::Failure;
use crate::world::{Conditions, Purpose, Run, Spec, World};

/// How long a task runs at a sound site, give or take a tenth.
const NOMINAL: Duration = Duration::from_secs(600);
const LIFETIME: Duration = NOMINAL.saturating_mul(4);
const SLOTS: u32 = 4;
const LOCATIONS: usize = 6;
/// The job's home, which has no slots.
const HOME: usize = 0;
/// The overlay does not change, so its upkeep can be rare.
const ROUND: Duration = Duration::from_secs(600);
/// The rounds in which the community forms.
const WARM_UP: u32 = 10;

const ROLES: [(Role, usize); 4] =
    [(Role::Sound, 15), (Role::Flaky, 6), (Role::Slow, 6), (Role::Stuck, 3)];

#[derive(Debug, Clone, Copy)]
enum Role {
    Sound,
    /// Fails half of its tasks, at any point of their run.
    Flaky,
    /// Takes three times as long.
    Slow,
    /// Never finishes a task.
    Stuck,
}

impl Role {
    fn run(self, random: &mut Rng) -> (Duration, Outcome) {
        let usual = NOMINAL.mul_f64(0.9 + 0.2 * random.f64());
        let (takes, ending) = match self {
            Self::Flaky if random.bool() => (usual.mul_f64(random.f64()), Ending::Exited(1)),
            Self::Sound | Self::Flaky => (usual, Ending::Exited(0)),
            Self::Slow => (usual * 3, Ending::Exited(0)),
            Self::Stuck => (LIFETIME, Ending::TimedOut(LIFETIME.into())),
        };
        let mut outcome = Outcome::bare(ending);
        outcome.usage.wall = takes.into();
        (takes, outcome)
    }
}

pub(super) struct Trial {
    pub(super) makespan: Duration,
    pub(super) attempts: u64,
    pub(super) succeeded: u64,
}

/// Without a strategy, the job leaves that to its home.
pub(super) fn run(
    setup: Setup,
    (strategy, policy): (Option<Strategy>, &Policy),
    conditions: Conditions,
) -> Result<Trial, Failure> {
    let roles = Vec::from_iter(ROLES.iter().flat_map(|&(role, count)| vec![role; count]));
    let mut world = World::new(conditions, (0..=roles.len()).map(|node| spec(node, policy)));
    let mut cast = Vec::from_iter(0..roles.len());
    world.random.shuffle(&mut cast);
    for node in 0..=roles.len() {
        world.join(node, (node != HOME).then_some(HOME));
    }
    world.run_for(ROUND * WARM_UP);

    let start = world.now();
    let midway = start + NOMINAL * setup.tasks / setup.in_flight / 2;
    world.program = Some(Box::new(move |_, Run { node, start }, random| {
        // The sound sites are the first half, so this makes them the others and the others sound.
        let shift = if setup.swap && start >= midway { roles.len() / 2 } else { 0 };
        roles[(cast[node - 1] + shift) % roles.len()].run(random)
    }));
    let plan =
        Plan::new(job(setup, strategy)).map_err(|cause| Failure::BadInput(cause.to_string()))?;
    let submission = Submission::new(plan, Timestamp::default());
    let submitted = world
        .call(HOME, Purpose::Scheduling, |it, store, now| it.submit(store, now, submission).ok());
    let stuck = |why: &str| Failure::Stuck(why.into());
    let id = submitted.flatten().ok_or_else(|| stuck("the home did not take the job"))?;

    let patience = start + LIFETIME * 10 * setup.tasks;
    while world.jobs_ended == 0 {
        world.step_until(patience).ok_or_else(|| stuck("the job never ended"))?;
    }
    let status =
        world.call(HOME, Purpose::Upkeep, |it, store, _| it.jobs().status(store, id).ok()?);
    let status = status.flatten().ok_or_else(|| stuck("the home lost the job"))?;
    Ok(Trial {
        makespan: world.now() - start,
        attempts: world.runs.len() as u64,
        succeeded: status.tally.succeeded,
    })
}

fn spec(node: usize, policy: &Policy) -> Spec {
    let labels = [("location".to_owned(), (node % LOCATIONS).to_string())].into();
    let cores = if node == HOME { 0 } else { SLOTS };
    Spec {
        capacity: Capacity { cores, labels, ..Capacity::default() },
        nest: smartgrid_nest::Settings { round: ROUND, ..Default::default() },
        policy: policy.clone(),
        ..Spec::default()
    }
}

/// A sweep; or a farm whose every point is the paper's chain of three applications.
fn job(setup: Setup, strategy: Option<Strategy>) -> Job {
    let name = |text: &str| -> StepName { text.parse().expect("it is a plain word") };
    let command = |program: &str| Step {
        name: name(program),
        ..Step::from(Action {
            executable: program.into(),
            needs: Needs { time: Some(LIFETIME.into()), ..Needs::default() },
            retries: if setup.replication { limits::RETRIES } else { 0 },
            speculate: setup.replication,
            ..Action::default()
        })
    };
    let swept = |step: Step, points: u32| Step {
        sweep: Some(Sweep::Array(Array::run(1, points.into()))),
        max_running: Some(setup.in_flight),
        ..step
    };
    let steps = if setup.flow {
        let stages = ["gauss", "lu", "fft"];
        let body = Body::Pipe(stages.map(name).into());
        let chain = Step { name: name("chain"), body, ..Step::default() };
        let farm = Step { body: Body::Farm(chain.name.clone()), ..Step::default() };
        let skeletons = [swept(farm, setup.tasks.div_ceil(3)), chain];
        skeletons.into_iter().chain(stages.map(command)).collect()
    } else {
        vec![swept(command("runge-kutta"), setup.tasks)]
    };
    let selection = Selection { strategy, weights: None, free_slots: Some(setup.free_slots) };
    Job { steps, selection, ..Job::default() }
}
