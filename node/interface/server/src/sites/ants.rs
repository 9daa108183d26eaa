//! Releasing scripted ants, and telling what became of them.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use smartgrid_api::{
    AntFate, AntReport, MAX_WAIT, MishapView, ReleaseRequest, ReleaseView, Released,
};
use smartgrid_datastore::meet::scripted::ReleaseOutcome;
use smartgrid_proto::Stamp;
use smartgrid_proto::message::scripted::{Mishap, MishapKind, Observation, Release};
use smartgrid_script::{Species, Terms};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tracing::info;

use crate::http::{JsonArg, NodeState, PathArg};
use crate::scheduler::sites::ReleaseState;
use crate::{ApiError, Result};

/// How often a waiting request checks whether its ants are done.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub(crate) async fn release(
    node: NodeState,
    request: JsonArg<ReleaseRequest>,
) -> Result<Json<Released>> {
    let Json(ReleaseRequest { source, arguments, hops, lifetime }) = request?;
    let terms = Terms::new(hops, lifetime).map_err(ApiError::invalid)?;
    Species::compile(&source, &arguments).map_err(ApiError::invalid)?;
    let id = id(node.scheduler.release_ants(source, arguments, terms).await?);
    info!(release = id, "ants released");
    Ok(Json(Released { id }))
}

/// Answers once no ant is left, or after [`MAX_WAIT`].
pub(crate) async fn outcome(node: NodeState, wanted: PathArg) -> Result<Json<ReleaseView>> {
    let (Path(wanted), began) = (wanted?, Instant::now());
    let unknown = || {
        ApiError::not_found(format!("this node knows no release {wanted:?}"))
            .hint("it remembers its last 16, until it restarts")
    };
    let stamp = stamp(&wanted).ok_or_else(unknown)?;
    while began.elapsed() < MAX_WAIT.duration() {
        match node.scheduler.release_state(stamp).await? {
            ReleaseState::Unknown => return Err(unknown()),
            // Summing up many reports takes too long for the node's one thread.
            ReleaseState::Done(release, end) => {
                return Ok(Json(spawn_blocking(move || view(&release, &end)).await?));
            }
            ReleaseState::UnderWay => sleep(POLL_INTERVAL).await,
        }
    }
    Ok(Json(ReleaseView { id: id(stamp), ..ReleaseView::default() }))
}

fn id(Stamp { boot, sequence }: Stamp) -> String {
    format!("{boot}-{sequence}")
}

fn stamp(id: &str) -> Option<Stamp> {
    let (boot, sequence) = id.split_once('-')?;
    Some(Stamp { boot: boot.parse().ok()?, sequence: sequence.parse().ok()? })
}

fn view(release: &Release, ReleaseOutcome { results, spent }: &ReleaseOutcome) -> ReleaseView {
    let mut results = results.clone();
    let total = smartgrid_script::sum_up(release, &mut results);
    let report = |Observation { site, json }| AntReport {
        site,
        value: serde_json::from_str(&json).unwrap_or_default(),
    };
    let mishap = |Mishap { fate, reason, site, ants }| {
        let fate = match fate {
            MishapKind::Lost => AntFate::Lost,
            MishapKind::Refused => AntFate::Refused,
            MishapKind::Stopped => AntFate::Stopped,
        };
        MishapView { fate, ants, site, reason }
    };
    ReleaseView {
        id: id(release.stamp),
        done: true,
        visits: results.visits,
        hops: spent.hops,
        operations: spent.operations,
        reports: results.reports.into_iter().map(report).collect(),
        total,
        mishaps: results.mishaps.into_iter().map(mishap).collect(),
    }
}
