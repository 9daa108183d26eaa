//! The work that takes a while, and so runs beside the event loop.

use std::io;
use std::time::SystemTime;

use smartgrid_backends::Local;
use smartgrid_datastore::FileStore;
use smartgrid_interface::{Api, Handle};
use smartgrid_magate::{Event, PullFailure, Transfer};
use smartgrid_network::{JoinCall, Network, PullError, PullRequest};
use smartgrid_proto::wire::v1::{Pull, Source};
use smartgrid_proto::{Blob, SiteId};
use tracing::{debug, error};

/// The parts of a node outside its event loop.
#[derive(Clone)]
pub(super) struct Services {
    pub(super) api: Api,
    pub(super) handle: Handle,
    pub(super) network: Network,
    pub(super) files: FileStore,
    pub(super) runner: Option<Local>,
}

impl Services {
    /// Fetches files for the MaGate, and tells it how that went.
    pub(super) async fn pull(self, from: SiteId, transfer: Transfer, blobs: Vec<Blob>) {
        let result =
            self.network.pull(&self.files, from, transfer.job(), blobs).await.map_err(|error| {
                match error {
                    PullError::Unavailable => PullFailure::Unavailable,
                    other => PullFailure::Interrupted(other.to_string()),
                }
            });
        self.handle
            .ask(move |magate, store, now| {
                magate.handle(store, now, Event::Pulled(transfer, result))
            })
            .await
            .ok();
    }

    /// Answers a member's request for a file or a log, if the MaGate allows it.
    pub(super) async fn serve_pull(self, request: PullRequest) {
        let peer = request.from.tag();
        if let Err(cause) = self.answer_pull(request).await {
            debug!(%peer, %cause, "a transfer broke off");
        }
    }

    async fn answer_pull(&self, request: PullRequest) -> io::Result<()> {
        let (from, Pull { source, offset }) = (request.from, request.pull);
        let Ok(allowed) = self.handle.ask(move |magate, _, _| magate.may_pull(from, source)).await
        else {
            return Ok(());
        };
        match (source, &self.runner) {
            (Source::File { job, blob }, _) if allowed && self.files.contains(job.home, blob) => {
                let file = tokio::fs::File::from_std(self.files.read(job.home, blob, offset)?);
                request.grant(blob.size.0.saturating_sub(offset), file).await
            }
            (Source::Log { attempt, stream }, Some(runner)) if allowed => {
                match runner.peek(attempt, stream, offset).await {
                    Some(bytes) => request.grant(bytes.len() as u64, &bytes[..]).await,
                    None => request.refuse().await,
                }
            }
            _ => request.refuse().await,
        }
    }

    /// Answers a stranger who presents an invite.
    pub(super) async fn serve_join(self, call: JoinCall) {
        let (site, request, at) = (call.site, call.request.clone(), SystemTime::now().into());
        match self.handle.ask(move |magate, store, _| magate.admit(store, site, request, at)).await
        {
            Ok(Ok(answer)) => drop(call.answer(answer).await),
            Ok(Err(cause)) => {
                error!(peer = %site.tag(), %cause, "a request to join cannot be answered")
            }
            Err(_stopping) => {}
        }
    }
}
