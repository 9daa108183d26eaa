//! `logs`: each task's standard output and error go to ours, byte for byte.

use std::collections::BTreeSet;

use smartgrid_api::{Code, LogFrame, Problem, Receipt, TaskView};
use smartgrid_proto::{Attempt, JobId, StepName, TaskIndex};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::client::{OutageRetry, connection_broke};
use crate::output::unwritable;
use crate::{Client, Failure, JobRef, Result, note};

/// The tasks whose logs are wanted.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "their names say it")]
pub enum LogSelection {
    All,
    /// Those of a step, and of its parts.
    Step(StepName),
    Task(TaskIndex),
}

// A doc comment would become the command's help.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
#[expect(missing_docs, reason = "see above")]
pub struct LogManner {
    /// Go on printing until the job has ended
    #[arg(long, short)]
    pub follow: bool,
    /// Also print the output of earlier attempts, as always for a task with a checkpoint
    #[arg(long)]
    pub all_attempts: bool,
}

impl LogManner {
    /// Until the job has ended.
    pub const FOLLOW: Self = Self { follow: true, all_attempts: false };
}

/// Writes on another thread, so that signals are still handled while the reader pauses.
pub(crate) async fn print_logs(
    client: &Client,
    job: JobRef,
    task: Option<String>,
    step: Option<StepName>,
    manner: LogManner,
) -> Result<()> {
    let status = client.status(job).await?;
    let (job, is_whole) =
        (status.id, task.is_none() && step.is_none() && (manner.follow || status.ended));
    let selection = match task {
        Some(task) => LogSelection::Task(find_task(client, job, &task).await?),
        None => step.map_or(LogSelection::All, LogSelection::Step),
    };
    copy_logs(client, job, selection, manner, [&mut io::stdout(), &mut io::stderr()]).await?;
    if is_whole {
        client.confirm_fetch(job, Receipt { outputs: false, logs: true }).await;
    }
    Ok(())
}

/// The task that a user names: by its index, by its name, or by the end of its name.
pub(crate) async fn find_task(client: &Client, job: JobId, given: &str) -> Result<TaskIndex> {
    let query = serde_urlencoded::to_string([("name", given), ("limit", "100")]);
    let route = format!("/tasks?{}", query.map_err(Failure::bad_input)?);
    let named: Vec<TaskView> = client.get_job(JobRef::Id(job), &route).await?;
    let first_names = |tasks: &[&TaskView]| {
        Vec::from_iter(tasks.iter().take(3).map(|task| task.name())).join(", ")
    };
    if let Ok(index) = given.parse().map(TaskIndex) {
        let others = Vec::from_iter(named.iter().filter(|task| task.index != index));
        let Some(other) = others.first() else { return Ok(index) };
        let write = format!("for that, write --task {}", other.name());
        let (tasks, others) = (client.tasks(job, index).await?, first_names(&others));
        let Some(task) = tasks.first().filter(|it| it.index == index) else {
            return Err(Failure::bad_input(format!(
                "job {job} has no task with the index {index}"
            ))
            .hint(format!("it has {others}; {write}")));
        };
        note(format!("task {index} is {}, and not {others}; {write}", task.name()));
        return Ok(index);
    }
    match (named.iter().find(|task| task.name() == given), &named[..]) {
        (Some(task), _) | (None, [task]) => Ok(task.index),
        (None, []) => Err(Failure::bad_input(format!("job {job} has no task {given}"))
            .hint("`smartgrid tasks` lists them, and --step takes all of one step's")),
        (None, several) => Err(Failure::bad_input(format!(
            "several tasks have a name that ends in {given}, such as {}",
            first_names(&Vec::from_iter(several))
        ))),
    }
}

