//! Everything that the server asks of the MaGate and the store, as plain async methods.
//!
//! Both live in the node's event loop. Only this module sends closures there: a route handler
//! calls a method of [`Scheduler`], which returns once its answer is on disk.

pub(crate) mod custody;
mod deletion;
mod finality;
pub(crate) mod handle;
pub(crate) mod jobs;
pub(crate) mod journal;
mod operator;
mod overlay;
mod reuse;
mod running;
pub(crate) mod sites;
pub(crate) mod statistics;
pub(crate) mod storage;
pub(crate) mod tasks;
pub(crate) mod tes;
mod watchers;

use smartgrid_datastore::Store;
use smartgrid_magate::MaGate;
use smartgrid_proto::{SiteId, Time};

use self::handle::Handle;
use self::statistics::StatisticsCache;
use crate::Result;

/// The node's MaGate and store, as the route handlers see them.
pub struct Scheduler {
    handle: Handle,
    site: SiteId,
    statistics: StatisticsCache,
}

impl Scheduler {
    /// The scheduler of this site, which runs in the event loop behind the handle.
    pub fn new(handle: Handle, site: SiteId) -> Self {
        Self { handle, site, statistics: StatisticsCache::default() }
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut MaGate, &mut Store, Time) -> T + Send + 'static,
    ) -> Result<T> {
        Ok(self.handle.ask(question).await?)
    }

    async fn try_ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut MaGate, &mut Store, Time) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.handle.ask(question).await?
    }
}
