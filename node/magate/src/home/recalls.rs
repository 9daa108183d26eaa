//! Having sites drop what they have of the jobs that were deleted here, however long they are away.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::time::Duration;

use smartgrid_datastore::{Result, Store, table};
use smartgrid_proto::message::MaGateMessage;
use smartgrid_proto::{HomeTag, JobId, LeaderProof, PublicKey, SiteId};

use crate::context::Context;
use crate::external::Monitor;
use crate::timers::{Backoff, Timer};

table! {
    /// Each with the proof that this node was the job's home.
    Pending: (SiteId, JobId) => Option<LeaderProof>, in Recalls;
}

const FIRST: JobId = JobId { home: HomeTag([0; 5]), number: 0 };
const LAST: JobId = JobId { home: HomeTag([u8::MAX; 5]), number: u64::MAX };
/// The most jobs that a site is told of at a time, and the pause before the next.
const JOBS: usize = 256;
const PAUSE: Duration = Duration::from_millis(100);

/// For each site that has not confirmed all: when it is told again, and after which job.
#[derive(Debug, Default)]
pub(crate) struct Recalls(BTreeMap<SiteId, (Backoff, Option<JobId>)>);

impl Recalls {
    pub(super) fn recover(cx: &mut Context) -> Result<Self> {
        let (mut recalls, mut from) =
            (Self::default(), Included((SiteId(PublicKey([0; 32])), FIRST)));
        while let Some(((site, _), _)) =
            cx.store.scan::<Pending>((from, std::ops::Bound::Unbounded), 1)?.pop()
        {
            recalls.begin(cx, site);
            from = Excluded((site, LAST));
        }
        Ok(recalls)
    }

    fn begin(&mut self, cx: &mut Context, site: SiteId) {
        self.0.entry(site).or_insert((Backoff::after(cx.now, PAUSE), None)).0.hasten(cx.now, PAUSE);
        cx.wake_within(Timer::Recall(site), PAUSE);
    }

    pub(crate) fn add(
        &mut self,
        cx: &mut Context,
        job: JobId,
        proof: Option<LeaderProof>,
        sites: impl IntoIterator<Item = SiteId>,
    ) {
        for site in sites {
            cx.store.put::<Pending>(&(site, job), &proof);
            cx.send(site, MaGateMessage::Recall(job, proof.clone().map(Box::new)));
            self.begin(cx, site);
        }
    }

    pub(crate) fn is_pending(store: &Store, site: SiteId, job: JobId) -> Result<bool> {
        Ok(store.get::<Pending>(&(site, job))?.is_some())
    }

    pub(crate) fn on_confirmed(&self, store: &mut Store, site: SiteId, job: JobId) {
        if self.0.contains_key(&site) {
            store.delete::<Pending>(&(site, job));
        }
    }

    /// A later home has the job, and recalls it itself.
    pub(crate) fn on_proof(&self, store: &mut Store, job: JobId, proof: &LeaderProof) {
        let is_later = |own: Option<LeaderProof>| own.is_none_or(|it| it.epoch() < proof.epoch());
        for &site in self.0.keys().filter(|_| proof.epoch() > Default::default()) {
            if store.get::<Pending>(&(site, job)).is_ok_and(|row| row.is_some_and(is_later)) {
                store.delete::<Pending>(&(site, job));
            }
        }
    }

    pub(crate) fn on_site_changed(&mut self, cx: &mut Context, site: SiteId) {
        if self.0.contains_key(&site) && cx.is_up(site) {
            self.begin(cx, site);
        }
    }

    /// A site has been revoked, and will never confirm.
    pub(crate) fn write_off(&mut self, store: &mut Store, site: SiteId) -> Result<()> {
        self.0.remove(&site);
        store.clear::<Pending>((site, FIRST)..=(site, LAST), usize::MAX).map(drop)
    }

    /// Tells a site again, if that is due.
    pub(crate) fn repeat(
        &mut self,
        cx: &mut Context,
        monitor: &mut Monitor,
        site: SiteId,
    ) -> Result<()> {
        let Some((backoff, after)) = self.0.get_mut(&site) else { return Ok(()) };
        if after.is_some() || backoff.take_due(cx.now) {
            let from = after.map_or(Included((site, FIRST)), |job| Excluded((site, job)));
            let page = cx.store.scan::<Pending>((from, Included((site, LAST))), JOBS)?;
            if after.take().is_none() && page.is_empty() {
                self.0.remove(&site);
                return Ok(());
            } else if cx.is_up(site) {
                *after = page.get(JOBS - 1).map(|((_, job), _)| *job);
                for ((_, job), proof) in page {
                    cx.send(site, MaGateMessage::Recall(job, proof.map(Box::new)));
                }
            } else {
                monitor.look_up(cx, site.tag());
            }
        }
        cx.wake_by(Timer::Recall(site), if after.is_some() { cx.now + PAUSE } else { backoff.due });
        Ok(())
    }
}
