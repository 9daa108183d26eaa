//! A node's HTTP server: the API's routes, the TES service and the web page.
//!
//! The operator and the users come in by the Unix socket or by TCP, each with a token. Other
//! members come in over libp2p, and get only the routes of jobs that are at home here.

mod access;
mod ants;
mod census;
mod community;
mod custody;
mod downloads;
mod events;
mod explain;
mod files;
mod findings;
mod forward;
mod handle;
mod intake;
mod job_files;
mod jobs;
mod journal;
mod large_json;
mod listen;
mod listing;
mod logs;
mod meters;
mod metrics;
mod openapi;
mod operator;
mod outputs;
mod overlay;
mod page;
mod plugins;
mod problem;
mod progress;
mod revocations;
mod routes;
mod standards;
mod tasks;
mod tes;
mod tokens;
mod transfers;
mod views;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::{Extension, Router};
use smartgrid_api::{Code, Finding};
use smartgrid_backends::Backend;
use smartgrid_datastore::{FileStore, Room, SledDisk};
use smartgrid_network::Network;
use smartgrid_proto::{Blob, Credentials, JobId, Keypair, SiteId};
use tokio::task::spawn_blocking;
use tracing::error;

use self::census::Censuses;
use self::downloads::with_tickets;
use self::routes::Access;
use crate::problem::ApiError;

pub use self::findings::add_faults;
pub use self::handle::{Call, Handle, Reply, Stopping};
pub use self::listen::HttpListener;
pub use self::meters::{Direction, Meters};
pub use self::tes::{Prefix, Storage, Tes};
pub use self::tokens::Tokens;

/// The most bytes in a JSON request, unless it [describes a job](large_json).
const MAX_BODY: usize = 8 << 20;

/// The parts of a node that the API stands on.
pub struct Node {
    /// Who the node is.
    pub credentials: Credentials,
    /// Its key.
    pub key: Keypair,
    /// What it found at its start about its back end, for `doctor`.
    pub findings: Vec<Finding>,
    /// Its store, for backups.
    pub disk: Arc<SledDisk>,
    /// The room on its disk.
    pub room: Room,
    /// The operator's token.
    pub token: String,
    /// Its users' tokens.
    pub tokens: Tokens,
    /// Where it serves HTTP over TCP, if it does.
    pub url: Option<String>,
    /// Its TES service.
    pub tes: Tes,
    /// Its event loop.
    pub handle: Handle,
    /// What that counts.
    pub meters: Meters,
    /// Its connections.
    pub network: Network,
    /// Its file store.
    pub files: FileStore,
    /// Its runner, unless it has no cores.
    pub runner: Option<Backend>,
}

impl Node {
    fn id(&self) -> SiteId {
        self.credentials.certificate().site
    }

    /// Makes sure that a stored file of a job is whole before it is handed out.
    async fn verify(&self, job: JobId, blob: Blob) -> Result<(), ApiError> {
        let files = self.files.clone();
        spawn_blocking(move || files.verify(job.home, blob))
            .await
            .map_err(std::io::Error::from)?
            .map_err(|cause| {
                error!(%job, file = %blob.hash, %cause, "a stored file cannot be used");
                ApiError::new(
                    Code::Damaged,
                    format!("a file of job {job} is damaged at its home: {cause}"),
                )
                .hint("run the job again")
            })
    }
}

/// A node's HTTP API.
#[derive(Clone)]
pub struct Api {
    for_callers: Router,
    for_members: Router,
}

impl Api {
    /// Builds the routes, and takes up the TES tasks that the node has.
    pub fn new(node: Node) -> Self {
        let node = Arc::new(node);
        tokio::spawn(tes::attend_to_all(Arc::clone(&node)));
        let of_a_job = Access::Job.router().layer(Extension(Censuses::default()));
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
                .method_not_allowed_fallback(problem::no_such_method)
                .fallback(problem::no_such_route)
                .layer(DefaultBodyLimit::max(MAX_BODY))
                .with_state(Arc::clone(&node))
        };
        Self { for_callers: with_tickets(finish(for_callers)), for_members: finish(of_a_job) }
    }
}
