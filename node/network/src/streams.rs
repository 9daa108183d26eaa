//! A libp2p behaviour that hands out plain streams, and drops none under load.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{Ready, ready};
use libp2p::core::upgrade::{InboundUpgrade, ReadyUpgrade, UpgradeInfo};
use libp2p::core::{Endpoint, transport::PortUse};
use libp2p::swarm::handler::{
    ConnectionEvent, DialUpgradeError, FullyNegotiatedInbound, FullyNegotiatedOutbound,
};
use libp2p::swarm::{
    CloseConnection, ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId,
    FromSwarm, NetworkBehaviour, NotifyHandler, StreamUpgradeError, SubstreamProtocol, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, Stream};
use smartgrid_proto::wire::v1::Protocol;
use tokio::sync::oneshot;

/// No node speaks this protocol, and saying so is a sign of life.
const CHECK: &str = "/smartgrid/check";
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// Gets the stream, or is dropped if there will be none.
pub(crate) type Opener = oneshot::Sender<Stream>;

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
    Check,
}

/// What a connection has to tell.
#[derive(Debug)]
pub(crate) enum Report {
    Opened(Protocol, Stream),
    Dead,
}

/// The swarm polls its behaviour after every call into it, so no waker is needed here.
#[derive(Default)]
pub(crate) struct Streams(VecDeque<ToSwarm<Inbound, Order>>);

impl Streams {
    pub(crate) fn open(
        &mut self,
        peer_id: PeerId,
        connection: ConnectionId,
        protocol: Protocol,
        opener: Opener,
    ) {
        let handler = NotifyHandler::One(connection);
        let event = Order::Open(protocol, opener);
        self.0.push_back(ToSwarm::NotifyHandler { peer_id, handler, event });
    }

    /// Closes a connection unless its other end answers soon.
    pub(crate) fn check(&mut self, peer_id: PeerId, connection: ConnectionId) {
        let handler = NotifyHandler::One(connection);
        self.0.push_back(ToSwarm::NotifyHandler { peer_id, handler, event: Order::Check });
    }
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = Inbound;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::default())
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::default())
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        connection: ConnectionId,
        report: Report,
    ) {
        self.0.push_back(match report {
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
        self.0.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

/// A stream that nobody waits for is a check.
type HandlerEvent = ConnectionHandlerEvent<ReadyUpgrade<String>, Option<Opener>, Report>;

#[derive(Default)]
pub(crate) struct Handler(VecDeque<HandlerEvent>);

impl ConnectionHandler for Handler {
    type FromBehaviour = Order;
    type ToBehaviour = Report;
    type InboundProtocol = AnyOfOurs;
    type OutboundProtocol = ReadyUpgrade<String>;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Option<Opener>;

    fn listen_protocol(&self) -> SubstreamProtocol<AnyOfOurs> {
        SubstreamProtocol::new(AnyOfOurs, ())
    }

    fn on_behaviour_event(&mut self, order: Order) {
        let named =
            |name: &str, opener| SubstreamProtocol::new(ReadyUpgrade::new(name.into()), opener);
        let protocol = match order {
            Order::Open(protocol, opener) => named(protocol.as_ref(), Some(opener)),
            Order::Check => named(CHECK, None).with_timeout(CHECK_TIMEOUT),
        };
        self.0.push_back(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol });
    }

    fn on_connection_event(
        &mut self,
        event: ConnectionEvent<AnyOfOurs, ReadyUpgrade<String>, (), Option<Opener>>,
    ) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(FullyNegotiatedInbound {
                protocol: (protocol, stream),
                ..
            }) => {
                self.0.push_back(ConnectionHandlerEvent::NotifyBehaviour(Report::Opened(
                    protocol, stream,
                )));
            }
            ConnectionEvent::FullyNegotiatedOutbound(FullyNegotiatedOutbound {
                protocol,
                info: Some(opener),
            }) => {
                opener.send(protocol).ok();
            }
            ConnectionEvent::DialUpgradeError(DialUpgradeError {
                info: None,
                error: StreamUpgradeError::Timeout,
            }) => {
                self.0.push_back(ConnectionHandlerEvent::NotifyBehaviour(Report::Dead));
            }
            _ => {}
        }
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<HandlerEvent> {
        self.0.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

/// Accepts any of our protocols, and says which it was.
pub(crate) struct AnyOfOurs;

impl UpgradeInfo for AnyOfOurs {
    type Info = Protocol;
    type InfoIter = [Protocol; Protocol::ALL.len()];

    fn protocol_info(&self) -> Self::InfoIter {
        Protocol::ALL
    }
}

impl InboundUpgrade<Stream> for AnyOfOurs {
    type Output = (Protocol, Stream);
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, stream: Stream, protocol: Protocol) -> Self::Future {
        ready(Ok((protocol, stream)))
    }
}
