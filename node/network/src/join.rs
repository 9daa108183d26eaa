//! Joining: a new site trades its invite for a certificate.

use std::io;

use smartgrid_proto::message::{JoinAnswer, JoinRefusal, JoinRequest};
use smartgrid_proto::wire::Protocol;
use smartgrid_proto::{
    Address, Credentials, Invite, Keypair, Membership, SiteId, SiteName, Untrusted,
};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::identity::{peer_of, resolve};
use crate::network::OPENING_TIMEOUT;
use crate::swarm_driver::{Members, SwarmDriver};
use crate::versions::VersionMismatch;
use crate::{Stream, frame};

/// Why a site could not join.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum JoinError {
    #[error("cannot reach the inviter at {}: {source}", list(.addresses))]
    Unreachable { addresses: Vec<Address>, source: io::Error },
    #[error("the inviter {0}")]
    Version(VersionMismatch),
    #[error(transparent)]
    Refused(#[from] JoinRefusal),
    #[error("the inviter's answer cannot be trusted: {0}")]
    Untrusted(#[from] Untrusted),
}

fn list(addresses: &[Address]) -> String {
    addresses.iter().map(Address::as_str).collect::<Vec<_>>().join(", ")
}

/// Has the inviter certify this key under this name, and perhaps let it into a group.
pub async fn join(
    key: &Keypair,
    invite: &Invite,
    name: SiteName,
) -> Result<(Credentials, Option<Membership>), JoinError> {
    let request = JoinRequest { voucher: invite.voucher, name };
    let (swarm_driver, _notices) = SwarmDriver::spawn(key, false, Members::default());
    let exchange = async {
        let inviter = peer_of(invite.inviter)?;
        swarm_driver.dial(Some(inviter), resolve(&invite.addresses).await?).await?;
        let mut stream = swarm_driver.open(inviter, Protocol::Join).await?;
        frame::write(&mut stream, &request).await?;
        frame::read::<JoinAnswer>(&mut stream, frame::MAX_OPENING).await
    };
    let answer =
        timeout(2 * OPENING_TIMEOUT, exchange).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let (credentials, membership) =
        answer.map_err(|source| match VersionMismatch::behind(&source) {
            Some(mismatch) => JoinError::Version(mismatch),
            None => JoinError::Unreachable { addresses: invite.addresses.clone(), source },
        })??;
    credentials.verify(invite.community)?;
    if credentials.certificate().site != SiteId(key.public()) {
        return Err(Untrusted::OtherSite.into());
    }
    membership.iter().try_for_each(|it| it.verify(&credentials))?;
    Ok((credentials, membership))
}

/// A stranger's request to join, awaiting its answer.
#[derive(Debug)]
pub struct JoinCall {
    /// The key that secures the stranger's connection.
    pub site: SiteId,
    /// What it presents.
    pub request: JoinRequest,
    stream: Stream,
}

impl JoinCall {
    pub(crate) async fn read(site: SiteId, mut stream: Stream) -> io::Result<Self> {
        let request = frame::read(&mut stream, frame::MAX_OPENING).await?;
        Ok(Self { site, request, stream })
    }

    /// Sends the answer.
    pub async fn answer(mut self, answer: JoinAnswer) -> io::Result<()> {
        frame::write(&mut self.stream, &answer).await?;
        self.stream.shutdown().await
    }
}
