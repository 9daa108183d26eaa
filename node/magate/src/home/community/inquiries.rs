//! Jobs that wait for other jobs, whose home may be any node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::meet::Sites;
use smartgrid_proto::message::{JobEnd, MaGateMessage};
use smartgrid_proto::{JobId, SiteId};

use crate::context::Context;
use crate::home::kernel::{Catalog, Dependencies};
use crate::timers::Timer;

/// The time between inquiries. The other home may have restarted and forgotten the last.
const PERIOD: Duration = Duration::from_secs(15);
/// The same while that home is being sought.
const PERIOD_WHILE_SOUGHT: Duration = Duration::from_secs(2);

/// The homes that have asked after this one's open jobs.
#[derive(Debug, Default)]
pub(crate) struct Inquiries(BTreeMap<JobId, BTreeSet<SiteId>>);

impl Inquiries {
    /// Asks a job's latest known home what has become of it, and the node that accepted it too,
    /// which knows if it is gone. Says whether the home needs to be sought.
    pub(crate) fn ask(cx: &mut Context, job: JobId, home: Option<SiteId>) -> bool {
        let sites = cx.store.rows::<Sites>().map(|(&site, _)| site).chain([cx.me()]);
        let origin = sites.filter(|site| site.tag() == job.home);
        let asked = BTreeSet::from_iter(origin.chain(home).filter(|&site| cx.is_up(site)));
        asked.iter().for_each(|&site| cx.send(site, MaGateMessage::Inquiry(job)));
        let is_up = home.is_some_and(|home| asked.contains(&home));
        cx.wake_within(Timer::Inquiry(job), if is_up { PERIOD } else { PERIOD_WHILE_SOUGHT });
        !is_up || home.is_some_and(|home| home.tag() != job.home)
    }

    /// Answers an inquiry, at once or when the job ends. Any member may know a job's state.
    pub(crate) fn answer(&mut self, cx: &mut Context, jobs: &Catalog, from: SiteId, job: JobId) {
        let end = match jobs.status(cx.store, job).map(|status| status.map(|it| it.job_end())) {
            Ok(None) if job.home == cx.me().tag() => JobEnd::Unknown,
            Ok(Some(Some(end))) => end,
            Ok(Some(None)) => return self.0.entry(job).or_default().extend([from]),
            Ok(None) | Err(_) => return,
        };
        cx.send(from, MaGateMessage::JobEnd(job, end));
    }

    /// Tells those who have asked of the jobs that have ended since.
    pub(crate) fn tell(&mut self, cx: &mut Context, dependencies: &mut Dependencies) {
        for (job, end) in std::mem::take(&mut dependencies.ended) {
            for home in self.0.remove(&job).into_iter().flatten() {
                cx.send(home, MaGateMessage::JobEnd(job, end));
            }
        }
    }
}
