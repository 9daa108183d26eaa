//! What a revoked node still gets, and how the others hear of it.

use smartgrid_proto::message::Footprint;
use smartgrid_proto::message::scripted::{AntMessage, AntPayload, Arrival, Release, ScriptValue};
use smartgrid_proto::wire::{ControlFrame, Protocol};
use smartgrid_proto::{Revocation, Untrusted};
use tokio::io::AsyncWriteExt;

use super::mock::{Mock, ends_in_silence};
use super::*;
use crate::frame;
use crate::identity::{multiaddr, peer_of};
use crate::swarm_driver::circuit;

fn revocation(by: u8, credentials: Credentials) -> Signed<Revocation> {
    key(by).sign(Revocations::default().draft(credentials, [].into(), key(by).public()))
}

fn of(seed: u8) -> Signed<Revocation> {
    revocation(0, credentials(seed))
}

impl Member {
    async fn hears(&mut self) -> Signed<Revocation> {
        self.until(|event| match event {
            Event::Revoked(revocation) => Some(revocation),
            _ => None,
        })
        .await
    }
}

#[tokio::test]
async fn a_revocation_spreads_at_once_and_is_news_once_at_each_node() {
    let mut ring: [Member; 4] = community().await;
    for at in 0..4 {
        ring[at].network.link(ring[(at + 1) % 4].id).await.unwrap();
    }
    for seed in [8, 9] {
        ring[0].network.revoke(of(seed)).unwrap();
        ring[0].network.revoke(of(seed)).unwrap();
        for member in &mut ring {
            assert_eq!(member.hears().await, of(seed));
            assert!(!member.network.revocations().admits(&credentials(seed)));
        }
    }
}

#[tokio::test]
async fn a_handshake_gives_each_end_what_only_the_other_knew() {
    let [mut a, mut b] = pair().await;
    a.network.revoke(of(8)).unwrap();
    b.network.revoke(of(9)).unwrap();
    a.network.send(b.id, numbered(0));
    assert_eq!([a.hears().await, a.hears().await], [of(8), of(9)]);
    assert_eq!([b.hears().await, b.hears().await], [of(9), of(8)]);
}

#[tokio::test]
async fn a_new_node_learns_what_a_revoked_signer_revoked_earlier_but_nothing_later() {
    let [a, mut new] = pair().await;
    let invitee = |seed| credentials(7).admit(&key(7), id(seed), "lab".parse().unwrap(), false);
    a.network.revoke(revocation(7, invitee(8))).unwrap();
    let spared = [id(8), id(9)].into();
    let draft = a.network.revocations().draft(credentials(7), spared, key(0).public());
    a.network.revoke(key(0).sign(draft)).unwrap();
    let too_late = revocation(7, invitee(9));
    assert_eq!(a.network.revoke(too_late.clone()), Err(Untrusted::Revoked));

    a.network.send(new.id, numbered(0));
    new.message().await;
    let (_unaware, mut control) = Mock::member(3, &new).await;
    frame::write(&mut control, &ControlFrame::Revocation(too_late)).await.unwrap();
    frame::write(&mut control, &ControlFrame::Message(numbered(1))).await.unwrap();
    new.message().await;
    let known = new.network.revocations();
    assert_eq!([8, 9].map(|seed| known.admits(&invitee(seed))), [false, true]);
}

#[tokio::test]
async fn a_revoked_node_loses_every_stream_and_gets_only_its_revocation_when_it_calls_again() {
    let [mut a] = community().await;
    let (mock, control) = Mock::member(9, &a).await;
    let mut theirs = vec![control];
    for protocol in
        [Protocol::Files, Protocol::Probe, Protocol::Join, Protocol::Api, Protocol::Inspect]
    {
        theirs.push(mock.open(protocol).await.unwrap());
    }
    let Event::Api { stream: mut ours, .. } = a.next().await else { panic!() };
    a.network.revoke(of(9)).unwrap();
    for stream in theirs.iter_mut().chain([&mut ours]) {
        ends_in_silence(stream).await;
    }
    a.loses(id(9)).await;

    let mock = Mock::connect(9, &a).await;
    let mut api = mock.open(Protocol::Api).await.unwrap();
    let (answer, mut control) = mock.greet(credentials(9)).await.unwrap();
    assert_eq!(answer, Err(of(9)));
    frame::write(&mut control, &ControlFrame::Message(numbered(0))).await.ok();
    control.shutdown().await.ok();
    ends_in_silence(&mut api).await;
    while let Ok(event) = a.events.try_recv() {
        assert!(matches!(event, Event::Revoked(_)), "{event:?}");
    }
}

