//! The route that streams tasks' logs, in the order of the tasks and live if asked to.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::{BufMut, Bytes, BytesMut};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_api::LogFrame;
use smartgrid_magate::TaskReport;
use smartgrid_proto::{
    Attempt, AttemptId, Content, JobId, Outcome, Right, Size, StepName, Stream, TaskIndex,
};
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::idle::{POLL, Place, SLOWEST_POLL};
use super::view::earlier_in_words;
use super::{StepFilter, require_task};
use crate::http::error::not_at_home;
use crate::http::{NodeState, QueryArg, RequestedJob, piped_body};
use crate::running::running_at;
use crate::{Node, Result, Stopping};

/// How many tasks are looked up at once.
const PAGE: usize = 64;
/// How many of a task's earlier attempts are shown at most.
const MAX_EARLIER: usize = 1000;
const FRAME_BYTES: usize = 256 << 10;
const STREAMS: [(Stream, LogFrame); 2] =
    [(Stream::Stdout, LogFrame::Stdout), (Stream::Stderr, LogFrame::Stderr)];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LogOptions {
    /// Only this task's.
    task: Option<TaskIndex>,
    /// Begin with this task.
    from: Option<TaskIndex>,
    /// Only those of this step and its parts.
    step: Option<StepName>,
    /// Go on until the job has ended.
    #[serde(default)]
    follow: bool,
    /// Of each log of an ended task, at most this many last bytes.
    tail: Option<u64>,
    /// Also those of earlier attempts, as always for a task with a checkpoint.
    #[serde(default)]
    all_attempts: bool,
}

pub(crate) async fn logs(
    node: NodeState,
    options: QueryArg<LogOptions>,
    requested: RequestedJob,
) -> Result<impl IntoResponse> {
    let (Query(options), job) = (options?, requested.id());
    requested.require(Right::Read)?;
    if let Some(task) = options.task {
        require_task(&node, job, task).await?;
    }
    let filter = match &options.step {
        Some(step) => Some(StepFilter::step(&*node.scheduler.plan(job).await?, job, step)?),
        None => None,
    };
    let ((frames, body), tail) = (piped_body(), options.tail.unwrap_or(u64::MAX));
    let was_home = requested.is_here;
    tokio::spawn(async move {
        let mut sender = LogSender {
            node: &node,
            job,
            was_home,
            frames: &frames,
            tail,
            all_attempts: options.all_attempts,
            ended: BTreeSet::new(),
            attempt: None,
            sent: [0; 2],
        };
        tokio::select! {
            sent = sender.send_all(options, filter) => match sent {
                // The client is to see that the node has gone, and may come back.
                Err(problem) if node.scheduler.has_stopped() => drop(frames.send(Err(problem.into())).await),
                Err(problem) => drop(sender.send_json(LogFrame::Problem, &problem.0).await),
                Ok(()) => {}
            },
            () = frames.closed() => {}
        }
    });
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body))
}

struct LogSender<'a> {
    node: &'a Arc<Node>,
    job: JobId,
    /// Whether the job was at home here when the stream began.
    was_home: bool,
    frames: &'a mpsc::Sender<io::Result<Bytes>>,
    tail: u64,
    all_attempts: bool,
    /// The earlier attempts of the current task that have been sent.
    ended: BTreeSet<Attempt>,
    /// The attempt that is being read, and how much of each of its logs has been sent.
    attempt: Option<Attempt>,
    sent: [u64; 2],
}

