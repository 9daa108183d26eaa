//! Messages between two members.

use smartgrid_proto::wire::{ControlFrame, Protocol};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use super::mock::Mock;
use super::*;
use crate::frame;
use crate::identity::{multiaddr, peer_of};
use crate::swarm_driver::{Members, SwarmDriver};

#[tokio::test]
async fn two_nodes_that_dial_each_other_at_once_keep_their_messages_in_order() {
    let [mut a, mut b] = pair().await;
    for sequence in 0..500 {
        a.network.send(b.id, numbered(sequence));
        b.network.send(a.id, numbered(sequence));
        tokio::task::yield_now().await;
    }
    for member in [&mut a, &mut b] {
        for sequence in 0..500 {
            assert!(
                matches!(member.next().await, Event::Message { message, .. } if message == numbered(sequence))
            );
        }
    }
}

#[tokio::test]
async fn an_idle_link_closes_without_alarm_and_the_next_message_makes_another() {
    let [mut a, mut b] = pair().await;
    a.network.send(b.id, numbered(0));
    b.next().await;
    tokio::time::pause();
    while a.network.links().is_open(b.id) || b.network.links().is_open(a.id) {
        tokio::time::advance(Duration::from_millis(100)).await;
    }
    tokio::time::resume();

    a.network.send(b.id, numbered(1));
    assert!(matches!(b.next().await, Event::Message { message, .. } if message == numbered(1)));
    assert!(a.events.try_recv().is_err());
}

#[tokio::test]
async fn a_message_that_cannot_be_delivered_is_reported() {
    let [mut a, _] = pair().await;
    let unknown = SiteId(Keypair::from_seed([9; 32]).public());
    a.network.send(unknown, numbered(1));
    assert!(matches!(a.next().await, Event::Disconnected(site) if site == unknown));
}

#[tokio::test]
async fn a_stranger_with_a_members_certificate_or_none_is_told_nothing() {
    let [mut a, b] = pair().await;
    let (stranger, _notices) =
        SwarmDriver::spawn(&Keypair::from_seed([9; 32]), false, Members::default());
    let peer =
        stranger.dial(peer_of(a.id).ok(), vec![multiaddr(a.network.bound()[0])]).await.unwrap();
    let mut api = stranger.open(peer, Protocol::Api).await.unwrap();
    api.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    api.flush().await.unwrap();
    let mut control = stranger.open(peer, Protocol::Control).await.unwrap();
    frame::write(&mut control, &b.network.hello()).await.unwrap();

    for mut stream in [control, api] {
        assert!(stream.read_u8().await.is_err());
    }
    assert!(a.events.try_recv().is_err());
}

#[tokio::test]
async fn a_peer_that_connects_anew_is_no_longer_written_to_on_a_connection_that_died_in_silence() {
    let [mut a] = community().await;
    let (door, target) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), a.network.bound()[0]);
    let (via, (cut, is_cut)) = (door.local_addr().unwrap(), oneshot::channel::<()>());
    let wire = tokio::spawn(async move {
        let mut near = door.accept().await.unwrap().0;
        let mut far = TcpStream::connect(target).await.unwrap();
        tokio::select! { _ = copy_bidirectional(&mut near, &mut far) => {}, _ = is_cut => {} }
        far
    });
    let mut before = Member::start(9, None).await;
    before.network.dial(via.into());
    assert!(matches!(before.next().await, Event::Dialled { .. }));
    drop(cut);
    let _still_open = wire.await.unwrap();

    let (_after, mut control) = Mock::member(9, &a).await;
    a.loses(id(9)).await;
    a.network.send(id(9), numbered(0));
    let frame: ControlFrame = in_time(frame::read(&mut control, frame::MAX_OPENING)).await.unwrap();
    assert_eq!(frame, ControlFrame::Message(numbered(0)));
}
