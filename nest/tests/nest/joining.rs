//! Joining, rejoining, and the spread of adverts.

use smartgrid_datastore::meet::{Liveness, Sites};

use crate::shape::Shape;
use crate::world::{INTERNET, LOOPBACK, World};

#[test]
fn a_chain_that_starts_at_once_meets_at_once() {
    for size in [2, 3, 5, 10, 20, 50] {
        let mut world = World::new(size, LOOPBACK, size as u64);
        world.start_as_chain();
        world.within(0.2, World::all_know_all);
    }
}

#[test]
fn a_newcomer_meets_everyone_in_a_community_that_has_long_been_quiet() {
    let mut world = World::new(5, LOOPBACK, 1);
    for node in 0..5_usize {
        world.run(700.3);
        world.join(node, node.checked_sub(1));
        world.within(0.05, World::all_know_all);
    }
}

#[test]
fn a_chain_may_start_from_its_far_end() {
    let mut world = World::new(12, LOOPBACK, 1);
    for node in (0..12_usize).rev() {
        world.run(0.3);
        world.join(node, node.checked_sub(1));
    }
    world.within(0.5, |world| world.all_know_all() && Shape::of(world).is_connected());
}

#[test]
fn joining_survives_lost_and_repeated_messages() {
    for seed in 0..5 {
        let mut world = World::new(12, INTERNET, seed);
        world.loss = 0.1;
        world.start_as_chain();
        world.within(10.0, |world| world.all_know_all() && Shape::of(world).is_connected());
    }
}

#[test]
fn a_node_alone_keeps_dialling_but_backs_off() {
    let mut world = World::new(2, LOOPBACK, 1);
    world.join(1, [0]);
    assert!((3..=5).contains(&world.measure(2.0).dials));
    assert!(world.measure(800.0).dials <= 105);
    world.start(0);
    world.within(8.1, World::all_know_all);
}

#[test]
fn a_node_that_bootstraps_from_itself_is_not_its_own_neighbour() {
    let mut world = World::new(1, LOOPBACK, 1);
    world.join(0, [0]);
    assert_eq!(world.measure(100.0).messages, 0);
    assert_eq!(world.store(0).rows::<Sites>().count(), 0);
}

#[test]
fn a_restarted_node_rejoins_with_its_bootstrap_peer_gone() {
    let mut world = World::settled(6, LOOPBACK, 1);
    world.kill(4);
    world.kill(5);
    world.run(100.0);
    world.start(5);
    assert!((0..5).all(|peer| world.sees(5, peer, Liveness::Down)));
    world.within(0.1, |world| world.all_know_all() && world.neighbours(5).len() == 4);
    assert!(world.sees(5, 4, Liveness::Down));
}

#[test]
fn a_node_that_restarts_elsewhere_is_up_again_and_remembered_there() {
    for pause in [0.0, 100.0] {
        let mut world = World::settled(8, LOOPBACK, 1);
        world.kill(0);
        world.run(pause);
        let moved = vec!["elsewhere.test:1".parse().unwrap()];
        world.nodes[0].advert.addresses.clone_from(&moved);
        world.start(0);
        world.run(0.1);
        assert!(world.all_know_all());

        world.kill(3);
        world.start(3);
        assert_eq!(world.row(3, 0).unwrap().advert.addresses, moved);
    }
}

#[test]
fn nodes_that_all_restart_in_any_order_find_each_other() {
    for seed in 0..4 {
        let mut world = World::settled(10, LOOPBACK, seed);
        let mut order: Vec<_> = world.running().collect();
        order.iter().for_each(|&node| world.kill(node));
        world.random.shuffle(&mut order);
        for node in order {
            world.run(seed as f64 * 20.0);
            world.join(node, []);
        }
        world.within(1.0, |world| world.all_know_all() && Shape::of(world).is_connected());
    }
}

#[test]
fn a_node_that_only_dials_out_keeps_itself_known() {
    let mut world = World::new(12, LOOPBACK, 1);
    world.nodes[10].advert.addresses.clear();
    (0..11_usize).for_each(|node| world.join(node, node.checked_sub(1)));
    world.within(0.2, World::all_know_all);

    world.run(20.3);
    world.join(11, [0]);
    world.within(0.2, World::all_know_all);
    assert_eq!(world.time(300.0, |world| !world.all_know_all()), None);

    world.kill(3);
    world.run(200.0);
    world.start(3);
    world.within(0.2, World::all_know_all);
}

fn has_spread(world: &World, of: usize, to: impl IntoIterator<Item = usize>) -> bool {
    let version = world.nodes[of].advert.version;
    to.into_iter().all(|node| world.row(node, of).unwrap().advert.version == version)
}

#[test]
fn a_change_of_load_reaches_a_whole_small_community_and_no_disk() {
    let mut world = World::settled(30, LOOPBACK, 1);
    let marks = |world: &World| (0..30).map(|node| world.store(node).mark()).collect::<Vec<_>>();
    let before = marks(&world);
    for running in 1..=6 {
        world.advertise(0, |advert| advert.load.running = running);
        world.run(0.01);
        assert!(has_spread(&world, 0, world.neighbours(0)));
        world.run(0.2);
    }
    world.within(0.5, |world| has_spread(world, 0, 1..30));
    assert_eq!(marks(&world), before);
}

#[test]
fn in_a_large_community_only_new_room_is_news_and_it_goes_to_the_neighbours_alone() {
    let mut world = World::settled(80, LOOPBACK, 1);
    let before = world.traffic.messages;
    world.advertise(0, |advert| advert.load.free_cores = 0);
    world.advertise(0, |advert| advert.load.running = 1);
    assert_eq!(world.traffic.messages, before);
    world.advertise(0, |advert| advert.load.free_cores = 1);
    assert_eq!(world.traffic.messages - before, world.neighbours(0).len() as u64);
    world.within(0.01, |world| has_spread(world, 0, world.neighbours(0)));
}

#[test]
fn a_node_that_is_full_before_its_bootstrap_peer_answers_still_joins_it() {
    let mut world = World::new(14, LOOPBACK, 1);
    world.join(0, [9]);
    (1..9).for_each(|node| world.join(node, [0]));
    world.run(0.2);
    assert_eq!(world.neighbours(0).len(), 8);
    // These five have all the links that they need among themselves.
    (9..14).for_each(|node| world.join(node, (node > 9).then_some(9)));
    world.within(0.5, |world| Shape::of(world).is_connected());
}

#[test]
fn in_a_large_community_only_more_room_is_told_at_once() {
    let mut world = World::settled(100, LOOPBACK, 1);
    let mut cost_of = |free_cores: u32| {
        let before = world.traffic.messages;
        world.advertise(0, |advert| advert.load.free_cores = free_cores);
        world.traffic.messages - before
    };
    assert!(cost_of(4) >= 4);
    assert_eq!(cost_of(0), 0);
    world.within(10.0, |world| has_spread(world, 0, world.neighbours(0)));
}
