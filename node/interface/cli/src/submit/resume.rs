//! `--resume`: saying beforehand what is reused, what runs, and why.

use smartgrid_api::{ForecastView, StepForecastView};
use smartgrid_proto::JobId;

use super::prepare::PreparedJob;
use super::stdin::StdinSource;
use crate::output::or_blank;
use crate::{Client, Result, aligned, print, print_json, warn};

/// The job to resume. A wrong name shows before anything is uploaded.
pub(super) async fn find(client: &Client, prepared: &PreparedJob) -> Result<Option<JobId>> {
    let Some(earlier) = prepared.resume else { return Ok(None) };
    Ok(Some(client.status(earlier).await?.id))
}

/// `check --resume`.
pub(crate) async fn check(client: &Client, prepared: PreparedJob, json: bool) -> Result<()> {
    let earlier = find(client, &prepared).await?;
    let (job, _) = super::upload(client, prepared, StdinSource::Job).await?;
    let forecast = client.forecast(&super::request(job, earlier)).await?;
    if json {
        return print_json(&forecast);
    }
    forecast.warnings.iter().for_each(warn);
    print(in_words(&forecast))
}

pub(super) fn in_words(ForecastView { resumes, all_reused, steps, .. }: &ForecastView) -> String {
    let sum = |count: fn(&StepForecastView) -> u64| steps.iter().map(count).sum::<u64>();
    let total = counts(sum(|it| it.reused), sum(|it| it.runs), sum(|it| it.undecided));
    if *all_reused {
        return format!("from job {resumes}: {total}, and nothing to run");
    }
    let row = |step: &StepForecastView| {
        let more = if step.runs > step.examples.len() as u64 { ", …" } else { "" };
        let which =
            (!step.examples.is_empty()).then(|| format!("({}{more})", step.examples.join(", ")));
        let waits = (step.undecided > 0 && step.reasons.is_empty())
            .then(|| "reused if it receives the same as before".to_owned());
        let why = Vec::from_iter(step.reasons.iter().cloned().chain(waits)).join("; ");
        let counts = step.step.as_ref().map(|_| counts(step.reused, step.runs, step.undecided));
        [String::new(), or_blank(step.step.as_ref()), or_blank(counts), or_blank(which), why]
    };
    format!("from job {resumes}: {total}\n{}", aligned(steps.iter().map(row))).trim_end().into()
}

fn counts(reused: u64, runs: u64, undecided: u64) -> String {
    let all = [(reused, "reused"), (runs, "to run"), (undecided, "to wait for those")];
    let words =
        all.into_iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}"));
    Vec::from_iter(words).join(", ")
}
