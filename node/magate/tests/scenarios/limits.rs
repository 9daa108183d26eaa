//! No job holds up its node, shuts other users out, or goes on moving files once it is cancelled.

use smartgrid_magate::{JobState, Refused, Standing, Submission, Transfer, User};
use smartgrid_proto::{Capacity, Job, JobId, Keypair, Plan, Size, Step, Timestamp};

use crate::sums::{self, file, finish, job};
use crate::world::{World, changed, cores, secs, task};

fn submit(world: &mut World, user: Option<u8>, job: Job) -> Result<JobId, Refused> {
    let user = user.map(|seed| User {
        name: format!("user{seed}").parse().unwrap(),
        key: Keypair::from_seed([seed; 32]).public(),
    });
    let plan = Plan::new(job).unwrap();
    let submission = Submission {
        resumes: None,
        plan,
        owner: None,
        user,
        idempotency_key: None,
        at: Timestamp(0),
    };
    world.with(0, |magate, store, now| magate.submit(store, now, submission))
}

/// Steps that no site can run, each with needs of its own.
fn varied(sizes: std::ops::Range<u64>) -> Job {
    let step = |size: u64| Step {
        name: format!("s{size}").parse().unwrap(),
        ..changed(task(1), |it| (it.needs.memory, it.needs.gpus) = (Size(size), 1))
    };
    Job { steps: sizes.map(step).collect(), ..Job::default() }
}

#[test]
fn a_site_check_runs_its_own_command_at_a_site_with_the_tasks_application() {
    let mut world = World::new([Capacity { apps: ["a".into()].into(), ..cores(1) }]);
    let job = world.submit(0, job("app = ['a', '1', '0']\nsite_check = ['check', '1', '0']"));
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
    let apps = world.runs.iter().map(|run| run.launch.work.action.needs.app.as_deref());
    assert_eq!(Vec::from_iter(apps), [None, Some("a")]);
}

#[test]
fn a_check_that_a_site_keeps_handing_back_fails_there() {
    let mut world = World::new([cores(1)]);
    let mut flow = job("command = ['work', '1', '0']\nsite_check = ['check', '1', '0']");
    let check = flow.steps.iter_mut().find(|it| flow.site_check.as_ref() == Some(&it.name));
    // Without the tasks' needs in place of its own, this would be a valid check.
    let action = check.unwrap().action_mut().unwrap();
    (action.executable, action.needs.app) = (String::new(), Some("a".into()));
    let job = world.submit(0, flow);
    world.pass(secs(100));
    let (magate, store) = world.daemon(0);
    let standing = magate.explain(store, world.now, job).waits.remove(0).sites.remove(0).2;
    assert_eq!(standing, Standing::CheckFailed("did not get to run in 20 tries".into()));
}

#[test]
fn one_wake_leaves_the_rest_of_much_work_for_the_next() {
    let mut world = World::new([cores(1)]);
    for first in [0, 1000] {
        submit(&mut world, None, varied(first..first + 1000)).unwrap();
    }
    world.pass(secs(1));
    world.start(0);
    assert!(world.daemon(0).0.next_wake().is_some_and(|next| next <= world.now));
    world.pass(std::time::Duration::from_millis(1));
    assert!(world.daemon(0).0.next_wake().is_some_and(|next| next > world.now));
}

#[test]
fn a_user_at_the_limit_of_queues_shuts_nobody_else_out() {
    let mut world = World::new([cores(1)]);
    assert!(matches!(submit(&mut world, Some(1), varied(0..4096)), Err(Refused::TooVaried(4096))));
    let jobs = [0, 1024, 2048, 3072].map(|at| submit(&mut world, Some(1), varied(at..at + 1024)));
    world.run_until(|world| !world.daemon(0).1.is_busy());
    world.start(0);
    assert!(matches!(submit(&mut world, Some(1), task(1).into()), Err(Refused::TooManyQueues)));
    for other in [Some(2), None] {
        let job = submit(&mut world, other, task(1).into()).unwrap();
        assert_eq!(world.finish(job).state(), JobState::Succeeded);
    }

    let first = *jobs[0].as_ref().unwrap();
    world.with(0, |magate, store, now| magate.cancel(store, now, first));
    assert!(submit(&mut world, Some(1), task(1).into()).is_ok());
}

#[test]
fn a_users_jobs_are_limited_by_their_size_too() {
    let mut world = World::new([cores(0)]);
    let inputs = (0..5000).map(|number| file(&format!("{number:0200}"), 1)).collect();
    let large = Job::from(Step { inputs, ..task(1) });
    let large = Job {
        steps: (0..40)
            .map(|at| Step { name: format!("s{at}").parse().unwrap(), ..large.steps[0].clone() })
            .collect(),
        ..large
    };
    let refusal = (0..8).find_map(|_| submit(&mut world, Some(1), large.clone()).err());
    assert!(matches!(refusal, Some(Refused::TooMuchMemory)), "{refusal:?}");
    assert!(submit(&mut world, Some(2), large).is_ok());
}

#[test]
fn a_cancellation_stops_large_files_on_their_way_out_and_home() {
    let mut world = World::new([0, 1].map(cores));
    world.pull.0 = secs(100);
    let step = changed(task(1), |it| it.outputs = vec!["big".parse().unwrap()]);
    let step = Step { inputs: [sums::file("big", 300 << 20)].into(), ..step };
    for after in [50, 150] {
        let job = world.submit(0, step.clone());
        world.pass(secs(after));
        world.with(0, |magate, store, now| magate.cancel(store, now, job));
        world.pass(secs(1));
        assert!(world.status(job).has_ended());
        assert_eq!(finish(&mut world, job).tally.cancelled, 1);
    }
    assert!(matches!(world.stopped_pulls[..], [Transfer::Inputs(_), Transfer::Outputs(_)]));
}
