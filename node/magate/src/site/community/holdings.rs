//! Who holds a site's cores, while its free ones are shared out.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{PublicKey, SiteId};

use crate::policy::Caps;
use crate::site::drm::Tenant;

/// Those whose cores are counted together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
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
    me: SiteId,
    cores: BTreeMap<Group, u32>,
    /// The groups in which a queue waits for room under the cap. It gets that room first.
    waiting: BTreeSet<Group>,
}

impl Holdings {
    pub(super) fn new(me: SiteId) -> Self {
        Self { me, cores: BTreeMap::new(), waiting: BTreeSet::new() }
    }

    fn groups(&self, Tenant { home, user }: Tenant) -> [Group; 3] {
        [
            Group::User { key: user.unwrap_or(home.0), is_guest: home != self.me },
            Group::Home(home),
            Group::Guests,
        ]
    }

    fn held(&self, group: Group) -> u32 {
        self.cores.get(&group).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, tenant: Tenant, cores: u32) {
        let counted = if tenant.home == self.me { 2 } else { 3 };
        for group in self.groups(tenant).into_iter().take(counted) {
            *self.cores.entry(group).or_default() += cores;
        }
    }

    /// The lower, the better the claim to the next slot.
    pub(super) fn share(&self, tenant: Tenant) -> Share {
        let [user, home, _] = self.groups(tenant);
        (tenant.home != self.me, self.held(home), self.held(user))
    }

    /// Whether a queue may have `cores` more.
    pub(super) fn allow(&mut self, tenant: Tenant, caps: Option<Caps>, cores: u32) -> bool {
        let Some(Caps { guests, site, user }) = caps else { return true };
        let is_full = |&(group, cap): &(Group, u32)| {
            self.waiting.contains(&group) || self.held(group).saturating_add(cores) > cap
        };
        let full = self.groups(tenant).into_iter().zip([user, site, guests]).find(is_full);
        self.waiting.extend(full.map(|(group, _)| group));
        full.is_none()
    }
}
