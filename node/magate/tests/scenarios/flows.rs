//! Sweeps and steps: their order, their limits, and what a failure does to them.

use std::time::Duration;

use smartgrid_magate::{JobState, NotRetried, Standing, TaskState};
use smartgrid_proto::message::Source;
use smartgrid_proto::{Job, JobId, Step, TaskIndex};

use crate::sums::{file, finish, job, retry, world};
use crate::world::{World, secs};

/// The first letter of each task's state, step by step.
fn states(world: &World, job: JobId) -> String {
    let letter = |state: TaskState| {
        if state == TaskState::Skipped { '-' } else { state.to_string().remove(0) }
    };
    let tasks = world.tasks(job);
    let steps = tasks.chunk_by(|a, b| a.path == b.path);
    Vec::from_iter(steps.map(|all| String::from_iter(all.iter().map(|it| letter(it.state)))))
        .join(" ")
}

fn reason(world: &World, job: JobId, path: &str) -> String {
    world.tasks(job).into_iter().filter(|it| it.path == path).find_map(|it| it.reason).unwrap()
}

fn inputs(world: &World, task: u64) -> Vec<&str> {
    let run = world.runs.iter().find(|run| run.launch.attempt.attempt.task.0 == task).unwrap();
    run.launch.work.inputs.iter().map(|entry| entry.path.as_str()).collect()
}

pub(crate) const CHAIN: &str = "
    steps.a = { command = ['flaky-when-odd'], array = '0-3', outputs = ['v'] }
    steps.b = { command = ['mix'], follows = 'a', outputs = ['w'] }
    steps.rescue = { command = ['mix'], follows = 'a', when = 'failure' }
    steps.total = { command = ['mix'], after = 'b' }
    steps.alarm = { command = ['mix'], after = 'total', when = 'failure' }
    steps.tidy = { command = ['mix'], after = ['a', 'b'], when = 'always' }";

#[test]
fn without_a_failure_only_the_steps_that_wait_for_one_are_skipped() {
    let (mut world, is_failing) = world([0, 2]);
    is_failing.set(false);
    let job = world.submit(0, job(CHAIN));
    assert_eq!(world.status(job).tally.total, 15);
    assert_eq!(finish(&mut world, job).state(), JobState::Succeeded);
    assert_eq!(states(&world, job), "ssss ssss ---- s - s");
    assert_eq!(inputs(&world, 5), ["a/v"]);
    assert_eq!(inputs(&world, 12), ["b/0/w", "b/1/w", "b/2/w", "b/3/w"]);
}

#[test]
fn a_failure_skips_what_depends_on_it_and_a_retry_runs_those_and_what_came_after_them() {
    let (mut world, is_failing) = world([0, 2]);
    let job = world.submit(0, job(CHAIN));
    assert!(matches!(
        world.with(0, |it, store, now| it.retry(store, now, job, Default::default())),
        Err(NotRetried::Open)
    ));
    assert_eq!(finish(&mut world, job).state(), JobState::Failed);
    assert_eq!(states(&world, job), "sfsf s-s- -s-s - s s");
    assert_eq!(reason(&world, job, "b"), "its task in step `a` did not succeed");
    assert_eq!(reason(&world, job, "total"), "step `b` did not succeed");
    assert_eq!(inputs(&world, 14), ["a/0/v", "a/2/v", "b/0/w", "b/2/w"]);

    is_failing.set(false);
    let earlier = world.runs.len();
    retry(&mut world, job);
    assert_eq!(finish(&mut world, job).state(), JobState::Succeeded);
    assert_eq!(states(&world, job), "ssss ssss ---- s - s");
    let mut again =
        Vec::from_iter(world.runs[earlier..].iter().map(|it| it.launch.attempt.attempt.task.0));
    again.sort_unstable();
    assert_eq!((again, world.tasks(job)[1].attempts), (vec![1, 3, 5, 7, 12, 14], 2));
    let tidy = world.runs.iter().rfind(|run| run.launch.attempt.attempt.task.0 == 14).unwrap();
    assert_eq!(tidy.launch.work.inputs.len(), 8);
}

#[test]
fn a_follower_goes_before_the_rest_of_its_leader() {
    let (mut world, _) = world([1]);
    let flow = "steps.a = { command = ['mix', '500'], array = '1-3' }\nsteps.b = { command = ['mix', '500'], follows = 'a' }";
    let job = world.submit(0, job(flow));
    finish(&mut world, job);
    let order = Vec::from_iter(world.runs.iter().map(|run| run.launch.attempt.attempt.task.0));
    assert!(
        order.iter().position(|&it| it == 3) < order.iter().position(|&it| it == 2),
        "{order:?}"
    );
}

