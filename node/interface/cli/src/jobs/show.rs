//! `jobs`, `status`, `tasks` and `agreements`.

use std::time::Duration;

use smartgrid_api::{AgreementView, JobQuery, JobView, SiteState, TaskCounts, TaskView};
use smartgrid_proto::{Size, Span, TaskState};

use super::custody;
use crate::output::{JsonList, key_values, or_blank, or_dash};
use crate::{Client, JobRef, Result, TextTable, note, print, print_json, warn};

pub(crate) async fn agreements(client: &Client, job: JobRef, json: bool) -> Result<()> {
    let agreements: Vec<AgreementView> = client.get_job(job, "/agreements").await?;
    if json {
        return print_json(&agreements);
    } else if agreements.is_empty() {
        note("no site has been granted a task of this job yet");
    }
    agreements.iter().try_for_each(|it| print(it.document.trim_end()))
}

pub(crate) async fn jobs(
    client: &Client,
    query: JobQuery,
    (all, of_group): (bool, bool),
    json: bool,
) -> Result<()> {
    const NEWEST: usize = 1000;
    let is_capped = !all && query.limit.is_none();
    let limit = if is_capped { Some(NEWEST + 1) } else { query.limit };
    let query = JobQuery { limit, ..query };
    let mut jobs = client.jobs(query.clone()).await?;
    let mut sites = if of_group { client.sites().await? } else { Vec::new() };
    sites.retain(|site| site.own);
    if of_group {
        let here = client.node().await?.id;
        for site in sites.iter().filter(|site| site.id != here) {
            match site.state {
                SiteState::Up => jobs
                    .extend(client.jobs(JobQuery { site: Some(site.id), ..query.clone() }).await?),
                _ => warn(format!("site {} is down, so its jobs are not listed", site.name)),
            }
        }
        jobs.sort_by(|a, b| a.submitted.cmp(&b.submitted));
        jobs.drain(..jobs.len().saturating_sub(limit.unwrap_or(usize::MAX)));
    }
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
    if let Some(earlier) = status.resumes {
        print(format!("{} result(s) reused from job {earlier}", status.reused))?;
    }
    if status.ended {
        note(status.expires.as_ref().map_or_else(
            || "it stays until its results have been fetched, and 30 days longer".into(),
            |time| format!("it will be deleted at {time}"),
        ));
    }
    custody::print_holders(&status)
}

pub(crate) fn job_table(jobs: &[JobView]) -> TextTable<'_, JobView> {
    TextTable::of(jobs)
        .column("JOB", |job| job.id)
        .column("STATE", |job| if job.held { "held".into() } else { job.state.to_string() })
        .column("TASKS", |job| counts_in_words(job.tasks))
        .column("SUBMITTED", |job| &job.submitted)
        .column_if(jobs.iter().any(|it| it.user.is_some()), "USER", |it| or_dash(it.user.as_ref()))
        .column("NAME", |job| or_dash(job.name.as_ref()))
}

pub(crate) fn counts_in_words(tasks: TaskCounts) -> String {
    let states = [
        (tasks.waiting, "waiting"),
        (tasks.running, "running"),
        (tasks.succeeded, "succeeded"),
        (tasks.failed, "failed"),
        (tasks.cancelled, "cancelled"),
        (tasks.lost, "lost"),
        (tasks.skipped, "skipped"),
    ];
    let present = states.into_iter().filter(|&(count, _)| count > 0);
    present.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

/// Prints page by page, since a job may have millions of tasks.
pub(crate) async fn tasks(
    client: &Client,
    job: JobRef,
    states: &[TaskState],
    json: bool,
) -> Result<()> {
    let states = Vec::from_iter(states.iter().map(TaskState::to_string)).join(",");
    let mut pages = client
        .task_pages(client.status(job).await?.id, format!("/tasks?usage=true&state={states}&"));
    let (mut is_first, mut list) = (true, JsonList::default());
    while let Some(page) = pages.next(|it: &TaskView| it.index).await? {
        if json {
            list.add(&page)?;
        } else {
            let table = task_table(&page).to_string();
            print(table.split_once('\n').filter(|_| !is_first).map_or(&*table, |(_, rows)| rows))?;
        }
        is_first = false;
    }
    if json { list.finish() } else { Ok(()) }
}

/// Reads the name of a state.
pub(crate) fn task_state(word: &str) -> Result<TaskState, serde::de::value::Error> {
    serde::Deserialize::deserialize(serde::de::IntoDeserializer::into_deserializer(word))
}

fn task_table(tasks: &[TaskView]) -> TextTable<'_, TaskView> {
    let is_flow = tasks.iter().any(|task| !task.path.is_empty());
    let has_values = is_flow || tasks.iter().any(|task| !task.values.is_empty());
    let signal = |task: &TaskView| task.signal.map(|signal| format!("signal {signal}"));
    TextTable::of(tasks)
        .column("TASK", |task| task.index)
        .column_if(is_flow, "STEP", name_in_flow)
        .column("STATE", |task| if task.reused { "reused".into() } else { task.state.to_string() })
        .column("SITE", |task| or_dash(task.site.as_ref()))
        .column("EXIT", |task| signal(task).unwrap_or_else(|| or_dash(task.exit_code)))
        .column("ATTEMPTS", |task| task.attempts)
        .column("WALL", |task| or_dash(task.wall_s.and_then(rounded_span)))
        .column("CPU", |task| or_dash(task.cpu_s.and_then(rounded_span)))
        .column("MEMORY", |task| {
            or_dash(task.peak_memory_bytes.or(task.memory_bytes).map(|it| Size(it).rounded()))
        })
        .column_if(tasks.iter().any(|it| it.checkpoint_s.is_some()), "CHECKPOINT", |task| {
            or_dash(task.checkpoint_s.and_then(rounded_span))
        })
        .column_if(has_values, "VALUES", values_of)
        .column("REASON", |task| {
            or_blank(
                task.reason.clone().or(task.previous.as_ref().map(|it| format!("before: {it}"))),
            )
        })
}

pub(crate) fn rounded_span(seconds: f64) -> Option<Span> {
    let seconds = if seconds >= 10.0 { seconds.round() } else { seconds };
    Duration::try_from_secs_f64(seconds).ok().map(Span::from)
}

/// Where in its flow a task stands.
pub(super) fn name_in_flow(task: &TaskView) -> String {
    if task.path.is_empty() { String::new() } else { task.name() }
}

pub(super) fn values_of(task: &TaskView) -> String {
    const SHOWN: usize = 60;
    let all = key_values(&task.values).replace('\n', " ");
    all.chars().take(SHOWN).chain(all.chars().nth(SHOWN).map(|_| '…')).collect()
}
