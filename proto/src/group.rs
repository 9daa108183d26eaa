//! Groups: sites that treat one another's users as their own.

use serde::{Deserialize, Serialize};

use crate::{Credentials, Keypair, Signable, Signed, SiteId, SiteName, Untrusted};

/// Two inviters may each have made a group of one name. Those are two groups.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    /// What people call it.
    pub name: SiteName,
    /// The inviter that has made it.
    pub founder: SiteId,
}

/// An inviter's word that it has let a site into a group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Member {
    group: Group,
    site: SiteId,
}

impl Signable for Member {
    const DOMAIN: &'static str = "member";
}

/// A site's proof that it belongs to a group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    group: Group,
    /// One for each of the site's certificates below the founder's.
    members: Vec<Signed<Member>>,
}

impl Membership {
    /// That of the inviter which makes a group.
    pub fn found(name: SiteName, founder: SiteId) -> Self {
        Self { group: Group { name, founder }, members: Vec::new() }
    }

    /// That of a site which the holder of this one invites.
    #[must_use]
    pub fn admit(mut self, key: &Keypair, site: SiteId) -> Self {
        self.members.push(key.sign(Member { group: self.group.clone(), site }));
        self
    }

    /// The group.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// Checks that it belongs to these credentials, which are known to be genuine.
    pub fn verify(&self, credentials: &Credentials) -> Result<(), Untrusted> {
        let mut chain = credentials.chain().skip_while(|it| it.site != self.group.founder);
        let founder = chain.next().filter(|it| it.inviter).ok_or(Untrusted::NotInGroup)?;
        let (mut signer, mut members) = (founder.site, self.members.iter());
        for certificate in chain {
            let expected = Member { group: self.group.clone(), site: certificate.site };
            let member = members.next().filter(|it| ***it == expected && it.is_signed_by(signer.0));
            signer = member.ok_or(Untrusted::NotInGroup)?.site;
        }
        members.next().map_or(Ok(()), |_| Err(Untrusted::NotInGroup))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_site_gets_into_a_group_but_by_the_invite_of_a_member() {
        let key = |seed| Keypair::from_seed([seed; 32]);
        let (site, name) = (|seed| SiteId(key(seed).public()), || "lab".parse().unwrap());
        let founder = Credentials::found(&key(0), site(1), name());
        let delegate = founder.admit(&key(1), site(2), name(), true);
        let last = delegate.admit(&key(2), site(3), name(), false);

        let group = || Membership::found(name(), site(1));
        let of_delegate = group().admit(&key(1), site(2));
        assert_eq!(group().verify(&founder), Ok(()));
        assert_eq!(of_delegate.verify(&delegate), Ok(()));
        assert_eq!(of_delegate.clone().admit(&key(2), site(3)).verify(&last), Ok(()));
        for claim in [
            group(),
            of_delegate.clone(),
            of_delegate.admit(&key(3), site(3)),
            // A delegate that is no member itself.
            group().admit(&key(2), site(3)),
            group().admit(&key(2), site(2)).admit(&key(2), site(3)),
            Membership::found(name(), site(3)),
        ] {
            assert_eq!(claim.verify(&last), Err(Untrusted::NotInGroup), "{claim:?}");
        }
    }
}
