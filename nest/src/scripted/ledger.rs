//! Which releases a nest runs, and how much of each.
//!
//! No other nest is taken at its word. Whatever budget an ant claims, its release gets a fixed
//! share of this nest, once: it is remembered for longer than any release lives, by this node's own
//! clock, and after that its stamp is too low.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};

use smartgrid_datastore::meet::scripted::{Trust, Trusted};
use smartgrid_datastore::{Store, table};
use smartgrid_proto::message::scripted::Release;
use smartgrid_proto::{Hash, PublicKey, Signed, SiteId, Span, Stamp, Time};
use smartgrid_script::limits::LIFETIME;
use smartgrid_script::{ScriptError, Species};

use super::notes::SpeciesId;
use super::{AntId, MAX_HOSTED, MAX_HOSTED_BYTES};
use crate::Nest;

/// The share of one release at one nest.
const VISITS: usize = 256;
const OPERATIONS: u64 = 1_000_000;
/// The most releases that a nest remembers, and the most signers.
const MAX_RELEASES: usize = 256;
const MAX_SIGNERS: usize = 4096;

table! {
    /// The highest stamp that each signer's releases have had here.
    Signers: SiteId => Stamp, in Signers;
}

/// Why a nest does not run an ant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the site runs no scripted ants; see `enabled` under [ants]")]
    Disabled,
    #[error("the species has no valid signature of a member")]
    Unsigned,
    #[error("the site does not trust the signer for ants; see `trust` under [ants]")]
    Untrusted,
    #[error("the release is over, or the site has restarted since it came")]
    Spent,
    #[error("the release has had its share of the site")]
    Share,
    #[error("the site holds as many ants as it will")]
    Full,
    #[error("the site cannot read its store")]
    Store,
}

/// A release that is known to be genuine, shared by its ants at this nest.
pub(super) struct VerifiedRelease {
    pub(super) release: Signed<Release>,
    pub(super) species_id: SpeciesId,
    /// When its life ends, by this node's clock.
    pub(super) deadline: Time,
    species: OnceLock<Result<Species, ScriptError>>,
}

impl VerifiedRelease {
    pub(super) fn is_compiled(&self) -> bool {
        self.species.get().is_some()
    }

    pub(super) fn species(&self) -> &Result<Species, ScriptError> {
        self.species.get_or_init(|| Species::compile(&self.release.source, &self.release.arguments))
    }
}

struct Account {
    verified: Weak<VerifiedRelease>,
    opened: Time,
    deadline: Time,
    ants: BTreeSet<AntId>,
    operations: u64,
}

#[derive(Default)]
pub(super) struct Ledger {
    accounts: BTreeMap<(SiteId, Stamp), Account>,
    /// The highest stamp of each signer that is no longer remembered. It is read at the first ant.
    floors: Option<BTreeMap<SiteId, Option<Stamp>>>,
}

fn key(release: &Release) -> (SiteId, Stamp) {
    (release.home(), release.stamp)
}

impl Ledger {
    pub(super) fn operations_left(&self, release: &Release) -> u64 {
        self.accounts.get(&key(release)).map_or(0, |it| OPERATIONS.saturating_sub(it.operations))
    }

    pub(super) fn spend(&mut self, release: &Release, operations: u64) {
        self.accounts.entry(key(release)).and_modify(|it| it.operations += operations);
    }

    pub(super) fn expire(&mut self, now: Time) {
        let is_old = |it: &Account| now - it.opened > LIFETIME && it.verified.strong_count() == 0;
        let old = self.accounts.iter().filter(|(_, it)| is_old(it)).map(|(&key, _)| key);
        Vec::from_iter(old).into_iter().for_each(|key| self.close(key));
    }

    fn close(&mut self, key @ (signer, stamp): (SiteId, Stamp)) {
        self.accounts.remove(&key);
        let floor = self.floors.get_or_insert_default().entry(signer).or_default();
        *floor = Some(stamp).max(*floor);
    }

