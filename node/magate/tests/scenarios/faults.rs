//! Seeded runs in which anything may go wrong, and then nothing does.

use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_datastore::meet::OwnAdvert;
use smartgrid_magate::{Event, TaskReport, TaskState};
use smartgrid_proto::{JobId, TaskIndex, Time};

use crate::world::{World, changed, cores, secs, sweep};

const SITES: usize = 4;

/// The results that a user could have seen, and when each was first seen.
type Seen = BTreeMap<(JobId, TaskIndex), (TaskReport, Time)>;

fn look(world: &World, jobs: &[(JobId, bool)], seen: &mut Seen) {
    for &(job, _) in jobs {
        let daemon = &world.nodes[world.home_of(job)].daemon;
        if daemon.as_ref().is_some_and(|(_, store)| store.is_durable(store.mark())) {
            for report in world.tasks(job) {
                match seen.get_mut(&(job, report.index)) {
                    // The one attempt of a lost task may still bring its result.
                    Some((first, _)) if first.state == TaskState::Lost && *first != report => {
                        assert_eq!(first.placed, report.placed);
                        assert!(first.outcome.is_none() || first.outcome == report.outcome);
                        assert!(report.outcome.is_some());
                        *first = report;
                    }
                    Some((first, _)) => assert_eq!(*first, report, "a result has changed"),
                    None if report.state.has_ended() => {
                        drop(seen.insert((job, report.index), (report, world.now)))
                    }
                    None => {}
                }
            }
        }
    }
}

fn meddle(world: &mut World, jobs: &mut Vec<(JobId, bool)>) {
    let site = world.random.usize(..SITES);
    let is_running = world.nodes[site].daemon.is_some();
    match world.random.u8(..12) {
        _ if !is_running => world.start(site),
        0..=4 => {
            let at_most_once = world.random.bool();
            let step =
                sweep(world.random.u64(1..12), world.random.choice([1, 40, 3000, 70_000]).unwrap());
            let cores = world.random.u32(1..=2);
            let step =
                changed(step, |it| (it.needs.cores, it.at_most_once) = (cores, at_most_once));
            jobs.push((world.submit(site, step), at_most_once));
        }
        5 | 6 => world.kill(site),
        7 => world.cut_power(site),
        8 => world.nodes[site].is_cut_off ^= true,
        9 => world.tell(site, Event::Disconnected(world.id((site + 1) % SITES))),
        10 => world.replace_runner(site),
        _ => {
            if let Some(&(job, _)) = jobs.iter().rev().find(|&&(job, _)| world.home_of(job) == site)
            {
                world.with(site, |magate, store, now| magate.cancel(store, now, job));
            }
        }
    }
}

fn run(seed: u64) {
    let mut world = World::new([0, 1, 2, 3].map(cores));
    (world.random, world.mishaps) = (fastrand::Rng::with_seed(seed), 0.1);
    let (mut jobs, mut seen) = (Vec::new(), Seen::new());
    for _ in 0..40 {
        meddle(&mut world, &mut jobs);
        let scale = world.random.choice([3, 30, 3000, 30_000]).unwrap();
        let pause = Duration::from_millis(world.random.u64(..scale));
        world.pass(pause);
        look(&world, &jobs, &mut seen);
    }

    world.mishaps = 0.0;
    for site in 0..SITES {
        world.nodes[site].is_cut_off = false;
        if world.nodes[site].daemon.is_none() {
            world.start(site);
        }
    }
    jobs.iter().for_each(|&(job, _)| drop(world.finish(job)));
    world.pass(secs(200));
    look(&world, &jobs, &mut seen);

    for &(job, at_most_once) in &jobs {
        for report in world.tasks(job) {
            let runs = world.runs_of(job);
            let starts: Vec<Time> = runs
                .iter()
                .filter(|run| run.launch.attempt.attempt.task == report.index)
                .map(|run| run.at)
                .collect();
            assert!(!at_most_once || starts.len() <= 1, "an at-most-once task ran twice");
            if report.state == TaskState::Succeeded {
                let ended = seen[&(job, report.index)].1;
                assert!(!starts.is_empty(), "a task succeeded without running");
                // Only a grant that was already on its way can start after the result.
                assert!(
                    starts.iter().all(|&start| start <= ended + secs(25)),
                    "a finished task ran again"
                );
            }
        }
    }
    for site in 0..SITES {
        let advert = world.daemon(site).1.row::<OwnAdvert>(&()).unwrap();
        assert_eq!(
            (advert.load.free_cores, world.running_at(site)),
            (advert.capacity.cores, 0),
            "a slot has leaked"
        );
    }
}

#[test]
fn the_promises_hold_whatever_is_lost_late_repeated_or_killed() {
    for seed in 0..40 {
        println!("seed {seed}");
        run(seed);
    }
}
