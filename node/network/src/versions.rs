//! Agreeing on a version of the wire protocol.
//!
//! A stream's name ends in a version. Whoever opens it offers the names of all that it speaks,
//! newest first, and the other end takes the first that it speaks too.

use std::convert::Infallible;
use std::io;

use futures::future::{Ready, ready};
use libp2p::Stream;
use libp2p::core::upgrade::{InboundUpgrade, OutboundUpgrade, UpgradeInfo};
use smartgrid_proto::wire::Protocol;

/// The versions that a peer speaks, newest first.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Versions(pub(crate) &'static [u32]);

impl Versions {
    pub(crate) const OURS: Self = Self(&[1]);

    fn names(self, protocol: Protocol) -> impl Iterator<Item = String> {
        self.0.iter().map(move |version| format!("/smartgrid/{}/{version}", protocol.name()))
    }

    pub(crate) fn offer(self, protocol: Protocol) -> Offer {
        Offer(self.names(protocol).collect())
    }
}

/// A peer has turned down every version that this node speaks.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("it speaks no version of the wire protocol that this smartgrid does")]
pub(crate) struct NoCommonVersion;

impl NoCommonVersion {
    pub(crate) fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// The names under which a stream may be opened, the best first.
pub(crate) struct Offer(pub(crate) Vec<String>);

impl UpgradeInfo for Offer {
    type Info = String;
    type InfoIter = Vec<String>;

    fn protocol_info(&self) -> Vec<String> {
        self.0.clone()
    }
}

impl OutboundUpgrade<Stream> for Offer {
    type Output = Stream;
    type Error = Infallible;
    type Future = Ready<Result<Stream, Infallible>>;

    fn upgrade_outbound(self, stream: Stream, _: String) -> Self::Future {
        ready(Ok(stream))
    }
}

/// A protocol, with its name in one version.
#[derive(Clone)]
pub(crate) struct Named(Protocol, String);

impl AsRef<str> for Named {
    fn as_ref(&self) -> &str {
        &self.1
    }
}

impl UpgradeInfo for Versions {
    type Info = Named;
    type InfoIter = Vec<Named>;

    fn protocol_info(&self) -> Vec<Named> {
        let named = |protocol| self.names(protocol).map(move |name| Named(protocol, name));
        Protocol::ALL.into_iter().flat_map(named).collect()
    }
}

/// Accepts any protocol in any of these versions, and says which protocol it was.
impl InboundUpgrade<Stream> for Versions {
    type Output = (Protocol, Stream);
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, stream: Stream, Named(protocol, _): Named) -> Self::Future {
        ready(Ok((protocol, stream)))
    }
}
