//! The routes of replicated jobs: listing the copies here, and passing jobs on.

use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use smartgrid_api::{HandoverRequest, HandoverState, HandoverView, JobView, MAX_WAIT};
use smartgrid_proto::JobId;
use tokio::time::{Instant, sleep};

use crate::Result;
use crate::http::{JsonArg, NodeState, QueryArg, page_size};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeptOptions {
    /// Only jobs whose id sorts after this one's.
    after: Option<JobId>,
    /// The most jobs in the answer, up to 1,000.
    limit: Option<usize>,
}

pub(crate) async fn kept(
    node: NodeState,
    options: QueryArg<KeptOptions>,
) -> Result<Json<Vec<JobView>>> {
    let Query(KeptOptions { after, limit }) = options?;
    node.scheduler.kept_jobs(after, page_size(limit)).await.map(Json)
}

/// Answers once no job is still passing, or after as long as any request waits.
pub(crate) async fn hand_over(
    node: NodeState,
    request: JsonArg<HandoverRequest>,
) -> Result<Json<Vec<HandoverView>>> {
    let (Json(HandoverRequest { jobs }), deadline) =
        (request?, Instant::now() + MAX_WAIT.duration());
    let jobs = match jobs {
        Some(jobs) => jobs,
        None => node.scheduler.jobs_at_home().await?,
    };
    let mut views = Vec::new();
    // A few at a time, as each may have many rows to copy.
    for some in jobs.chunks(16).map(<[_]>::to_vec) {
        views.extend(node.scheduler.begin_handovers(some).await?);
    }
    while views.iter().any(|it| it.state == HandoverState::Passing) && Instant::now() < deadline {
        sleep(Duration::from_millis(25)).await;
        views = node.scheduler.update_handovers(views).await?;
    }
    Ok(Json(views))
}
