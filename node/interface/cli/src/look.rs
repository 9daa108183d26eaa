//! The commands that only look: `sites`, `jobs`, `status`, `tasks` and `explain`.

use std::cmp::Reverse;
use std::io;
use std::time::Duration;

use smartgrid_api::{
    ChoiceNote, ExplanationView, FailureNote, JobQuery, JobView, Learned, SiteState, TaskCounts,
    TaskView,
};
use smartgrid_proto::{Closure, Size, Span, TaskState};

use crate::output::{or_dash, to_json, write_bytes};
use crate::{Client, Failure, JobRef, Table, custody, note, print, print_json};

pub(crate) async fn sites(client: &Client, json: bool) -> Result<(), Failure> {
    let sites = client.sites().await?;
    if json {
        return print_json(&sites);
    }
    let here = client.node().await?.id;
    let mut table = Table::new([
        "SITE", "ID", "STATE", "CORES", "FREE", "MEMORY", "GPUS", "FITNESS", "SUCCESS", "SPEED",
        "LABELS",
    ]);
    for site in sites {
        let state = match site.state {
            SiteState::Up if site.id == here => "up (here)",
            SiteState::Up => "up",
            SiteState::Down => "down",
            SiteState::Revoked => "revoked",
        };
        let state = match site.closed.filter(|_| site.state == SiteState::Up) {
            Some(Closure::Drained) => format!("{state}, drained"),
            Some(Closure::DiskFull) => format!("{state}, disk full"),
            None if site.trouble.is_some() => format!("{state}, batch system silent"),
            None => state.to_owned(),
        };
        let state = if site.learned.failing { format!("{state}, failing") } else { state };
        let [fitness, success, speed] = figures(site.learned);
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
            &fitness,
            &success,
            &speed,
            &labels.join(" "),
        ]);
    }
    print(table)
}

pub(crate) async fn glue(client: &Client, json: bool) -> Result<(), Failure> {
    let glue = client.glue().await?;
    if json { print_json(&glue) } else { print(format!("{glue:#}")) }
}

pub(crate) async fn agreements(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
    let agreements = client.agreements(job).await?;
    if json {
        return print_json(&agreements);
    } else if agreements.is_empty() {
        note("no site has been granted a task of this job yet");
    }
    agreements.iter().try_for_each(|it| print(it.document.trim_end()))
}

/// Fitness, success rate and speed, once a site has been tried.
fn figures(Learned { fitness, success_rate, speed, attempts, .. }: Learned) -> [String; 3] {
    let all =
        [format!("{fitness:.2}"), format!("{:.0}%", success_rate * 100.0), format!("{speed:.2}")];
    all.map(|figure| or_dash((attempts > 0).then_some(figure)))
}

