//! The commands that only look: `sites`, `jobs`, `status`, `tasks` and `explain`.

use std::io;
use std::time::Duration;

use smartgrid_proto::{Size, Span, TaskIndex};

use super::output::{or_dash, write_bytes};
use super::{Client, Failure, JobRef, Table, print, print_json};
use crate::api::{
    ExplanationView, FailureNote, JobView, MAX_PAGE, SiteState, TaskCounts, TaskView,
};

pub(super) async fn sites(client: &Client, json: bool) -> Result<(), Failure> {
    let sites = client.sites().await?;
    if json {
        return print_json(&sites);
    }
    let here = client.node().await?.id;
    let mut table =
        Table::new(["SITE", "ID", "STATE", "CORES", "FREE", "MEMORY", "GPUS", "LABELS"]);
    for site in sites {
        let state = match site.state {
            SiteState::Up if site.id == here => "up (here)",
            SiteState::Up => "up",
            SiteState::Down => "down",
        };
        let labels: Vec<String> =
            site.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let memory = Size(site.memory_bytes).rounded();
        table.row([
            &site.name,
            &site.id.tag(),
            &state,
            &site.cores,
            &site.free_cores,
            &memory,
            &site.gpus,
            &labels.join(" "),
        ]);
    }
    print(table)
}

pub(super) async fn jobs(client: &Client, limit: Option<usize>, json: bool) -> Result<(), Failure> {
    let jobs = client.jobs(limit.unwrap_or(usize::MAX)).await?;
    if json { print_json(&jobs) } else { print(job_table(&jobs)) }
}

pub(super) async fn status(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
    let status = client.status(job).await?;
    if json { print_json(&status) } else { print(job_table(&[status])) }
}

fn job_table(jobs: &[JobView]) -> Table<5> {
    let mut table = Table::new(["JOB", "STATE", "TASKS", "SUBMITTED", "NAME"]);
    for job in jobs {
        table.row([
            &job.id,
            &job.state,
            &counts(job.tasks),
            &job.submitted,
            &or_dash(job.name.as_ref()),
        ]);
    }
    table
}

pub(super) fn counts(tasks: TaskCounts) -> String {
    let TaskCounts { waiting, running, succeeded, failed, cancelled, lost, total: _ } = tasks;
    let states = [
        (waiting, "waiting"),
        (running, "running"),
        (succeeded, "succeeded"),
        (failed, "failed"),
        (cancelled, "cancelled"),
        (lost, "lost"),
    ];
    let present = states.into_iter().filter(|&(count, _)| count > 0);
    present.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

/// Prints page by page, since a job may have millions of tasks.
pub(super) async fn tasks(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
    let (job, mut from) = (client.status(job).await?.id, TaskIndex(0));
    let mut is_first = true;
    loop {
        let page = client.tasks(job, from).await?;
        if json {
            let list = serde_json::to_string(&page).expect("it is plain data");
            let opening = if is_first {
                "["
            } else if page.is_empty() {
                ""
            } else {
                ","
            };
            let closing = if page.len() < MAX_PAGE { "]\n" } else { "" };
            write_bytes(
                io::stdout(),
                [opening, &list[1..list.len() - 1], closing].concat().as_bytes(),
            )?;
        } else {
            let table = task_table(&page).to_string();
            table
                .split_once('\n')
                .map_or(Ok(()), |(_, rows)| print(if is_first { &table } else { rows }))?;
        }
        match page.last().filter(|_| page.len() == MAX_PAGE) {
            Some(last) => (from, is_first) = (last.index.next(), false),
            None => return Ok(()),
        }
    }
}

fn task_table(tasks: &[TaskView]) -> Table<9> {
    let time = |seconds: Option<f64>| {
        let rounded =
            seconds.map(|seconds| if seconds >= 10.0 { seconds.round() } else { seconds });
        or_dash(
            rounded.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).map(Span::from),
        )
    };
    let mut table = Table::new([
        "TASK", "STATE", "SITE", "EXIT", "ATTEMPTS", "WALL", "CPU", "MEMORY", "REASON",
    ]);
    for task in tasks {
        let exit = task
            .signal
            .map_or_else(|| or_dash(task.exit_code), |signal| format!("signal {signal}"));
        let memory = or_dash(task.peak_memory_bytes.map(|bytes| Size(bytes).rounded()));
        let (site, reason) =
            (or_dash(task.site.as_ref()), task.reason.as_deref().unwrap_or_default());
        table.row([
            &task.index,
            &task.state,
            &site,
            &exit,
            &task.attempts,
            &time(task.wall_s),
            &time(task.cpu_s),
            &memory,
            &reason,
        ]);
    }
    table
}

pub(super) async fn explain(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
    let explanation = client.explain(job).await?;
    if json {
        return print_json(&explanation);
    }
    print(failures(&explanation))?;
    for note in &explanation.holdups {
        print(format!("task {} at {} {}", note.index, note.site, note.reason))?;
    }
    if let Some(waiting) = &explanation.waiting {
        let mut table = Table::<3>::default();
        explanation.sites.iter().for_each(|site| table.row([&"", &site.name, &site.reason]));
        print(format!("why it waits: {waiting}\n{table}"))?;
    }
    Ok(())
}

/// A line on the job, one on each of its first failures, and what might help.
pub(super) fn failures(ExplanationView { job, failures, .. }: &ExplanationView) -> String {
    let mut lines = vec![format!("job {} {}: {}", job.id, job.state, counts(job.tasks))];
    for FailureNote { task, .. } in failures {
        let reason = task.reason.clone().unwrap_or_else(|| task.state.to_string());
        lines.push(format!("task {} at {} {reason}", task.index, or_dash(task.site.as_ref())));
    }
    lines.extend(
        failures
            .iter()
            .find_map(|failure| failure.hint.as_ref())
            .map(|hint| format!("hint: {hint}")),
    );
    lines.join("\n")
}
