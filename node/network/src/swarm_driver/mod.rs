//! The task that owns the libp2p swarm: connections, and the streams on them.

pub(crate) mod hosts;
mod muxer;
mod relays;
pub(crate) mod strangers;

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures::StreamExt;
use libp2p::core::upgrade::Version;
use libp2p::swarm::behaviour::toggle::Toggle;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError, NetworkBehaviour, SwarmEvent};
use libp2p::{
    Multiaddr, PeerId, Swarm, SwarmBuilder, Transport, connection_limits, noise, relay, tcp,
};
use smartgrid_proto::wire::Protocol;
use smartgrid_proto::{Credentials, Keypair};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::compat::FuturesAsyncReadCompatExt;

use self::muxer::Yamux;
use self::relays::Relays;
pub(crate) use self::relays::circuit;
use self::strangers::{Allowance, Strangers};
use crate::Stream;
use crate::identity::libp2p_key;
use crate::streams::{Inbound, Order, Streams};
use crate::versions::WireVersion;

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection with no stream is closed after this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the usual limit of 1,024 open files.
const MAX_CONNECTIONS: u32 = 700;
const MAX_HANDSHAKES: u32 = 256;

/// The connected peers that have shown a valid certificate, and are not revoked.
pub(crate) type Members = watch::Sender<HashMap<PeerId, Credentials>>;

#[derive(NetworkBehaviour)]
struct Behaviour {
    limits: connection_limits::Behaviour,
    streams: Streams,
    router: Toggle<relay::Behaviour>,
    relayed: relay::client::Behaviour,
}

/// What the swarm driver passes on.
pub(crate) enum Notice {
    Inbound(Inbound),
    /// The routers that now relay for this node.
    Relays(Vec<PeerId>),
}

type Job = Box<dyn FnOnce(&mut Driver) + Send>;

/// A handle on the task, which ends with the last of them.
#[derive(Debug, Clone)]
pub(crate) struct SwarmDriver(mpsc::UnboundedSender<Job>);

struct Driver {
    swarm: Swarm<Behaviour>,
    members: Members,
    notices: mpsc::UnboundedSender<Notice>,
    /// Each peer's connections, oldest first, with the far end's address.
    connections: HashMap<PeerId, Vec<(ConnectionId, Multiaddr)>>,
    dials: HashMap<ConnectionId, oneshot::Sender<io::Result<PeerId>>>,
    relays: Relays,
    strangers: Strangers,
}

impl SwarmDriver {
    /// Starts the task. A router relays for the members.
    pub(crate) fn spawn(
        key: &Keypair,
        router: bool,
        members: Members,
    ) -> (Self, mpsc::UnboundedReceiver<Notice>) {
        Self::speaking(WireVersion::OURS, key, router, members)
    }

    pub(crate) fn speaking(
        version: WireVersion,
        key: &Keypair,
        router: bool,
        members: Members,
    ) -> (Self, mpsc::UnboundedReceiver<Notice>) {
        let limits = connection_limits::ConnectionLimits::default()
            .with_max_established(Some(MAX_CONNECTIONS))
            .with_max_established_per_peer(Some(8))
            .with_max_pending_incoming(Some(MAX_HANDSHAKES));
        let (key, known) = (libp2p_key(key), members.clone());
        let transport = tcp::tokio::Transport::new(tcp::Config::new().nodelay(true))
            .upgrade(Version::V1Lazy)
            .authenticate(noise::Config::new(&key).expect("noise works with any Ed25519 key"))
            .multiplex_ext(move |&peer, _| Yamux(Some(Allowance::new(peer, known))));
        let Ok(builder) = SwarmBuilder::with_existing_identity(key)
            .with_tokio()
            .with_other_transport(|_| transport);
        let Ok(builder) = builder
            .with_relay_client(noise::Config::new, Yamux::default)
            .expect("noise works with any Ed25519 key")
            .with_behaviour(|key, relayed| Behaviour {
                limits: connection_limits::Behaviour::new(limits),
                streams: Streams::new(version),
                router: router.then(|| relays::router(key.public().to_peer_id(), &members)).into(),
                relayed,
            });
        let swarm = builder
            .with_swarm_config(|config| config.with_idle_connection_timeout(IDLE_TIMEOUT))
            .with_connection_timeout(DIAL_TIMEOUT)
            .build();
        let (jobs, inbox) = mpsc::unbounded_channel();
        let (notices, noticed) = mpsc::unbounded_channel();
        let (connections, dials) = (HashMap::new(), HashMap::new());
        let (relays, strangers) = (Relays::default(), Strangers::new());
        let driver = Driver { swarm, members, notices, connections, dials, relays, strangers };
        tokio::spawn(driver.run(inbox));
        (Self(jobs), noticed)
    }

    fn tell(&self, job: impl FnOnce(&mut Driver) + Send + 'static) {
        // The task outlives its handles unless the runtime is stopping.
        self.0.send(Box::new(job)).ok();
    }

