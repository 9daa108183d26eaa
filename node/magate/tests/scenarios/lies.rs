//! Seeded runs in which one member sends messages that differ from true ones.

use std::time::Duration;

use fastrand::Rng;
use smartgrid_golden::{mutate, mutated, with_seeds};
use smartgrid_magate::{Among, Event, JobState};
use smartgrid_proto::message::{
    ChangeChunk, MaGateMessage, MemberPayload, ReplicationMessage, Report, Source,
};
use smartgrid_proto::{Ending, Job, JobId, Outcome, TaskIndex, codec};
use smartgrid_quorum::{Body, Message};

use crate::flows::CHAIN;
use crate::skeletons::Skeleton;
use crate::sums::{self, file, job};
use crate::world::{Lie, World, at_most_once, changed, cores, secs, sweep};

const LIAR: usize = 0;

fn world(seed: u64, lie: Lie) -> World {
    let mut world = World::new([1, 2, 2, 2].map(cores));
    // It runs whatever it is sent.
    world.program = Box::new(|_, launch| {
        let (action, number) = (&launch.work.action, launch.number);
        let size = sums::mix(launch.work.inputs.len() as u64, number % 7);
        let outputs = action.all_outputs().map(|it| file(it.as_str(), size)).collect();
        let ending = Ending::Exited(i32::from(number % 4 == 3));
        (40 + 100 * size, Outcome { outputs, ..Outcome::bare(ending) })
    });
    world.pass(secs(2));
    (world.random, world.liar) = (Rng::with_seed(seed), Some((LIAR, lie)));
    world
}

fn some_job(random: &mut Rng) -> Job {
    match random.u8(..4) {
        0 => at_most_once(sweep(8, 0)).into(),
        1 => job(&format!("site_check = 'true'\n{CHAIN}")),
        _ => {
            let skeleton = Skeleton::random(random, 2).toml(random);
            job(&format!(
                "steps.first = {{ command = ['mix'], outputs = ['v'] }}\nsteps.all = {{ pipe = [{skeleton}], after = 'first' }}"
            ))
        }
    }
}

/// Asks every honest site all that the API can about a job.
fn read(world: &World, job: JobId) {
    for (magate, store) in (1..world.nodes.len()).map(|site| world.daemon(site)) {
        let (jobs, now, first) = (magate.jobs(), world.now, TaskIndex(0));
        jobs.statuses(store, &Among::All, u64::MAX, 100).unwrap();
        _ = (magate.metrics(now), magate.custody(store, job), magate.explain(store, now, job));
        _ = magate.may_pull(store, world.id(LIAR), Source::file(job, file("v", 1).blob().unwrap()));
        let Ok(Some(status)) = jobs.status(store, job) else { continue };
        _ = (status.state(), magate.choices(store, now, job), jobs.tasks(store, job, first, 200));
        _ = jobs.tasks_named(store, job, "a/2", first);
        _ = jobs.task_summaries(store, now, &status, first..=TaskIndex(u64::MAX));
    }
}

/// The honest sites go on with a job as its owner bids, and restart.
fn go_on(world: &mut World, job: JobId) {
    for act in 0..4 {
        let pause = world.random.u64(..3000);
        world.pass(Duration::from_millis(pause));
        read(world, job);
        for site in 1..world.nodes.len() {
            match act {
                0 | 3 => world.with(site, |it, store, now| {
                    drop(it.retry(store, now, job, Default::default()))
                }),
                1 => world.start(site),
                _ => world.with(site, |it, store, now| it.cancel(store, now, job)),
            }
        }
    }
    world.pass(secs(2));
    read(world, job);
}

fn mutate_message(world: &mut World, message: MaGateMessage) -> MaGateMessage {
    match message {
        _ if world.random.u8(..4) > 0 => message,
        _ => mutate_always(world, &message),
    }
}

fn mutate_always(world: &mut World, message: &MaGateMessage) -> MaGateMessage {
    let mut message = mutated(&mut world.random, message);
    if let MaGateMessage::Report(Report::Accept { agreement, .. }) = &mut message
        && world.random.bool()
    {
        let terms = mutated(&mut world.random, &**agreement);
        *agreement = world.nodes[LIAR].settings.key.sign(terms);
    }
    message
}

#[test]
fn no_message_crashes_a_site_or_harms_a_job_in_which_its_sender_has_no_part() {
    with_seeds(8, |seed| {
        let mut world = world(seed, mutate_message);
        world.tapped = Some(Vec::new());
        let honest = || ["s1", "s2", "s3"].map(String::from).into();
        let step = changed(at_most_once(sweep(2, 0)), |it| it.needs.sites = honest());
        let apart = [None, Some(true)]
            .map(|replicate| world.submit(1, Job { replicate, ..step.clone().into() }));
        let shared = [LIAR, LIAR, 2, 3].map(|home| {
            let (job, replicate) = (some_job(&mut world.random), Some(world.random.bool()));
            world.submit(home, Job { replicate, ..job })
        });
        for _ in 0..150 {
            world.pass(Duration::from_millis(20));
            // It also passes off what it has overheard as its own.
            let overheard = world.random.choice(world.tapped.as_ref().unwrap()).unwrap();
            let (_, to, message) = overheard.clone();
            let message = mutate_message(&mut world, message);
            world.tell(to.max(1), Event::Message { from: world.id(LIAR), message });
        }
        world.kill(LIAR);
        for job in apart {
            assert_eq!(
                (world.finish(job).state(), world.runs_of(job).len()),
                (JobState::Succeeded, 2)
            );
        }
        go_on(&mut world, shared[seed as usize % shared.len()]);
    });
}

/// Changes some of the rows that a home sends to its keepers.
fn mutate_rows(world: &mut World, mut message: MaGateMessage) -> MaGateMessage {
    let MaGateMessage::Replication(_, ReplicationMessage::Member(sent)) = &mut message else {
        return message;
    };
    let MemberPayload::Quorum(Message::Append { entries, .. }) = &mut sent.payload else {
        return message;
    };
    for entry in entries {
        let Body::Data(ChangeChunk { writes, status, .. }) = &mut entry.body else { continue };
        let random = &mut world.random;
        let mut rows: Vec<(Vec<u8>, Option<Vec<u8>>)> = codec::decode(writes).unwrap();
        for (key, value) in &mut rows {
            match (random.u8(..160), &mut *value) {
                (0, _) => *value = None,
                (1, _) => *key.last_mut().unwrap() = random.u8(..16),
                (2..12, Some(value)) => mutate(random, value),
                _ => {}
            }
        }
        *writes = codec::encode(&rows).into();
        if let Some(status) = status.as_mut().filter(|_| random.u8(..60) == 0) {
            mutate(random, status);
        }
    }
    message
}

#[test]
fn no_rows_of_its_home_crash_a_keeper() {
    with_seeds(40, |seed| {
        let mut world = world(seed, mutate_rows);
        let (job, pause) = (some_job(&mut world.random), world.random.u64(100..2500));
        let job = world.submit(LIAR, Job { replicate: Some(true), ..job });
        world.pass(Duration::from_millis(pause));
        if seed % 5 == 0 {
            world.with(LIAR, |it, store, now| it.cancel(store, now, job));
            world.pass(Duration::from_millis(50));
        }
        world.kill(LIAR);
        world.pass(secs(3));
        go_on(&mut world, job);
    });
}
