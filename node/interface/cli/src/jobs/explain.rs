//! `explain`: why a job's tasks wait, or why they failed.

use std::cmp::Reverse;

use smartgrid_api::{ChoiceNote, ExplanationView, FailureNote, Rating, SiteNote};
use smartgrid_proto::TaskState;

use super::custody;
use super::show::{counts_in_words, name_in_flow, values_of};
use crate::output::or_blank;
use crate::sites::with_learned_columns;
use crate::submit::software;
use crate::{Client, JobRef, Result, TextTable, aligned, print, print_json};

pub(crate) async fn explain(client: &Client, job: JobRef, json: bool) -> Result<()> {
    let explanation = client.explain(job).await?;
    if json {
        return print_json(&explanation);
    }
    print(failures(&explanation))?;
    for note in &explanation.holdups {
        print(format!("task {} at {} {}", note.index, note.site, note.reason))?;
    }
    custody::print_holders(&explanation.job)?;
    explanation.notes.iter().try_for_each(print)?;
    for wait in &explanation.waits {
        let row = |site: &SiteNote| [String::new(), site.name.to_string(), site.reason.clone()];
        print(format!("why it waits: {}\n{}", wait.reason, aligned(wait.sites.iter().map(row))))?;
    }
    explanation.selection.iter().filter(|it| !it.sites.is_empty()).map(choice).try_for_each(print)
}

fn choice(choice: &ChoiceNote) -> String {
    const SHOWN: usize = 20;
    let ChoiceNote { script, script_failure, steps, strategy, weights, free_slots, sites } = choice;
    let shown = &sites[..sites.len().min(SHOWN)];
    let any = |has: fn(&Rating) -> bool| sites.iter().any(has);
    let score = |site: &Rating| or_blank(site.score.map(|it| format!("{it:.2}")));
    let table = TextTable::of(shown)
        .column("SITE", |site| &site.name)
        .column_if(any(|it| it.rank.is_some()), "RANK", |site| or_blank(site.rank))
        .column_if(any(|it| it.score.is_some()), "SCORE", score)
        .column_if(any(|it| it.adequacy.is_some()), "ADEQUACY", |site| or_blank(site.adequacy));
    let holds_back = shown.iter().any(|it| it.reservation.is_some());
    let table = with_learned_columns(table, |site| site.learned);
    let table = table.column_if(holds_back, "HELD BACK", |it| or_blank(it.reservation.as_ref()));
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
    let hint = causes.iter().find_map(|it| software::hint(it).or_else(|| it.hint.clone()));
    lines.extend(hint.map(|hint| format!("hint: {hint}")));
    lines.join("\n")
}