#[test]
fn a_cap_holds_across_sites_and_restarts() {
    for flow in [
        "command = ['mix', '900']\narray = '1-30'\nmax_running = 3",
        "steps.a = { farm.command = ['mix', '900'], array = '1-30', max_running = 3 }",
    ] {
        let (mut world, _) = world([2, 2, 2]);
        let (job, mut most) = (world.submit(0, job(flow)), 0);
        for look in 0..100 {
            world.pass(Duration::from_millis(100));
            most = most.max((0..3).map(|site| world.running_at(site)).sum());
            if look % 30 == 0 {
                world.start(0);
            }
        }
        assert_eq!((most, finish(&mut world, job).tally.succeeded), (3, 30));
    }
}

#[test]
fn a_sweep_of_millions_stops_after_its_failures() {
    for (flow, total) in [
        ("command = ['flaky', '500']\narray = '1-9000000'\nmax_failures = 3", 9_000_000),
        (
            "steps.a = { farm.command = ['flaky', '500'], array = '1-90000', max_failures = 3 }",
            90_000,
        ),
    ] {
        let (mut world, _) = world([1]);
        let job = world.submit(0, job(flow));
        let tally = world.finish(job).tally;
        assert!((3..=4).contains(&tally.failed), "one more may have had its grant: {tally:?}");
        assert_eq!((tally.total, tally.skipped), (total, total - tally.failed));
        let (magate, store) = world.daemon(0);
        let late = magate.jobs().tasks(store, job, TaskIndex(80_000), 1).unwrap().remove(0);
        assert!(late.reason.unwrap().ends_with("stopped after 3 failures"));
    }
}

#[test]
fn a_farm_of_millions_whose_tasks_cannot_be_made_soon_gives_up_also_when_retried() {
    let fork = |inner: String| format!("{{ fork = [{}] }}", vec![inner; 3].join(", "));
    let unlisted = "{ command = ['mix'], for_each.x = { files = '*', received = true } }";
    for body in ["{ command = ['mix'], stdin = 'none' }".into(), fork(fork(unlisted.into()))] {
        let (mut world, _) = world([1]);
        let job =
            world.submit(0, job(&format!("steps.a = {{ array = '1-1000000', farm = {body} }}")));
        for _ in 0..2 {
            assert!((1000..3000).contains(&world.finish(job).tally.failed));
            retry(&mut world, job);
        }
    }
}

#[test]
fn retries_do_not_use_up_the_limit_of_tasks() {
    let (mut world, _) = world([1]);
    let flow = "steps.a = { farm.command = ['flaky'], array = '1-6000000', max_running = 1, max_failures = 1 }";
    let job = world.submit(0, job(flow));
    for pass in 0..3 {
        world.finish(job);
        assert_eq!(world.runs.len(), pass + 1);
        retry(&mut world, job);
    }
    let (magate, store) = world.daemon(0);
    assert_eq!(magate.jobs().tasks(store, job, TaskIndex(0), 2).unwrap().len(), 1);
}

#[test]
fn a_farm_that_stops_stops_the_farms_inside_it() {
    let (mut world, _) = world([2]);
    let job = world.submit(0, job("steps.a = { for_each.x = ['flaky', 'mix'], max_failures = 1, farm = { array = '1-50', max_running = 1, max_failures = 2, farm.command = ['{{x}}', '500'] } }"));
    assert!(finish(&mut world, job).tally.skipped > 90);
}

#[test]
fn the_pauses_before_retries_double() {
    let (mut world, _) = world([1]);
    let job = world.submit(0, job("command = ['flaky', '0']\nretries = 3\nretry_delay = '10s'"));
    finish(&mut world, job);
    let pauses = world.runs.windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs());
    assert_eq!(Vec::from_iter(pauses), [10, 20, 40]);
}

