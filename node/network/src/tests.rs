//! Real connections on loopback.

use std::time::Duration;

use smartgrid_proto::wire::v1::{Command, MaGateMessage, Message, Protocol, QueueId};
use smartgrid_proto::{Advert, Capacity, Credentials, Keypair, Load, SiteId, Stamp};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::Receiver;

use crate::identity::{multiaddr, peer_of};
use crate::switchboard::{Members, Switchboard};
use crate::{Event, Network, Settings, frame};

pub(crate) struct Member {
    pub(crate) id: SiteId,
    pub(crate) network: Network,
    pub(crate) events: Receiver<Event>,
}

/// Two members that know each other's address.
pub(crate) async fn pair() -> [Member; 2] {
    let mut members = Vec::new();
    let mut adverts = Vec::new();
    for seed in [1, 2] {
        let key = Keypair::from_seed([seed; 32]);
        let id = SiteId(key.public());
        let credentials =
            Credentials::found(&Keypair::from_seed([0; 32]), id, "lab".parse().unwrap());
        let settings = Settings {
            key: key.clone(),
            credentials: credentials.clone(),
            listen: "127.0.0.1:0".parse().ok(),
            router: true,
            revocations: Default::default(),
        };
        let (network, events) = Network::start(settings).await.unwrap();
        let (addresses, relays) = (vec![network.bound()[0].into()], Vec::new());
        let (version, capacity, load) = (Stamp::default(), Capacity::default(), Load::default());
        adverts.push(key.sign(Advert { credentials, version, addresses, relays, capacity, load }));
        members.push(Member { id, network, events });
    }
    members[0].network.introduce(&adverts[1]);
    members[1].network.introduce(&adverts[0]);
    members.try_into().ok().unwrap()
}

impl Member {
    pub(crate) async fn next(&mut self) -> Event {
        tokio::time::timeout(Duration::from_secs(60), self.events.recv()).await.unwrap().unwrap()
    }
}

fn numbered(sequence: u64) -> Message {
    let stamp = Stamp { boot: 1, sequence };
    Message::MaGate(MaGateMessage::Command { stamp, command: Command::Withdraw(QueueId(stamp)) })
}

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
        Switchboard::spawn(&Keypair::from_seed([9; 32]), false, Members::default());
    let peer =
        stranger.dial(peer_of(a.id).ok(), vec![multiaddr(a.network.bound()[0])]).await.unwrap();
    let mut api = stranger.open(peer, Protocol::Api).await.unwrap();
    api.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    api.flush().await.unwrap();
    let mut control = stranger.open(peer, Protocol::Control).await.unwrap();
    frame::write(&mut control, &b.network.0.hello).await.unwrap();

    for mut stream in [control, api] {
        assert!(stream.read_u8().await.is_err());
    }
    assert!(a.events.try_recv().is_err());
}
