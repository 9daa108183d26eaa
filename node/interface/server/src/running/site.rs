//! Showing a running task to its job's home.

use std::fs::File;
use std::io;

use futures::future::join_all;
use smartgrid_api::MAX_PAGE;
use smartgrid_backends::Visitor;
use smartgrid_network::InspectCall;
use smartgrid_proto::message::{Inspect, Inspection, LiveUsage, Visit};
use smartgrid_proto::{Attempt, AttemptId, SiteId};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};
use tracing::{debug, info};

use crate::{Api, Node};

const MAX_OPEN: usize = 256;
static OPEN: Semaphore = Semaphore::const_new(MAX_OPEN);
const NOT_RUNNING: &str = "it is not running there now";

/// What a home has been granted.
pub(super) enum Opened {
    Usage(Vec<(Attempt, LiveUsage)>),
    Files(File, SemaphorePermit<'static>),
    Visit(Box<Visitor>, SemaphorePermit<'static>),
}

impl Api {
    /// Answers a member that wants to look into a task.
    pub async fn serve_inspection(self, call: InspectCall) {
        let opened = self.node.open(call.from, call.request.clone()).await;
        let answer = opened.as_ref().map(Opened::usage).map_err(String::clone);
        if let (Ok(stream), Ok(opened)) = (call.answer(&answer).await, opened) {
            opened.serve(stream).await;
        }
    }
}

impl Node {
    pub(super) async fn open(
        &self,
        home: SiteId,
        Inspect { job, inspection }: Inspect,
    ) -> Result<Opened, String> {
        let access = self.scheduler.inspection_access(home, job).await.ok().flatten();
        let (access, runner) = access.zip(self.runner.as_ref()).ok_or(NOT_RUNNING)?;
        let id = |attempt| AttemptId { job, attempt };
        let permit = || {
            OPEN.try_acquire()
                .map_err(|_| format!("its site has {MAX_OPEN} such connections already"))
        };
        match inspection {
            Inspection::Usage(attempts) => {
                let usage = async |attempt| Some((attempt, runner.usage(id(attempt)).await?));
                let all = join_all(attempts.into_iter().take(MAX_PAGE).map(usage)).await;
                Ok(Opened::Usage(all.into_iter().flatten().collect()))
            }
            Inspection::Files(attempt, paths) => {
                let permit = permit()?;
                Ok(Opened::Files(
                    runner.snapshot(id(attempt), paths).await.ok_or(NOT_RUNNING)?,
                    permit,
                ))
            }
            Inspection::Visit(_, Visit::Exec(_)) if !access.exec => {
                Err("its site has turned `exec` off".into())
            }
            Inspection::Visit(_, Visit::Port(_)) if !access.forward => {
                Err("its site has turned `forward` off".into())
            }
            Inspection::Visit(attempt, visit) => {
                let (permit, is_exec) = (permit()?, matches!(visit, Visit::Exec(_)));
                let visitor = runner.visit(id(attempt), visit).await?;
                if is_exec {
                    info!(attempt = %id(attempt), home = %home.tag(), "a task's owner runs a command in it");
                }
                Ok(Opened::Visit(visitor.into(), permit))
            }
        }
    }
}

impl Opened {
    pub(super) fn usage(&self) -> Vec<(Attempt, LiveUsage)> {
        if let Self::Usage(usage) = self { usage.clone() } else { Vec::new() }
    }

    /// Sends what follows the answer.
    pub(super) async fn serve(self, mut home: impl AsyncRead + AsyncWrite + Unpin) {
        let served: io::Result<()> = async {
            match self {
                Self::Usage(_) => {}
                Self::Files(archive, _permit) => {
                    _ = tokio::io::copy(&mut tokio::fs::File::from_std(archive), &mut home).await?
                }
                Self::Visit(visitor, _permit) => visitor.relay(&mut home).await?,
            }
            home.shutdown().await
        }
        .await;
        served.inspect_err(|cause| debug!(%cause, "a look into a task broke off")).ok();
    }
}
