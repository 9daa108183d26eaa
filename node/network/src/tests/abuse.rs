//! Members that forge, flood or dawdle harm only themselves.

use smartgrid_proto::codec::MAX_ENCODED;
use smartgrid_proto::message::{Refusal, Report};
use smartgrid_proto::wire::{ControlFrame, Protocol};
use tokio::io::AsyncWriteExt;

use super::mock::{Mock, ends_in_silence};
use super::strangers::pull;
use super::*;
use crate::files::MAX_SERVED;
use crate::frame;
use crate::links::{MAX_BACKLOG, MAX_LINKS_PER_SITE};

/// The message costs the member of seed 9 its link, and is not passed on.
async fn is_refused(by: &mut Member, message: Message) {
    let (_mock, mut control) = Mock::member(9, by).await;
    frame::write(&mut control, &ControlFrame::Message(message)).await.unwrap();
    assert!(matches!(at_once(by.next()).await, Event::Disconnected(site) if site == id(9)));
}

#[tokio::test]
async fn a_forged_advert_is_refused_in_any_message_and_misleads_nobody() {
    let [mut a, mut victim] = pair().await;
    let version = Stamp { boot: 9, sequence: 9 };
    let lie = Advert { version, addresses: Vec::new(), ..(*victim.advert).clone() };
    // An inviter can certify the victim's key, but still cannot sign with it.
    let adopted = credentials(9).admit(&key(9), victim.id, "lab".parse().unwrap(), false);
    let own = advert(9, Vec::new(), Vec::new());
    let (queue, report) = (QueueId(version), |it| Message::MaGate(MaGateMessage::Report(it)));
    for forged in [lie.clone(), Advert { credentials: adopted, ..lie }].map(|it| key(9).sign(it)) {
        for message in [
            payload(&forged, NestPayload::Linked),
            payload(&own, NestPayload::News { sites: vec![forged.clone()], knows: None }),
            report(Report::Refer { queue, idle: forged.clone() }),
            report(Report::Decline { queue, reason: Refusal::Full, hints: vec![forged.clone()] }),
        ] {
            is_refused(&mut a, message).await;
        }
    }
    a.network.send(victim.id, numbered(0));
    victim.message().await;
}

#[tokio::test]
async fn too_large_an_advert_or_too_long_a_list_of_them_is_refused() {
    let [mut a] = community().await;
    let large = advert(9, Vec::new(), vec![id(1); Advert::MAX_BYTES / 32]);
    is_refused(&mut a, payload(&large, NestPayload::Linked)).await;
    let own = advert(9, Vec::new(), Vec::new());
    let sites = vec![own.clone(); NestMessage::MAX_SITES + 1];
    is_refused(&mut a, payload(&own, NestPayload::News { sites, knows: None })).await;
}

#[tokio::test]
async fn too_large_a_frame_is_refused_by_its_length_alone() {
    let [a] = community().await;
    let (mock, control) = Mock::member(9, &a).await;
    let mut streams = vec![
        (control, MAX_ENCODED),
        (mock.open(Protocol::Inspect).await.unwrap(), crate::inspection::MAX_FRAME),
    ];
    for protocol in [Protocol::Control, Protocol::Join, Protocol::Files, Protocol::Probe] {
        streams.push((mock.open(protocol).await.unwrap(), frame::MAX_OPENING));
    }
    for (mut stream, limit) in streams {
        stream.write_u32(limit as u32 + 1).await.unwrap();
        stream.flush().await.unwrap();
        at_once(ends_in_silence(&mut stream)).await;
    }
}

#[tokio::test]
async fn a_member_has_only_so_many_links() {
    let [a] = community().await;
    let (mock, mut links) = (Mock::connect(9, &a).await, Vec::new());
    for _ in 0..=MAX_LINKS_PER_SITE {
        links.push(mock.greet(credentials(9)).await.unwrap().1);
    }
    at_once(ends_in_silence(&mut links[MAX_LINKS_PER_SITE])).await;
}

#[tokio::test]
async fn a_member_has_only_so_many_pulls_served_at_once_and_others_have_their_own() {
    let [mut a] = community().await;
    let (greedy, other) = (Mock::member(8, &a).await, Mock::member(9, &a).await);
    let mut streams = Vec::new();
    for mock in [&greedy.0; MAX_SERVED + 1].into_iter().chain([&other.0]) {
        let mut stream = mock.open(Protocol::Files).await.unwrap();
        frame::write(&mut stream, &pull()).await.unwrap();
        streams.push(stream);
    }
    let mut served = Vec::new();
    for from in [id(8); MAX_SERVED].into_iter().chain([id(9)]) {
        served.push(a.next().await);
        assert!(matches!(served.last(), Some(Event::Pull(request)) if request.from == from));
    }
    served.clear();
    assert!(matches!(a.next().await, Event::Pull(request) if request.from == id(8)));
}

#[tokio::test]
async fn a_member_that_does_not_read_is_dropped_and_holds_up_no_other() {
    let [mut a, mut b] = pair().await;
    let (_deaf, _control) = Mock::member(9, &a).await;
    let mut sent = 0;
    while a.network.links().is_open(id(9)) {
        assert!(sent < 4 * MAX_BACKLOG, "its backlog has no bound");
        (0..1000).for_each(|_| a.network.send(id(9), numbered(u64::MAX)));
        sent += 1000;
        a.network.send(b.id, numbered(0));
        b.message().await;
    }
    a.loses(id(9)).await;
}

#[tokio::test]
async fn too_many_messages_for_a_site_that_is_being_dialled_are_reported_lost() {
    let [mut a, b] = pair().await;
    (0..2 * MAX_BACKLOG).for_each(|_| a.network.send(b.id, numbered(0)));
    a.loses(b.id).await;
}

#[tokio::test]
async fn members_that_flood_or_stop_in_mid_frame_hold_up_no_other() {
    let [mut a, b] = pair().await;
    let (_slow, mut stalled) = Mock::member(8, &a).await;
    stalled.write_u32(MAX_ENCODED as u32).await.unwrap();
    stalled.flush().await.unwrap();

    // Only the newest of a site's adverts is remembered, so each of these is verified each time.
    let own = advert(9, Vec::new(), Vec::new());
    let version = |sequence| Stamp { boot: 0, sequence };
    let sites = (0..8).map(|at| key(9).sign(Advert { version: version(at), ..(*own).clone() }));
    let dear = payload(&own, NestPayload::News { sites: sites.collect(), knows: None });
    let mut flood = Vec::new();
    (0..100).for_each(|_| frame::append(&mut flood, &ControlFrame::Message(dear.clone())));
    let (_flooder, mut control) = Mock::member(9, &a).await;
    tokio::spawn(async move { while control.write_all(&flood).await.is_ok() {} });

    for sequence in 0..10 {
        while a.message().await != dear {}
        b.network.send(a.id, numbered(sequence));
        in_time(async { while a.message().await != numbered(sequence) {} }).await;
    }
}
