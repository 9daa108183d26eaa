//! Deleting jobs, now or once they have been fetched.

use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_magate::{MaGate, Residence, Status};
use smartgrid_proto::{JobId, SiteId};
use tokio::time::{Instant, sleep};

use super::Scheduler;
use super::finality::KEEPER_TIMEOUT;
use crate::http::error::not_at_home;
use crate::{ApiError, Result};

/// How long the sites that are up are given to confirm, and how often that is looked at.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(5);
const LOOK: Duration = Duration::from_millis(20);

impl Scheduler {
    /// Deletes an ended job of this home. Returns the names of the sites that have not confirmed.
    pub(crate) async fn delete(&self, job: JobId) -> Result<Vec<String>> {
        let deleted = self.try_ask(move |magate, store, now| match magate.residence(store, job) {
            Residence::Here => Ok(magate.delete(store, now, job)?),
            _ => Err(not_at_home(job)),
        });
        let (mut sites, began) = (deleted.await?, Instant::now());
        while self.local_copy(job).await?.status.is_some() {
            if began.elapsed() > KEEPER_TIMEOUT {
                return Err(ApiError::unavailable(format!("job {job} waits for its keepers"))
                    .hint("it is deleted when one of them is back in order"));
            }
            sleep(LOOK).await;
        }
        let deadline = Instant::now() + CONFIRM_TIMEOUT;
        loop {
            let is_any_up;
            let looked = self.ask(move |magate, store, _| {
                sites.retain(|&site, _| MaGate::is_unconfirmed(store, site, job).unwrap_or(true));
                let is_up = |site: &SiteId| {
                    *site == magate.id()
                        || store.row::<Sites>(site).is_some_and(|it| it.liveness == Liveness::Up)
                };
                (sites.keys().any(is_up), sites)
            });
            (is_any_up, sites) = looked.await?;
            if !is_any_up || Instant::now() > deadline {
                return Ok(sites.into_values().collect());
            }
            sleep(LOOK).await;
        }
    }

    /// Notes that all of a job's results have been fetched, if it has ended.
    pub(crate) async fn note_fetch(&self, job: JobId) -> Result<()> {
        Ok(self.ask(move |magate, store, now| magate.note_fetch(store, now, job)).await??)
    }

    /// For how long of this node's running a job is still kept, unless that has no end yet.
    pub(crate) async fn time_left(&self, job: Status) -> Result<Option<Duration>> {
        self.ask(move |magate, _, now| magate.time_left(now, &job)).await
    }
}
