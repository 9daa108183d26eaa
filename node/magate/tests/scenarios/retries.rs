//! A job that is retried until it succeeds ends as one that never failed.

use fastrand::Rng;
use smartgrid_magate::{JobState, TaskState};
use smartgrid_proto::{FileEntry, JobId, Values};

use crate::skeletons::{Skeleton, harass};
use crate::sums::{self, finish, job, retry};
use crate::world::World;

/// A task's place, values, state and outputs.
type TaskResult = (String, Option<u64>, Values, TaskState, Vec<FileEntry>);

fn results(world: &World, job: JobId) -> Vec<TaskResult> {
    let result = |task: smartgrid_magate::TaskReport| {
        let outputs = task.outcome.map(|it| it.outputs.clone()).unwrap_or_default();
        (task.path, task.number, task.values, task.state, outputs)
    };
    let mut all = Vec::from_iter(world.tasks(job).into_iter().map(result));
    all.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    all
}

/// Steps that wait for earlier ones in every way, of which some sweep over what they receive.
fn random_flow(random: &mut Rng) -> String {
    let mut file =
        "steps.s0 = { command = ['flaky-when-odd'], array = '1-4', outputs = ['v'] }\n".to_owned();
    let mut sweeps = vec![0];
    for step in 1..random.usize(3..7) {
        let when = random.choice(["success", "always", "always", "failure"]).unwrap();
        let program = random.choice(["mix", "flaky-when-odd"]).unwrap();
        let (command, earlier) =
            (format!("command = ['{program}'], outputs = ['v']"), random.usize(..step));
        let (leader, kind) = (*random.choice(&sweeps).unwrap(), random.u8(..7));
        let each = format!("after = 's{earlier}', for_each.f = {{ files = 's{earlier}/**/v' }}");
        let keys = match kind {
            0 => format!("{command}, follows = 's{leader}'"),
            1 if leader != earlier => {
                format!("{command}, follows = 's{leader}', after = 's{earlier}'")
            }
            1 | 2 => format!("{command}, {each}"),
            3 => format!("farm = {{ {command} }}, {each}"),
            4 => format!(
                "pipe = [{}], after = 's{earlier}'",
                Skeleton::random(random, 1).toml(random)
            ),
            _ => format!("{command}, after = 's{earlier}'"),
        };
        sweeps.extend((kind <= 2).then_some(step));
        file += &format!("steps.s{step} = {{ {keys}, when = '{when}' }}\n");
    }
    file
}

#[test]
fn a_retried_flow_gives_what_one_that_never_failed_gives() {
    let mut taken_back = 0;
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let file = random_flow(random);
        println!("seed {seed}\n{file}");
        let (mut world, is_failing) = sums::world([1, 2]);
        world.random = random.fork();
        let mended = world.submit(0, job(&file));
        for _ in 0..random.u8(1..3) {
            if random.u8(..4) == 0 {
                harass(&mut world, mended, 1);
                world.with(0, |magate, store, now| magate.cancel(store, now, mended));
            }
            let before = finish(&mut world, mended).tally.succeeded;
            retry(&mut world, mended);
            taken_back += before - world.status(mended).tally.succeeded.min(before);
        }
        finish(&mut world, mended);
        is_failing.set(false);
        retry(&mut world, mended);
        harass(&mut world, mended, 5);
        let status = finish(&mut world, mended);

        let fresh = world.submit(0, job(&file));
        assert_eq!(finish(&mut world, fresh).tally, status.tally);
        assert_eq!(results(&world, mended), results(&world, fresh));
        assert_eq!(
            status.sites.values().map(|it| it.succeeded).sum::<u64>(),
            status.tally.succeeded
        );
    }
    assert!(taken_back > 100, "only {taken_back} results were out of date");
}

#[test]
fn what_did_not_come_after_a_failure_is_not_run_again() {
    let (mut world, is_failing) = sums::world([2]);
    let id = world.submit(
        0,
        job("
        steps.sound = { command = ['mix'], outputs = ['v'] }
        steps.rescue = { command = ['mix'], after = 'sound', when = 'failure' }
        steps.tidy = { command = ['mix'], after = ['sound', 'rescue'], when = 'always' }
        steps.a = { command = ['flaky-when-odd'], array = '0-3', outputs = ['v'] }
        steps.b = { command = ['mix'], follows = 'a', when = 'always', outputs = ['v'] }
        steps.c = { command = ['mix'], follows = 'b' }"),
    );
    finish(&mut world, id);
    is_failing.set(false);
    retry(&mut world, id);
    assert_eq!(finish(&mut world, id).state(), JobState::Succeeded);
    let again = world.tasks(id).into_iter().filter(|task| task.attempts > 1);
    let again = Vec::from_iter(again.map(|task| format!("{}/{}", task.path, task.number.unwrap())));
    assert_eq!(again, ["a/1", "a/3", "b/1", "b/3", "c/1", "c/3"]);
}
