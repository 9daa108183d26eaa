//! Random nests of skeletons, against what plain recursion makes of them.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use smartgrid_magate::{JobState, TaskState};
use smartgrid_proto::JobId;

use crate::sums::{self, finish, job, mix, retry};
use crate::world::World;

#[derive(Debug)]
pub(crate) enum Skeleton {
    Seq,
    Sweep,
    /// A sweep over the lines of a file that the stage before it writes.
    Steered,
    Farm(Box<Self>),
    Pipe(Box<[Self; 2]>),
    If(Box<Self>),
    While(Box<Self>),
    For(Box<Self>),
    Map(Box<Self>),
    Fork(Box<[Self; 2]>),
    Divide(Box<Self>),
}

impl Skeleton {
    pub(crate) fn random(random: &mut Rng, depth: u8) -> Self {
        let kind = random.u8(if depth == 0 { 0..3 } else { 1..11 });
        let mut part = || Self::random(random, depth.saturating_sub(1));
        match kind {
            0 => Self::Seq,
            1 => Self::Sweep,
            2 => Self::Steered,
            3 => Self::Farm(part().into()),
            4 => Self::Pipe([part(), part()].into()),
            5 => Self::If(part().into()),
            6 => Self::While(part().into()),
            7 => Self::For(part().into()),
            8 => Self::Map(part().into()),
            9 => Self::Fork([part(), part()].into()),
            _ => Self::Divide(part().into()),
        }
    }

    pub(crate) fn toml(&self, random: &mut Rng) -> String {
        const MIX: &str = "command = ['flaky-when-odd'], outputs = ['v']";
        let limits =
            ["", ", max_running = 2", ", max_failures = 1", ", max_running = 2, max_failures = 1"];
        let limits = random.choice(limits).unwrap();
        let (halve, large) = ("split.command = ['halve']", "{ command = ['is-large'] }");
        let mut of = |part: &Self| part.toml(random);
        let keys = match self {
            Self::Seq => MIX.into(),
            Self::Sweep => format!("{MIX}, array = '2-6:2'{limits}"),
            Self::Steered => format!(
                "pipe = [{{ {MIX} }}, {{ {MIX}, for_each.x = {{ lines = 'v', received = true }}{limits} }}]"
            ),
            Self::Farm(body) => format!("farm = {}, for_each.x = [1, 2, 3]{limits}", of(body)),
            Self::Pipe(stages) => format!("pipe = [{}, {}]", of(&stages[0]), of(&stages[1])),
            Self::If(then) => format!("if = {large}, then = {}", of(then)),
            Self::While(body) => format!("while.command = ['is-early'], do = {}", of(body)),
            Self::For(body) => format!("for = 2, do = {}", of(body)),
            Self::Map(body) => format!("{halve}, map = {}{limits}", of(body)),
            Self::Fork(both) => {
                format!("fork = [{}, {}], merge = {{ {MIX} }}", of(&both[0]), of(&both[1]))
            }
            Self::Divide(solve) => {
                format!("divide_if = {large}, {halve}, solve = {}, merge = {{ {MIX} }}", of(solve))
            }
        };
        format!("{{ {keys} }}")
    }

    /// The sum of what it yields, given that of what it receives. It counts its tasks.
    fn result(&self, sum: u64, number: u64, tasks: &mut u64) -> u64 {
        fn run(sum: u64, number: u64, tasks: &mut u64) -> u64 {
            *tasks += 1;
            mix(sum, number)
        }
        let halves = [sum / 2, sum - sum / 2];
        *tasks += match self {
            Self::If(_) | Self::Map(_) => 1,
            Self::While(_) => 3,
            Self::Divide(_) => 1 + u64::from(sum > 3),
            _ => 0,
        };
        match self {
            Self::Seq => run(sum, number, tasks),
            Self::Sweep => [2, 4, 6].map(|number| run(sum, number, tasks)).iter().sum(),
            Self::Steered => {
                let lines = run(sum, number, tasks);
                (0..lines).map(|number| run(lines, number, tasks)).sum()
            }
            Self::Farm(body) => (0..3).map(|number| body.result(sum, number, tasks)).sum(),
            Self::Pipe(stages) => stages.iter().fold(sum, |sum, it| it.result(sum, number, tasks)),
            Self::If(then) if sum > 3 => then.result(sum, number, tasks),
            Self::If(_) => sum,
            Self::While(body) | Self::For(body) => {
                (0..2).fold(sum, |sum, _| body.result(sum, number, tasks))
            }
            Self::Map(body) => halves.map(|half| body.result(half, number, tasks)).iter().sum(),
            Self::Fork(both) => {
                run(both.iter().map(|it| it.result(sum, number, tasks)).sum(), number, tasks)
            }
            Self::Divide(solve) if sum <= 3 => solve.result(sum, number, tasks),
            Self::Divide(_) => {
                run(halves.map(|half| self.result(half, number, tasks)).iter().sum(), number, tasks)
            }
        }
    }
}

