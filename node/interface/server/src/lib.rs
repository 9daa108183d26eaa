//! A node's HTTP server: the API's routes, the TES service and the web page.
//!
//! The operator and the users come in by the Unix socket or by TCP, each with a token. Other
//! members come in over libp2p, and get only the routes of jobs that are at home here.

mod files;
mod http;
mod jobs;
mod monitoring;
mod operator;
mod page;
mod resume;
mod routes;
mod running;
mod scheduler;
mod sites;
mod tasks;
mod tes;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::{Extension, Router};
use smartgrid_api::Finding;
use smartgrid_backends::Backend;
use smartgrid_datastore::{FileStore, Room, SledDisk};
use smartgrid_network::Network;
use smartgrid_proto::{Credentials, Keypair, SiteId};

use self::files::downloads::Tickets;
use self::http::error::{self, ApiError};
use self::http::own_api::OwnApi;
use self::http::{access, forward};
use self::routes::Access;

pub use self::files::quota::UserQuota;
pub use self::http::listen::HttpListener;
pub use self::http::tokens::Tokens;
pub use self::monitoring::loop_metrics::{Direction, LoopMetrics};
pub use self::operator::findings::add_faults;
pub use self::scheduler::Scheduler;
pub use self::scheduler::handle::{Handle, LoopCall, LoopReply, Stopping};
pub use self::scheduler::storage::drop_unneeded;
pub use self::tasks::idle::IdleLogs;
pub use self::tes::{Prefix, Storage, Tes};

type Result<T, E = ApiError> = std::result::Result<T, E>;

/// The most bytes in a JSON request, unless it [describes a job](http::large_json).
const MAX_BODY: usize = 8 << 20;

/// The parts of a node that the API stands on.
#[expect(missing_docs, reason = "the other fields are described by their types")]
pub struct Node {
    pub credentials: Credentials,
    pub key: Keypair,
    /// What it found at its start about its back end, for `doctor`.
    pub findings: Vec<Finding>,
    /// Its store, for backups.
    pub disk: Arc<SledDisk>,
    pub room: Room,
    pub quota: UserQuota,
    pub idle_logs: IdleLogs,
    /// The operator's token.
    pub token: String,
    pub tokens: Tokens,
    /// Where it serves HTTP over TCP, if it does.
    pub url: Option<String>,
    pub tes: Tes,
    pub scheduler: Scheduler,
    pub loop_metrics: LoopMetrics,
    pub network: Network,
    pub files: FileStore,
    /// Its runner, unless it has no cores.
    pub runner: Option<Backend>,
}

impl Node {
    fn id(&self) -> SiteId {
        self.credentials.certificate().site
    }
}

/// A node's HTTP API.
#[derive(Clone)]
pub struct Api {
    node: Arc<Node>,
    for_callers: Router,
    for_members: Router,
}

impl Api {
    /// Builds the routes, and takes up the TES tasks that the node has.
    pub fn new(node: Node) -> Self {
        let node = Arc::new(node);
        tokio::spawn(tes::advance_all(Arc::clone(&node)));
        let of_a_job = Access::Job.router();
        let for_callers = of_a_job
            .clone()
            .route_layer(from_fn_with_state(Arc::clone(&node), forward::to_home))
            .merge(Access::Token.router())
            .merge(Access::Operator.router().route_layer(from_fn(access::require_operator)))
            .route_layer(from_fn_with_state(Arc::clone(&node), access::require_token))
            .merge(Access::Open.router())
            .merge(tes::routes(&node))
            .merge(page::routes());
        let finish = |routes: Router<Arc<Node>>| {
            routes
                .method_not_allowed_fallback(error::no_such_method)
                .fallback(error::no_such_route)
                .layer(DefaultBodyLimit::max(MAX_BODY))
                .with_state(Arc::clone(&node))
        };
        let for_callers =
            OwnApi::offer_to(finish(for_callers)).layer(Extension(Tickets::default()));
        Self {
            for_callers,
            for_members: finish(of_a_job.route(
                &format!("{}/jobs", smartgrid_api::PREFIX),
                axum::routing::get(jobs::list::list),
            )),
            node,
        }
    }
}
