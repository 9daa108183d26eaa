//! Two nodes that run as one site.

use smartgrid_datastore::meet::{OwnNews, Twins};
use smartgrid_proto::message::{NestMessage, NestPayload};

use crate::world::{LOOPBACK, World};

fn twins_seen(world: &World) -> [usize; 3] {
    [0, 1, 2].map(|node| world.store(node).count::<Twins>())
}

#[test]
fn a_twin_is_named_at_the_member_that_hears_both_and_told_to_the_site_until_it_stops() {
    let mut world = World::settled(3, LOOPBACK, 1);
    let mut advert = world.nodes[1].advert.clone();
    advert.addresses = vec!["clone.test:7411".parse().unwrap()];
    let (sender, payload) = (world.nodes[1].key.sign(advert), NestPayload::Probe { knows: None });
    let message = NestMessage { sender, links: vec![world.nodes[0].id.tag()], payload };
    for round in 0..30 {
        world.tell(0, 1, message.clone());
        world.advertise(1, |advert| advert.load.running = round);
        world.run(1.0);
    }
    assert_eq!(twins_seen(&world), [1, 0, 0]);
    assert_eq!(world.store(1).count::<OwnNews>(), 1);
    world.within(300.0, |world| twins_seen(world) == [0; 3]);
}

#[test]
fn a_site_that_restarts_is_sent_its_last_advert() {
    let mut world = World::settled(3, LOOPBACK, 1);
    let last = world.advert(1);
    world.kill(1);
    world.start(1);
    world.within(3.0, |world| world.store(1).row::<OwnNews>(&last.version) == Some(&last));
}

#[test]
fn a_site_that_restarts_has_no_twin() {
    let mut world = World::settled(3, LOOPBACK, 1);
    let (sender, payload) = (world.advert(1), NestPayload::Probe { knows: None });
    world.kill(1);
    world.start(1);
    world.run(20.0);
    world.kill(1);
    world.start(1);
    world.run(1.0);
    world.tell(0, 1, NestMessage { sender, links: Vec::new(), payload });
    assert_eq!(world.time(100.0, |world| twins_seen(world) != [0; 3]), None);
}
