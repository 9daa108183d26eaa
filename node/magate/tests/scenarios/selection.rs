//! Choosing sites by what has been learned, and by what suits the application.

use smartgrid_magate::{Holdup, JobState, Refused, Reservation, Standing, Submission};
use smartgrid_proto::{
    Capacity, Ending, Job, JobId, Outcome, Plan, Selection, Step, Strategy, Timestamp,
};

use crate::world::*;

/// A home without cores, and sites of two each.
fn grid(sites: usize) -> World {
    World::new((0..=sites).map(|site| cores(if site == 0 { 0 } else { 2 })))
}

/// Tasks take a second and succeed, unless `odd` gives their milliseconds and their exit code.
fn behave(world: &mut World, odd: impl Fn(usize, u64) -> Option<(u64, i32)> + 'static) {
    world.program = Box::new(move |site, launch| {
        let (millis, code) = odd(site, launch.number).unwrap_or((1000, 0));
        (millis, Outcome::bare(Ending::Exited(code)))
    });
}

fn retried(step: Step) -> Step {
    changed(step, |action| action.retries = 3)
}

fn with(selection: Selection, step: Step) -> Job {
    Job { selection, ..step.into() }
}

fn at(world: &World, job: JobId, site: usize) -> usize {
    world.sites_of(job).into_iter().filter(|&it| it == site).count()
}

fn fitness(world: &World, site: usize) -> f64 {
    world.daemon(0).0.learned(world.id(site)).1
}

fn run(world: &mut World, job: impl Into<Job>) -> JobId {
    let job = world.submit(0, job);
    world.finish(job);
    job
}

#[test]
fn a_site_that_fails_at_once_does_not_swallow_a_sweep_and_comes_back_when_mended() {
    for strategy in Strategy::ALL.into_iter().filter(|&it| it != Strategy::Trs) {
        let (mut world, selection) =
            (grid(4), Selection { strategy: Some(strategy), ..Selection::default() });
        behave(&mut world, |site, _| (site == 1).then_some((1, 1)));
        let job = run(&mut world, with(selection, retried(sweep(1000, 0))));
        assert_eq!(world.status(job).state(), JobState::Succeeded, "{strategy}");
        assert!(at(&world, job, 1) < 50, "{strategy}: {}", at(&world, job, 1));
        assert!(fitness(&world, 1) < 0.1 && fitness(&world, 2) > 0.85, "{strategy}");

        behave(&mut world, |_, _| None);
        let job = run(&mut world, with(selection, retried(sweep(400, 0))));
        assert!(at(&world, job, 1) > 60, "{strategy}: {}", at(&world, job, 1));
    }
}

#[test]
fn without_retries_a_failing_site_costs_few_tasks_and_plain_matchmaking_most() {
    let lost = |strategy| {
        let mut world = grid(4);
        behave(&mut world, |site, _| (site == 1).then_some((1, 1)));
        let job =
            run(&mut world, with(Selection { strategy, ..Selection::default() }, sweep(1000, 0)));
        world.status(job).tally.failed
    };
    assert!(lost(None) < 50, "{}", lost(None));
    assert!(lost(Some(Strategy::Trs)) > 900);
}

#[test]
fn a_task_that_fails_wherever_it_runs_lowers_no_sites_fitness() {
    let mut world = grid(3);
    behave(&mut world, |_, _| None);
    run(&mut world, sweep(30, 0));
    let before = [1, 2, 3].map(|site| fitness(&world, site));
    behave(&mut world, |_, _| Some((10, 1)));
    let job = run(&mut world, retried(sweep(200, 0)));
    assert_eq!((world.status(job).tally.failed, world.runs_of(job).len()), (200, 800));
    assert_eq!([1, 2, 3].map(|site| fitness(&world, site)), before);
}

#[test]
fn a_sweep_whose_tasks_often_fail_anywhere_keeps_all_its_sites_busy() {
    let mut world = grid(4);
    behave(&mut world, |_, number| {
        (fastrand::Rng::with_seed(number).f64() < 0.4).then_some((1000, 1))
    });
    let start = world.now;
    run(&mut world, sweep(800, 0));
    assert!(world.now - start < secs(106), "{:?}", world.now - start);
}

