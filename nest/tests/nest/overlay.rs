//! The shape of the overlay, and its repair.

use smartgrid_datastore::meet::Sites;
use smartgrid_nest::Effect;
use smartgrid_proto::wire::v1::{Errand, NestMessage};

use crate::shape::{Shape, Topology};
use crate::world::{INTERNET, LOOPBACK, World};

fn is_connected(world: &World) -> bool {
    Shape::of(world).is_connected()
}

#[test]
fn every_small_community_settles_with_all_the_links_it_can_use() {
    for size in 1..=10 {
        let mut world = World::settled(size, INTERNET, size as u64);
        world.run(300.0);
        let shape = Shape::of(&world);
        assert!(shape.is_connected() && *shape.degrees().start() >= 4.min(size - 1), "{shape}");
        assert!(world.measure(300.0).link_changes <= 4);
    }
}

#[test]
fn ants_shorten_a_path_and_never_split_it() {
    let mut world = World::new(200, INTERNET, 1);
    Topology::Path.start(&mut world);
    world.run(1.0);
    let young = Shape::of(&world);
    assert!(young.diameter().unwrap() > 10 && young.triangles() > 100, "{young}");
    assert_eq!(world.time(100.0, |world| !is_connected(world)), None);

    let shape = Shape::of(&world);
    assert!(shape.diameter().unwrap() <= 6 && !shape.has_bridge(), "{shape}");
    assert!(*shape.degrees().start() >= 4 && *shape.degrees().end() <= 8, "{shape}");
    assert!(shape.edges() <= 200 * 33 / 10 && shape.triangles() < 10, "{shape}");
    assert!(world.running().all(|node| world.store(node).rows::<Sites>().count() <= 128));
}

#[test]
fn the_one_bootstrap_peer_of_a_crowd_is_no_hub() {
    let mut world = World::new(100, INTERNET, 1);
    Topology::Star.start(&mut world);
    world.run(30.0);
    let shape = Shape::of(&world);
    assert!(*shape.degrees().start() >= 4 && *shape.degrees().end() <= 8, "{shape}");
    world.kill(0);
    assert!(is_connected(&world));
}

#[test]
fn the_survivors_of_a_mass_failure_link_up_again() {
    let mut world = World::settled(100, INTERNET, 1);
    (0..100).filter(|node| node % 5 != 0).for_each(|node| world.unplug(node));
    assert!(!is_connected(&world));
    world.within(30.0, is_connected);
}

#[test]
fn two_halves_merge_after_a_partition() {
    for size in [2, 12, 40] {
        let mut world = World::settled(size, INTERNET, 1);
        // With no bootstrap address on the other side, only remembered peers lead there.
        for node in 0..size {
            world.kill(node);
            world.join(node, []);
            world.run(1.0);
        }
        world.nodes.iter_mut().step_by(2).for_each(|node| node.side = 1);
        world.run(200.0);
        assert!(!is_connected(&world));
        world.nodes.iter_mut().for_each(|node| node.side = 0);
        world.within(70.0, |world| is_connected(world) && world.all_know_all());
    }
}

#[test]
fn two_communities_that_never_met_merge_through_a_bootstrap_address() {
    let mut world = World::new(24, INTERNET, 1);
    world.nodes.iter_mut().skip(12).for_each(|node| node.side = 1);
    Topology::Path.start(&mut world);
    world.run(200.0);
    world.nodes.iter_mut().for_each(|node| node.side = 0);
    world.within(70.0, |world| is_connected(world) && world.all_know_all());
}

#[test]
fn a_small_overlay_that_split_again_just_after_merging_is_mended() {
    let mut world = World::settled(14, LOOPBACK, 1);
    // The first merger uses up the bridges that nodes build to sites that come back.
    for _ in 0..2 {
        (0..14).for_each(|node| world.nodes[node].side = node as u8 % 2);
        world.run(14.0);
        world.nodes.iter_mut().for_each(|node| node.side = 0);
        world.within(20.0, World::all_know_all);
    }
    assert!(!is_connected(&world));
    world.within(80.0, is_connected);
}

#[test]
fn a_node_that_leaves_links_its_neighbours_in_a_ring() {
    let mut world = World::settled(40, LOOPBACK, 1);
    let ring = world.neighbours(9);
    let is_closed = |world: &World| {
        (ring.iter().zip(ring.iter().cycle().skip(1)))
            .all(|(&node, next)| world.neighbours(node).contains(next))
    };
    assert!(!is_closed(&world));
    world.leave(9);
    world.within(0.1, is_closed);
}

#[test]
fn a_link_that_only_one_end_believes_in_is_dropped() {
    let mut world = World::settled(20, LOOPBACK, 1);
    let message = |world: &World, from, links| {
        let errand = Errand::News { sites: Vec::new(), knows: None };
        NestMessage { sender: world.advert(from), links, errand }
    };

    let stranger = (1..20).find(|node| !world.neighbours(0).contains(node)).unwrap();
    let claim = message(&world, stranger, vec![world.nodes[0].id.tag()]);
    let effects = world.tell(0, stranger, claim);
    assert!(
        matches!(&effects[..], [Effect::Send { message, .. }] if message.errand == Errand::Unlink)
    );

    let neighbour = world.neighbours(0)[0];
    world.tell(0, neighbour, message(&world, neighbour, Vec::new()));
    assert!(!world.neighbours(0).contains(&neighbour));
}

#[test]
fn a_seed_decides_everything() {
    let outcome = |seed| {
        let world = World::settled(15, INTERNET, seed);
        (world.traffic.messages, (0..15).map(|node| world.neighbours(node)).collect::<Vec<_>>())
    };
    assert_eq!(outcome(1), outcome(1));
    assert_ne!(outcome(1), outcome(2));
}
