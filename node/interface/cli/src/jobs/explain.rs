//! `explain`: why a job's tasks wait, or why they failed.

use std::cmp::Reverse;

use smartgrid_api::{ChoiceNote, ExplanationView, FailureNote};
use smartgrid_proto::TaskState;

use super::custody;
use super::show::{counts_in_words, name_in_flow, values_of};
use crate::sites::learned_columns;
use crate::{Client, JobRef, Result, TextTable, print, print_json};

pub(crate) async fn explain(client: &Client, job: JobRef, json: bool) -> Result<()> {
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
        let mut table = TextTable::<3>::default();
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
        TextTable::new(["SITE", rank, score, adequacy, "FITNESS", "SUCCESS", "SPEED", note]);
    for site in sites.iter().take(SHOWN) {
        let [fitness, success, speed] = learned_columns(site.learned);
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
    let mut lines = vec![format!("job {} {}: {}", job.id, job.state, counts_in_words(job.tasks))];
    let mut causes = Vec::from_iter(failures);
    causes.sort_by_key(|cause| (cause.task.state == TaskState::Skipped, Reverse(cause.count)));
    causes.truncate(SHOWN);
    for FailureNote { task, count, .. } in &causes {
        let about = [name_in_flow(task), values_of(task)].into_iter().filter(|it| !it.is_empty());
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
