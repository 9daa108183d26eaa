//! Looking into running tasks, from their job's home. [`site`] is the other end.

pub(crate) mod site;
pub(crate) mod visits;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use smartgrid_magate::TaskReport;
use smartgrid_proto::message::{Inspect, Inspection, LiveUsage};
use smartgrid_proto::{Attempt, JobId, SiteId, TaskState};
use tokio::io::{DuplexStream, duplex};
use tokio::time::timeout;
use tokio_util::either::Either;

use crate::Node;

/// How long a site has to answer. A batch site has to ask through its shared directory.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// A list of tasks does without their usage after this long.
pub(crate) const USAGE_TIMEOUT: Duration = Duration::from_secs(3);

/// Carries what follows a site's answer.
pub(crate) type Channel = Either<DuplexStream, smartgrid_network::Stream>;

/// A task's attempt and its site, if it runs.
pub(crate) fn running_at(report: &TaskReport) -> Option<(Attempt, SiteId)> {
    let placed = report.placed.as_ref().filter(|_| report.state == TaskState::Running);
    placed.map(|&(attempt, site, _)| (attempt, site))
}

impl Node {
    /// Asks a site, which may be this one. The error says why there is nothing to see.
    pub(crate) async fn inspect(
        self: &Arc<Self>,
        (site, job): (SiteId, JobId),
        inspection: Inspection,
    ) -> Result<(Vec<(Attempt, LiveUsage)>, Channel), String> {
        let request = Inspect { job, inspection };
        let asked = async {
            if site == self.id() {
                let (opened, (ours, theirs)) = (self.open(site, request).await?, duplex(256 << 10));
                let usage = opened.usage();
                tokio::spawn(opened.serve(theirs));
                return Ok((usage, Either::Left(ours)));
            }
            let answered = self.network.inspect(site, &request).await;
            let (answer, stream) =
                answered.map_err(|cause| format!("its site cannot be reached: {cause}"))?;
            Ok((answer?, Either::Right(stream)))
        };
        timeout(ANSWER_TIMEOUT, asked).await.map_err(|_| "its site does not answer")?
    }

    /// What those of some tasks that run use now, as far as their sites say so in time.
    pub(crate) async fn live_usage(
        self: &Arc<Self>,
        job: JobId,
        tasks: &[TaskReport],
    ) -> BTreeMap<(Attempt, SiteId), LiveUsage> {
        let mut by_site = BTreeMap::<SiteId, Vec<Attempt>>::new();
        for (attempt, site) in tasks.iter().filter_map(running_at) {
            by_site.entry(site).or_default().push(attempt);
        }
        let ask = async |(site, attempts)| {
            let asked =
                timeout(USAGE_TIMEOUT, self.inspect((site, job), Inspection::Usage(attempts)));
            let (usage, _) = asked.await.ok()?.ok()?;
            Some(usage.into_iter().map(move |(attempt, usage)| ((attempt, site), usage)))
        };
        join_all(by_site.into_iter().map(ask)).await.into_iter().flatten().flatten().collect()
    }
}
