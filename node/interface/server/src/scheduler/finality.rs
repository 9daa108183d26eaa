//! Answering only with what is final: for a replicated job, what a keeper holds too.

use std::time::Duration;

use smartgrid_datastore::Store;
use smartgrid_magate::{Custody, Finality, MaGate, ReadBarrier, Refused, Residence};
use smartgrid_proto::{JobId, Time};
use tokio::time::{Instant, sleep, timeout};

use super::Scheduler;
use crate::http::error::not_at_home;
use crate::{ApiError, Result};

/// How often a state is checked whose changes are not announced.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a change waits while no keeper is able to store it.
pub(super) const KEEPER_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a read waits for this node's copy of a job to catch up with its log.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// What is wrong with the keepers, if there are some and none is in order.
pub(super) fn keeper_troubles(custody: &Custody) -> Option<String> {
    let keepers = custody.members.iter().filter(|it| !it.is_home);
    let troubles = keepers.map(|it| Some(format!("{} {}", it.name, it.trouble.as_ref()?)));
    troubles.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(|all| all.join(", and "))
}

impl Scheduler {
    /// Reads something of a job, and returns once what was read can never change.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        job: JobId,
        read: impl FnOnce(&MaGate, &Store, Time) -> T + Clone + Send + 'static,
    ) -> Result<T> {
        let mut first_failed = None;
        loop {
            if let Some(value) = self.read_once(job, read.clone()).await? {
                return Ok(value);
            } else if first_failed.get_or_insert_with(Instant::now).elapsed() > CATCH_UP_TIMEOUT {
                return Err(not_at_home(job));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Likewise, but gives nothing if the job's rows here are behind, or if what was read is then
    /// undone.
    pub(super) async fn read_once<T: Send + 'static>(
        &self,
        job: JobId,
        read: impl FnOnce(&MaGate, &Store, Time) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let asked = self.ask(move |magate, store, now| {
            let barrier = magate.read_barrier(store, job)?;
            Some((read(magate, store, now), barrier, magate.finality(barrier)))
        });
        let Some((value, barrier, finality)) = asked.await? else { return Ok(None) };
        Ok((finality == Finality::Final || self.await_finality(job, barrier).await?)
            .then_some(value))
    }

    /// Changes a job of this home, and returns once that can no longer be undone.
    pub(super) async fn decide<T: Send + 'static>(
        &self,
        job: JobId,
        decide: impl FnOnce(&mut MaGate, &mut Store, Time) -> T + Send + 'static,
    ) -> Result<T> {
        let asked = self.ask(move |magate, store, now| {
            let is_here = magate.residence(store, job) == Residence::Here;
            let value = is_here.then(|| decide(magate, store, now))?;
            let barrier = magate.read_barrier(store, job)?;
            Some((value, barrier, magate.finality(barrier)))
        });
        let (value, barrier, finality) = asked.await?.ok_or_else(|| not_at_home(job))?;
        if finality == Finality::Final || self.await_finality(job, barrier).await? {
            return Ok(value);
        }
        let message = format!(
            "job {job} changed its home, or lost its keepers, before they had heard of that"
        );
        Err(ApiError::unavailable(message)
            .hint("it may still take effect; look with `smartgrid status`"))
    }

    /// Waits until two nodes hold a job that has just been submitted as a replicated one.
    pub(super) async fn until_replicated(&self, job: JobId) -> Result<()> {
        let mut changes = self.changes(job);
        let deadline = Instant::now() + KEEPER_TIMEOUT;
        loop {
            let asked = self.ask(move |magate, store, _| {
                (magate.custody(store, job), magate.keepers_refusal(job))
            });
            let custody = match asked.await? {
                (None, refusal) => {
                    return refusal.map_or(Ok(()), |it| Err(Refused::from(it).into()));
                }
                (Some(custody), _) if custody.is_held => return Ok(()),
                (Some(custody), _) => custody,
            };
            let others = custody.members.iter().filter(|it| it.site != self.site);
            let others = Custody { members: others.cloned().collect(), ..custody };
            if let Some(troubles) = keeper_troubles(&others).filter(|_| Instant::now() >= deadline)
            {
                let message = format!("no keeper holds job {job} yet: {troubles}");
                return Err(ApiError::unavailable(message)
                    .hint("it starts when one of them is back in order"));
            }
            timeout(POLL_INTERVAL, changes.next()).await.ok();
        }
    }

    /// Waits until what was read is final (true), or can no longer become so here (false). Copying
    /// files to a keeper has no time limit.
    async fn await_finality(&self, job: JobId, barrier: ReadBarrier) -> Result<bool> {
        let mut changes = self.changes(job);
        let deadline = Instant::now() + KEEPER_TIMEOUT;
        loop {
            let asked = self.ask(move |magate, store, _| {
                let finality = magate.finality(barrier);
                let custody = (finality == Finality::Pending).then(|| magate.custody(store, job));
                (finality, custody.flatten().as_ref().and_then(keeper_troubles))
            });
            match asked.await? {
                (Finality::Pending, Some(troubles)) if Instant::now() >= deadline => {
                    let message = format!("job {job} waits for its keepers: {troubles}");
                    return Err(ApiError::unavailable(message)
                        .hint("all that was asked of it takes effect when one is back in order"));
                }
                (Finality::Pending, _) => drop(timeout(POLL_INTERVAL, changes.next()).await),
                (finality, _) => return Ok(finality == Finality::Final),
            }
        }
    }
}