#[test]
fn what_is_learned_outlasts_a_restart() {
    let mut world = grid(2);
    behave(&mut world, |site, _| (site == 1).then_some((1, 1)));
    run(&mut world, retried(sweep(100, 0)));
    world.pass(secs(1));
    let before = [1, 2].map(|site| fitness(&world, site));
    world.start(0);
    assert!(before[0] < before[1] && [1, 2].map(|site| fitness(&world, site)) == before);
    world.pass(secs(2));
    let job = run(&mut world, task(0));
    assert_eq!(world.sites_of(job), [2]);
}

#[test]
fn a_retry_goes_elsewhere_even_from_an_idle_home() {
    let mut world = World::new([cores(2), cores(2)]);
    behave(&mut world, |site, _| (site == 0).then_some((1, 1)));
    let job = run(&mut world, retried(task(0)));
    assert_eq!(world.sites_of(job), [0, 1]);
}

#[test]
fn a_failing_site_is_still_used_when_no_other_will_have_the_job() {
    let mut world = grid(2);
    behave(&mut world, |site, _| (site == 1).then_some((1, 1)));
    run(&mut world, retried(sweep(100, 0)));
    behave(&mut world, |_, _| None);
    world.set_policy(
        2,
        smartgrid_magate::Policy { refuse: vec!["s0".into()], ..Default::default() },
    );
    let start = world.now;
    run(&mut world, sweep(2, 0));
    assert!(world.now - start < secs(2));
}

#[test]
fn a_job_that_cares_only_for_speed_leaves_a_slow_site_idle() {
    let slow_share = |weights: &str| {
        let mut world = grid(3);
        behave(&mut world, |site, _| (site == 1).then_some((3000, 0)));
        let selection = Selection { weights: weights.parse().ok(), ..Selection::default() };
        let job = run(&mut world, with(selection, sweep(140, 0)));
        at(&world, job, 1)
    };
    assert!(slow_share("60:40") >= 18, "{}", slow_share("60:40"));
    assert!(slow_share("0:100") <= 6, "{}", slow_share("0:100"));
}

#[test]
fn an_overdue_task_lowers_its_sites_fitness_and_is_neither_stopped_nor_copied() {
    let mut world = grid(3);
    behave(&mut world, |site, _| (site == 1).then_some((600_000, 0)));
    let job = world.submit(0, sweep(20, 0));
    world.pass(secs(60));
    assert!(fitness(&world, 1) < 0.1 && fitness(&world, 2) > 0.85);
    let (magate, store) = world.daemon(0);
    let holdups = magate.explain(store, world.now, job).holdups;
    assert!(matches!(holdups[..], [(.., Holdup::Overdue), (.., Holdup::Overdue)]), "{holdups:?}");
    assert_eq!((world.finish(job).tally.succeeded, world.runs_of(job).len()), (20, 20));
}

#[test]
fn with_speculation_a_second_copy_elsewhere_wins_also_after_a_restart() {
    for restarts in [false, true] {
        let mut world = grid(3);
        behave(&mut world, |site, _| (site == 1).then_some((600_000, 0)));
        let (start, job) =
            (world.now, world.submit(0, changed(sweep(10, 0), |it| it.speculate = true)));
        world.pass(secs(3));
        restarts.then(|| world.start(0));
        assert_eq!((world.finish(job).tally.succeeded, world.runs_of(job).len()), (10, 12));
        assert!(world.now - start < secs(15));
        world.pass(secs(1));
        assert_eq!(world.running_of(job), 0);
    }
}

#[test]
fn a_copy_never_runs_beside_its_original_and_outlives_that_ones_failure() {
    let mut world = World::new([cores(4), cores(1)]);
    behave(&mut world, |site, number| (number == 1).then_some([(60_000, 1), (50_000, 0)][site]));
    let elsewhere = changed(task(0), |it| it.needs.sites = ["s1".into()].into());
    let blocker = world.submit(0, Step { sweep: sweep(1, 0).sweep, ..elsewhere });
    let job = world.submit(0, changed(sweep(4, 0), |it| it.speculate = true));
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
    assert_eq!((world.sites_of(blocker), world.sites_of(job)), (vec![1], vec![0, 0, 0, 0, 1]));
    assert!(world.sent < 100, "{}", world.sent);
}

