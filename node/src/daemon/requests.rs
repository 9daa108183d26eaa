//! The work that takes a while, and so runs beside the event loop.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use smartgrid_backends::Backend;
use smartgrid_datastore::{FileStore, Room};
use smartgrid_formats::{MAX_TABLE_BYTES, Rules, read_values};
use smartgrid_magate::{Event, PullFailure, Reading, Ticket, Transfer};
use smartgrid_network::{Cargo, JoinCall, Network, PullError, PullRequest};
use smartgrid_proto::message::{Pull, Source};
use smartgrid_proto::{HomeTag, JobId, Object, SiteId, Tree};
use smartgrid_server::{Api, Handle, LoopMetrics};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::spawn_blocking;
use tracing::{debug, error};

use crate::config::Apps;

/// The parts of a node outside its event loop.
#[derive(Clone)]
pub(super) struct Services {
    pub(super) api: Api,
    pub(super) handle: Handle,
    pub(super) loop_metrics: LoopMetrics,
    pub(super) network: Network,
    pub(super) files: FileStore,
    pub(super) room: Room,
    pub(super) runner: Option<Backend>,
    pub(super) to_purger: UnboundedSender<JobId>,
    pub(super) to_discard: UnboundedSender<(HomeTag, Tree)>,
    pub(super) apps: Arc<Apps>,
}

impl Services {
    /// Fetches files for the MaGate.
    pub(super) async fn pull(
        self,
        from: SiteId,
        transfer: Transfer,
        objects: Vec<Object>,
    ) -> Result<(), PullFailure> {
        let cargo =
            if let Transfer::Inputs(_) = transfer { Cargo::Inputs } else { Cargo::Entrusted };
        self.network.pull(&self.files, (from, transfer.job()), objects, cargo).await.map_err(
            |error| match error {
                PullError::Unavailable => PullFailure::Unavailable,
                other => PullFailure::Interrupted(other.to_string()),
            },
        )
    }

    /// Reads the values of a sweep for the MaGate.
    pub(super) async fn read(self, ticket: Ticket, readings: Vec<Reading>) {
        let files = self.files.of_job(ticket.job);
        let read = move |Reading { name, path, form, blob }: Reading| {
            let (home, mut bytes) = (ticket.job.home, Vec::new());
            let file = files.verify(home, blob).and_then(|()| files.read(home, blob, 0));
            file.and_then(|file| file.take(MAX_TABLE_BYTES as u64 + 1).read_to_end(&mut bytes))
                .map_err(|cause| format!("its home cannot read {path}: {cause}"))?;
            let listed = read_values(&bytes, &name, &form, &Rules::default());
            listed.map(|it| it.table).map_err(|it| it.with_hint(&path))
        };
        let tables = spawn_blocking(move || readings.into_iter().map(read).collect()).await;
        let event = Event::Read(ticket, tables.unwrap_or_else(|cause| Err(cause.to_string())));
        self.handle.ask(|magate, store, now| magate.handle(store, now, event)).await.ok();
    }

    /// Answers a member's request for a file or a log, if the MaGate allows it.
    pub(super) async fn serve_pull(self, request: PullRequest) {
        let peer = request.from.tag();
        if let Err(cause) = self.answer_pull(request).await {
            debug!(%peer, %cause, "a transfer broke off");
        }
    }

    async fn answer_pull(&self, request: PullRequest) -> io::Result<()> {
        let (from, Pull { source, offset, .. }) = (request.from, request.pull.clone());
        let Ok(allowed) =
            self.handle.ask(move |magate, store, _| magate.may_pull(store, from, source)).await
        else {
            return Ok(());
        };
        match (source, &self.runner) {
            (Source::File { .. }, _) => {
                self.network.serve_file(&self.files, request, allowed).await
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
