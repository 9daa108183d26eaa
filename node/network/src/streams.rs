//! A libp2p behaviour that hands out plain streams, and drops none under load. It also applies
//! the limit on each host's handshakes.

use std::collections::VecDeque;
use std::task::{Context, Poll};
use std::time::Duration;

use libp2p::core::{Endpoint, transport::PortUse};
use libp2p::swarm::handler::ConnectionEvent;
use libp2p::swarm::{
    CloseConnection, ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId,
    FromSwarm, NetworkBehaviour, NotifyHandler, StreamUpgradeError, SubstreamProtocol, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, Stream};
use smartgrid_proto::wire::Protocol;
use tokio::sync::oneshot;

use crate::swarm_driver::hosts::Hosts;
use crate::versions::{Offer, VersionMismatch, WireVersion};

/// No node speaks this protocol, and saying so is a sign of life.
const CHECK: &str = "/smartgrid/check";
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// Gets the stream, or is dropped if the connection fails.
pub(crate) type Opener = oneshot::Sender<Result<Stream, VersionMismatch>>;

/// A stream that a peer has opened.
#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) peer: PeerId,
    pub(crate) protocol: Protocol,
    pub(crate) stream: Stream,
}

/// What a connection is asked to do.
#[derive(Debug)]
pub(crate) enum Order {
    Open(Protocol, Opener),
    /// Close, unless the other end answers soon.
    Check,
}

/// What a connection has to tell.
#[derive(Debug)]
pub(crate) enum Report {
    Opened(Protocol, Stream),
    Dead,
}

/// The swarm polls its behaviour after every call into it, so no waker is needed here.
pub(crate) struct Streams {
    version: WireVersion,
    handshakes: Hosts,
    events: VecDeque<ToSwarm<Inbound, Order>>,
}

impl Streams {
    pub(crate) fn new(version: WireVersion) -> Self {
        Self { version, handshakes: Hosts::default(), events: VecDeque::new() }
    }

    fn handler(&self) -> Handler {
        Handler { version: self.version, events: VecDeque::new() }
    }

    pub(crate) fn order(&mut self, peer_id: PeerId, connection: ConnectionId, event: Order) {
        let handler = NotifyHandler::One(connection);
        self.events.push_back(ToSwarm::NotifyHandler { peer_id, handler, event });
    }
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = Inbound;

    fn handle_pending_inbound_connection(
        &mut self,
        connection: ConnectionId,
        _: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        self.handshakes.begin(connection, remote)
    }

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        self.handshakes.end(connection);
        Ok(self.handler())
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.handler())
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        if let FromSwarm::ListenFailure(failure) = event {
            self.handshakes.end(failure.connection_id);
        }
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        connection: ConnectionId,
        report: Report,
    ) {
        self.events.push_back(match report {
            Report::Opened(protocol, stream) => {
                ToSwarm::GenerateEvent(Inbound { peer, protocol, stream })
            }
            Report::Dead => ToSwarm::CloseConnection {
                peer_id: peer,
                connection: CloseConnection::One(connection),
            },
        });
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Inbound, Order>> {
        self.events.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

/// A stream that nobody waits for is a check.
type HandlerEvent = ConnectionHandlerEvent<Offer, Option<Opener>, Report>;

pub(crate) struct Handler {
    version: WireVersion,
    events: VecDeque<HandlerEvent>,
}

impl Handler {
    fn report(&mut self, report: Report) {
        self.events.push_back(ConnectionHandlerEvent::NotifyBehaviour(report));
    }
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Order;
    type ToBehaviour = Report;
    type InboundProtocol = WireVersion;
    type OutboundProtocol = Offer;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Option<Opener>;

    fn listen_protocol(&self) -> SubstreamProtocol<WireVersion> {
        SubstreamProtocol::new(self.version, ())
    }

    fn on_behaviour_event(&mut self, order: Order) {
        let protocol = match order {
            Order::Open(protocol, opener) => {
                SubstreamProtocol::new(self.version.offer(protocol), Some(opener))
            }
            Order::Check => {
                SubstreamProtocol::new(Offer(vec![CHECK.into()]), None).with_timeout(CHECK_TIMEOUT)
            }
        };
        self.events.push_back(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol });
    }

    fn on_connection_event(
        &mut self,
        event: ConnectionEvent<WireVersion, Offer, (), Option<Opener>>,
    ) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(inbound) => {
                let (protocol, stream) = inbound.protocol;
                self.report(Report::Opened(protocol, stream));
            }
            ConnectionEvent::FullyNegotiatedOutbound(outbound) => {
                if let Some(opener) = outbound.info {
                    opener.send(outbound.protocol).ok();
                }
            }
            ConnectionEvent::DialUpgradeError(failure) => match (failure.info, failure.error) {
                (Some(opener), StreamUpgradeError::NegotiationFailed) => {
                    opener.send(Err(VersionMismatch::Newer)).ok();
                }
                (None, StreamUpgradeError::Timeout) => self.report(Report::Dead),
                _ => {}
            },
            _ => {}
        }
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<HandlerEvent> {
        self.events.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}
