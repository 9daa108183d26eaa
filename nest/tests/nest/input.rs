//! What a Nest does with single messages, above all with those that no Nest would send.

use smartgrid_datastore::meet::Sites;
use smartgrid_nest::Effect;
use smartgrid_proto::message::{Footprint, Movement, NestMessage, NestPayload, Seeker};
use smartgrid_proto::{HomeTag, Needs, Query};

use crate::world::{LOOPBACK, World};

const NOBODY: HomeTag = HomeTag([0; 5]);

fn seeker(world: &World, from: usize, movement: Movement) -> Seeker {
    let (origin, reply_to) = (world.nodes[from].id, world.advert(from));
    Seeker {
        origin,
        reply_to,
        query: Query::Site(NOBODY),
        except: Vec::new(),
        movement,
        hops: u8::MAX,
    }
}

/// Node 1 says this to its neighbour, node 0.
fn say(world: &mut World, payload: NestPayload) -> Vec<NestPayload> {
    let links = vec![world.nodes[0].id.tag()];
    let effects = world.tell(0, 1, NestMessage { sender: world.advert(1), links, payload });
    let sent = effects.into_iter().filter_map(|effect| match effect {
        Effect::Send { message, .. } => Some(message.payload),
        Effect::Dial(_) | Effect::Hangup(_) => None,
    });
    sent.collect()
}

#[test]
fn a_message_with_too_long_a_list_is_ignored() {
    let mut world = World::new(2, LOOPBACK, 1);
    world.start(0);
    let (advert, tags) = (world.advert(1), vec![NOBODY; 100]);
    let step = |links| Footprint { advert: advert.clone(), links };
    let walker = seeker(&world, 1, Movement::Walk { visited: Vec::new() });
    let wordy = Needs { sites: ["x".repeat(20_000)].into(), ..Needs::default() };
    for payload in [
        NestPayload::Probe { knows: Some(tags.clone()) },
        NestPayload::News { sites: vec![advert.clone(); 100], knows: None },
        NestPayload::News { sites: Vec::new(), knows: Some(tags.clone()) },
        NestPayload::Ant { trail: vec![step(Vec::new()); 16], hops: 1 },
        NestPayload::Ant { trail: vec![step(tags.clone())], hops: 1 },
        NestPayload::Found { origin: world.nodes[0].id, sites: vec![advert.clone(); 4] },
        NestPayload::Seek(Box::new(Seeker { except: tags.clone(), ..walker.clone() })),
        NestPayload::Seek(Box::new(Seeker { query: Query::Free(wordy), ..walker.clone() })),
        NestPayload::Seek(Box::new(Seeker {
            movement: Movement::Walk { visited: tags.clone() },
            ..walker
        })),
    ] {
        assert_eq!(say(&mut world, payload), []);
    }
    world.tell(0, 1, NestMessage { sender: advert, links: tags, payload: NestPayload::Linked });
    assert_eq!(world.store(0).rows::<Sites>().count(), 0);
}

#[test]
fn a_message_under_the_advert_of_another_site_is_ignored() {
    let mut world = World::new(3, LOOPBACK, 1);
    world.start(0);
    let payload = NestPayload::Probe { knows: None };
    let message = NestMessage { sender: world.advert(2), links: Vec::new(), payload };
    assert_eq!(world.tell(0, 1, message.clone()), []);
    assert_ne!(world.tell(0, 2, message), []);
}

#[test]
fn hop_counts_are_cut_down() {
    let mut world = World::settled(3, LOOPBACK, 1);
    let sent = say(&mut world, NestPayload::Ant { trail: Vec::new(), hops: u8::MAX });
    assert!(matches!(sent[..], [NestPayload::Ant { hops: 24, .. }]), "{sent:?}");

    let flood = NestPayload::Seek(Box::new(seeker(&world, 1, Movement::Flood { id: 1 })));
    let sent = say(&mut world, flood.clone());
    assert!(matches!(&sent[..], [NestPayload::Seek(seeker)] if seeker.hops == 4), "{sent:?}");
    assert_eq!(say(&mut world, flood), []);

    let weary = seeker(&world, 1, Movement::Walk { visited: vec![NOBODY; 32] });
    assert_eq!(say(&mut world, NestPayload::Seek(Box::new(weary))), []);
}

#[test]
fn a_cache_answers_a_walker_but_only_the_site_itself_a_flood() {
    let mut world = World::settled(3, LOOPBACK, 1);
    let mut finds = |movement, sought: usize| {
        let query = Query::Site(world.nodes[sought].id.tag());
        let payload = NestPayload::Seek(Box::new(Seeker { query, ..seeker(&world, 1, movement) }));
        matches!(say(&mut world, payload)[..], [NestPayload::Found { .. }])
    };
    assert!(finds(Movement::Walk { visited: Vec::new() }, 2));
    assert!(!finds(Movement::Flood { id: 1 }, 2));
    assert!(finds(Movement::Flood { id: 2 }, 0));
}
