//! Who belongs to a community, and who may act on a job.

use serde::{Deserialize, Serialize};

use crate::{JobId, Keypair, PublicKey, Signable, Signed, SiteId, SiteName};

/// Says that a site belongs to a community. It does not expire.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The community's root key.
    pub community: PublicKey,
    /// The member.
    pub site: SiteId,
    /// Its name.
    pub name: SiteName,
    /// Whether it may sign certificates in its turn.
    pub inviter: bool,
}

impl Signable for Certificate {
    const DOMAIN: &'static str = "certificate/1";
}

/// A site's certificate, with those of the inviters that lead to it from the root key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    inviters: Vec<Signed<Certificate>>,
    own: Signed<Certificate>,
}

/// Why credentials, or something signed under them, prove nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Untrusted {
    #[error("it belongs to another community")]
    OtherCommunity,
    #[error("a signature is not valid")]
    BadSignature,
    #[error("its certificate comes from a site that may not invite")]
    NotAnInviter,
    #[error("more than {} inviters lie between it and the root key", Credentials::MAX_INVITERS)]
    TooDeep,
    #[error("its certificate is another site's")]
    OtherSite,
    #[error("it is larger than the protocol allows")]
    Oversized,
    #[error("it has been revoked")]
    Revoked,
    #[error("only the root key, a site's inviters and the site itself can revoke it")]
    NotEntitled,
    #[error("there are too many revocations already")]
    TooMany,
    #[error("it has not been invited into that group")]
    NotInGroup,
}

impl Credentials {
    /// The most inviters between the root key and a site.
    pub(crate) const MAX_INVITERS: usize = 8;

    /// The credentials of an inviter, straight from the root key.
    pub fn found(root: &Keypair, site: SiteId, name: SiteName) -> Self {
        let own = root.sign(Certificate { community: root.public(), site, name, inviter: true });
        Self { inviters: Vec::new(), own }
    }

    /// Credentials for a new member, signed with `key` by the holder of these.
    pub fn admit(&self, key: &Keypair, site: SiteId, name: SiteName, inviter: bool) -> Self {
        let own = key.sign(Certificate { community: self.own.community, site, name, inviter });
        Self { inviters: self.chain().cloned().collect(), own }
    }

    /// Whether a site admitted under these could itself admit others.
    pub fn can_delegate(&self) -> bool {
        self.own.inviter && self.inviters.len() + 2 <= Self::MAX_INVITERS
    }

    /// The site's own certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.own
    }

    /// Checks every link from the root key down to the site.
    pub fn verify(&self, community: PublicKey) -> Result<(), Untrusted> {
        if self.inviters.len() > Self::MAX_INVITERS {
            return Err(Untrusted::TooDeep);
        }
        if self.inviters.iter().any(|certificate| !certificate.inviter) {
            return Err(Untrusted::NotAnInviter);
        }
        let mut signer = community;
        for certificate in self.chain() {
            if certificate.community != community {
                return Err(Untrusted::OtherCommunity);
            }
            if !certificate.is_signed_by(signer) {
                return Err(Untrusted::BadSignature);
            }
            signer = certificate.site.0;
        }
        Ok(())
    }

    /// The certificates from the root key down to the site's own.
    pub fn chain(&self) -> impl DoubleEndedIterator<Item = &Signed<Certificate>> {
        self.inviters.iter().chain([&self.own])
    }
}

/// Signed by a job's owner, it lets one node act on the job for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warrant {
    /// The job.
    pub job: JobId,
    /// The node that the owner is using; the warrant is worthless to any other.
    pub bearer: SiteId,
    /// What it may do.
    pub right: Right,
}

/// What only a job's owner and its home's operator may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Right {
    /// See its command, logs and files.
    Read,
    /// Cancel it.
    Cancel,
    /// Run its unsuccessful tasks again.
    Retry,
    /// Hold it, release it, or change its settings.
    Update,
    /// Delete it.
    Delete,
    /// Run commands in its tasks, and reach their ports. Its home's operator may not.
    Enter,
}

impl Signable for Warrant {
    const DOMAIN: &'static str = "warrant/1";
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(seed: u8) -> Keypair {
        Keypair::from_seed([seed; 32])
    }

    fn admit(by: &Credentials, signer: u8, site: u8, inviter: bool) -> Credentials {
        by.admit(&key(signer), SiteId(key(site).public()), "site".parse().unwrap(), inviter)
    }

    fn founder() -> Credentials {
        Credentials::found(&key(0), SiteId(key(1).public()), "founder".parse().unwrap())
    }

    #[test]
    fn only_inviters_admit() {
        let root = key(0).public();
        let member = admit(&founder(), 1, 2, false);
        assert_eq!(member.verify(root), Ok(()));
        assert_eq!(member.verify(key(9).public()), Err(Untrusted::OtherCommunity));
        assert_eq!(admit(&member, 2, 3, false).verify(root), Err(Untrusted::NotAnInviter));
        assert_eq!(admit(&founder(), 2, 3, false).verify(root), Err(Untrusted::BadSignature));
    }

    #[test]
    fn the_last_delegate_can_still_admit_members() {
        let (mut inviter, mut seed) = (founder(), 1);
        while inviter.can_delegate() {
            inviter = admit(&inviter, seed, seed + 1, true);
            seed += 1;
        }
        let last = admit(&inviter, seed, seed + 1, true);
        assert_eq!(last.verify(key(0).public()), Ok(()));
        assert_eq!(
            admit(&last, seed + 1, 99, false).verify(key(0).public()),
            Err(Untrusted::TooDeep)
        );
    }
}
