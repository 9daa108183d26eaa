//! Putting a member out of its community.
//!
//! Who is a member follows from the set of revocations, and not from the order in which they came:
//! no clock is trusted, and all nodes must come to the same.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Credentials, Hash, PublicKey, Signable, Signed, SiteId, Untrusted, codec};

/// Ends a site's membership. [`Revocations::draft`] makes one.
///
/// A revoked inviter still has its key, and could go on signing. So all that it has signed falls
/// with it, but for the certificates that are spared and the revocations that are upheld by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    /// Those of the site.
    pub credentials: Credentials,
    /// The sites that it invited, and that stay, with all that they invite.
    pub spared: BTreeSet<SiteId>,
    /// The [ids](Self::id) of the revocations that it signed, and that stay in force.
    pub upheld: BTreeSet<Hash>,
    /// The key that signs this: the root key, one of the site's inviters', or its own.
    pub by: PublicKey,
}

impl Signable for Revocation {
    const DOMAIN: &'static str = "revocation/1";
}

impl Revocation {
    /// The most bytes in an encoded one: enough to spare or uphold some 8,000.
    pub const MAX_BYTES: usize = 255 << 10;

    /// The site. Any inviter can certify any key and then revoke that certificate, so only
    /// [`Revocations::admits`] tells whether the site is out.
    pub fn site(&self) -> SiteId {
        self.credentials.certificate().site
    }

    /// Tells it from every other, of which one site may have several.
    pub fn id(&self) -> Hash {
        Hash::of(&codec::encode(self))
    }

    /// How far its signer is from the root key, if that may sign it.
    fn rank(&self) -> Option<usize> {
        let root = self.credentials.certificate().community;
        let members = self.credentials.chain().map(|certificate| certificate.site.0);
        [root].into_iter().chain(members).position(|key| key == self.by)
    }
}

/// The sites from the root key down to a member. A revocation holds for this whole line, because
/// an inviter can certify another inviter's key, and so put itself above anyone's certificate.
fn line_of(credentials: &Credentials) -> Vec<SiteId> {
    credentials.chain().map(|certificate| certificate.site).collect()
}

#[derive(Debug, Clone)]
struct Verified {
    signed: Signed<Revocation>,
    id: Hash,
    /// How many certificates of the site's chain lead to the signer.
    rank: usize,
}

/// The revocations that a node knows.
#[derive(Debug, Clone, Default)]
pub struct Revocations {
    by_line: BTreeMap<Vec<SiteId>, Vec<Verified>>,
    bytes: usize,
    /// Whether any may have lapsed since those that had were last thrown out.
    may_shrink: bool,
}

impl Revocations {
    /// The most bytes in all of them: some 10,000 sites that the founder invited.
    pub const MAX_BYTES: usize = 4 << 20;
    /// The most that one signer issues for one site.
    pub(crate) const MAX_REPEATS: usize = 4;

    /// Whether the holder of genuine credentials is still a member.
    pub fn admits(&self, credentials: &Credentials) -> bool {
        self.against(credentials).is_none()
    }

    /// What has put the holder of genuine credentials out: its own revocation, or an inviter's.
    pub fn against(&self, credentials: &Credentials) -> Option<&Signed<Revocation>> {
        if self.by_line.is_empty() {
            return None;
        }
        let line = line_of(credentials);
        cut(&line, &self.rulings(&line)).map(|entry| &entry.signed)
    }

    /// A revocation for `by` to sign, which upholds all that the site is known to have revoked.
    pub fn draft(
        &self,
        credentials: Credentials,
        spared: BTreeSet<SiteId>,
        by: PublicKey,
    ) -> Revocation {
        let line = line_of(&credentials);
        let its_own = self
            .standing()
            .filter(|(other, entry)| entry.rank == line.len() && other.starts_with(&line));
        Revocation { upheld: its_own.map(|(_, entry)| entry.id).collect(), credentials, spared, by }
    }