    async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Driver, oneshot::Sender<T>) + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.tell(|driver| job(driver, answer));
        answered.await.ok()
    }

    pub(crate) async fn listen(&self, address: Multiaddr) -> io::Result<()> {
        let listening = self.ask(|driver, answer| {
            // A router tells its clients an address, although ours never use it.
            driver.swarm.add_external_address(address.clone());
            let listener = driver.swarm.listen_on(address);
            answer.send(listener.map(drop).map_err(|error| root_cause(&error))).ok();
        });
        listening.await.ok_or(io::ErrorKind::Interrupted)?
    }

    /// Connects to one of these addresses, and says who is there.
    pub(crate) async fn dial(
        &self,
        expected: Option<PeerId>,
        addresses: Vec<Multiaddr>,
    ) -> io::Result<PeerId> {
        // With the listening port reused, two nodes that dial each other would share one TCP
        // connection on which both begin the handshake.
        let options = match (expected, addresses.first()) {
            (None, Some(address)) => {
                DialOpts::unknown_peer_id().address(address.clone()).allocate_new_port().build()
            }
            (Some(peer), _) => DialOpts::peer_id(peer)
                .addresses(addresses)
                .condition(PeerCondition::Always)
                .allocate_new_port()
                .build(),
            (None, None) => return Err(io::ErrorKind::AddrNotAvailable.into()),
        };
        let dialled = self.ask(|driver, answer| {
            let connection = options.connection_id();
            match driver.swarm.dial(options) {
                Ok(()) => drop(driver.dials.insert(connection, answer)),
                Err(error) => drop(answer.send(Err(dial_failure(&error)))),
            }
        });
        dialled.await.ok_or(io::ErrorKind::Interrupted)?
    }

    /// Opens a stream on the newest connection to a peer.
    pub(crate) async fn open(&self, peer: PeerId, protocol: Protocol) -> io::Result<Stream> {
        let opened = self.ask(move |driver, opener| {
            let newest = driver.connections.get(&peer).and_then(|all| all.last());
            if let Some(&(connection, _)) = newest {
                let order = Order::Open(protocol, opener);
                driver.swarm.behaviour_mut().streams.order(peer, connection, order);
            }
        });
        let opened = opened.await.ok_or_else(|| io::Error::other("the connection closed"))?;
        Ok(opened.map_err(io::Error::other)?.compat())
    }

    /// The far end of a connection to this peer, if there is one.
    pub(crate) async fn address_of(&self, peer: PeerId) -> Option<Multiaddr> {
        self.ask(move |driver, answer| drop(answer.send(driver.address_of(peer)))).await?
    }

    pub(crate) fn disconnect(&self, peer: PeerId) {
        self.tell(move |driver| driver.swarm.disconnect_peer_id(peer).unwrap_or_default());
    }

    /// This connected router could relay for this node.
    pub(crate) fn consider_relay(&self, router: PeerId) {
        self.tell(move |driver| driver.consider_relay(router));
    }

    /// This one need not.
    pub(crate) fn drop_relay(&self, router: PeerId) {
        self.tell(move |driver| driver.drop_relay(router));
    }

    /// Closes the connections to one peer, or to all, that have died without a word.
    pub(crate) fn check_connections(&self, only: Option<PeerId>) {
        self.tell(move |Driver { swarm, connections, .. }| {
            for (&peer, all) in
                connections.iter().filter(|it| only.is_none_or(|only| only == *it.0))
            {
                for &(connection, _) in all {
                    swarm.behaviour_mut().streams.order(peer, connection, Order::Check);
                }
            }
        });
    }
}

impl Driver {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Job>) {
        loop {
            let due = self.strangers.front().map(|stranger| stranger.until);
            tokio::select! {
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.dismiss_strangers()
                }
                job = inbox.recv() => match job {
                    Some(job) => job(&mut self),
                    None => return,
                },
                event = self.swarm.select_next_some() => self.handle(event),
            }
        }
    }

    fn address_of(&self, peer: PeerId) -> Option<Multiaddr> {
        Some(self.connections.get(&peer)?.last()?.1.clone())
    }

    fn handle(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(BehaviourEvent::Streams(inbound)) => {
                self.note_stream(inbound.peer);
                drop(self.notices.send(Notice::Inbound(inbound)))
            }
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                let address = endpoint.get_remote_address().clone();
                let connections = self.connections.entry(peer_id).or_default();
                // A peer that connects anew may have lost the older ones without a word, and both
                // messages and relayed calls would go on vanishing into those.
                for &(older, _) in &*connections {
                    self.swarm.behaviour_mut().streams.order(peer_id, older, Order::Check);
                }
                connections.push((connection_id, address));
                if endpoint.is_listener() {
                    self.note_caller(peer_id, connection_id);
                }
                self.dials.remove(&connection_id).map(|answer| answer.send(Ok(peer_id)));
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                let answer = self.dials.remove(&connection_id);
                answer.map(|answer| answer.send(Err(dial_failure(&error))));
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, num_established: 0, .. } => {
                self.forget_caller(connection_id);
                self.connections.remove(&peer_id);
                self.members.send_if_modified(|members| members.remove(&peer_id).is_some());
                self.relays.forget(peer_id);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, .. } => {
                self.forget_caller(connection_id);
                self.connections.entry(peer_id).or_default().retain(|&(id, _)| id != connection_id);
            }
            SwarmEvent::NewListenAddr { listener_id, .. } => self.relay_ready(listener_id),
            SwarmEvent::ListenerClosed { listener_id, .. } => self.relay_lost(listener_id),
            _ => {}
        }
    }
}

fn dial_failure(error: &DialError) -> io::Error {
    match error {
        DialError::Transport(failures) if !failures.is_empty() => root_cause(&failures[0].1),
        DialError::WrongPeerId { .. } => io::Error::other("another node answers there"),
        DialError::LocalPeerId { .. } => io::Error::other("that is this node"),
        other => root_cause(other),
    }
}

/// libp2p wraps a plain "connection refused" in layers that say nothing.
fn root_cause(error: &dyn std::error::Error) -> io::Error {
    error.source().map_or_else(|| io::Error::other(error.to_string()), root_cause)
}
