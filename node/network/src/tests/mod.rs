//! Real connections on loopback, between real networks and with peers that each test scripts.

mod abuse;
mod frames;
mod links;
mod mock;
mod probes;
mod revocation;
mod strangers;
mod versions;

use std::time::Duration;

use smartgrid_proto::message::{
    Command, MaGateMessage, Message, NestMessage, NestPayload, QueueId,
};
use smartgrid_proto::{
    Address, Advert, Capacity, Credentials, Keypair, Load, Revocations, Signed, SiteId, Stamp,
};
use tokio::sync::mpsc::Receiver;

use crate::{Event, Network, Settings};

/// Far longer than anything takes, so that only a hang runs into it.
async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it hangs")
}

/// Sooner than the timeouts that would end a stream anyway.
async fn at_once<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(8), work).await.expect("it is not refused at once")
}

pub(crate) fn key(seed: u8) -> Keypair {
    Keypair::from_seed([seed; 32])
}

fn id(seed: u8) -> SiteId {
    SiteId(key(seed).public())
}

/// The key of seed 0 is the root key.
fn credentials(seed: u8) -> Credentials {
    Credentials::found(&key(0), id(seed), "lab".parse().unwrap())
}

fn advert(seed: u8, addresses: Vec<Address>, relays: Vec<SiteId>) -> Signed<Advert> {
    let (version, capacity, load) = (Stamp::default(), Capacity::default(), Load::default());
    let credentials = credentials(seed);
    key(seed).sign(Advert { credentials, version, addresses, relays, capacity, load })
}

fn numbered(sequence: u64) -> Message {
    let stamp = Stamp { boot: 1, sequence };
    Message::MaGate(MaGateMessage::Command { stamp, command: Command::Withdraw(QueueId(stamp)) })
}

fn payload(sender: &Signed<Advert>, payload: NestPayload) -> Message {
    Message::Nest(NestMessage { sender: sender.clone(), links: Vec::new(), payload })
}

pub(crate) struct Member {
    pub(crate) id: SiteId,
    pub(crate) network: Network,
    pub(crate) events: Receiver<Event>,
    advert: Signed<Advert>,
}

/// Two members that know each other's address.
pub(crate) async fn pair() -> [Member; 2] {
    community().await
}

/// Members of the seeds from 1 up, which know each other's addresses and are not yet connected.
pub(crate) async fn community<const N: usize>() -> [Member; N] {
    let mut members = Vec::new();
    for seed in 1..=N as u8 {
        members.push(Member::start(seed, "127.0.0.1:0".parse().ok()).await);
    }
    for member in &members {
        members.iter().for_each(|other| member.network.introduce(&other.advert));
    }
    members.try_into().ok().unwrap()
}

impl Member {
    async fn start(seed: u8, listen: Option<Address>) -> Self {
        let (key, credentials, revocations) =
            (key(seed), credentials(seed), Revocations::default());
        let settings = Settings { key, credentials, listen, router: true, revocations };
        let (network, events) = Network::start(settings).await.unwrap();
        let addresses = network.bound().iter().map(|&socket| socket.into()).collect();
        Self { id: id(seed), network, events, advert: advert(seed, addresses, Vec::new()) }
    }

    pub(crate) async fn next(&mut self) -> Event {
        in_time(self.events.recv()).await.unwrap()
    }

    /// Passes over events until one is of interest.
    async fn until<T>(&mut self, mut pick: impl FnMut(Event) -> Option<T>) -> T {
        loop {
            if let Some(picked) = pick(self.next().await) {
                return picked;
            }
        }
    }

    async fn message(&mut self) -> Message {
        self.until(|event| match event {
            Event::Message { message, .. } => Some(message),
            _ => None,
        })
        .await
    }

    async fn relays(&mut self) -> Vec<SiteId> {
        self.until(|event| match event {
            Event::Relays(relays) => Some(relays),
            _ => None,
        })
        .await
    }

    /// One that only dials out, with a reservation at this router.
    async fn client(&self, seed: u8) -> Member {
        let mut client = Member::start(seed, None).await;
        client.network.dial(self.advert.addresses[0].clone());
        client.network.introduce(&self.advert);
        assert_eq!(client.relays().await, [self.id]);
        Member { advert: advert(seed, Vec::new(), vec![self.id]), ..client }
    }

    async fn loses(&mut self, site: SiteId) {
        self.until(|it| matches!(it, Event::Disconnected(lost) if lost == site).then_some(())).await
    }
}
