//! Finding sites.

use smartgrid_datastore::meet::{Hints, Liveness, Search, Searches, Sites, Watched};
use smartgrid_proto::{Needs, Query};

use crate::searches::{has_answer, label, labelled};
use crate::world::{INTERNET, LOOPBACK, World};

const SIZE: usize = 220;

/// Too large for one cache. Each node has a label of its own, and the last only dials out.
fn large() -> World {
    let mut world = World::new(SIZE, INTERNET, 1);
    label(&mut world, SIZE);
    world.nodes[SIZE - 1].advert.addresses.clear();
    world.start_as_chain();
    world.run(30.0);
    world
}

fn unknown_to(world: &World, node: usize) -> impl Iterator<Item = usize> {
    (0..SIZE - 1).filter(move |&other| other != node && world.row(node, other).is_none())
}

#[test]
fn what_is_sought_or_watched_is_found_and_stays_while_the_cache_turns_over() {
    let mut world = large();
    let strangers: Vec<_> = unknown_to(&world, 0).take(16).collect();
    for (index, &node) in strangers.iter().enumerate() {
        let site = world.nodes[node].id;
        world.write(0, |store| match index % 2 {
            0 => store.set::<Searches>(Query::Site(site.tag()), Search::default()),
            _ => store.set::<Watched>(site, ()),
        });
    }
    let has_all = |world: &World| strangers.iter().all(|&node| world.sees(0, node, Liveness::Up));
    world.within(5.0, has_all);
    assert_eq!(world.time(100.0, |world| !has_all(world)), None);
    assert_eq!(world.store(0).rows::<Sites>().count(), 128);
}

#[test]
fn a_node_that_only_dials_out_gets_its_answers_through_a_neighbour() {
    let mut world = large();
    for node in unknown_to(&world, SIZE - 1).take(8).collect::<Vec<_>>() {
        let query = Query::Site(world.nodes[node].id.tag());
        world.write(SIZE - 1, |store| store.set::<Searches>(query.clone(), Search::default()));
        world.within(1.5, |world| has_answer(world, SIZE - 1, &query));
    }
}

#[test]
fn a_find_counts_only_once_the_site_confirms_it() {
    let mut world = large();
    world.unplug(SIZE / 2);
    // The ants that have passed it die out.
    world.run(3.0);
    let seeker = world.running().find(|&node| world.row(node, SIZE / 2).is_none()).unwrap();
    world.write(seeker, |store| store.set::<Searches>(labelled(SIZE, SIZE / 2), Search::default()));
    (world.traced, world.traffic.confirming) = (Some(seeker), 0);
    assert_eq!(
        world.time(10.0, |world| has_answer(world, seeker, &labelled(SIZE, SIZE / 2))),
        None
    );
    assert!(world.traffic.confirming > 0);
}

#[test]
fn a_raised_round_seeks_sites_besides_the_known_ones() {
    let mut world = World::new(SIZE, INTERNET, 1);
    label(&mut world, 20);
    world.start_as_chain();
    world.run(30.0);
    let query = labelled(20, 10);
    let known = |world: &World| {
        world.store(0).rows::<Sites>().filter(|(_, site)| query.matches(&site.advert)).count()
    };
    world.write(0, |store| store.set::<Searches>(query.clone(), Search::default()));
    assert_eq!(world.measure(2.0).seeking, 0);
    let before = known(&world);
    world.write(0, |store| store.set::<Searches>(query.clone(), Search { round: 1 }));
    world.within(1.0, |world| known(world) > before);
    world.run(3.0);
    assert_eq!(world.measure(10.0).seeking, 0);
}

#[test]
fn a_search_goes_on_until_a_site_comes_to_match() {
    let mut world = World::settled(80, INTERNET, 1);
    world.write(0, |store| store.set::<Searches>(labelled(80, 40), Search::default()));
    world.run(20.0);
    let label = ("of-80".into(), "40".into());
    world.advertise(40, |advert| advert.capacity.labels.extend([label]));
    world.within(15.0, |world| has_answer(world, 0, &labelled(80, 40)));
}

#[test]
fn searches_that_stay_unanswered_become_cheap() {
    let mut world = World::new(70, INTERNET, 1);
    // Half-length rounds halve every wait.
    world.nodes.iter_mut().for_each(|node| node.settings.round /= 2);
    world.start_as_chain();
    world.run(10.0);
    world.write(0, |store| store.set::<Searches>(Query::Free(Needs::default()), Search::default()));
    let for_room = world.measure(20.0);
    assert!((1..=32).contains(&for_room.seeking), "{}", for_room.seeking);
    assert_eq!(for_room.flooding, 0);

    world.write(1, |store| store.set::<Searches>(labelled(7, 0), Search::default()));
    let flooding = world.measure(20.0).flooding;
    assert!((70..=70 * 8).contains(&flooding), "{flooding}");
    world.run(120.0);
    assert!(world.measure(120.0).seeking <= 2 * 2 * 32);
}

#[test]
fn a_small_community_does_not_search_for_room() {
    let mut world = World::settled(10, LOOPBACK, 1);
    let query = Query::Free(Needs::default());
    world.write(0, |store| store.set::<Searches>(query.clone(), Search::default()));
    assert_eq!(world.measure(30.0).seeking, 0);
    world.advertise(9, |advert| advert.load.free_cores = 1);
    world.within(0.01, |world| has_answer(world, 0, &query));
}

#[test]
fn a_hint_is_taken_out_and_confirmed() {
    let mut world = World::new(3, LOOPBACK, 1);
    (0..3).for_each(|node| world.start(node));
    world.unplug(2);
    for node in [1, 2] {
        let advert = world.advert(node);
        world.write(0, |store| store.set::<Hints>(advert.site(), advert));
    }
    assert_eq!(world.store(0).rows::<Hints>().count(), 0);
    world.within(0.01, |world| world.sees(0, 1, Liveness::Up));
    assert!(!world.sees(0, 2, Liveness::Up));
}
