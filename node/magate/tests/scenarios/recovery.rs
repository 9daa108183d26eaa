//! Crashes, silence and broken sites.

use smartgrid_magate::{JobState, TaskState};
use smartgrid_proto::Step;

use crate::world::{GRACE, World, at_most_once, cores, secs, sweep, task};

/// A home without cores, and a job that runs at site 1 although site 2 could take it.
pub(crate) fn running_away(step: Step) -> (World, smartgrid_proto::JobId) {
    let mut world = World::new([0, 1, 1].map(cores));
    world.submit(2, task(3000));
    let job = world.submit(0, step);
    world.pass(secs(5));
    assert_eq!(world.sites_of(job), [1]);
    (world, job)
}

#[test]
fn a_task_runs_on_through_a_restart_of_its_home_or_its_site() {
    for (site, down_for) in [(0, 1), (0, 500), (1, 1), (1, 40)] {
        let (mut world, job) = running_away(task(30_000));
        world.kill(site);
        world.pass(secs(down_for));
        world.start(site);
        assert_eq!(world.finish(job).state(), JobState::Succeeded);
        assert_eq!(world.sites_of(job), [1], "site {site} was down for {down_for} s");
    }
}

#[test]
fn a_restart_in_mid_sweep_runs_no_task_twice() {
    let mut world = World::new([2, 2].map(cores));
    let job = world.submit(0, sweep(300, 30));
    for site in [0, 1, 0, 1] {
        world.pass(std::time::Duration::from_millis(311));
        world.start(site);
    }
    assert_eq!(world.finish(job).tally.succeeded, 300);
    assert_eq!(world.runs.len(), 300);
}

#[test]
fn a_silent_site_keeps_its_task_for_the_grace_period_and_no_longer() {
    let (mut world, job) = running_away(task(30_000));
    world.cut_power(1);
    world.pass(GRACE - secs(2));
    assert_eq!(world.sites_of(job), [1]);
    world.pass(secs(5));
    assert_eq!(world.sites_of(job), [1, 2]);
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
}

#[test]
fn the_first_result_wins_even_from_a_site_that_was_given_up() {
    let (mut world, job) = running_away(task(100_000));
    world.nodes[1].is_cut_off = true;
    world.pass(GRACE + secs(10));
    assert_eq!((world.running_at(1), world.running_at(2)), (1, 1));

    world.nodes[1].is_cut_off = false;
    world.finish(job);
    world.pass(secs(1));
    assert_eq!(world.tasks(job)[0].placed.as_ref().unwrap().1, world.id(1));
    assert_eq!(world.running_at(2), 0);
}

#[test]
fn an_at_most_once_task_is_lost_rather_than_repeated_and_is_not_killed() {
    let (mut world, job) = running_away(at_most_once(task(200_000)));
    world.nodes[1].is_cut_off = true;
    assert_eq!(world.finish(job).state(), JobState::Failed);
    world.nodes[1].is_cut_off = false;
    world.pass(secs(30));
    assert_eq!((world.tasks(job)[0].state, world.sites_of(job)), (TaskState::Lost, vec![1]));
    assert_eq!(world.running_at(1), 1);

    world.with(0, |magate, store, now| magate.cancel(store, now, job));
    world.pass(secs(1));
    assert_eq!(world.running_at(1), 0, "its owner can still stop it");
}

#[test]
fn a_site_that_reboots_or_loses_its_runner_says_so_and_the_task_goes_elsewhere_at_once() {
    let reboot = |world: &mut World| {
        world.cut_power(1);
        world.start(1);
    };
    for mishap in [reboot, |world: &mut World| world.replace_runner(1)] {
        let (mut world, job) = running_away(task(30_000));
        mishap(&mut world);
        world.pass(secs(3));
        assert_eq!(world.sites_of(job), [1, 2]);
    }
}

#[test]
fn a_broken_site_fails_no_task_while_a_sound_one_exists() {
    let mut world = World::new([0, 4, 1].map(cores));
    world.nodes[1].is_broken = true;
    let job = world.submit(0, at_most_once(sweep(10, 120_000)));
    assert_eq!(world.finish(job).tally.succeeded, 10);
}

#[test]
fn a_task_that_every_site_fails_is_given_up() {
    let mut world = World::new([1, 1].map(cores));
    world.nodes.iter_mut().for_each(|node| node.is_broken = true);
    let job = world.submit(0, task(10));
    assert_eq!(world.finish(job).tally.failed, 1);
    assert_eq!(world.runs.len(), 5);
}

#[test]
fn a_cancellation_does_not_wait_for_a_silent_site_and_reaches_it_later() {
    let (mut world, job) = running_away(task(3_600_000));
    world.nodes[1].is_cut_off = true;
    world.with(0, |magate, store, now| magate.cancel(store, now, job));
    world.pass(secs(3));
    assert!(world.status(job).has_ended());

    world.nodes[1].is_cut_off = false;
    world.pass(secs(3));
    assert_eq!(world.running_at(1), 0);
}
