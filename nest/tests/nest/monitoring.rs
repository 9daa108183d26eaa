//! Noticing who dies.

use smartgrid_datastore::meet::{Liveness, Watched};
use smartgrid_nest::{Effect, Event};
use smartgrid_proto::message::{Footprint, NestMessage, NestPayload};

use crate::world::{INTERNET, LOOPBACK, World};

#[test]
fn a_silent_death_is_known_to_a_small_community_within_ten_seconds() {
    for size in [2, 5, 30] {
        let mut world = World::settled(size, LOOPBACK, 1);
        world.unplug(1);
        world.within(10.0, |world| world.all_see(1, Liveness::Down));
        assert!(world.all_know_all());
    }
}

#[test]
fn a_site_that_dies_with_all_its_neighbours_is_missed_too() {
    let mut world = World::settled(30, LOOPBACK, 1);
    let dead = [vec![7], world.neighbours(7)].concat();
    dead.iter().for_each(|&node| world.unplug(node));
    world.within(11.0, |world| dead.iter().all(|&node| world.all_see(node, Liveness::Down)));
}

#[test]
fn a_death_that_closes_connections_is_known_at_once() {
    let mut world = World::settled(20, LOOPBACK, 1);
    // Its last messages are still under way, and arrive in any order.
    world.kill(1);
    world.within(0.55, |world| world.all_see(1, Liveness::Down));
    world.run(0.1);
    world.kill(2);
    world.within(0.02, |world| world.all_see(2, Liveness::Down));
}

#[test]
fn a_site_that_leaves_is_down_at_once() {
    let mut world = World::settled(20, LOOPBACK, 1);
    world.leave(1);
    world.within(0.01, |world| world.all_see(1, Liveness::Down));
}

#[test]
fn a_connection_that_keeps_closing_is_no_death_and_no_tight_loop() {
    let mut world = World::settled(2, LOOPBACK, 1);
    let closed = Event::Disconnected(world.nodes[1].id);
    world.run(0.1);
    assert_eq!(world.inject(0, closed.clone()).len(), 1);
    for _ in 0..4 {
        // The probe is answered, and the connection closes again.
        world.run(0.01);
        assert_eq!(world.inject(0, closed.clone()), []);
        assert_eq!(world.measure(0.48).messages, 0);
        assert_eq!(world.measure(0.01).messages, 1);
        assert!(world.all_know_all());
    }
}

#[test]
fn a_few_lost_messages_mark_nobody_down() {
    let mut world = World::settled(10, INTERNET, 1);
    world.loss = 0.05;
    assert_eq!(world.time(200.0, |world| !world.all_know_all()), None);
}

#[test]
fn a_watched_site_is_missed_within_seconds_in_a_large_community() {
    let mut world = World::settled(80, INTERNET, 1);
    let far = (1..80).find(|node| !world.neighbours(0).contains(node)).unwrap();
    let site = world.nodes[far].id;
    world.write(0, |store| store.set::<Watched>(site, ()));
    world.run(5.0);
    assert!(world.sees(0, far, Liveness::Up));
    world.unplug(far);
    world.within(7.5, |world| world.sees(0, far, Liveness::Down));
}

#[test]
fn a_dead_site_does_not_stay_up_in_the_caches_of_a_large_community() {
    let mut world = World::settled(70, INTERNET, 1);
    world.unplug(0);
    world.within(330.0, |world| world.running().all(|node| !world.sees(node, 0, Liveness::Up)));
}

#[test]
fn hearsay_does_not_bring_back_the_dead() {
    let mut world = World::settled(3, LOOPBACK, 1);
    world.kill(2);
    world.run(10.0);
    // Its last advert is newer than any that got through.
    world.nodes[2].advert.version.advance();
    let ghost = world.advert(2);
    for payload in [
        NestPayload::News { sites: vec![ghost.clone()], knows: None },
        NestPayload::Ant {
            trail: vec![Footprint { advert: ghost.clone(), links: vec![] }],
            hops: 0,
        },
        NestPayload::Found { origin: world.nodes[0].id, sites: vec![ghost.clone()] },
    ] {
        let links = vec![world.nodes[0].id.tag()];
        world.tell(0, 1, NestMessage { sender: world.advert(1), links, payload });
        assert!(world.sees(0, 2, Liveness::Down));
    }
    assert_eq!(world.row(0, 2).unwrap().advert, ghost);
}

#[test]
fn a_goodbye_from_before_a_restart_is_ignored() {
    let mut world = World::settled(2, LOOPBACK, 1);
    let payload = NestPayload::Leave { successor: None };
    let goodbye = NestMessage { sender: world.advert(1), links: Vec::new(), payload };
    world.kill(1);
    world.start(1);
    world.run(1.0);
    assert_eq!(world.tell(0, 1, goodbye), Vec::<Effect>::new());
    assert!(world.sees(0, 1, Liveness::Up));
}

#[test]
fn the_dead_are_forgotten_at_last_except_by_a_node_that_has_nobody_else() {
    let mut world = World::new(3, LOOPBACK, 1);
    world.nodes.iter_mut().for_each(|node| node.settings.forget_after = 100);
    world.start_as_chain();
    world.run(5.0);
    world.kill(2);
    world.run(90.0);
    assert!(world.all_see(2, Liveness::Down));
    world.within(30.0, |world| world.row(0, 2).is_none());

    world.kill(1);
    world.run(300.0);
    world.kill(0);
    world.start(0);
    assert!(world.row(0, 1).is_some() && world.row(0, 2).is_none());
}

#[test]
fn upkeep_slows_down_to_a_trickle() {
    let mut world = World::new(10, LOOPBACK, 1);
    world.start_as_chain();
    let early = world.measure(100.0);
    world.run(500.0);
    let late = world.measure(1000.0);
    assert!(late.ants / 10 < early.ants / 4, "{} then {}", early.ants, late.ants / 10);
    assert!(late.messages < 10 * 1000 * 5 / 2, "{}", late.messages);
    assert!(late.dials <= 10 * 4, "{}", late.dials);
}

#[test]
fn a_watched_site_is_probed_less_the_longer_it_is_steady_and_is_still_missed_in_time() {
    let mut world = World::settled(70, INTERNET, 1);
    let sites: Vec<_> = world.nodes[1..].iter().map(|node| node.id).collect();
    world.write(0, |store| sites.iter().for_each(|&site| store.set::<Watched>(site, ())));
    world.traced = Some(0);
    let early = world.measure(20.0).confirming;
    world.run(200.0);
    let late = world.measure(100.0).confirming / 5;
    // A probe and its answer for each site, once in 20 rounds.
    assert!(late <= 2 * 69 && early > 2 * late, "{early} then {late}");

    let far = (1..70).find(|node| !world.neighbours(0).contains(node)).unwrap();
    world.unplug(far);
    world.within(25.0, |world| world.sees(0, far, Liveness::Down));
}