/// Kills and restarts the home again and again, until the job has ended or `rounds` are over.
pub(crate) fn harass(world: &mut World, job: JobId, rounds: usize) {
    for _ in 0..rounds {
        let pause = Duration::from_millis(world.random.u64(..300));
        world.pass(pause);
        let (before, store) = (world.status(job), &world.daemon(0).1);
        let is_durable = store.is_durable(store.mark());
        world.kill(0);
        world.start(0);
        let after = world.status(job).tally;
        if is_durable {
            // Its own tasks may have ended meanwhile, but nothing is forgotten.
            assert!(after.total >= before.tally.total && after.skipped >= before.tally.skipped);
        }
        if before.has_ended() {
            return;
        }
    }
}

fn run(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let (skeleton, mut tasks) = (Skeleton::random(random, 3), 2);
    let expected = mix(skeleton.result(mix(5, 0), 0, &mut tasks), 0);
    if tasks > 400 {
        return;
    }
    let file = format!(
        "steps.first = {{ command = ['mix'], outputs = ['v'] }}\nsteps.nest = {{ after = 'first', {}\n\
         steps.last = {{ after = 'nest', command = ['mix'], outputs = ['v'] }}",
        &skeleton.toml(random)[1..],
    );
    let mut flow = job(&file);
    flow.steps[0].inputs = [sums::file("v", 5)].into();

    let (mut world, is_failing) = sums::world([1, 2, 2]);
    world.random = random.fork();
    is_failing.set(random.bool());
    let job = world.submit(0, flow);
    let cancels = random.u8(..4) == 0;
    harass(&mut world, job, if cancels { 2 } else { 20 });
    if cancels {
        world.with(0, |magate, store, now| magate.cancel(store, now, job));
        harass(&mut world, job, 1);
    }
    if finish(&mut world, job).state() != JobState::Succeeded {
        let succeeded = world.tasks(job).into_iter().filter(|it| it.state == TaskState::Succeeded);
        let (succeeded, earlier) = (Vec::from_iter(succeeded.map(|it| it.index)), world.runs.len());
        is_failing.set(false);
        retry(&mut world, job);
        harass(&mut world, job, 20);
        finish(&mut world, job);
        assert!(
            world.runs[earlier..]
                .iter()
                .all(|it| !succeeded.contains(&it.launch.attempt.attempt.task))
        );
    }

    let (status, listed) = (world.status(job), world.tasks(job));
    assert_eq!(
        (status.state(), status.tally.total, status.tally.succeeded),
        (JobState::Succeeded, tasks, tasks)
    );
    let last = listed.iter().find(|task| task.path == "last").unwrap();
    assert_eq!(sums::sum(&last.outcome.as_ref().unwrap().outputs), expected);
    let mut launches = BTreeMap::new();
    world
        .runs
        .iter()
        .for_each(|run| *launches.entry(run.launch.attempt.attempt.task).or_insert(0) += 1);
    assert!(launches.values().all(|&count| count <= status.pass + 1), "a task ran twice in a pass");
}

#[test]
fn any_nest_gives_its_answer_through_kills_failures_and_retries() {
    for seed in 0..100 {
        println!("seed {seed}");
        run(seed);
    }
}
