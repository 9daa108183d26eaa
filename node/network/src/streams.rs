//! A libp2p behaviour that hands out plain streams, and drops none under load.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::task::{Context, Poll};

use futures::future::{Ready, ready};
use libp2p::core::upgrade::{InboundUpgrade, ReadyUpgrade, UpgradeInfo};
use libp2p::core::{Endpoint, transport::PortUse};
use libp2p::swarm::handler::{ConnectionEvent, FullyNegotiatedInbound, FullyNegotiatedOutbound};
use libp2p::swarm::{
    ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm,
    NetworkBehaviour, NotifyHandler, SubstreamProtocol, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, Stream};
use smartgrid_proto::wire::v1::Protocol;
use tokio::sync::oneshot;

/// Gets the stream, or is dropped if there will be none.
pub(crate) type Opener = oneshot::Sender<Stream>;

/// A stream that a peer has opened.
#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) peer: PeerId,
    pub(crate) protocol: Protocol,
    pub(crate) stream: Stream,
}

/// The swarm polls its behaviour after every call into it, so no waker is needed here.
#[derive(Default)]
pub(crate) struct Streams(VecDeque<ToSwarm<Inbound, (Protocol, Opener)>>);

impl Streams {
    pub(crate) fn open(
        &mut self,
        peer_id: PeerId,
        connection: ConnectionId,
        protocol: Protocol,
        opener: Opener,
    ) {
        let handler = NotifyHandler::One(connection);
        self.0.push_back(ToSwarm::NotifyHandler { peer_id, handler, event: (protocol, opener) });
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
        _: ConnectionId,
        (protocol, stream): (Protocol, Stream),
    ) {
        self.0.push_back(ToSwarm::GenerateEvent(Inbound { peer, protocol, stream }));
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Inbound, (Protocol, Opener)>> {
        self.0.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

#[derive(Default)]
pub(crate) struct Handler(
    VecDeque<ConnectionHandlerEvent<ReadyUpgrade<Protocol>, Opener, (Protocol, Stream)>>,
);

impl ConnectionHandler for Handler {
    type FromBehaviour = (Protocol, Opener);
    type ToBehaviour = (Protocol, Stream);
    type InboundProtocol = AnyOfOurs;
    type OutboundProtocol = ReadyUpgrade<Protocol>;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Opener;

    fn listen_protocol(&self) -> SubstreamProtocol<AnyOfOurs> {
        SubstreamProtocol::new(AnyOfOurs, ())
    }

    fn on_behaviour_event(&mut self, (protocol, opener): (Protocol, Opener)) {
        let protocol = SubstreamProtocol::new(ReadyUpgrade::new(protocol), opener);
        self.0.push_back(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol });
    }

    fn on_connection_event(
        &mut self,
        event: ConnectionEvent<AnyOfOurs, ReadyUpgrade<Protocol>, (), Opener>,
    ) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(FullyNegotiatedInbound {
                protocol, ..
            }) => {
                self.0.push_back(ConnectionHandlerEvent::NotifyBehaviour(protocol));
            }
            ConnectionEvent::FullyNegotiatedOutbound(FullyNegotiatedOutbound {
                protocol,
                info,
            }) => {
                info.send(protocol).ok();
            }
            _ => {}
        }
    }

    fn poll(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<ReadyUpgrade<Protocol>, Opener, (Protocol, Stream)>> {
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