#[tokio::test]
async fn a_revoked_node_is_told_whichever_end_dials() {
    let [mut a, mut caller, mut called] = community().await;
    a.network.revoke(of(2)).unwrap();
    a.network.revoke(of(3)).unwrap();
    caller.network.send(a.id, numbered(0));
    assert_eq!(caller.hears().await, of(2));

    a.network.send(called.id, numbered(0));
    a.loses(called.id).await;
    a.network.dial(called.advert.addresses[0].clone());
    assert_eq!(called.hears().await, of(3));
}

#[tokio::test]
async fn a_node_can_revoke_itself() {
    let [a, mut b] = pair().await;
    a.network.link(b.id).await.unwrap();
    a.network.revoke(revocation(1, credentials(1))).unwrap();
    assert_eq!(b.hears().await.site(), a.id);
    assert!(b.network.open_api(a.id).await.is_err());
}

#[tokio::test]
async fn a_revoked_node_is_not_relayed_and_a_revoked_router_is_left() {
    let [router] = community().await;
    let (mut revoked, mut other) = (router.client(2).await, router.client(3).await);
    revoked.network.introduce(&other.advert);
    revoked.network.send(other.id, numbered(0));
    other.message().await;

    router.network.revoke(of(2)).unwrap();
    assert_eq!(revoked.relays().await, []);
    other.loses(revoked.id).await;
    let again = Mock::connect(2, &router).await;
    let via = circuit(again.peer, multiaddr(router.network.bound()[0])).unwrap();
    assert!(again.swarm_driver.dial(peer_of(other.id).ok(), vec![via]).await.is_err());

    other.network.revoke(of(1)).unwrap();
    assert_eq!(other.relays().await, []);
}

#[tokio::test]
async fn a_member_that_has_not_heard_may_carry_a_revoked_advert_which_goes_no_further() {
    let [mut a] = community().await;
    a.network.revoke(of(9)).unwrap();
    let (_unaware, mut control) = Mock::member(2, &a).await;
    let [sender, good, bad] = [2, 8, 9].map(|seed| advert(seed, Vec::new(), Vec::new()));
    let news = |sites| NestPayload::News { sites, knows: None };
    let ant = |trail: &[&Signed<Advert>]| {
        let step = |&it: &&Signed<Advert>| Footprint { advert: it.clone(), links: Vec::new() };
        NestPayload::Ant { trail: trail.iter().map(step).collect(), hops: 1 }
    };
    let scripted = |signer: u8, sites| {
        let (stamp, budget, lifetime) = Default::default();
        let (source, arguments) = Default::default();
        let release =
            Release { signer: credentials(signer), stamp, source, arguments, budget, lifetime };
        let (release, state) =
            (key(signer).sign(release), ScriptValue { json: String::new(), sites });
        let payload =
            AntPayload::Arrive(Arrival { release, state, depth: 1, budget, time_left: lifetime });
        NestPayload::Scripted(AntMessage { ant: stamp, turn: 0, payload }.into())
    };
    for (sent, left) in [
        (scripted(9, Vec::new()), None),
        (scripted(8, vec![bad.clone()]), None),
        (scripted(8, vec![good.clone()]), Some(scripted(8, vec![good.clone()]))),
        (NestPayload::Introduce { site: bad.clone(), hops: 1 }, None),
        (news(vec![bad.clone(), good.clone()]), Some(news(vec![good.clone()]))),
        (ant(&[&good, &bad, &sender]), Some(ant(&[&sender]))),
        (
            NestPayload::Leave { successor: Some(bad.clone()) },
            Some(NestPayload::Leave { successor: None }),
        ),
    ] {
        frame::write(&mut control, &ControlFrame::Message(payload(&sender, sent))).await.unwrap();
        if let Some(left) = left {
            assert_eq!(a.message().await, payload(&sender, left));
        }
    }
}

#[tokio::test]
async fn a_forged_revocation_costs_its_sender_the_link_and_nobody_else_anything() {
    let [mut a] = community().await;
    let (_forger, mut control) = Mock::member(2, &a).await;
    let forged = key(2).sign((*of(3)).clone());
    frame::write(&mut control, &ControlFrame::Revocation(forged)).await.unwrap();
    a.loses(id(2)).await;
    assert_eq!(a.network.revocations().iter().count(), 0);
}
