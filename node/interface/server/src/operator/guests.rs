//! The routes by which an operator sees what runs on the machine, and takes it back.

use std::time::SystemTime;

use axum::Json;
use futures::future::join_all;
use smartgrid_api::{EvictRequest, EvictView, KeptOut, RunningView};
use smartgrid_proto::{AttemptId, Timestamp};
use tokio::time::timeout;

use crate::http::{JsonArg, NodeState};
use crate::running::USAGE_TIMEOUT;
use crate::{ApiError, Node, Result};

pub(crate) async fn running(node: NodeState) -> Result<Json<Vec<RunningView>>> {
    let all = node.scheduler.running().await?.into_iter();
    Ok(Json(join_all(all.map(|(id, view)| with_usage(&node, id, view))).await))
}

async fn with_usage(node: &Node, id: AttemptId, view: RunningView) -> RunningView {
    let usage = async { timeout(USAGE_TIMEOUT, node.runner.as_ref()?.usage(id)).await.ok()? };
    let Some(usage) = usage.await else { return view };
    RunningView {
        wall_s: usage.wall.duration().as_secs_f64(),
        cpu_s: usage.cpu.map(|cpu| cpu.duration().as_secs_f64()),
        cpu_percent: usage.cpu_percent,
        memory_bytes: usage.memory.map(|size| size.0),
        disk_bytes: Some(usage.disk.0),
        ..view
    }
}

pub(crate) async fn evict(
    node: NodeState,
    request: JsonArg<EvictRequest>,
) -> Result<Json<EvictView>> {
    let Json(EvictRequest { job, time, force, undo }) = request?;
    if let Some(job) = job.filter(|job| job.home == node.id().tag()) {
        return Err(ApiError::invalid(format!("job {job} is this site's own, and no guest"))
            .hint(&format!("`smartgrid cancel {job}` stops it")));
    }
    let concerned = if undo {
        node.scheduler.undo_eviction(job).await.map(|()| Vec::new())?
    } else {
        let until = time.map(|time| Timestamp::from(SystemTime::now()) + time);
        node.scheduler.evict((job, until), force).await?
    };
    let (spared, evicted) =
        concerned.into_iter().partition(|it| it.at_most_once && !force && !it.leaving);
    let kept_out = node.scheduler.evicted().await?.into_iter();
    let kept_out =
        kept_out.map(|(job, until)| KeptOut { job, until: until.map(|it| it.to_string()) });
    Ok(Json(EvictView { evicted, spared, kept_out: kept_out.collect() }))
}
