//! The event stream: how the caller's jobs and the known sites change, as server-sent events.
//!
//! An event carries the whole state of its job or site, and not a difference. So changes can be
//! merged, and a listener who resumes is sent no more than one event for each job.

use std::fmt::Write;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::extract::Query;
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use axum::response::IntoResponse;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smartgrid_proto::SiteId;
use smartgrid_transport::random_hex;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::http::{Caller, NodeState, QueryArg, piped_body};
use crate::jobs::view::job_view;
use crate::scheduler::journal::JournalPosition;
use crate::{Node, Result, Stopping};

/// The least time between two events about one job, and about one site.
const JOB_INTERVAL: Duration = Duration::from_millis(250);
const SITE_INTERVAL: Duration = Duration::from_secs(1);
/// The longest silence.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// How many jobs are looked up at once.
const PAGE: usize = 256;

/// Begins each event's id, so that an id from before a restart is recognised.
static BOOT_ID: LazyLock<String> = LazyLock::new(random_hex::<6>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EventOptions {
    /// The id of the last event that was received. The header `Last-Event-ID` wins over it.
    after: Option<String>,
}

pub(crate) async fn events(
    node: NodeState,
    caller: Caller,
    headers: HeaderMap,
    options: QueryArg<EventOptions>,
) -> Result<impl IntoResponse> {
    let Query(EventOptions { after }) = options?;
    let after = headers.get("last-event-id").and_then(|it| it.to_str().ok()).or(after.as_deref());
    let (position, (pieces, body)) = (node.scheduler.journal().end(Instant::now()), piped_body());
    let mut stream =
        EventStream { node: node.0, caller, position, sites: Vec::new(), unsent: String::new() };
    match after.filter(|id| !id.is_empty()).map(position_of) {
        Some(Some(position)) => stream.position = position,
        Some(None) => stream.reset("the node has restarted since that event"),
        None => {}
    }
    tokio::spawn(async move {
        tokio::select! {
            Err(problem) = stream.run(&pieces) => drop(pieces.send(Err(problem.into())).await),
            () = pieces.closed() => {}
        }
    });
    // The last asks a reverse proxy not to hold events back.
    let unbuffered = (HeaderName::from_static("x-accel-buffering"), "no");
    Ok(([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-store"), unbuffered], body))
}

fn position_of(id: &str) -> Option<JournalPosition> {
    id.strip_prefix(BOOT_ID.as_str())?.strip_prefix('-')?.parse().ok()
}

struct EventStream {
    node: Arc<Node>,
    caller: Caller,
    /// How far the listener has been told of the journal.
    position: JournalPosition,
    /// The sites as they were last sent.
    sites: Vec<(SiteId, String)>,
    unsent: String,
}

impl EventStream {
    async fn run(&mut self, pieces: &mpsc::Sender<io::Result<Bytes>>) -> Result<()> {
        let (mut next_sites, mut last_sent) = (Instant::now(), Instant::now());
        loop {
            let is_behind = self.add_jobs().await?;
            if Instant::now() >= next_sites {
                self.add_sites().await?;
                next_sites = Instant::now() + SITE_INTERVAL;
            }
            if self.unsent.is_empty() && last_sent.elapsed() >= HEARTBEAT {
                self.add("heartbeat", "{}");
            }
            if !self.unsent.is_empty() {
                let events = std::mem::take(&mut self.unsent);
                pieces.send(Ok(events.into())).await.map_err(|_| Stopping)?;
                last_sent = Instant::now();
            }
            if !is_behind {
                sleep(JOB_INTERVAL).await;
            }
        }
    }

    /// Adds a page of the jobs that have changed, and says whether there may be more.
    async fn add_jobs(&mut self) -> Result<bool> {
        let changed = self.node.scheduler.journal().after(self.position, PAGE, Instant::now());
        let Some(changed) = changed else {
            self.reset("too much has happened since that event");
            return Ok(false);
        };
        if changed.is_empty() {
            return Ok(false);
        }
        let is_behind = changed.len() == PAGE;
        let (positions, jobs): (Vec<_>, _) = changed.into_iter().unzip();
        let statuses = self.node.scheduler.statuses(jobs).await?;
        for (position, status) in positions.into_iter().zip(statuses) {
            self.position = position;
            // Other nodes' jobs that are merely kept here are not this node's to list.
            let here = self.node.id().tag();
            if let Some(job) = status.filter(|it| it.id.home == here && self.caller.sees(it, here))
            {
                self.add("job", &in_json(&job_view(&job, None, true)));
            }
        }
        Ok(is_behind)
    }

    /// Adds the sites that have changed; all of them at first, and when one comes or goes.
    async fn add_sites(&mut self) -> Result<()> {
        let views = self.node.scheduler.site_views(self.node.network.revocations()).await?;
        let sites = Vec::from_iter(views.iter().map(|site| (site.id, in_json(site))));
        let before = std::mem::take(&mut self.sites);
        if sites.iter().map(|it| it.0).eq(before.iter().map(|it| it.0)) {
            let changed = sites.iter().zip(&before).filter(|(now, before)| now != before);
            changed.for_each(|((_, site), _)| self.add("site", site));
        } else {
            self.add("sites", &in_json(&views));
        }
        self.sites = sites;
        Ok(())
    }

    /// Tells the listener to read the jobs afresh, and goes on from now.
    fn reset(&mut self, reason: &str) {
        self.position = self.node.scheduler.journal().end(Instant::now());
        self.add("reset", &in_json(&json!({ "reason": reason })));
    }

    fn add(&mut self, kind: &str, data: &str) {
        writeln!(self.unsent, "id: {}-{}\nevent: {kind}\ndata: {data}\n", *BOOT_ID, self.position)
            .expect("a string takes any text");
    }
}

fn in_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}
