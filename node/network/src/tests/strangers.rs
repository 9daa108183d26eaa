//! Those without a valid certificate get nothing, and cost little.

use futures::future::select_all;
use smartgrid_proto::message::{Ask, JoinRequest, Pull, Source};
use smartgrid_proto::wire::{ProbeRequest, Protocol};
use smartgrid_proto::{Blob, Hash, HomeTag, JobId, Size, Voucher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::time::{advance, pause, resume};

use super::mock::{Mock, ends_in_silence};
use super::*;
use crate::identity::{multiaddr, peer_of};
use crate::swarm_driver::circuit;
use crate::swarm_driver::hosts::MAX_HANDSHAKES_PER_HOST;
use crate::swarm_driver::strangers::{MAX_STAY, MAX_STRANGERS, MAX_STREAMS};
use crate::{JoinCall, Stream, frame};

pub(super) fn pull() -> Pull {
    let job = JobId { home: HomeTag([1; 5]), number: 1 };
    Pull {
        source: Source::file(job, Blob { hash: Hash([0; 32]), size: Size(1) }),
        offset: 0,
        ask: Ask::Bytes,
    }
}

/// A stranger whose request to join is left unanswered, so that only a limit ends its stay.
async fn waiting(seed: u8, at: &mut Member) -> (Mock, Stream, JoinCall) {
    let mock = Mock::connect(seed, at).await;
    let mut stream = mock.open(Protocol::Join).await.unwrap();
    let request = JoinRequest { voucher: Voucher([0; 16]), name: "lab".parse().unwrap() };
    frame::write(&mut stream, &request).await.unwrap();
    let Event::Join(call) = at.next().await else { panic!() };
    (mock, stream, call)
}

#[tokio::test]
async fn false_credentials_get_no_answer_no_file_no_probe_and_no_api() {
    let [mut a] = community().await;
    let name = || "lab".parse().unwrap();
    let plain = credentials(2).admit(&key(2), id(3), name(), false);
    let deep =
        (20..29).fold(credentials(20), |it, by| it.admit(&key(by), id(by + 1), name(), true));
    for (seed, shown) in [
        (10, Credentials::found(&key(99), id(10), name())),
        (11, credentials(2)),
        (12, credentials(2).admit(&key(12), id(12), name(), false)),
        (13, plain.admit(&key(3), id(13), name(), false)),
        (29, deep),
    ] {
        let mock = Mock::connect(seed, &a).await;
        let mut files = mock.open(Protocol::Files).await.unwrap();
        frame::write(&mut files, &pull()).await.unwrap();
        let mut probe = mock.open(Protocol::Probe).await.unwrap();
        let advert = advert(seed, Vec::new(), Vec::new());
        frame::write(&mut probe, &ProbeRequest { advert }).await.unwrap();
        let api = mock.open(Protocol::Api).await.unwrap();

        assert!(mock.greet(shown).await.is_err());
        for mut stream in [files, probe, api] {
            ends_in_silence(&mut stream).await;
        }
    }
    assert!(a.events.try_recv().is_err());
}

#[tokio::test]
async fn a_router_relays_for_no_stranger() {
    let [router] = community().await;
    let client = router.client(2).await;
    let (member, _control) = Mock::member(3, &router).await;
    for (mock, is_relayed) in [(Mock::connect(9, &router).await, false), (member, true)] {
        let via = circuit(mock.peer, multiaddr(router.network.bound()[0])).unwrap();
        let dialled = mock.swarm_driver.dial(peer_of(client.id).ok(), vec![via]).await;
        assert_eq!(dialled.is_ok(), is_relayed);
    }
}

#[tokio::test]
async fn a_stranger_stays_only_so_long() {
    let [mut a] = community().await;
    let (_mock, mut stream, _call) = waiting(9, &mut a).await;
    pause();
    advance(MAX_STAY).await;
    resume();
    ends_in_silence(&mut stream).await;
}

#[tokio::test]
async fn a_stranger_opens_only_so_many_streams() {
    let [mut a] = community().await;
    let (mock, mut first, _call) = waiting(9, &mut a).await;
    let mut others = Vec::new();
    for _ in 0..MAX_STREAMS {
        others.push(mock.open(Protocol::Api).await);
    }
    at_once(ends_in_silence(&mut first)).await;
}

#[tokio::test]
async fn a_stranger_sends_only_so_many_bytes() {
    let [mut a] = community().await;
    let (mock, mut first, _call) = waiting(9, &mut a).await;
    let mut others = Vec::new();
    for _ in 0..6 {
        if let Ok(mut stream) = mock.open(Protocol::Api).await {
            stream.write_all(&[0; 200 << 10]).await.ok();
            others.push(stream);
        }
    }
    at_once(ends_in_silence(&mut first)).await;
}

#[tokio::test]
async fn a_crowd_of_strangers_loses_its_oldest_and_keeps_no_member_out() {
    let [mut a, b] = pair().await;
    let mut crowd = Vec::new();
    for seed in 0..=MAX_STRANGERS as u8 {
        crowd.push(waiting(10 + seed, &mut a).await);
    }
    at_once(ends_in_silence(&mut crowd[0].1)).await;
    b.network.send(a.id, numbered(0));
    a.message().await;
}

#[tokio::test]
async fn a_host_that_connects_and_says_nothing_keeps_no_other_out() {
    let [mut a, b] = pair().await;
    let mut silent = Vec::new();
    for _ in 0..=MAX_HANDSHAKES_PER_HOST {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.2:0".parse().unwrap()).unwrap();
        silent.push(socket.connect(a.network.bound()[0]).await.unwrap());
    }
    let ends = silent.iter_mut().map(|socket| Box::pin(socket.read_u8()));
    let (_, first_to_end, _) = in_time(select_all(ends)).await;
    assert_eq!(first_to_end, MAX_HANDSHAKES_PER_HOST);
    b.network.send(a.id, numbered(0));
    a.message().await;
}
