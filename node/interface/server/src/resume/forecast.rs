//! The route that says what a job would take over from an earlier one, and why the rest would run.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use smartgrid_api::{ForecastView, StepForecastView, SubmitRequest};
use smartgrid_formats::{MAX_TABLE_BYTES, Rules, read_values};
use smartgrid_magate::{Forecaster, Reading, StepForecast};
use smartgrid_proto::{Content, Plan, Point, StepId};
use tokio::task::spawn_blocking;

use super::earlier::Earlier;
use super::numbers;
use super::reasons::Comparison;
use crate::http::large_json::LargeJson;
use crate::http::own_api::OwnApi;
use crate::http::{Caller, NodeState};
use crate::jobs::submit::submission;
use crate::{ApiError, Node, Result};

pub(crate) async fn forecast(
    node: NodeState,
    caller: Caller,
    api: OwnApi,
    LargeJson(request, _permit): LargeJson<SubmitRequest>,
) -> Result<Json<ForecastView>> {
    let earlier = request.resume.ok_or_else(|| ApiError::invalid("name the job to `resume`"))?;
    let submission = submission(&node, &caller, request).await?;
    node.scheduler.precheck(&submission).await?;
    let earlier = Earlier::open(&node, &api, earlier, &submission, false).await?;
    spawn_blocking(move || compare(&node, earlier, Arc::new(submission.plan))).await?.map(Json)
}

fn compare(node: &Node, mut earlier: Earlier, plan: Arc<Plan>) -> Result<ForecastView> {
    let id = earlier.id();
    let (mut forecaster, mut outputs) = (Forecaster::new(id)?, BTreeSet::new());
    while let Some((name, result)) = earlier.next_result(node)? {
        outputs.extend(result.outcome.objects().map(|it| it.root()));
        forecaster.add(name, &result);
    }
    let read = |Reading { name, form, blob, .. }: &Reading, attached: Option<&[u8]>| {
        let may_read = outputs.contains(blob) && blob.size.0 <= MAX_TABLE_BYTES as u64;
        let stored = || may_read.then(|| node.read_whole(id, Content::Stored(*blob)).ok())?;
        let bytes = attached.map(<[u8]>::to_vec).or_else(stored)?;
        Some(read_values(&bytes, name, form, &Rules::default()).ok()?.table)
    };
    let resumes = numbers::resumes(node, id, &plan);
    let forecast = forecaster.run(Arc::clone(&plan), &resumes, read)?;

    let mut comparison = Comparison::new(&node.files, [id.home, node.id().tag()]);
    let view = |(step_id, tasks): (StepId, StepForecast)| {
        let (step, StepForecast { reused, new, changed, undecided }) = (plan.step(step_id), tasks);
        let before = earlier.heading.job.steps.iter().find(|it| it.name == step.name);
        let mut reasons = match before {
            _ if new.count + changed.count + undecided == 0 => Vec::new(),
            Some(before) => comparison.reasons(before, step),
            None => vec!["it is a new step".into()],
        };
        if resumes.unpinned.contains(&step_id) {
            reasons.push("its image's tag may have moved; only NAME@sha256:… is reused".into());
        }
        if reasons.is_empty() && changed.count > 0 {
            reasons.push(match resumes.numbered.contains(&step_id) {
                true => "what it receives has changed, or its number, which it may read".into(),
                false => "what it receives has changed".into(),
            });
        }
        if new.count > 0 && before.is_some() {
            reasons.push(format!("{} without an earlier result", new.count));
        }
        let is_sweep = plan.sweep(step_id).is_some();
        let examples = changed.examples.iter().chain(&new.examples).filter(|_| is_sweep);
        StepForecastView {
            step: plan.only_command().is_none().then(|| step.name.clone()),
            reused,
            runs: new.count + changed.count,
            undecided,
            examples: examples.map(describe).collect(),
            reasons,
        }
    };
    let warning =
        format!("job {id} has not ended, so its tasks that are still to succeed run twice");
    Ok(ForecastView {
        resumes: id,
        all_reused: forecast.is_all_reused,
        steps: forecast.steps.into_iter().map(view).collect(),
        warnings: (!earlier.heading.has_ended).then_some(warning).into_iter().collect(),
    })
}

fn describe(point: &Point) -> String {
    let values = Vec::from_iter(point.values.iter().map(|(name, value)| format!("{name}={value}")));
    if values.is_empty() { format!("task {}", point.number) } else { values.join(" ") }
}
