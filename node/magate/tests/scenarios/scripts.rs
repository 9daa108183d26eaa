//! The operator's scripts and monitors.

use std::collections::BTreeMap;

use smartgrid_datastore::meet::OwnAdvert;
use smartgrid_magate::{JobState, Policy, Scripted};
use smartgrid_proto::Capacity;
use smartgrid_proto::message::Refusal;
use smartgrid_script::{Admission, Ranking};

use crate::policy::refusal;
use crate::world::{World, changed, cores, secs, sweep, task};

fn ranking(source: &str) -> Policy {
    let mut policy = Policy::default();
    policy.selection.script =
        Some(Scripted::new("rank".into(), Ok(Ranking::compile(source).unwrap())));
    policy
}

fn admission(source: &str) -> Policy {
    let script = Admission::compile(source).map_err(|fault| fault.to_string());
    Policy { script: Some(Scripted::new("admit".into(), script)), ..Policy::default() }
}

fn labels(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn the_best_scored_site_is_asked_first_and_the_next_takes_what_it_cannot() {
    let priced = |price| Capacity { labels: labels(&[("price", price)]), ..cores(2) };
    let mut world = World::new([cores(0), priced("3"), priced("1"), priced("2")]);
    world.set_policy(0, ranking(include_str!("../../../../examples/policies/cheapest.rhai")));
    world.pass(secs(2));
    let job = world.submit(0, task(100));
    world.finish(job);
    assert_eq!(world.sites_of(job), [2]);
    world.pass(secs(2));

    world.set_policy(
        0,
        ranking("fn rank(site, task, learned) { parse_int(site.labels.get(`price`)) }"),
    );
    for _ in 0..5 {
        let job = world.submit(0, task(100));
        world.finish(job);
        assert_eq!(world.sites_of(job), [1]);
        world.pass(secs(2));
    }
    let job = world.submit(0, sweep(6, 60_000));
    world.pass(secs(10));
    assert_eq!(world.running_of(job), 6);
}

#[test]
fn a_ranking_that_fails_falls_back_and_says_why() {
    let mut world = World::new([1, 1].map(cores));
    world.set_policy(
        0,
        ranking("fn rank(site, task, learned) { if learned.home { 0 } else { loop {} } }"),
    );
    world.pass(secs(2));
    let job = world.submit(0, task(10));
    assert_eq!(world.finish(job).state(), JobState::Succeeded);
    assert_eq!(world.sites_of(job), [0]);
    let (magate, store) = world.daemon(0);
    let choice = magate.choices(store, world.now, job).unwrap().remove(0);
    assert!(choice.sites.iter().all(|(.., it)| it.score.is_none()));
    assert!(choice.script.unwrap().failures.unwrap().1.contains("more than 5000 operations"));
}

#[test]
fn admission_declines_with_its_reason_and_whenever_it_fails_but_never_the_site_s_own() {
    for (source, reason) in [
        (
            include_str!("../../../../examples/policies/short-guests.rhai"),
            "needs a --time of at most 2h",
        ),
        ("fn admit(offer, site) { throw `secret`; }", "the script fails"),
        ("fn admit(offer, site) { true", "the script fails"),
    ] {
        let mut world = World::new([2, 0].map(cores));
        world.set_policy(0, admission(source));
        world.pass(secs(2));
        let [own, guest] = [0, 1].map(|home| world.submit(home, task(10)));
        world.pass(secs(5));
        assert_eq!([own, guest].map(|job| world.runs_of(job).len()), [1, 0]);
        assert!(matches!(refusal(&world, guest), Some(Refusal::Script(it)) if it.contains(reason)));

        let short = world.submit(1, changed(task(10), |it| it.needs.time = Some(secs(60).into())));
        world.pass(secs(5));
        assert_eq!(world.runs_of(short).len(), usize::from(reason.contains("--time")));
    }
}

#[test]
fn a_monitor_s_labels_draw_work_until_they_go_stale() {
    let mut world =
        World::new([Capacity { labels: labels(&[("room", "a")]), ..cores(1) }, cores(0)]);
    let read = |world: &mut World, reading: Result<&[(&str, &str)], &str>| {
        let reading = reading.map(labels).map_err(String::from);
        world.with(0, |magate, store, now| magate.monitored(store, now, "m", reading));
        world.pass(secs(3));
        world.daemon(0).1.row::<OwnAdvert>(&()).unwrap().capacity.labels.clone()
    };
    let needy = changed(sweep(1000, 1000), |it| it.needs.require = labels(&[("seat", "free")]));
    let job = world.submit(1, needy);
    world.pass(secs(3));
    assert_eq!(world.runs_of(job).len(), 0);

    let both = labels(&[("room", "a"), ("seat", "free")]);
    assert_eq!(read(&mut world, Ok(&[("seat", "free"), ("ROOM", "b"), ("gpus", "9")])), both);
    assert_eq!(world.daemon(0).0.monitors()["m"].ignored, ["ROOM", "gpus"]);
    assert_eq!(world.running_of(job), 1);

    assert_eq!(read(&mut world, Err("no")), both);
    assert_eq!(read(&mut world, Ok(&[("long", &"x".repeat(5000))])), both);
    assert_eq!(read(&mut world, Err("no")), labels(&[("room", "a")]));
    assert_eq!(world.running_of(job), 0);
    assert_eq!(read(&mut world, Ok(&[("seat", "free")])), both);
    assert_eq!(world.running_of(job), 1);
}