#[test]
fn a_loop_or_a_recursion_fails_at_its_bound_and_names_the_setting() {
    let (mut world, _) = world([2]);
    let mut flow = job("
        steps.loop = { while.command = ['is-early'], do.command = ['mix'], max_rounds = 1 }
        steps.deep = { divide_if.command = ['is-large'], split.command = ['halve'], solve.command = ['mix'], merge.command = ['mix'], max_depth = 1 }");
    flow.steps[3].inputs = [file("v", 100)].into();
    let job = world.submit(0, flow);
    assert_eq!(finish(&mut world, job).state(), JobState::Failed);
    assert!(reason(&world, job, "loop").contains("raise `max_rounds`"));
    assert!(reason(&world, job, "deep/parts/a").contains("raise `max_depth`"));
    assert_eq!(reason(&world, job, "deep/merge"), "one of its parts did not succeed");
}

#[test]
fn a_sweep_over_received_files_gives_each_task_its_own_and_fails_if_there_are_none() {
    let (mut world, _) = world([0, 1]);
    let job = world.submit(0, job("
        steps.a = { command = ['mix'], outputs = ['x.1', 'x.2', 'y'] }
        steps.b = { command = ['mix'], after = 'a', for_each.f = { files = 'a/x.*' }, outputs = ['v'] }
        steps.c = { command = ['mix'], follows = 'b', outputs = ['{{f}}'] }
        steps.d = { command = ['mix'], after = 'c', for_each.f = { files = 'c/z*' } }
        steps.e = { command = ['mix'], follows = 'd' }"));
    finish(&mut world, job);
    assert_eq!(states(&world, job), "s ss ss f -");
    assert_eq!(inputs(&world, 2), ["a/x.2", "a/y"]);
    assert_eq!(
        reason(&world, job, "d"),
        "nothing matches c/z*; the step received c/0/a/x.1, c/1/a/x.2"
    );
}

#[test]
fn a_value_that_leads_a_path_out_fails_its_task_alone() {
    let (mut world, _) = world([1]);
    let job = world
        .submit(0, job("command = ['mix']\nfor_each.x = ['a', '../b', 'c']\noutputs = ['{{x}}']"));
    finish(&mut world, job);
    assert_eq!((states(&world, job).as_str(), world.runs.len()), ("sfs", 2));
}

#[test]
fn a_site_check_runs_once_at_each_site_and_tasks_go_only_where_it_passed() {
    let (mut world, _) = world([1, 2, 2, 2]);
    let job = world.submit(
        0,
        job("
        site_check = ['is-site-2', '3000']
        steps.a = { command = ['mix', '2000'], array = '1-20' }
        steps.b = { command = ['mix', '2000'], array = '1-20', memory = '1M' }"),
    );
    world.pass(secs(1));
    world.start(0);
    world.pass(secs(9));
    let (magate, store) = world.daemon(0);
    let standings = magate.explain(store, world.now, job).waits.remove(0).sites;
    assert_eq!(standings[0].2, Standing::CheckFailed("exited with code 1".into()));

    assert_eq!(finish(&mut world, job).tally.succeeded, 40);
    let (checks, tasks): (Vec<_>, Vec<_>) =
        world.runs.iter().partition(|it| it.launch.work.action.executable != "mix");
    let mut checked = Vec::from_iter(checks.iter().map(|run| run.site));
    checked.sort_unstable();
    assert_eq!(checked, [0, 1, 2, 3]);
    assert!(tasks.iter().all(|run| run.site == 2));
}

#[test]
fn a_job_waits_for_one_of_another_home_through_the_restarts_of_both() {
    let (mut world, is_failing) = world([1, 1]);
    let first = world.submit(1, job("command = ['flaky', '60000']"));
    let second = world.submit(0, Job { after: vec![first], ..job("command = ['mix']") });
    let third = world.submit(0, Job { after: vec![second], ..job("command = ['mix']") });
    for site in [0, 1] {
        world.pass(secs(20));
        world.start(site);
    }
    assert_eq!(world.status(second).state(), JobState::Waiting);
    assert_eq!(finish(&mut world, third).state(), JobState::Failed);
    assert_eq!(reason(&world, second, ""), format!("job {first} failed"));
    assert_eq!(world.runs.len(), 1);

    is_failing.set(false);
    world
        .with(1, |magate, store, now| magate.retry(store, now, first, Default::default()).unwrap());
    retry(&mut world, second);
    assert_eq!(finish(&mut world, second).state(), JobState::Succeeded);
    assert!(world.runs[2].at >= world.runs[1].at + secs(60));
}

#[test]
fn a_task_goes_to_the_site_that_has_its_large_input_unless_that_is_busy() {
    let (mut world, _) = world([0, 1, 1, 1, 1, 1]);
    let large = |file_text: &str| Step {
        inputs: [file("big", 1 << 30)].into(),
        ..job(file_text).steps.remove(0)
    };
    for _ in 0..6 {
        let job = world.submit(0, large("command = ['mix']"));
        finish(&mut world, job);
    }
    let holder = world.runs[0].site;
    assert!(world.runs.iter().all(|run| run.site == holder));

    let sweep = world.submit(0, large("command = ['mix', '60000']\narray = '1-5'"));
    world.pass(secs(1));
    assert_eq!(world.status(sweep).tally.running, 5);
}

#[test]
fn a_site_is_served_only_the_inputs_of_the_tasks_that_it_holds_also_after_a_restart() {
    let (mut world, _) = world([0, 1]);
    let mut step = job("command = ['mix', '9000']\nfor_each.x = ['a', 'b']").steps.remove(0);
    (step.stock, step.picks) = ([file("a", 1), file("b", 2)].into(), vec!["{{x}}".into()]);
    let job = world.submit(0, step);
    world.pass(secs(1));
    world.start(0);
    let may_pull =
        |size: u64| world.may_pull(0, 1, Source::file(job, file("f", size).blob().unwrap()));
    assert_eq!([1, 2].map(may_pull), [true, false]);
}
