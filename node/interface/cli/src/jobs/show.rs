//! `jobs`, `status`, `tasks` and `agreements`.

use std::io;
use std::time::Duration;

use smartgrid_api::{JobQuery, JobView, TaskCounts, TaskView};
use smartgrid_proto::{Size, Span};

use super::custody;
use crate::output::{or_dash, to_json, write_bytes};
use crate::{Client, JobRef, Result, TextTable, note, print, print_json};

pub(crate) async fn agreements(client: &Client, job: JobRef, json: bool) -> Result<()> {
    let agreements = client.agreements(job).await?;
    if json {
        return print_json(&agreements);
    } else if agreements.is_empty() {
        note("no site has been granted a task of this job yet");
    }
    agreements.iter().try_for_each(|it| print(it.document.trim_end()))
}

pub(crate) async fn jobs(client: &Client, query: JobQuery, all: bool, json: bool) -> Result<()> {
    const NEWEST: usize = 1000;
    let is_capped = !all && query.limit.is_none();
    let limit = if is_capped { Some(NEWEST + 1) } else { query.limit };
    let mut jobs = client.jobs(JobQuery { limit, ..query }).await?;
    if is_capped && jobs.len() > NEWEST {
        jobs.remove(0);
        note(format!("these are the newest {NEWEST} jobs; --all lists the older ones too"));
    }
    if json { print_json(&jobs) } else { print(job_table(&jobs)) }
}

pub(crate) async fn status(client: &Client, job: JobRef, json: bool) -> Result<()> {
    let status = client.status(job).await?;
    if json {
        return print_json(&status);
    }
    print(job_table(std::slice::from_ref(&status)))?;
    status.custody.iter().try_for_each(|it| print(format!("it {}", custody::in_words(it))))
}

pub(crate) fn job_table(jobs: &[JobView]) -> TextTable<6> {
    let has_users = jobs.iter().any(|job| job.user.is_some());
    let user = if has_users { "USER" } else { "" };
    let mut table = TextTable::new(["JOB", "STATE", "TASKS", "SUBMITTED", user, "NAME"]);
    for job in jobs {
        let user = if has_users { or_dash(job.user.as_ref()) } else { String::new() };
        table.row([
            &job.id,
            &job.state,
            &counts_in_words(job.tasks),
            &job.submitted,
            &user,
            &or_dash(job.name.as_ref()),
        ]);
    }
    table
}

pub(crate) fn counts_in_words(tasks: TaskCounts) -> String {
    let TaskCounts { waiting, running, succeeded, failed, cancelled, lost, skipped, total: _ } =
        tasks;
    let states = [
        (waiting, "waiting"),
        (running, "running"),
        (succeeded, "succeeded"),
        (failed, "failed"),
        (cancelled, "cancelled"),
        (lost, "lost"),
        (skipped, "skipped"),
    ];
    let present = states.into_iter().filter(|&(count, _)| count > 0);
    present.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

/// Prints page by page, since a job may have millions of tasks.
pub(crate) async fn tasks(client: &Client, job: JobRef, json: bool) -> Result<()> {
    let mut pages = client.task_pages(client.status(job).await?.id);
    let mut is_first = true;
    while let Some(page) = pages.next().await? {
        if json {
            let list = to_json(&page);
            let items = [if is_first { "[" } else { "," }, &list[1..list.len() - 1]].concat();
            write_bytes(io::stdout(), items.as_bytes())?;
        } else {
            let table = task_table(&page).to_string();
            print(table.split_once('\n').filter(|_| !is_first).map_or(&*table, |(_, rows)| rows))?;
        }
        is_first = false;
    }
    if json { print(if is_first { "[]" } else { "]" }) } else { Ok(()) }
}

fn task_table(tasks: &[TaskView]) -> TextTable<11> {
    let time = |seconds: Option<f64>| {
        let rounded =
            seconds.map(|seconds| if seconds >= 10.0 { seconds.round() } else { seconds });
        or_dash(
            rounded.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).map(Span::from),
        )
    };
    let is_flow = tasks.iter().any(|task| !task.path.is_empty());
    let has_values = is_flow || tasks.iter().any(|task| !task.values.is_empty());
    let (step, values) =
        (if is_flow { "STEP" } else { "" }, if has_values { "VALUES" } else { "" });
    let mut table = TextTable::new([
        "TASK", step, "STATE", "SITE", "EXIT", "ATTEMPTS", "WALL", "CPU", "MEMORY", values,
        "REASON",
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
            &name_in_flow(task),
            &task.state,
            &site,
            &exit,
            &task.attempts,
            &time(task.wall_s),
            &time(task.cpu_s),
            &memory,
            &values_of(task),
            &reason,
        ]);
    }
    table
}

/// Where in its flow a task stands.
pub(super) fn name_in_flow(task: &TaskView) -> String {
    if task.path.is_empty() { String::new() } else { task.name() }
}

pub(super) fn values_of(task: &TaskView) -> String {
    const SHOWN: usize = 60;
    let all = Vec::from_iter(task.values.iter().map(|(name, value)| format!("{name}={value}")));
    let all = all.join(" ").replace('\n', " ");
    all.chars().take(SHOWN).chain(all.chars().nth(SHOWN).map(|_| '…')).collect()
}