impl LogSender<'_> {
    async fn send_all(&mut self, options: LogOptions, filter: Option<StepFilter>) -> Result<()> {
        let LogOptions { task, from, follow, .. } = options;
        let mut changes = self.node.scheduler.changes(self.job);
        let mut next = task.or(from).unwrap_or(TaskIndex(0));
        let (mut next_poll, mut is_idle, mut has_ended) = (Instant::now() + POLL, false, false);
        loop {
            let count = if task.is_some() { 1 } else { PAGE };
            let reports = self.node.scheduler.tasks(self.job, next, count).await?;
            if reports.is_empty() {
                // A flow may still grow, and may have done so between that look and this one.
                if !follow || has_ended {
                    return Ok(());
                }
                has_ended = self.node.scheduler.status(self.job).await?.has_ended();
                if !has_ended {
                    changes.next().await;
                }
            }
            for report in &reports {
                if filter.as_ref().is_some_and(|filter| !filter.matches(report)) {
                    next = report.index.next();
                    continue;
                }
                self.send_earlier(report).await?;
                if report.state.has_ended() {
                    self.send_rest(report).await?;
                } else if !follow {
                    self.send_so_far(report).await?;
                } else {
                    let place = self.place(report);
                    let news = async {
                        match place.filter(|_| is_idle) {
                            Some(place) => self.node.until_logs_grow(place).await,
                            None => sleep_until(next_poll).await,
                        }
                    };
                    tokio::select! {
                        // On a busy job, the wait for news would be begun again for ever.
                        () = changes.next() => is_idle &= Instant::now() < next_poll + SLOWEST_POLL,
                        () = news, if place.is_some() => {
                            self.send_live(report).await?;
                            (next_poll, is_idle) = (Instant::now() + POLL, self.place(report) == place);
                        }
                    }
                    break;
                }
                if task.is_some() {
                    return Ok(());
                }
                next = report.index.next();
            }
        }
    }

    /// Where a task runs, and how much of its logs has been sent.
    fn place(&self, report: &TaskReport) -> Option<Place> {
        let (attempt, site) = running_at(report)?;
        let sent = if self.attempt == Some(attempt) { self.sent } else { [0; 2] };
        Some((site, AttemptId { job: self.job, attempt }, sent))
    }

    /// Sends what an unfinished task has written. If its site has nothing, it may just have ended.
    async fn send_so_far(&mut self, report: &TaskReport) -> Result<()> {
        if self.send_live(report).await? {
            return Ok(());
        }
        let task = report.index;
        match self.node.scheduler.tasks(self.job, task, 1).await?.first() {
            Some(report) if report.state.has_ended() => self.send_rest(report).await,
            _ => {
                self.note(format!("task {task} runs, but its output cannot be read just now")).await
            }
        }
    }

    /// Sends the logs of a task's earlier attempts if those are wanted. If not, it only says why
    /// the one that is being followed has ended.
    async fn send_earlier(&mut self, report: &TaskReport) -> Result<()> {
        let current = report.placed.as_ref().map(|it| it.0);
        if report.previous.is_none() || (current.is_some() && current == self.attempt) {
            return Ok(());
        }
        let plan = self.node.scheduler.plan(self.job).await?;
        let action = plan.step(plan.id(&report.step)).action();
        let is_wanted = self.all_attempts || action.is_some_and(|it| !it.checkpoint.is_empty());
        self.ended.retain(|attempt| attempt.task == report.index);
        if !is_wanted && self.attempt.is_none_or(|it| it.task != report.index) {
            return Ok(());
        }
        for (attempt, earlier) in
            self.node.scheduler.earlier_attempts(self.job, report, MAX_EARLIER).await?
        {
            if (is_wanted || self.attempt == Some(attempt)) && self.ended.insert(attempt) {
                self.send_outcome(attempt, &earlier.outcome).await?;
                let line = format!("task {}: {}", report.index, earlier_in_words(&earlier));
                self.send(
                    if is_wanted { LogFrame::Ended } else { LogFrame::Note },
                    line.as_bytes(),
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Sends the rest of an ended task's logs.
    async fn send_rest(&mut self, report: &TaskReport) -> Result<()> {
        match report.placed.as_ref().zip(report.outcome.as_ref()) {
            Some(((attempt, ..), outcome)) => self.send_outcome(*attempt, outcome).await,
            None => Ok(()),
        }
    }

    async fn send_outcome(&mut self, attempt: Attempt, outcome: &Outcome) -> Result<()> {
        self.switch_attempt(attempt).await?;
        for (sent, (stream, kind)) in self.sent.into_iter().zip(STREAMS) {
            let skipped =
                outcome.log(stream).size().0.saturating_sub(sent).saturating_sub(self.tail);
            if skipped > 0 {
                self.note(format!("{} of earlier output left out", Size(skipped).rounded()))
                    .await?;
            }
            let sent = sent + skipped;
            match outcome.log(stream) {
                Content::Inline(bytes) => {
                    self.send(kind, bytes.get(sent as usize..).unwrap_or_default()).await?
                }
                Content::Stored(blob) => {
                    let file = self.node.open_file(self.job, *blob, sent).await?;
                    let mut file = tokio::fs::File::from_std(file);
                    let mut buffer = Vec::with_capacity(FRAME_BYTES);
                    while file.read_buf(&mut buffer).await? > 0 {
                        self.send(kind, &buffer).await?;
                        buffer.clear();
                    }
                }
            }
        }
        Ok(())
    }

    /// Sends what a task has written since the last time, and says whether its site answered.
    async fn send_live(&mut self, report: &TaskReport) -> Result<bool> {
        let Some((site, id, _)) = self.place(report) else { return Ok(true) };
        self.switch_attempt(id.attempt).await?;
        for (index, (stream, kind)) in STREAMS.into_iter().enumerate() {
            loop {
                let Some(bytes) = self.node.peek((site, id), stream, self.sent[index]).await else {
                    return self.still_home().await.map(|()| false);
                };
                self.sent[index] += bytes.len() as u64;
                self.send(kind, &bytes).await?;
                if bytes.len() < FRAME_BYTES {
                    break;
                }
            }
        }
        Ok(true)
    }

    /// Sites show a running task's output to its job's home alone, so the client must follow that.
    async fn still_home(&self) -> Result<()> {
        let has_moved = self.was_home && !self.node.scheduler.is_home_of(self.job).await?;
        if has_moved { Err(not_at_home(self.job)) } else { Ok(()) }
    }

    async fn switch_attempt(&mut self, attempt: Attempt) -> Result<()> {
        if self.attempt.replace(attempt) != Some(attempt) {
            self.sent = [0; 2];
            self.send_json(LogFrame::Attempt, &attempt).await?;
        }
        Ok(())
    }

    async fn send_json(&self, kind: LogFrame, value: &impl Serialize) -> Result<()> {
        self.send(kind, &serde_json::to_vec(value).expect("it is plain data")).await
    }

    async fn note(&self, text: String) -> Result<()> {
        self.send(LogFrame::Note, text.as_bytes()).await
    }

    async fn send(&self, kind: LogFrame, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(FRAME_BYTES) {
            let mut frame = BytesMut::with_capacity(5 + piece.len());
            frame.put_u8(kind as u8);
            frame.put_u32(piece.len() as u32);
            frame.put_slice(piece);
            self.frames.send(Ok(frame.freeze())).await.map_err(|_| Stopping)?;
        }
        Ok(())
    }
}