pub(crate) async fn jobs(
    client: &Client,
    query: JobQuery,
    all: bool,
    json: bool,
) -> Result<(), Failure> {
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

pub(crate) async fn status(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
    let status = client.status(job).await?;
    if json {
        return print_json(&status);
    }
    print(job_table(std::slice::from_ref(&status)))?;
    status.custody.iter().try_for_each(|it| print(format!("it {}", custody::in_words(it))))
}

pub(crate) fn job_table(jobs: &[JobView]) -> Table<6> {
    let has_users = jobs.iter().any(|job| job.user.is_some());
    let user = if has_users { "USER" } else { "" };
    let mut table = Table::new(["JOB", "STATE", "TASKS", "SUBMITTED", user, "NAME"]);
    for job in jobs {
        let user = if has_users { or_dash(job.user.as_ref()) } else { String::new() };
        table.row([
            &job.id,
            &job.state,
            &counts(job.tasks),
            &job.submitted,
            &user,
            &or_dash(job.name.as_ref()),
        ]);
    }
    table
}

pub(crate) fn counts(tasks: TaskCounts) -> String {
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
pub(crate) async fn tasks(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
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

fn task_table(tasks: &[TaskView]) -> Table<11> {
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
    let mut table = Table::new([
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
            &place(task),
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

pub(crate) async fn explain(client: &Client, job: JobRef, json: bool) -> Result<(), Failure> {
    let explanation = client.explain(job).await?;
    if json {
        return print_json(&explanation);
    }
    print(failures(&explanation))?;
    for note in &explanation.holdups {
        print(format!("task {} at {} {}", note.index, note.site, note.reason))?;
    }
    explanation
        .job
        .custody
        .iter()
        .try_for_each(|it| print(format!("it {}", custody::in_words(it))))?;
    explanation.notes.iter().try_for_each(print)?;
    for wait in &explanation.waits {
        let mut table = Table::<3>::default();
        wait.sites.iter().for_each(|site| table.row([&"", &site.name, &site.reason]));
        print(format!("why it waits: {}\n{table}", wait.reason))?;
    }
    explanation.selection.iter().filter(|it| !it.sites.is_empty()).map(choice).try_for_each(print)
}

fn choice(choice: &ChoiceNote) -> String {
    const SHOWN: usize = 20;
    let ChoiceNote { script, script_failure, steps, strategy, weights, free_slots, sites } = choice;
    let adequacy = if sites.iter().any(|it| it.adequacy.is_some()) { "ADEQUACY" } else { "" };
    let note =
        if sites.iter().take(SHOWN).any(|it| it.reservation.is_some()) { "HELD BACK" } else { "" };
    let rank = if sites.iter().any(|it| it.rank.is_some()) { "RANK" } else { "" };
    let score = if sites.iter().any(|it| it.score.is_some()) { "SCORE" } else { "" };
    let mut table =
        Table::new(["SITE", rank, score, adequacy, "FITNESS", "SUCCESS", "SPEED", note]);
    for site in sites.iter().take(SHOWN) {
        let [fitness, success, speed] = figures(site.learned);
        let reservation = site.reservation.as_deref().unwrap_or_default();
        let adequacy = site.adequacy.map(|it| it.to_string()).unwrap_or_default();
        let rank = site.rank.map(|it| it.to_string()).unwrap_or_default();
        let score = site.score.map(|it| format!("{it:.2}")).unwrap_or_default();
        table.row([&site.name, &rank, &score, &adequacy, &fitness, &success, &speed, &reservation]);
    }
    let of = match &steps[..] {
        [] => String::new(),
        [step] => format!(" for step `{step}`"),
        [step, others @ ..] => format!(" for step `{step}` and {} like it", others.len()),
    };
    let variant = if *free_slots { " among free slots" } else { "" };
    let rows = table.to_string().trim_end().replace('\n', "\n  ");
    let (first, failure) = match (script, script_failure) {
        (Some(script), None) => (format!("by {script}, then "), String::new()),
        (Some(script), Some(why)) => {
            (String::new(), format!("\n  {script} fails, and does not count: {why}"))
        }
        (None, _) => Default::default(),
    };
    format!(
        "how sites rank{of}: {first}by {strategy}{variant}, with success and speed weighted {weights}{failure}\n  {rows}"
    )
}

/// A line on the job, one on each of the first causes of its failures, and what might help.
pub(crate) fn failures(ExplanationView { job, failures, .. }: &ExplanationView) -> String {
    const SHOWN: usize = 10;
    let mut lines = vec![format!("job {} {}: {}", job.id, job.state, counts(job.tasks))];
    let mut causes = Vec::from_iter(failures);
    causes.sort_by_key(|cause| (cause.task.state == TaskState::Skipped, Reverse(cause.count)));
    causes.truncate(SHOWN);
    for FailureNote { task, count, .. } in &causes {
        let about = [place(task), values_of(task)].into_iter().filter(|it| !it.is_empty());
        let about = Some(Vec::from_iter(about).join(", ")).filter(|it| !it.is_empty());
        let about = about.map(|about| format!(" ({about})")).unwrap_or_default();
        let site = task.site.as_ref().map(|site| format!(" at {site}")).unwrap_or_default();
        let reason = task.reason.clone().unwrap_or_else(|| task.state.to_string());
        let one = format!("task {}{about}{site} {reason}", task.index);
        lines.push(if *count == 1 { one } else { format!("{count} like this: {one}") });
    }
    let all = job.tasks.failed + job.tasks.lost + job.tasks.skipped;
    let others = all.saturating_sub(causes.iter().map(|cause| cause.count).sum());
    if others > 0 {
        lines.push(format!("{others} more, which `smartgrid tasks {}` lists", job.id));
    }
    lines.extend(causes.iter().find_map(|it| it.hint.as_ref()).map(|hint| format!("hint: {hint}")));
    lines.join("\n")
}

/// Where in its flow a task stands.
fn place(task: &TaskView) -> String {
    if task.path.is_empty() { String::new() } else { task.name() }
}

fn values_of(task: &TaskView) -> String {
    const SHOWN: usize = 60;
    let all = Vec::from_iter(task.values.iter().map(|(name, value)| format!("{name}={value}")));
    let all = all.join(" ").replace('\n', " ");
    all.chars().take(SHOWN).chain(all.chars().nth(SHOWN).map(|_| '…')).collect()
}