#[test]
fn a_mistyped_job_fails_at_full_speed_while_the_other_site_is_busy() {
    let mut world = grid(2);
    run(&mut world, sweep(80, 10));
    world.submit(0, changed(sweep(2, 3_000_000), |it| it.needs.sites = ["s2".into()].into()));
    world.pass(secs(2));
    behave(&mut world, |_, _| Some((1, 1)));
    let start = world.now;
    run(&mut world, retried(task(0)));
    run(&mut world, sweep(200, 0));
    assert!(world.now - start < secs(12), "{:?}", world.now - start);
}

#[test]
fn tasks_that_get_longer_are_no_failures() {
    let mut world = grid(2);
    behave(&mut world, |_, number| Some((if number > 30 { 12_000 } else { 50 }, 0)));
    run(&mut world, sweep(60, 0));
    assert_eq!([1, 2].map(|site| world.daemon(0).0.learned(world.id(site)).0.success), [1.0; 2]);
}

#[test]
fn copies_count_towards_a_cap() {
    let mut world = grid(3);
    behave(&mut world, |_, number| (number <= 2).then_some((100_000, 0)));
    let step = Step { max_running: Some(3), ..changed(sweep(12, 0), |it| it.speculate = true) };
    let job = world.submit(0, step);
    world.run_until(|world| {
        assert!(world.running_of(job) <= 3);
        world.status(job).has_ended()
    });
    assert!(world.runs_of(job).len() > 12);
}

fn wired(interconnect: &str) -> Capacity {
    Capacity { labels: [("interconnect".into(), interconnect.into())].into(), ..cores(2) }
}

fn described(step: Step, kind: &str, word: &str) -> Step {
    changed(step, |action| action.needs.features = [(kind.into(), [word.into()].into())].into())
}

#[test]
fn each_application_goes_to_the_interconnect_that_suits_it_though_its_home_is_idle() {
    let mut world = World::new([wired("ethernet"), wired("infiniband")]);
    for (home, word, site) in [(0, "fine", 1), (1, "embarrassingly-parallel", 0)] {
        let job = world.submit(home, described(sweep(10, 1000), "granularity", word));
        world.finish(job);
        assert_eq!(world.sites_of(job), [site; 10]);
    }
}

#[test]
fn an_ill_suited_site_is_used_once_tasks_have_waited_long_or_at_once_with_free_slots() {
    let mut world = World::new([wired("ethernet"), wired("infiniband")]);
    let step = described(sweep(3, 600_000), "granularity", "fine");
    let job = world.submit(0, step.clone());
    world.pass(secs(59));
    let (magate, store) = world.daemon(0);
    let standing = &magate.explain(store, world.now, job).waits[0].sites[0].2;
    assert_eq!(*standing, Standing::HeldBack(Reservation::Inadequate));
    world.pass(secs(2));
    assert_eq!(world.sites_of(job), [1, 1, 0]);

    let job =
        world.submit(0, with(Selection { free_slots: Some(true), ..Selection::default() }, step));
    world.pass(secs(1));
    assert_eq!(world.sites_of(job), [0]);
}

#[test]
fn structure_rules_sites_out_under_any_of_its_names_and_a_misspelling_is_refused() {
    let features = [("arch".into(), ["x86_64".into()].into())].into();
    let mut world = World::new([cores(2), Capacity { features, ..cores(2) }]);
    let job = run(&mut world, described(task(10), "arch", "AMD64"));
    assert_eq!(world.sites_of(job), [1]);

    let plan = Plan::new(described(task(10), "granularity", "fien").into()).unwrap();
    let submission = Submission::new(plan, Timestamp(0));
    let refused = world.with(0, |magate, store, now| magate.submit(store, now, submission));
    assert!(matches!(refused, Err(Refused::Feature(_))));
}
