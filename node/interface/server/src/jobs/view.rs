//! From what the MaGate reports of a job to what the API shows.

use smartgrid_api::{CustodyView, HolderView, JobView, SiteCounts, TaskCounts};
use smartgrid_magate::{Custody, Keeper, SiteTally, Status, Tally};
use smartgrid_proto::SiteName;

/// `may_read` is whether the caller may see what the job runs.
pub(crate) fn job_view(status: &Status, custody: Option<&Custody>, may_read: bool) -> JobView {
    let Tally { total, running, succeeded, failed, cancelled, lost, skipped } = status.tally;
    let waiting = status.tally.waiting();
    JobView {
        id: status.id,
        name: may_read.then(|| status.title.clone()),
        user: status.user.as_ref().filter(|_| may_read).map(|user| user.name.clone()),
        state: status.state(),
        ended: status.has_ended(),
        submitted: status.submitted.to_string(),
        tasks: TaskCounts { total, waiting, running, succeeded, failed, cancelled, lost, skipped },
        planned: status.planned,
        sites: status.sites.iter().map(site_counts).collect(),
        custody: custody.map(custody_view),
        held: status.is_held && !status.has_ended(),
        resumes: status.resumes.as_ref().map(|it| it.job),
        reused: status.reused,
        fetched: status.fetched.is_some(),
        expires: None,
    }
}

fn site_counts((name, tally): (&SiteName, &SiteTally)) -> SiteCounts {
    let SiteTally { running, succeeded, failed } = *tally;
    SiteCounts { name: name.clone(), running, succeeded, failed }
}

pub(crate) fn custody_view(Custody { epoch, members, .. }: &Custody) -> CustodyView {
    let view = |it: &Keeper| HolderView {
        name: it.name.clone(),
        id: it.site,
        trouble: it.trouble.clone(),
    };
    CustodyView {
        epoch: epoch.0,
        home: members.iter().find(|it| it.is_home).map(view),
        keepers: members.iter().filter(|it| !it.is_home).map(view).collect(),
    }
}