/// Copies the standard output and error of some of a job's tasks to two writers. When
/// following, it takes up again where a restart of the node broke it off.
pub async fn copy_logs(
    client: &Client,
    job: JobId,
    selection: LogSelection,
    LogManner { follow, all_attempts }: LogManner,
    to: [&mut (dyn AsyncWrite + Unpin); 2],
) -> Result<()> {
    let mut copy = LogCopier {
        to,
        attempt: None,
        ended: BTreeSet::new(),
        is_repeat: false,
        written: [0; 2],
        seen: [0; 2],
    };
    let mut retry = OutageRetry::default();
    loop {
        let from = copy.attempt.map(|it| format!("&from={}", it.task)).unwrap_or_default();
        let which = match &selection {
            LogSelection::All => from,
            LogSelection::Step(step) => format!("&step={step}{from}"),
            LogSelection::Task(task) => format!("&task={task}"),
        };
        let copied = async {
            let frames = client
                .stream(
                    JobRef::Id(job),
                    &format!("/logs?follow={follow}&all_attempts={all_attempts}{which}"),
                )
                .await?;
            retry = OutageRetry::default();
            copy.run(frames).await
        };
        let failure = match copied.await {
            Ok(None) => return Ok(()),
            // The node has waited long enough for the job's keepers. The job itself goes on.
            Ok(Some(Problem { code: Code::Unavailable, message, .. })) => {
                return Err(Failure::unanswered(message));
            }
            Ok(Some(problem)) => problem.into(),
            Err(failure) => failure,
        };
        if !follow {
            return Err(failure);
        }
        retry.pause_or_fail(failure).await?;
    }
}

struct LogCopier<'a> {
    to: [&'a mut (dyn AsyncWrite + Unpin); 2],
    attempt: Option<Attempt>,
    /// The earlier attempts of its task that have been copied, and whether one of them is coming again.
    ended: BTreeSet<Attempt>,
    is_repeat: bool,
    /// How much of each of that attempt's logs has been written, and how much this stream brought.
    written: [usize; 2],
    seen: [usize; 2],
}

impl LogCopier<'_> {
    /// Returns the problem with which the node has ended the stream, if any.
    async fn run(&mut self, mut frames: impl AsyncRead + Unpin) -> Result<Option<Problem>> {
        let (mut kind, mut bytes) = ([0], Vec::new());
        while frames.read(&mut kind).await.map_err(connection_broke)? > 0 {
            let length = frames.read_u32().await.map_err(connection_broke)?;
            bytes.clear();
            let mut frame = (&mut frames).take(length.into());
            frame.read_to_end(&mut bytes).await.map_err(connection_broke)?;
            match LogFrame::from_byte(kind[0]) {
                Some(LogFrame::Stdout | LogFrame::Stderr | LogFrame::Ended) if self.is_repeat => {}
                Some(LogFrame::Ended) => {
                    note(String::from_utf8_lossy(&bytes));
                    self.ended.extend(self.attempt);
                    self.written = [0; 2];
                }
                Some(LogFrame::Stdout) => self.write(0, &bytes).await?,
                Some(LogFrame::Stderr) => self.write(1, &bytes).await?,
                Some(LogFrame::Note) => note(String::from_utf8_lossy(&bytes)),
                Some(LogFrame::Attempt) => {
                    self.switch_attempt(serde_json::from_slice(&bytes).map_err(connection_broke)?)
                }
                Some(LogFrame::Problem) => {
                    return serde_json::from_slice(&bytes).map(Some).map_err(connection_broke);
                }
                // A newer node may send kinds that this command does not know.
                None => {}
            }
        }
        Ok(None)
    }

    fn switch_attempt(&mut self, attempt: Attempt) {
        self.ended.retain(|it| it.task == attempt.task);
        self.is_repeat = self.ended.contains(&attempt);
        if self.is_repeat {
            return;
        }
        self.seen = [0; 2];
        let earlier = self.attempt.replace(attempt).filter(|&earlier| earlier != attempt);
        if let Some(earlier) = earlier
            && std::mem::take(&mut self.written) != [0; 2]
            && earlier.task == attempt.task
        {
            note(format!("task {} has started over; its output begins again", attempt.task));
        }
    }

    async fn write(&mut self, log: usize, bytes: &[u8]) -> Result<()> {
        let repeated = self.written[log].saturating_sub(self.seen[log]);
        let new = bytes.get(repeated..).unwrap_or_default();
        self.seen[log] += bytes.len();
        self.written[log] += new.len();
        self.to[log].write_all(new).await.map_err(unwritable)?;
        self.to[log].flush().await.map_err(unwritable)
    }
}