    /// Makes sure that a release has an account, unless it has had one.
    fn open(
        &mut self,
        store: &mut Store,
        now: Time,
        release: &Release,
        time_left: Span,
    ) -> Result<(), Refusal> {
        let key @ (signer, stamp) = key(release);
        if self.accounts.contains_key(&key) {
            return Ok(());
        }
        if self.floors.is_none() {
            let rows = store.scan::<Signers>(.., MAX_SIGNERS).map_err(|_| Refusal::Store)?;
            self.floors = Some(rows.into_iter().map(|(site, it)| (site, Some(it))).collect());
        }
        let floors = self.floors.get_or_insert_default();
        if floors.len() >= MAX_SIGNERS && !floors.contains_key(&signer) {
            return Err(Refusal::Full);
        } else if *floors.entry(signer).or_default() >= Some(stamp) {
            return Err(Refusal::Spent);
        }
        if self.accounts.len() >= MAX_RELEASES {
            let idle = self.accounts.iter().filter(|(_, it)| it.verified.strong_count() == 0);
            let (&oldest, _) = idle.min_by_key(|(_, it)| it.opened).ok_or(Refusal::Full)?;
            self.close(oldest);
        }
        if store.get::<Signers>(&signer).map_err(|_| Refusal::Store)? < Some(stamp) {
            store.put::<Signers>(&signer, &stamp);
        }
        let deadline = now + time_left.min(release.lifetime).duration().min(LIFETIME);
        let (verified, ants) = (Weak::new(), BTreeSet::new());
        self.accounts.insert(key, Account { verified, opened: now, deadline, ants, operations: 0 });
        Ok(())
    }
}

fn is_genuine(release: &Signed<Release>, community: PublicKey) -> bool {
    release.is_signed_by(release.home().0) && release.signer.verify(community).is_ok()
}

impl Nest {
    /// Takes a new ant into its release's account, and tells which visit of that this is.
    pub(super) fn admit(
        &mut self,
        store: &mut Store,
        ant: AntId,
        release: &Signed<Release>,
        time_left: Span,
    ) -> Result<(Arc<VerifiedRelease>, u32), Refusal> {
        let (default, signer) = (Trust::default(), release.signer.certificate());
        let trust = store.row::<Trusted>(&()).unwrap_or(&default);
        if !trust.is_enabled {
            return Err(Refusal::Disabled);
        }
        let known =
            self.scripted.ledger.accounts.get(&key(release)).and_then(|it| it.verified.upgrade());
        let community = self.advert.credentials.certificate().community;
        match &known {
            Some(verified) if verified.release == *release => {}
            _ if !is_genuine(release, community) => return Err(Refusal::Unsigned),
            // Its signer has used one stamp twice.
            Some(_) => return Err(Refusal::Spent),
            None => {}
        }
        let is_named = signer.site == self.id || trust.sites.contains(&signer.site);
        if !(is_named || (trust.inviters && signer.inviter)) {
            return Err(Refusal::Untrusted);
        }
        if self.scripted.ants.len() >= MAX_HOSTED || self.scripted.bytes() >= MAX_HOSTED_BYTES {
            return Err(Refusal::Full);
        }

        let ledger = &mut self.scripted.ledger;
        ledger.open(store, self.now, release, time_left)?;
        let account = ledger.accounts.get_mut(&key(release)).expect("it has just been opened");
        if account.ants.len() >= VISITS {
            return Err(Refusal::Share);
        } else if !account.ants.insert(ant) {
            return Err(Refusal::Spent);
        }
        let verified = known.unwrap_or_else(|| {
            Arc::new(VerifiedRelease {
                release: release.clone(),
                species_id: (signer.site, Hash::of(release.source.as_bytes())),
                deadline: account.deadline,
                species: OnceLock::new(),
            })
        });
        account.verified = Arc::downgrade(&verified);
        Ok((verified, account.ants.len() as u32))
    }
}
