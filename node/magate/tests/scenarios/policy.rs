//! Whose work a site takes, and how much of it.

use smartgrid_magate::{JobState, Policy, Standing, Submission, Usage, User};
use smartgrid_proto::message::Refusal;
use smartgrid_proto::{JobId, Plan, PublicKey, Timestamp};

use crate::world::{World, changed, cores, secs, sweep, task};

/// Site 0 has eight cores, and two guests.
fn host(policy: Policy) -> World {
    let mut world = World::new([8, 0, 0].map(cores));
    world.set_policy(0, policy);
    world.pass(secs(2));
    world
}

/// The most tasks that each job runs at once, when the shares have had time to settle.
fn shares<const N: usize>(world: &mut World, jobs: [JobId; N]) -> [usize; N] {
    world.pass(secs(10));
    (0..50).fold([0; N], |most, _| {
        world.pass(secs(1) / 7);
        std::array::from_fn(|at| most[at].max(world.running_of(jobs[at])))
    })
}

pub(crate) fn refusal(world: &World, job: JobId) -> Option<Refusal> {
    let (magate, store) = world.daemon(world.home_of(job));
    let sites = magate.explain(store, world.now, job).waits.pop()?.sites;
    sites.into_iter().find_map(|(_, _, standing)| match standing {
        Standing::Declined(refusal) => Some(refusal),
        _ => None,
    })
}

#[test]
fn a_home_that_is_not_welcome_is_told_so_until_the_policy_changes() {
    let by_id = World::new([0, 0].map(cores)).id(1).tag().to_string();
    for policy in [
        Policy { refuse: vec!["s1".into()], ..Policy::default() },
        Policy { refuse: vec![by_id], ..Policy::default() },
        Policy { accept: Some(vec!["s2".into()]), ..Policy::default() },
    ] {
        let mut world = host(policy);
        let jobs = [0, 1, 2].map(|home| world.submit(home, task(10)));
        world.pass(secs(5));
        assert_eq!(jobs.map(|job| world.runs_of(job).len()), [1, 0, 1]);
        assert_eq!(refusal(&world, jobs[1]), Some(Refusal::Unwelcome));

        world.set_policy(0, Policy::default());
        assert_eq!(world.finish(jobs[1]).state(), JobState::Succeeded);
    }
}

#[test]
fn guests_together_keep_to_their_share_and_divide_it_evenly() {
    let mut world = host(Policy { guest_share: 50, ..Policy::default() });
    let jobs = [(1, 1000), (2, 1700)].map(|(home, millis)| world.submit(home, sweep(9999, millis)));
    assert_eq!(shares(&mut world, jobs), [2, 2]);
}

#[test]
fn a_site_and_a_user_keep_to_their_caps() {
    let site_cores = [("s2".to_owned(), 5)].into();
    let mut world = host(Policy { cores_per_site: Some(2), site_cores, ..Policy::default() });
    let jobs = [1, 2].map(|home| world.submit(home, sweep(9999, 1000)));
    assert_eq!(shares(&mut world, jobs), [2, 5]);

    let mut world = host(Policy { cores_per_user: Some(3), ..Policy::default() });
    let jobs = [7, 8].map(|user| world.submit_as(Some(user), 1, sweep(9999, 1000)));
    world.submit_as(Some(7), 2, sweep(9999, 1000));
    assert_eq!(shares(&mut world, jobs)[1], 3);
    assert_eq!(world.running_at(0), 6, "a second home gives a user no more");
}

#[test]
fn a_user_with_a_token_has_one_share_whichever_owners_they_name() {
    let mut world = host(Policy { cores_per_user: Some(3), ..Policy::default() });
    let mut submit = |name: &str, own: u8, owner: u8| {
        let submission = Submission {
            resumes: None,
            plan: Plan::new(sweep(9999, 1000).into()).unwrap(),
            owner: Some(PublicKey([owner; 32])),
            user: Some(User { name: name.parse().unwrap(), key: PublicKey([own; 32]) }),
            idempotency_key: None,
            at: Timestamp(0),
        };
        world.with(1, |magate, store, now| magate.submit(store, now, submission).unwrap())
    };
    let jobs = [submit("greedy", 1, 2), submit("greedy", 1, 3), submit("modest", 2, 2)];
    assert_eq!(shares(&mut world, jobs), [3, 0, 3]);
}

#[test]
fn a_task_that_is_wider_than_its_cap_is_declined_with_that_cap() {
    let mut world = host(Policy { cores_per_site: Some(2), ..Policy::default() });
    let job = world.submit(1, changed(task(10), |action| action.needs.cores = 3));
    world.pass(secs(5));
    assert_eq!(refusal(&world, job), Some(Refusal::OverCap(2)));
}

#[test]
fn a_lower_cap_takes_hold_without_stopping_a_task() {
    let mut world = host(Policy::default());
    let job = world.submit(1, sweep(100, 3000));
    world.pass(secs(1));
    world.set_policy(0, Policy { guest_share: 25, ..Policy::default() });
    world.pass(secs(1));
    assert_eq!(world.running_at(0), 8);
    assert_eq!(shares(&mut world, [job]), [2]);
    assert_eq!((world.finish(job).tally.succeeded, world.runs.len()), (100, 100));
}

#[test]
fn local_users_come_first_and_guests_get_what_they_leave() {
    let mut world = host(Policy::default());
    let guest = world.submit(1, sweep(9999, 1000));
    world.pass(secs(5));
    let local = world.submit(0, sweep(400, 1000));
    assert_eq!(shares(&mut world, [local, guest]), [8, 0]);
    world.finish(local);
    assert_eq!(shares(&mut world, [guest]), [8]);
}

#[test]
fn neither_more_jobs_nor_longer_tasks_give_a_guest_a_larger_share() {
    let mut world = host(Policy::default());
    for user in 0..4 {
        world.submit_as(Some(user), 1, sweep(9999, 4000));
    }
    world.pass(secs(5));
    let modest = world.submit(2, sweep(99_999, 300));
    assert_eq!(shares(&mut world, [modest]), [4]);
}

#[test]
fn the_users_of_one_home_share_evenly() {
    let mut world = host(Policy::default());
    let jobs = [(7, 1000), (8, 1700)]
        .map(|(user, millis)| world.submit_as(Some(user), 0, sweep(9999, millis)));
    assert_eq!(shares(&mut world, jobs), [4, 4]);
}

#[test]
fn both_sites_book_the_same_core_time_and_keep_it_through_a_restart() {
    let mut world = host(Policy::default());
    let job = world.submit(1, changed(sweep(5, 2000), |action| action.needs.cores = 3));
    world.finish(job);
    world.pass(secs(1));
    let mut account = |site: usize| {
        world.start(site);
        let (_, store) = world.daemon(site);
        let [(_, usage)] = &Usage::all(store).unwrap()[..] else { panic!("not one account") };
        (usage.name.as_ref().unwrap().to_string(), usage.given, usage.taken)
    };
    assert_eq!([account(0), account(1)], [("s1".into(), 30_000, 0), ("s0".into(), 0, 30_000)]);
}
