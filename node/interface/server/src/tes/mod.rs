//! GA4GH's Task Execution Service, 1.1.
//!
//! A task is a job, and has its id. [`lifecycle`] fetches its inputs before that job is submitted,
//! and writes its outputs once that has ended. Its record says how far this has come; all else
//! is read from the job.

mod deliver;
mod fetch;
mod lifecycle;
pub(crate) mod list;
mod logs;
pub(crate) mod record;
pub(crate) mod routes;
pub(crate) mod state;
mod storage;
pub(crate) mod view;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::{Router, middleware};
use smartgrid_formats::tes::Task;
use tokio::sync::Semaphore;

use crate::Node;
use crate::http::access;
use crate::routes::Access;

pub(crate) use self::lifecycle::advance_all;
pub use self::storage::{Prefix, Storage};

/// Where its routes are. They are under `/v1` too.
pub(crate) const PREFIX: &str = "/ga4gh/tes/v1";

/// How many tasks' inputs are fetched at once, and how many tasks' outputs written.
const PARALLEL_TRANSFERS: usize = 8;

/// A node's TES service.
pub struct Tes {
    storage: Storage,
    keep: Duration,
    fetches: Semaphore,
    deliveries: Semaphore,
}

impl Tes {
    /// `keep` is for how long a task is kept that ended before it had a job.
    pub fn new(storage: Storage, keep: Duration) -> Self {
        let (fetches, deliveries) =
            (Semaphore::new(PARALLEL_TRANSFERS), Semaphore::new(PARALLEL_TRANSFERS));
        Self { storage, keep, fetches, deliveries }
    }
}

pub(super) fn routes(node: &Arc<Node>) -> Router<Arc<Node>> {
    let routes = Access::Tes
        .router()
        .route_layer(middleware::from_fn_with_state(Arc::clone(node), access::require_token))
        .route_layer(middleware::map_request(routes::password_as_token))
        .layer(DefaultBodyLimit::max(Task::MAX_BYTES));
    Router::new().nest(PREFIX, routes.clone()).nest("/v1", routes)
}
