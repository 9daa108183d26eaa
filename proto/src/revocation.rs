//! Putting a member out of its community.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Credentials, PublicKey, Signable, Signed, SiteId, Untrusted};

/// Ends a site's membership for good.
///
/// A revoked inviter still has its key, and could go on signing certificates. So all that it has
/// signed fall with it, but for those of the sites that are spared by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    /// Those of the site.
    pub credentials: Credentials,
    /// The sites that it invited, and that stay, with all that they invite.
    pub spared: BTreeSet<SiteId>,
    /// The key that signs this: the root key, one of the site's inviters', or its own.
    pub by: PublicKey,
}

impl Signable for Revocation {
    const DOMAIN: &'static str = "revocation/1";
}

impl Revocation {
    /// The most sites that one spares.
    pub const MAX_SPARED: usize = 4096;

    /// The site.
    pub fn site(&self) -> SiteId {
        self.credentials.certificate().site
    }

    /// How far its signer is from the root key, if that may sign it.
    fn rank(&self) -> Option<usize> {
        let root = self.credentials.certificate().community;
        let members = self.credentials.chain().map(|certificate| certificate.site.0);
        [root].into_iter().chain(members).position(|key| key == self.by)
    }
}

/// The revocations that are in force, one for each revoked site.
#[derive(Debug, Clone, Default)]
pub struct Revocations(BTreeMap<(SiteId, PublicKey), Signed<Revocation>>);

impl Revocations {
    /// Whether the holder of genuine credentials is still a member.
    pub fn admits(&self, credentials: &Credentials) -> bool {
        let mut chain = credentials.chain().map(|certificate| certificate.site).peekable();
        let mut inviter = credentials.certificate().community;
        while let Some(site) = chain.next() {
            let spares =
                |it: &Signed<Revocation>| chain.peek().is_some_and(|next| it.spared.contains(next));
            if !self.0.get(&(site, inviter)).is_none_or(spares) {
                return false;
            }
            inviter = site.0;
        }
        true
    }

    /// Checks a revocation and puts it in force, and says whether it is news.
    ///
    /// Of two for one site, that of the signer nearer the root key holds, and then the one that
    /// spares fewer. So all nodes come to the same, in whatever order they hear.
    pub fn insert(
        &mut self,
        community: PublicKey,
        new: &Signed<Revocation>,
    ) -> Result<bool, Untrusted> {
        // It is filed under the inviter too: any inviter can certify any key, and could otherwise
        // revoke a site that it had never let in.
        let keys = [community].into_iter().chain(new.credentials.chain().map(|it| it.site.0));
        let inviter = keys.take(new.credentials.chain().count()).last().unwrap_or(community);
        let key = (new.site(), inviter);
        let strength = |it: &Signed<Revocation>| (it.rank(), it.spared.len(), it.spared.clone());
        if new.spared.len() > Revocation::MAX_SPARED {
            return Err(Untrusted::Oversized);
        } else if new.rank().is_none() {
            return Err(Untrusted::NotEntitled);
        } else if self.0.get(&key).is_some_and(|old| strength(old) <= strength(new)) {
            return Ok(false);
        }
        new.credentials.verify(community)?;
        if !new.is_signed_by(new.by) {
            return Err(Untrusted::BadSignature);
        }
        self.0.insert(key, new.clone());
        Ok(true)
    }

    /// All of them.
    pub fn iter(&self) -> impl Iterator<Item = &Signed<Revocation>> {
        self.0.values()
    }
}
