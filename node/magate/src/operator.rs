//! What an operator, or the node on their behalf, does with the site as a whole.

use std::collections::BTreeSet;
use std::time::Duration;

use smartgrid_datastore::meet::OwnAdvert;
use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::{
    Blob, Closure, Credentials, Hash, HomeTag, PublicKey, Revocation, Revocations, Signed, SiteId,
    SiteName, Span, Survey, Time,
};
use tracing::{info, warn};

use crate::alarms::Alarm;
use crate::context::Context;
use crate::drm::Drm;
use crate::keeping::Keeping;
use crate::kernel::Kernel;
use crate::magate::Parts;
use crate::{MaGate, Policy, Token, Usage, community, users};

table! {
    /// Has a row while the site is drained.
    Drained: () => (), in Drained;
}

table! {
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
        let site = &mut self.shared.settings;
        (site.policy, site.capacity.network) = (policy, network);
        self.shared.max_times[0] = max_time;
        self.shared.apply_max_times();
        let cx = &mut self.shared.context(store, now);
        self.parts.start_afresh(cx);
        self.parts.keeping.review_all(cx);
        cx.ring_by(Alarm::Prune, now);
    }

    /// Stops taking tasks, until told otherwise. Those that run go on; the others go back.
    pub fn drain(
        &mut self,
        store: &mut Store,
        now: Time,
        is_drained: bool,
    ) -> Result<(), StoreError> {
        if is_drained {
            store.put::<Drained>(&(), &())
        } else {
            store.delete::<Drained>(&())
        }
        self.parts.open_or_close(&mut self.shared.context(store, now))
    }

    /// While the disk is full, the node takes neither jobs nor tasks.
    pub fn set_disk_full(
        &mut self,
        store: &mut Store,
        now: Time,
        is_full: bool,
    ) -> Result<(), StoreError> {
        if std::mem::replace(&mut self.shared.is_disk_full, is_full) == is_full {
            return Ok(());
        }
        let cx = &mut self.shared.context(store, now);
        if is_full {
            warn!("the disk is full; no new work is taken until there is room");
        } else {
            info!("the disk has room again");
            self.parts.supervisor.audit_all(cx);
        }
        self.parts.open_or_close(cx)
    }

    /// Why the site's batch system has lately given no slot.
    pub fn batch_refusals(&self) -> BTreeSet<String> {
        self.parts.drm.pool.berths.iter().flat_map(|it| it.refusals()).map(Into::into).collect()
    }

    /// How many tasks run here.
    pub fn running(&self, now: Time) -> u32 {
        self.parts.drm.load(now, 0).running
    }

    /// The core time given to and taken from each site, this one included.
    pub fn usage(&self, store: &Store) -> Result<Vec<(SiteId, Usage)>, StoreError> {
        Usage::all(store)
    }

    /// The revocations that a node has kept.
    pub fn revocations(store: &Store, community: PublicKey) -> Result<Revocations, StoreError> {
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

    /// The credentials of the site that this one has admitted under a name, even if it is long gone.
    pub fn invitee(
        &self,
        store: &Store,
        name: &SiteName,
    ) -> Result<Option<Credentials>, StoreError> {
        community::invitee(store, &self.shared.settings, name)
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
        let cx = &mut self.shared.context(store, now);
        self.parts.start_afresh(cx);
        let me = cx.me();
        for site in sites.iter().copied().chain([revocation.site()]).filter(|&site| site != me) {
            self.parts.keep(cx, |keeping, desk| keeping.outlaw(desk, site));
        }
        for &site in sites.iter().filter(|&&site| site != me) {
            self.parts.drm.expel(cx, site);
            self.parts.supervisor.write_off(cx, &mut self.parts.kernel, site);
            self.parts.broker.site_turned(site);
        }
    }

    /// Picks those of some stored files that no job and no attempt here needs.
    pub fn unneeded<T>(
        &self,
        store: &mut Store,
        files: Vec<T>,
        name: fn(&T) -> (HomeTag, Blob),
    ) -> Vec<T> {
        let (me, Parts { kernel, supervisor, drm, .. }) =
            (self.shared.settings.id().tag(), &self.parts);
        let expected = supervisor.expected_files();
        let pinned =
            BTreeSet::from_iter(drm.files().chain(expected).map(|(shelf, it)| (shelf, it.hash)));
        let mut lets_go = |shelf, hash| -> Result<bool, StoreError> {
            let is_used = kernel.uses_file(store, hash)?;
            if !is_used && shelf == me {
                users::forget_uploads(store, hash)?;
            }
            Ok(!is_used)
        };
        let is_unneeded = |file: &T| {
            let (shelf, Blob { hash, .. }) = name(file);
            !pinned.contains(&(shelf, hash)) && lets_go(shelf, hash).unwrap_or(false)
        };
        files.into_iter().filter(is_unneeded).collect()
    }

    /// Makes a store from a backup of this age safe to start from.
    pub fn mark_restored(store: &mut Store, age: Duration) -> Result<(), StoreError> {
        community::void_invites(store)?;
        Token::revoke_all(store)?;
        Drm::mark_restored(store);
        Keeping::mark_restored(store)?;
        Kernel::mark_restored(store, age)
    }
}

impl Parts {
    /// Hands back the attempts that have not started, and gives up all agreements.
    pub(crate) fn hand_back_waiting(&mut self, cx: &mut Context) {
        self.host.lapse_all(cx, &mut self.drm, |_| true);
        self.drm.hand_back_pending(cx);
    }

    /// Advertises whether the site takes tasks.
    pub(crate) fn open_or_close(&mut self, cx: &mut Context) -> Result<(), StoreError> {
        let drained = cx.store.get::<Drained>(&())?.map(|()| Closure::Drained);
        let closed = drained.or(cx.shared.is_disk_full.then_some(Closure::DiskFull));
        cx.shared.settings.capacity.closed = closed;
        self.start_afresh(cx);
        Ok(())
    }

    /// Takes the size that the batch system has.
    pub(crate) fn surveyed(&mut self, cx: &mut Context, survey: &Survey) {
        let Survey { cores, memory, gpus, machines, max_time, .. } = *survey;
        let site = &mut cx.shared.settings.capacity;
        (site.cores, site.memory, site.gpus) = (cores, memory, gpus);
        (site.cluster, site.trouble) = (Some(machines), survey.trouble.clone());
        cx.shared.max_times[1] = max_time;
        cx.shared.apply_max_times();
        self.drm.pool.resize(cx.settings().capacity.clone(), survey);
        let before = cx
            .store
            .row::<OwnAdvert>(&())
            .map(|advert| (advert.capacity.cores, advert.capacity.cluster));
        self.ring(cx, Alarm::Advert);
        if before != Some((cores, Some(machines))) {
            self.broker.site_turned(cx.me());
        }
    }

    fn start_afresh(&mut self, cx: &mut Context) {
        self.hand_back_waiting(cx);
        self.keep(cx, Keeping::survey);
        self.ring(cx, Alarm::Advert);
        self.broker.site_turned(cx.me());
    }
}
