//! Finding out whether a peer speaks this node's version of the wire protocol.
//!
//! A stream's name ends in the version. A node accepts only its own. When it opens a stream, it
//! also offers the earlier names, and so learns which of the two has to be upgraded.

use std::convert::Infallible;
use std::io;

use futures::future::{Ready, ready};
use libp2p::Stream;
use libp2p::core::upgrade::{InboundUpgrade, OutboundUpgrade, UpgradeInfo};
use smartgrid_proto::wire::{self, Protocol};

/// The version that a node speaks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WireVersion(pub(crate) u32);

impl WireVersion {
    pub(crate) const OURS: Self = Self(wire::VERSION);

    pub(crate) fn offer(self, protocol: Protocol) -> Offer {
        Offer((1..=self.0).rev().map(|version| protocol.stream_name(version)).collect())
    }
}

/// A peer speaks another version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum VersionMismatch {
    #[error("runs an older smartgrid, and must be upgraded")]
    Older,
    #[error("runs a newer smartgrid, so this node must be upgraded")]
    Newer,
}

impl VersionMismatch {
    /// The mismatch that caused an error, if one did.
    pub(crate) fn behind(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

/// The names that are offered for a stream. Only the first is spoken.
pub(crate) struct Offer(pub(crate) Vec<String>);

impl UpgradeInfo for Offer {
    type Info = String;
    type InfoIter = Vec<String>;

    fn protocol_info(&self) -> Vec<String> {
        self.0.clone()
    }
}

impl OutboundUpgrade<Stream> for Offer {
    type Output = Result<Stream, VersionMismatch>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_outbound(self, stream: Stream, taken: String) -> Self::Future {
        ready(Ok(if taken == self.0[0] { Ok(stream) } else { Err(VersionMismatch::Older) }))
    }
}

/// A protocol, with the name of its streams.
#[derive(Clone)]
pub(crate) struct Named(Protocol, String);

impl AsRef<str> for Named {
    fn as_ref(&self) -> &str {
        &self.1
    }
}

impl UpgradeInfo for WireVersion {
    type Info = Named;
    type InfoIter = [Named; Protocol::ALL.len()];

    fn protocol_info(&self) -> Self::InfoIter {
        Protocol::ALL.map(|protocol| Named(protocol, protocol.stream_name(self.0)))
    }
}

/// Accepts any protocol in this version, and says which protocol it was.
impl InboundUpgrade<Stream> for WireVersion {
    type Output = (Protocol, Stream);
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, stream: Stream, Named(protocol, _): Named) -> Self::Future {
        ready(Ok((protocol, stream)))
    }
}
