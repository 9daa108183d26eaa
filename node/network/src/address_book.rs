//! The address book: the adverts that have passed through here, each verified once.

use std::collections::HashMap;

use smartgrid_proto::message::{MAX_HINTS, MaGateMessage, Message, Report};
use smartgrid_proto::{Advert, PublicKey, Signed, SiteId, Untrusted};

/// The book holds at least the adverts of this many recent sites, and at most twice as many.
const GENERATION: usize = 1024;

#[derive(Debug)]
pub(crate) struct AddressBook {
    community: PublicKey,
    recent: HashMap<SiteId, Signed<Advert>>,
    older: HashMap<SiteId, Signed<Advert>>,
}

impl AddressBook {
    pub(crate) fn new(community: PublicKey) -> Self {
        Self { community, recent: HashMap::new(), older: HashMap::new() }
    }

    pub(crate) fn get(&self, site: SiteId) -> Option<&Signed<Advert>> {
        self.recent.get(&site).or_else(|| self.older.get(&site))
    }

    /// Keeps an advert that is known to be genuine, unless a newer one is here.
    pub(crate) fn remember(&mut self, advert: &Signed<Advert>) {
        let known = self.get(advert.site()).filter(|known| known.version > advert.version);
        let newest = known.unwrap_or(advert).clone();
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(advert.site(), newest);
    }

    /// Checks every signature in a member's message, and remembers its adverts.
    pub(crate) fn check(&mut self, from: SiteId, message: &Message) -> Result<(), Untrusted> {
        match message {
            Message::Nest(message) if !message.is_bounded() => Err(Untrusted::Oversized),
            Message::Nest(message) => {
                message.adverts().into_iter().try_for_each(|advert| self.check_advert(advert))
            }
            Message::MaGate(MaGateMessage::Report(Report::Decline { hints, .. })) => {
                if hints.len() > MAX_HINTS {
                    return Err(Untrusted::Oversized);
                }
                hints.iter().try_for_each(|advert| self.check_advert(advert))
            }
            Message::MaGate(MaGateMessage::Report(Report::Accept { agreement, .. })) => {
                agreement.is_signed_by(from.0).then_some(()).ok_or(Untrusted::BadSignature)
            }
            Message::MaGate(MaGateMessage::Report(Report::Refer { idle, .. })) => {
                self.check_advert(idle)
            }
            Message::MaGate(_) => Ok(()),
        }
    }

    pub(crate) fn check_advert(&mut self, advert: &Signed<Advert>) -> Result<(), Untrusted> {
        let known = self.get(advert.site());
        if known != Some(advert) {
            if advert.encoded_len() > Advert::MAX_BYTES {
                return Err(Untrusted::Oversized);
            }
            let (credentials, membership) = (&advert.credentials, &advert.capacity.membership);
            if known.map(|it| (&it.credentials, &it.capacity.membership))
                != Some((credentials, membership))
            {
                credentials.verify(self.community)?;
                membership.iter().try_for_each(|it| it.verify(credentials))?;
            }
            if !advert.is_signed_by(advert.site().0) {
                return Err(Untrusted::BadSignature);
            }
        }
        self.remember(advert);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::{Capacity, Credentials, Keypair, Load, Stamp};

    use super::*;

    fn key(seed: u8) -> Keypair {
        Keypair::from_seed([seed; 32])
    }

    fn advert(root: u8, site: u8, signer: u8, sequence: u64) -> Signed<Advert> {
        key(signer).sign(Advert {
            credentials: Credentials::found(
                &key(root),
                SiteId(key(site).public()),
                "lab".parse().unwrap(),
            ),
            version: Stamp { boot: 1, sequence },
            addresses: Vec::new(),
            relays: Vec::new(),
            capacity: Capacity::default(),
            load: Load::default(),
        })
    }

    #[test]
    fn only_a_member_can_advertise_and_only_itself() {
        let mut book = AddressBook::new(key(0).public());
        assert_eq!(book.check_advert(&advert(0, 1, 1, 1)), Ok(()));
        assert_eq!(book.check_advert(&advert(0, 1, 2, 2)), Err(Untrusted::BadSignature));
        assert_eq!(book.check_advert(&advert(9, 1, 1, 2)), Err(Untrusted::OtherCommunity));
        assert_eq!(book.get(SiteId(key(1).public())).unwrap().version.sequence, 1);
    }

    #[test]
    fn an_advert_that_claims_a_group_is_refused() {
        let (mut book, honest) = (AddressBook::new(key(0).public()), advert(0, 1, 1, 1));
        let mut claim = (*honest).clone();
        let founder = SiteId(key(2).public());
        claim.capacity.membership =
            Some(smartgrid_proto::Membership::found("lab".parse().unwrap(), founder));
        assert_eq!(book.check_advert(&honest), Ok(()));
        assert_eq!(book.check_advert(&key(1).sign(claim)), Err(Untrusted::NotInGroup));
    }

    #[test]
    fn an_old_advert_does_not_displace_a_newer_one() {
        let mut book = AddressBook::new(key(0).public());
        book.remember(&advert(0, 1, 1, 5));
        book.remember(&advert(0, 1, 1, 4));
        assert_eq!(book.get(SiteId(key(1).public())).unwrap().version.sequence, 5);
    }
}
