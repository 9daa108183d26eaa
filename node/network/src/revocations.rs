//! Revocations: learning of them, passing them on, and putting the revoked out.

use smartgrid_proto::wire::ControlFrame;
use smartgrid_proto::{Credentials, Hash, Revocation, Revocations, Signed, SiteId, Untrusted};
use tokio::sync::mpsc;
use tracing::debug;

use crate::{Event, Network};

#[derive(Debug)]
pub(crate) struct KnownRevocations {
    pub(crate) revocations: Revocations,
    /// Every handshake needs it, and it takes a walk over them all.
    digest: Option<Hash>,
    /// [`Network::revoke`] cannot wait for room among the events. The table's bound is this one's.
    news: mpsc::UnboundedSender<Signed<Revocation>>,
}

impl KnownRevocations {
    pub(crate) fn new(
        revocations: Revocations,
    ) -> (Self, mpsc::UnboundedReceiver<Signed<Revocation>>) {
        let (news, heard) = mpsc::unbounded_channel();
        (Self { revocations, digest: None, news }, heard)
    }

    pub(crate) fn digest(&mut self) -> Hash {
        *self.digest.get_or_insert_with(|| self.revocations.digest())
    }
}

impl Network {
    /// Puts a revocation in force and spreads it. If it is news, an [`Event::Revoked`] follows.
    pub fn revoke(&self, revocation: Signed<Revocation>) -> Result<(), Untrusted> {
        self.enforce(revocation, None)
    }

    /// The revocations that this node knows now.
    pub fn revocations(&self) -> Revocations {
        self.known_revocations().revocations.clone()
    }

    pub(crate) fn admits(&self, credentials: &Credentials) -> bool {
        self.known_revocations().revocations.admits(credentials)
    }

    /// Takes a revocation from a peer, and fails only for one that no honest node passes on.
    pub(crate) fn hear_of(
        &self,
        revocation: Signed<Revocation>,
        from: SiteId,
    ) -> Result<(), Untrusted> {
        match self.enforce(revocation, Some(from)) {
            // The peer may know less than this node does.
            Err(cause @ (Untrusted::Revoked | Untrusted::TooMany)) => {
                debug!(peer = %from.tag(), %cause, "a revocation was ignored");
                Ok(())
            }
            other => other,
        }
    }

    fn enforce(&self, new: Signed<Revocation>, from: Option<SiteId>) -> Result<(), Untrusted> {
        // Held to the end, so that no handshake slips between the table and what follows from it.
        let mut known = self.known_revocations();
        if !known.revocations.insert(self.community(), &new)? {
            return Ok(());
        }
        known.digest = None;
        known.news.send(new.clone()).ok();
        // The revoked lose their connections at once, and hear why when they call again.
        self.0.members.send_modify(|members| {
            members.retain(|&peer, credentials| {
                let stays = known.revocations.admits(credentials);
                if !stays {
                    self.0.swarm_driver.disconnect(peer);
                }
                stays
            })
        });
        self.send_to_all_but(from, &ControlFrame::Revocation(new));
        Ok(())
    }

    pub(crate) async fn announce(self, mut news: mpsc::UnboundedReceiver<Signed<Revocation>>) {
        while let Some(revocation) = news.recv().await {
            self.emit(Event::Revoked(revocation)).await;
        }
    }
}
