//! What an operator, or the node on their behalf, does with the site as a whole.

use std::collections::BTreeSet;
use std::time::Duration;

use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::{
    Blob, Hash, HomeTag, Object, PublicKey, Revocation, Revocations, Signed, SiteId, Span, Time,
    Timestamp, Tree,
};
use tracing::{error, info, warn};

use super::invites;
use super::lineage::Lineage;
use super::router::Router;
use crate::context::Availability;
use crate::home::kernel::Kernel;
use crate::replication::Replication;
use crate::site::Drm;
use crate::timers::Timer;
use crate::{MaGate, Policy, Token};

table! {
    /// Has a row while the site is drained.
    Drained: () => (), in Drained;

    /// By their hash.
    RevocationRows: Hash => Signed<Revocation>, in Revocations;
}

impl MaGate {
    /// Takes new settings into use. Tasks that run go on; every agreement is negotiated again.
    pub fn reconfigure(
        &mut self,
        store: &mut Store,
        now: Time,
        policy: Policy,
        max_time: Option<Span>,
        network: bool,
    ) {
        let site = &mut self.settings;
        (site.policy, site.capacity.network, site.capacity.max_time) = (policy, network, max_time);
        let (cx, router) = &mut self.enter(store, now);
        router.renegotiate(cx);
        router.replication.review_all(cx);
        cx.wake_by(Timer::Prune, now);
    }

    /// Stops taking tasks, until told otherwise. Those that run go on; the others go back.
    pub fn drain(&mut self, store: &mut Store, now: Time, is_drained: bool) -> Result<()> {
        if is_drained {
            store.put::<Drained>(&(), &())
        } else {
            store.delete::<Drained>(&())
        }
        self.availability.is_drained = is_drained;
        let (cx, router) = &mut self.enter(store, now);
        router.renegotiate(cx);
        Ok(())
    }

    /// While the disk is full, the node takes neither jobs nor tasks, and hands out none of its own.
    pub fn set_disk_full(&mut self, store: &mut Store, now: Time, is_full: bool) -> Result<()> {
        if self.availability.is_disk_full == is_full {
            return Ok(());
        }
        self.availability.is_disk_full = is_full;
        let (cx, router) = &mut self.enter(store, now);
        if is_full {
            warn!("the disk is full; no new work is taken until there is room");
        } else {
            info!("the disk has room again");
            router.home.supervisor.audit_all(cx);
        }
        router.renegotiate(cx);
        Ok(())
    }

    /// The revocations that a node has kept.
    pub fn revocations(store: &Store, community: PublicKey) -> Result<Revocations> {
        let (mut all, mut rows) =
            (Revocations::default(), store.scan::<RevocationRows>(.., usize::MAX)?);
        // One may stand only by another that upholds it, so go round until none is added.
        loop {
            let before = rows.len();
            rows.retain(|(_, revocation)| all.insert(community, revocation).is_err());
            if rows.len() == before {
                return Ok(all);
            }
        }
    }

    /// Keeps a revocation that has been checked, and ends all dealings with the sites that it puts out.
    pub fn revoked(
        &mut self,
        store: &mut Store,
        now: Time,
        revocation: &Signed<Revocation>,
        sites: &[SiteId],
    ) {
        store.put::<RevocationRows>(&revocation.id(), revocation);
        if let Err(cause) = invites::withdraw_from_revoked(store, &self.settings) {
            error!(%cause, "the invite of a revoked site cannot be withdrawn");
        }
        let (cx, router) = &mut self.enter(store, now);
        router.renegotiate(cx);
        let me = cx.me();
        for site in sites.iter().copied().chain([revocation.site()]).filter(|&site| site != me) {
            router.replication.on_revoked(cx, &mut router.home, site);
        }
        for &site in sites.iter().filter(|&&site| site != me) {
            router.site.drm.expel(cx, site);
            router.home.supervisor.write_off(cx, &mut router.home.kernel, site);
            router.home.broker.on_site_changed(site);
            if let Err(cause) = router.home.recalls.write_off(cx.store, site) {
                error!(peer = %site.tag(), %cause, "the recalls of a revoked site cannot be dropped");
            }
        }
    }

    /// What the attempts here need, and the files that are on their way here.
    fn pinned(&self) -> impl Iterator<Item = (HomeTag, Object)> + '_ {
        let Router { home, site, replication, .. } = &self.router;
        site.drm.files().chain(home.supervisor.expected_files()).chain(replication.awaited_files())
    }

    /// The trees that a job or an attempt here needs.
    pub fn needed_trees(&self, store: &mut Store) -> Result<BTreeSet<(HomeTag, Tree)>> {
        let is_recalled = |store: &Store, job| self.router.is_recalled(store, self.id(), job);
        let mut trees = self.router.home.kernel.retention.used_trees(store, is_recalled)?;
        trees.extend(self.pinned().filter_map(|(home, object)| match object {
            Object::Tree(tree) => Some((home, tree)),
            Object::Blob(_) => None,
        }));
        Ok(trees)
    }

    /// Picks those of some stored files that no job and no attempt here needs, unless in a tree.
    pub fn unneeded<T>(
        &self,
        store: &mut Store,
        files: Vec<T>,
        name: fn(&T) -> (HomeTag, Blob),
    ) -> Vec<T> {
        let retention = &self.router.home.kernel.retention;
        let pinned = BTreeSet::from_iter(self.pinned().map(|(tag, it)| (tag, it.root().hash)));
        let is_unneeded = |file: &T| {
            let (tag, Blob { hash, .. }) = name(file);
            !pinned.contains(&(tag, hash)) && retention.uses_file(store, hash).is_ok_and(|it| !it)
        };
        files.into_iter().filter(is_unneeded).collect()
    }

    /// Makes a store from a backup of this age safe to start from, at this time of the wall clock.
    pub fn mark_restored(store: &mut Store, age: Duration, at: Timestamp) -> Result<()> {
        invites::void_invites(store)?;
        Token::revoke_all(store)?;
        Drm::mark_restored(store);
        Replication::mark_restored(store)?;
        Lineage::mark_restored(store);
        Kernel::mark_restored(store, age, at)
    }

    /// Call this before the first wake if the store may have been put back, with the time since
    /// the node was made and that of the wall clock. No job's number is then used again, and no
    /// at-most-once task starts before the members have had time to tell.
    pub fn doubt_store(&mut self, store: &mut Store, now: Time, age: Duration, at: Timestamp) {
        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.analyzer.skip_past(cx, age, at);
        if router.home.kernel.at_most_once_jobs().next().is_some() {
            router.lineage.wait_for_members(cx);
        }
    }

    /// Whether a member has proved that the store is older than the site's past. No task starts
    /// from then on: stop, [mark it as restored](Self::mark_restored), and start again.
    pub fn is_store_put_back(&self) -> bool {
        self.router.lineage.is_put_back
    }
}

pub(super) fn availability(store: &Store) -> Result<Availability> {
    Ok(Availability {
        is_drained: store.get::<Drained>(&())?.is_some(),
        is_disk_full: false,
        is_upgrading: false,
    })
}
