//! A peer that connects as a node does, and then says whatever a test likes.

use std::io;

use libp2p::PeerId;
use smartgrid_proto::wire::{Hello, HelloAnswer, Protocol};
use smartgrid_proto::{Credentials, Revocations};
use tokio::io::AsyncReadExt;

use super::{Member, credentials, in_time, key};
use crate::identity::multiaddr;
use crate::swarm_driver::{Members, SwarmDriver};
use crate::versions::WireVersion;
use crate::{Stream, frame};

pub(super) struct Mock {
    pub(super) swarm_driver: SwarmDriver,
    pub(super) peer: PeerId,
}

impl Mock {
    pub(super) async fn connect(seed: u8, to: &Member) -> Self {
        Self::speaking(WireVersion::OURS, seed, to).await
    }

    pub(super) async fn speaking(version: WireVersion, seed: u8, to: &Member) -> Self {
        let (swarm_driver, _) =
            SwarmDriver::speaking(version, &key(seed), false, Members::default());
        let peer = swarm_driver.dial(None, vec![multiaddr(to.network.bound()[0])]).await.unwrap();
        Self { swarm_driver, peer }
    }

    /// One that has shaken hands, and its control stream.
    pub(super) async fn member(seed: u8, to: &Member) -> (Self, Stream) {
        let mock = Self::connect(seed, to).await;
        let (answer, control) = mock.greet(credentials(seed)).await.unwrap();
        answer.unwrap();
        (mock, control)
    }

    pub(super) async fn open(&self, protocol: Protocol) -> io::Result<Stream> {
        self.swarm_driver.open(self.peer, protocol).await
    }

    pub(super) async fn greet(
        &self,
        credentials: Credentials,
    ) -> io::Result<(HelloAnswer, Stream)> {
        let mut control = self.open(Protocol::Control).await?;
        let revocations = Revocations::default().digest();
        frame::write(
            &mut control,
            &Hello { credentials, router: false, revocations, unknown: Default::default() },
        )
        .await?;
        Ok((in_time(frame::read(&mut control, frame::MAX_OPENING)).await?, control))
    }
}

/// Waits for a stream to end, and asserts that nothing came on it.
pub(super) async fn ends_in_silence(stream: &mut Stream) {
    assert!(in_time(stream.read_u8()).await.is_err());
}
