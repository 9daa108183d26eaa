//! The shape of the overlay, and its repair.

use smartgrid_datastore::meet::{Claims, Neighbours, Sites};
use smartgrid_nest::Effect;
use smartgrid_proto::message::{NestMessage, NestPayload};

use crate::shape::Shape;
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
        assert!(shape.is_connected() && shape.least_degree() >= 4.min(size - 1), "{size} nodes");
        assert!(world.measure(300.0).link_changes <= 4);
    }
}

#[test]
fn ants_cut_the_triangles_that_joining_leaves() {
    let mut world = World::new(200, INTERNET, 1);
    world.start_as_chain();
    world.run(1.0);
    let at_first = Shape::of(&world).triangles();
    assert!(at_first > 100);
    // Some stay, as no node cuts a link that leaves either end with fewer than four.
    world.within(100.0, |world| Shape::of(world).triangles() < at_first / 5);
    assert!(world.running().all(|node| world.store(node).rows::<Sites>().count() <= 128));
}

#[test]
fn the_table_of_neighbours_follows_the_links() {
    let mut world = World::settled(20, LOOPBACK, 1);
    world.kill(world.neighbours(0)[0]);
    world.run(5.0);
    for node in world.running() {
        let listed = world.store(node).rows::<Neighbours>().map(|(site, ())| *site);
        assert!(listed.eq(world.neighbours(node).into_iter().map(|other| world.nodes[other].id)));
    }
}

#[test]
fn a_node_of_a_small_community_comes_to_know_every_sites_links() {
    let mut world = World::settled(20, LOOPBACK, 1);
    world.within(300.0, |world| {
        (1..20).all(|node| {
            let real = world.neighbours(node).into_iter().map(|other| world.nodes[other].id.tag());
            let claim = world.store(0).row::<Claims>(&world.nodes[node].id);
            claim.is_some_and(|claim| real.eq(claim.links.iter().copied()))
        })
    });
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
    world.start_as_chain();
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
        let payload = NestPayload::News { sites: Vec::new(), knows: None };
        NestMessage { sender: world.advert(from), links, payload }
    };

    let stranger = (1..20).find(|node| !world.neighbours(0).contains(node)).unwrap();
    let claim = message(&world, stranger, vec![world.nodes[0].id.tag()]);
    let effects = world.tell(0, stranger, claim);
    assert!(
        matches!(&effects[..], [Effect::Send { message, .. }] if message.payload == NestPayload::Unlink)
    );

    let neighbour = world.neighbours(0)[0];
    world.tell(0, neighbour, message(&world, neighbour, Vec::new()));
    assert!(!world.neighbours(0).contains(&neighbour));
}
