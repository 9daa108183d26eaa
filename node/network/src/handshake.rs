//! How a control stream opens: each end shows its certificate.

use std::io;
use std::time::Duration;

use serde::Serialize;
use smartgrid_proto::wire::{ControlFrame, Hello, HelloAnswer};
use smartgrid_proto::{Revocation, Signed, SiteId, Untrusted};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::identity::peer_of;
use crate::{Network, Stream, frame};

/// The time that a revoked node has to read why it is turned away.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// The answer to a hello may be a revocation, with its signature.
const MAX_ANSWER: usize = Revocation::MAX_BYTES + (1 << 10);

impl Network {
    pub(crate) fn hello(&self) -> Hello {
        let (credentials, router) = (self.0.credentials.clone(), self.0.is_router);
        let revocations = self.known_revocations().digest();
        Hello { credentials, router, revocations, unknown: Default::default() }
    }

    /// Shakes hands on a stream that this node has opened.
    pub(crate) async fn greet_on(&self, site: SiteId, mut stream: Stream) -> io::Result<()> {
        frame::write(&mut stream, &self.hello()).await?;
        let hello = match frame::read::<HelloAnswer>(&mut stream, MAX_ANSWER).await? {
            Ok(hello) => hello,
            Err(revocation) => {
                self.hear_of(revocation, site).map_err(io::Error::other)?;
                return Err(io::Error::other("it says that this node has been revoked"));
            }
        };
        match self.let_in(site, &hello)? {
            Ok(()) => self.adopt(site, hello, stream),
            Err(why) => self.turn_away(site, stream, &ControlFrame::Revocation(why)).await,
        }
    }

    /// Answers a site's call. A stranger is told nothing, not even who we are.
    pub(crate) async fn answer(&self, site: SiteId, mut stream: Stream) -> io::Result<()> {
        let hello = frame::read(&mut stream, frame::MAX_OPENING).await?;
        if let Err(why) = self.let_in(site, &hello)? {
            return self.turn_away(site, stream, &HelloAnswer::Err(why)).await;
        }
        frame::write(&mut stream, &HelloAnswer::Ok(self.hello())).await?;
        self.adopt(site, hello, stream)
    }

    /// Checks the other end's certificate, and counts it as a member unless it is revoked.
    fn let_in(&self, site: SiteId, hello: &Hello) -> io::Result<Result<(), Signed<Revocation>>> {
        let (peer, credentials) = (peer_of(site)?, &hello.credentials);
        if credentials.certificate().site != site {
            return Err(io::Error::other(Untrusted::OtherSite));
        }
        credentials.verify(self.community()).map_err(io::Error::other)?;
        let known = self.known_revocations();
        if let Some(revocation) = known.revocations.against(credentials) {
            return Ok(Err(revocation.clone()));
        }
        // A site with two certificates keeps to one while it is connected. Else it could hide the
        // one under which it opened its streams from a revocation.
        let mut is_same = true;
        self.0.members.send_modify(|members| {
            is_same = members.entry(peer).or_insert_with(|| credentials.clone()) == credentials;
        });
        if !is_same {
            self.hang_up(site);
            return Err(io::Error::other("it has changed its certificate"));
        }
        Ok(Ok(()))
    }

    async fn turn_away(
        &self,
        site: SiteId,
        mut stream: Stream,
        why: &impl Serialize,
    ) -> io::Result<()> {
        // Hanging up would discard what is unsent, so the other end is left to close first.
        let told = async {
            frame::write(&mut stream, why).await?;
            stream.shutdown().await?;
            let mut rest = stream.take(frame::MAX_OPENING as u64);
            tokio::io::copy(&mut rest, &mut tokio::io::sink()).await
        };
        timeout(REFUSAL_TIMEOUT, told).await.ok();
        self.hang_up(site);
        Err(io::Error::other(Untrusted::Revoked))
    }
}
