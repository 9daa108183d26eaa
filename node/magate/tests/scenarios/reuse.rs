//! Resumed jobs, against fresh ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use smartgrid_magate::{Forecaster, JobState, Reading, Resumes, Reusable, Submission, task_name};
use smartgrid_proto::{Axis, FileEntry, Job, JobId, Plan, Size, Sweep, Table, Timestamp};

use crate::skeletons::{Skeleton, harass};
use crate::sums::{self, finish, job};
use crate::world::World;

/// Returns the new job, and how many results a forecast said it would reuse at least.
fn resume(world: &mut World, earlier: JobId, job: Job, reads_number: bool) -> (JobId, u64) {
    let (plan, tasks) = (Plan::new(job).unwrap(), world.tasks(earlier));
    let resumes = Resumes::new(earlier, &plan, |_| reads_number);
    let (mut forecaster, mut results) = (Forecaster::new(earlier).unwrap(), Vec::new());
    for (task, result) in tasks.iter().filter_map(|it| Some((it, Reusable::of(it)?))) {
        forecaster.add(task_name(&task.step, task.number.unwrap_or(0), &task.values), &result);
        results.push(result);
    }
    let lines = |file: &Reading, _: Option<&[u8]>| {
        Some(Table::list(&file.name, (0..file.blob.size.0).map(|it| it.to_string()).collect()))
    };
    let forecast = forecaster.run(Arc::new(plan.clone()), &resumes, lines).unwrap();

    let submission =
        Submission { resumes: Some(resumes.into()), ..Submission::new(plan, Timestamp(0)) };
    let (id, mark) = world.with(0, |magate, store, now| {
        let id = magate.reserve(store, now, &submission).unwrap();
        magate.offer_reuse(store, id, &results);
        magate.submit_as(store, now, Some(id), submission).unwrap();
        magate.withdraw_reuse(store, id).unwrap();
        (id, store.mark())
    });
    world.run_until(|world| world.daemon(0).1.is_durable(mark));
    (id, forecast.steps.values().map(|it| it.reused).sum())
}

/// Each task's outputs, by its name.
fn results(world: &World, job: JobId) -> BTreeMap<(String, Option<u64>), Vec<FileEntry>> {
    let tasks = world.tasks(job).into_iter();
    tasks.map(|it| ((it.path, it.number), it.outcome.unwrap().outputs.clone())).collect()
}

/// Says whether the edit can change a result.
fn edit(flow: &mut Job, random: &mut Rng) -> bool {
    let step = random.usize(..flow.steps.len());
    let step = &mut flow.steps[step];
    match (random.u8(..5), step.sweep.is_some(), step.action_mut()) {
        (0, _, Some(action)) => {
            action.needs.memory = Size(1);
            return false;
        }
        (1, _, Some(action)) => action.arguments = vec!["3".into()],
        (2 | 3, true, _) => match step.sweep.as_mut().unwrap() {
            Sweep::Array(array) => *array = "1-6".parse().unwrap(),
            Sweep::ForEach(factors) => factors[0][0] = list(&["3", "9", "1"]),
        },
        (2, _, Some(_)) => step.inputs = [sums::file("more", random.u64(1..4))].into(),
        _ => flow.steps[0].inputs = [sums::file("v", random.u64(1..14))].into(),
    }
    true
}

fn list(values: &[&str]) -> Axis {
    Axis::Table(Table::list("x", values.iter().map(|it| it.to_string()).collect()))
}

/// Returns how many tasks were reused, and how many ran.
fn compare(seed: u64) -> (u64, u64) {
    let random = &mut Rng::with_seed(seed);
    let mut flow = job(&format!(
        "steps.first = {{ command = ['mix'], outputs = ['v'] }}\nsteps.nest = {{ after = 'first', {}\n\
         steps.last = {{ after = 'nest', command = ['mix'], outputs = ['v'] }}",
        &Skeleton::random(random, 2).toml(random)[1..],
    ));
    flow.steps[0].inputs = [sums::file("v", 5)].into();
    let (mut world, is_failing) = sums::world([1, 2, 2]);
    world.random = random.fork();
    is_failing.set(random.bool());
    let first = world.submit(0, flow.clone());
    let has_succeeded = finish(&mut world, first).state() == JobState::Succeeded;

    is_failing.set(false);
    let edits = (0..random.u8(..3)).filter(|_| edit(&mut flow, random)).count();
    let (resumed, forecast) = resume(&mut world, first, flow.clone(), true);
    world.with(0, |magate, store, now| magate.delete(store, now, first)).unwrap();
    harass(&mut world, resumed, 10);
    let status = finish(&mut world, resumed);
    let fresh = world.submit(0, flow);
    assert_eq!(finish(&mut world, fresh).tally, status.tally);
    assert_eq!(results(&world, resumed), results(&world, fresh));

    let ran = world.runs_of(resumed).len() as u64;
    assert_eq!(status.reused + ran, status.tally.total);
    assert!(status.reused >= forecast, "{forecast} were to be reused");
    assert!(edits > 0 || !has_succeeded || (ran, forecast) == (0, status.reused));
    (status.reused, ran)
}

#[test]
fn a_resumed_job_gives_what_a_fresh_one_would_whatever_its_flow_and_its_edits() {
    let counts = Vec::from_iter((0..50).inspect(|seed| println!("seed {seed}")).map(compare));
    let mixed = counts.iter().filter(|(reused, ran)| *reused > 1 && *ran > 1).count();
    assert!(mixed > 10, "only {mixed} jobs both reused and ran tasks");
}

#[test]
fn a_point_in_the_middle_runs_alone_unless_tasks_read_their_numbers() {
    let (mut world, _) = sums::world([2]);
    let sweep = |values| job(&format!("command = ['mix']\nfor_each.x = {values}"));
    let first = world.submit(0, sweep("[1, 3, 4]"));
    world.finish(first);
    let runs = [false, true].map(|reads_number| {
        let (job, _) = resume(&mut world, first, sweep("[1, 2, 3, 4, 4]"), reads_number);
        world.finish(job);
        world.tasks(job).iter().map(|it| !it.is_reused).collect::<Vec<_>>()
    });
    assert_eq!(runs, [[false, true, false, false, true], [false, true, true, true, true]]);
}

#[test]
fn a_keeper_that_takes_over_goes_on_reusing() {
    let (mut world, _) = sums::world([0, 1, 1]);
    world.pass(crate::world::secs(2));
    let flow = |millis| {
        job(&format!(
            "replicate = true\nsteps.a = {{ command = ['mix', '{millis}'], outputs = ['v'] }}\n\
             steps.b = {{ after = 'a', command = ['mix'], array = '1-5' }}"
        ))
    };
    let first = world.submit(0, flow(1));
    world.finish(first);
    let (resumed, _) = resume(&mut world, first, flow(5000), true);
    world.run_until(|world| world.running_of(resumed) == 1);
    world.kill(0);
    world.run_until(|world| !world.homes_of(resumed).is_empty());
    let status = world.finish(resumed);
    assert_eq!(
        (status.state(), status.reused, world.runs_of(resumed).len()),
        (JobState::Succeeded, 5, 1)
    );
}
