//! Who holds a site's cores, while its free ones are shared out.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{PublicKey, SiteId};

use crate::policy::Caps;
use crate::site::drm::Tenant;

/// Those whose cores are counted together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Guests,
    Home(SiteId),
    /// A user's key is the same at every home. Those who have none count as one user of theirs.
    User {
        key: PublicKey,
        is_guest: bool,
    },
}

/// Whether a tenant is a guest, and the cores that its home and its user hold.
pub(super) type Share = (bool, u32, u32);

pub(super) struct Holdings {
    /// The homes that are no guests.
    ours: BTreeSet<SiteId>,
    cores: BTreeMap<Holder, u32>,
    /// The holders for which a queue waits for room under the cap. It gets that room first.
    waiting: BTreeSet<Holder>,
}

impl Holdings {
    pub(super) fn new(ours: BTreeSet<SiteId>) -> Self {
        Self { ours, cores: BTreeMap::new(), waiting: BTreeSet::new() }
    }

    fn holders(&self, Tenant { home, user }: Tenant) -> [Holder; 3] {
        [
            Holder::User { key: user.unwrap_or(home.0), is_guest: !self.ours.contains(&home) },
            Holder::Home(home),
            Holder::Guests,
        ]
    }

    fn held(&self, holder: Holder) -> u32 {
        self.cores.get(&holder).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, tenant: Tenant, cores: u32) {
        let counted = if self.ours.contains(&tenant.home) { 2 } else { 3 };
        for holder in self.holders(tenant).into_iter().take(counted) {
            *self.cores.entry(holder).or_default() += cores;
        }
    }

    /// The lower, the better the claim to the next slot.
    pub(super) fn share(&self, tenant: Tenant) -> Share {
        let [user, home, _] = self.holders(tenant);
        (!self.ours.contains(&tenant.home), self.held(home), self.held(user))
    }

    /// Whether a queue may have `cores` more.
    pub(super) fn allow(&mut self, tenant: Tenant, caps: Option<Caps>, cores: u32) -> bool {
        let Some(Caps { guests, site, user }) = caps else { return true };
        let is_full = |&(holder, cap): &(Holder, u32)| {
            self.waiting.contains(&holder) || self.held(holder).saturating_add(cores) > cap
        };
        let full = self.holders(tenant).into_iter().zip([user, site, guests]).find(is_full);
        self.waiting.extend(full.map(|(holder, _)| holder));
        full.is_none()
    }
}