    /// Checks a revocation and puts it in force, and says whether it is news.
    ///
    /// One whose signer is revoked is refused as [`Untrusted::Revoked`], unless it is upheld.
    pub fn insert(
        &mut self,
        community: PublicKey,
        new: &Signed<Revocation>,
    ) -> Result<bool, Untrusted> {
        if new.encoded_len() > Revocation::MAX_BYTES {
            return Err(Untrusted::Oversized);
        }
        let (line, rank) = (line_of(&new.credentials), new.rank().ok_or(Untrusted::NotEntitled)?);
        let entry = Verified { signed: new.clone(), id: new.id(), rank };
        let known = self.by_line.get(&line).map_or(&[][..], Vec::as_slice);
        if known.iter().any(|old| old.id == entry.id) {
            return Ok(false);
        }
        new.credentials.verify(community)?;
        if !new.is_signed_by(new.by) {
            return Err(Untrusted::BadSignature);
        }
        if !self.stands(&line, &entry) {
            return Err(Untrusted::Revoked);
        }
        let repeats = known.iter().filter(|old| old.rank == rank).count();
        if repeats >= Self::MAX_REPEATS || !self.make_room(&entry) {
            return Err(Untrusted::TooMany);
        }
        self.bytes += new.encoded_len();
        self.may_shrink = true;
        self.by_line.entry(line).or_default().push(entry);
        Ok(true)
    }

    /// Those in force, in an order in which another node accepts them all.
    pub fn iter(&self) -> impl Iterator<Item = &Signed<Revocation>> {
        let mut all: Vec<&Verified> = self.standing().map(|(_, entry)| entry).collect();
        all.sort_by_key(|entry| entry.rank);
        all.into_iter().map(|entry| &entry.signed)
    }

    /// The same at two nodes that have the same ones in force.
    pub fn digest(&self) -> Hash {
        let ids: BTreeSet<Hash> = self.standing().map(|(_, entry)| entry.id).collect();
        Hash::of(&codec::encode(&ids))
    }

    fn standing(&self) -> impl Iterator<Item = (&[SiteId], &Verified)> {
        let all =
            self.by_line.iter().flat_map(|(line, all)| all.iter().map(|entry| (&line[..], entry)));
        all.filter(|(line, entry)| self.stands(line, entry))
    }

    /// Whether its signer is a member, or was revoked with this upheld.
    fn stands(&self, line: &[SiteId], entry: &Verified) -> bool {
        let rulings = self.rulings(&line[..entry.rank]);
        rulings
            .split_last()
            .is_none_or(|(signers, above)| cut(line, above).is_none() && upholds(signers, entry))
    }

    /// For each site of a line, the revocations that decide: those in force whose signer is nearest
    /// the root key. So a stolen key has no say in who is spared.
    fn rulings(&self, line: &[SiteId]) -> Vec<Vec<&Verified>> {
        let mut rulings: Vec<Vec<&Verified>> = Vec::new();
        for length in 1..=line.len() {
            let is_upheld = |entry: &&Verified| {
                let signers = entry.rank.checked_sub(1).and_then(|at| rulings.get(at));
                signers.is_none_or(|signers| upholds(signers, entry))
            };
            let all = self.by_line.get(&line[..length]).into_iter().flatten();
            let mut ruling: Vec<&Verified> = all.filter(is_upheld).collect();
            let nearest = ruling.iter().map(|entry| entry.rank).min();
            ruling.retain(|entry| Some(entry.rank) == nearest);
            rulings.push(ruling);
        }
        rulings
    }

    /// An inviter can make up sites to revoke until the table is full. So each rank leaves room for
    /// the one above, which can then revoke that inviter; and nothing in force is ever thrown out.
    fn make_room(&mut self, new: &Verified) -> bool {
        let room = Self::MAX_BYTES - new.rank * Revocation::MAX_BYTES - new.signed.encoded_len();
        if self.bytes > room && self.may_shrink {
            let mut kept = Self::default();
            for (line, entry) in self.standing() {
                kept.bytes += entry.signed.encoded_len();
                kept.by_line.entry(line.to_vec()).or_default().push(entry.clone());
            }
            *self = kept;
        }
        self.bytes <= room
    }
}

/// The first of these rulings on a line that does not spare the next site in it.
fn cut<'a>(line: &[SiteId], rulings: &[Vec<&'a Verified>]) -> Option<&'a Verified> {
    rulings.iter().enumerate().find_map(|(at, ruling)| {
        let spares =
            |it: &Verified| line.get(at + 1).is_some_and(|to| it.signed.spared.contains(to));
        ruling.iter().copied().find(|entry| !spares(entry))
    })
}

/// Whether the ruling on a signer, if there is one, lets this revocation of its stand.
fn upholds(ruling: &[&Verified], entry: &Verified) -> bool {
    ruling.iter().all(|it| it.id == entry.id || it.signed.upheld.contains(&entry.id))
}
