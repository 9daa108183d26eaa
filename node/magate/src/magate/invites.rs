//! An inviter's records: the invites that it has made, and the names that it has certified.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smartgrid_datastore::meet::Sites;
use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::message::{JoinAnswer, JoinRefusal, JoinRequest};
use smartgrid_proto::{
    Advert, Credentials, Hash, Membership, SiteId, SiteName, Timestamp, Voucher,
};
use tracing::info;

use crate::{MaGate, Settings};

table! {
    /// By the hash of the voucher.
    Invites: Hash => Terms, in Invites;
}

table! {
    /// Likewise, for the invites that lead into a group.
    InviteGroups: Hash => SiteName, in InviteGroups;
}

table! {
    /// By the hash of the name, each with that of the voucher that it used.
    Admitted: Hash => (SiteId, Hash), in Admitted;
}

/// What an invite allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// When it stops working, by the inviter's clock.
    pub expires: Timestamp,
    /// How many more sites may join with it.
    pub uses: u32,
    /// Whether they may invite others in their turn.
    pub delegate: bool,
}

/// An invite that still works.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenInvite {
    /// The hash of its voucher.
    pub hash: Hash,
    /// What it still allows.
    pub terms: Terms,
    /// The group that it leads into.
    pub group: Option<SiteName>,
    /// The sites that have joined with it.
    pub joined: Vec<SiteId>,
}

/// Withdraws each invite that has let in a site which is now revoked, as that site still has it.
pub(super) fn withdraw_from_revoked(store: &mut Store, me: &Settings) -> Result<(), StoreError> {
    let revoked = MaGate::revocations(store, me.credentials.certificate().community)?;
    for (_, (site, invite)) in store.scan::<Admitted>(.., usize::MAX)? {
        // A revocation goes by keys, so any name will do.
        let credentials = || me.credentials.admit(&me.key, site, me.name().clone(), false);
        let has_uses = store.get::<Invites>(&invite)?.is_some_and(|terms| terms.uses > 0);
        if has_uses && !revoked.admits(&credentials()) {
            info!(peer = %site.tag(), "the invite of a revoked site is withdrawn");
            store.delete::<Invites>(&invite);
        }
    }
    Ok(())
}

/// Voids all invites, when it is not known how often they have been used.
pub(crate) fn void_invites(store: &mut Store) -> Result<(), StoreError> {
    store.clear::<Invites>(.., usize::MAX).map(drop)
}

impl MaGate {
    /// Records an invite.
    pub fn invite(
        &mut self,
        store: &mut Store,
        voucher: Voucher,
        terms: Terms,
        group: Option<SiteName>,
    ) {
        let hash = Hash::of(&voucher.0);
        store.put::<Invites>(&hash, &terms);
        group.into_iter().for_each(|name| store.put::<InviteGroups>(&hash, &name));
    }

    /// The invites that work at this time of the node's wall clock, the first to expire first.
    pub fn open_invites(store: &Store, at: Timestamp) -> Result<Vec<OpenInvite>, StoreError> {
        let mut joined = BTreeMap::<Hash, Vec<SiteId>>::new();
        for (_, (site, invite)) in store.scan::<Admitted>(.., usize::MAX)? {
            joined.entry(invite).or_default().push(site);
        }
        let mut all = store.scan::<Invites>(.., usize::MAX)?;
        all.retain(|(_, terms)| terms.uses > 0 && at < terms.expires);
        all.sort_by_key(|(_, terms)| terms.expires);
        let open = |(hash, terms)| {
            let joined = joined.remove(&hash).unwrap_or_default();
            Ok(OpenInvite { hash, terms, group: store.get::<InviteGroups>(&hash)?, joined })
        };
        all.into_iter().map(open).collect()
    }

    /// Stops an invite from working. The sites that have joined with it stay.
    pub fn withdraw_invite(store: &mut Store, hash: Hash) {
        store.delete::<Invites>(&hash);
    }

    /// The credentials of the site that this one has admitted under a name, even if it is long gone.
    pub fn invitee(
        &self,
        store: &Store,
        name: &SiteName,
    ) -> Result<Option<Credentials>, StoreError> {
        let inviter = &self.settings;
        let site = store.get::<Admitted>(&Hash::of(name.as_str().as_bytes()))?;
        Ok(site.map(|(site, _)| inviter.credentials.admit(&inviter.key, site, name.clone(), false)))
    }

    /// Answers a site that presents an invite, given the time on this node's wall clock. One that
    /// asks again, having missed the answer, uses up nothing more.
    pub fn admit(
        &mut self,
        store: &mut Store,
        site: SiteId,
        JoinRequest { voucher, name }: JoinRequest,
        at: Timestamp,
    ) -> Result<JoinAnswer, StoreError> {
        let inviter = &self.settings;
        let (invite, name_key) = (Hash::of(&voucher.0), Hash::of(name.as_str().as_bytes()));
        let Some(terms) = store.get::<Invites>(&invite)? else {
            return Ok(Err(JoinRefusal::Unknown));
        };
        if at >= terms.expires {
            return Ok(Err(JoinRefusal::Expired));
        }
        let revoked = Self::revocations(store, inviter.credentials.certificate().community)?;
        let credentials =
            inviter.credentials.admit(&inviter.key, site, name.clone(), terms.delegate);
        if !revoked.admits(&credentials) {
            return Ok(Err(JoinRefusal::Unknown));
        }
        let holder = self.invitee(store, &name)?.filter(|holder| revoked.admits(holder));
        let holder = holder.map(|holder| holder.certificate().site);
        if store.get::<Admitted>(&name_key)? != Some((site, invite)) {
            let Some(uses) = terms.uses.checked_sub(1) else { return Ok(Err(JoinRefusal::UsedUp)) };
            let has_it = |advert: &Advert| {
                (*advert.name() == name || advert.capacity.is_in_group_called(name.as_str()))
                    && revoked.admits(&advert.credentials)
            };
            let is_known = store.rows::<Sites>().any(|(_, other)| has_it(&other.advert));
            if holder != Some(site) && (holder.is_some() || is_known || *inviter.name() == name) {
                return Ok(Err(JoinRefusal::NameTaken));
            }
            store.put::<Invites>(&invite, &Terms { uses, ..terms });
            store.put::<Admitted>(&name_key, &(site, invite));
            info!(peer = %site.tag(), %name, "site admitted");
        }
        let membership = store.get::<InviteGroups>(&invite)?.map(|name| {
            let own = inviter.policy.membership.clone().filter(|it| it.group().name == name);
            own.unwrap_or_else(|| Membership::found(name, inviter.id())).admit(&inviter.key, site)
        });
        Ok(Ok((credentials, membership)))
    }
}
