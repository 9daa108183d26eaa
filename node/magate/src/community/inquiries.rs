//! Jobs that wait for other jobs, whose home may be any node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smartgrid_datastore::meet::{Liveness, Sites};
use smartgrid_proto::wire::v1::{Fate, MaGateMessage};
use smartgrid_proto::{JobId, SiteId};

use crate::JobState;
use crate::alarms::Alarm;
use crate::context::Context;
use crate::external::Monitor;
use crate::kernel::Kernel;

/// An inquiry is repeated so often, as the other home may have restarted and forgotten it...
const AGAIN: Duration = Duration::from_secs(15);
/// ...and so soon while that home is being sought.
const SEEKING: Duration = Duration::from_secs(2);

/// The homes that have asked after this one's open jobs.
#[derive(Debug, Default)]
pub(crate) struct Inquiries(BTreeMap<JobId, BTreeSet<SiteId>>);

impl Inquiries {
    /// Asks a job's home what has become of it, if any job here still waits for it.
    pub(crate) fn ask(cx: &mut Context, kernel: &Kernel, monitor: &mut Monitor, job: JobId) {
        if kernel.dependents(job).next().is_none() {
            return;
        } else if job.home == cx.me().tag() {
            return cx.send(cx.me(), MaGateMessage::Inquiry(job));
        }
        let home = cx.store.rows::<Sites>().find(|(site, _)| site.tag() == job.home);
        match home.filter(|(_, row)| row.liveness == Liveness::Up).map(|(&site, _)| site) {
            Some(home) => {
                cx.send(home, MaGateMessage::Inquiry(job));
                cx.ring_within(Alarm::Inquiry(job), AGAIN);
            }
            None => {
                monitor.look_up(cx, job.home);
                cx.ring_within(Alarm::Inquiry(job), SEEKING);
            }
        }
    }

    /// Answers an inquiry, at once or when the job ends. Any member may know a job's state.
    pub(crate) fn answer(&mut self, cx: &mut Context, kernel: &Kernel, from: SiteId, job: JobId) {
        let fate = match kernel.status(cx.store, job).map(|status| status.map(|it| it.end)) {
            Ok(None) => Fate::Unknown,
            Ok(Some(Some(JobState::Succeeded))) => Fate::Succeeded,
            Ok(Some(Some(JobState::Cancelled))) => Fate::Cancelled,
            Ok(Some(Some(_))) => Fate::Failed,
            Ok(Some(None)) => return self.0.entry(job).or_default().extend([from]),
            Err(_) => return,
        };
        cx.send(from, MaGateMessage::Fate(job, fate));
    }

    /// Tells those who have asked of the jobs that have ended since.
    pub(crate) fn tell(&mut self, cx: &mut Context, kernel: &mut Kernel) {
        for (job, fate) in kernel.take_ended() {
            for home in self.0.remove(&job).into_iter().flatten() {
                cx.send(home, MaGateMessage::Fate(job, fate));
            }
        }
    }
}
