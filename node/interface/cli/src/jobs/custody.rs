//! The commands about replicated jobs: `handover`, and `jobs --kept`.

use smartgrid_api::{
    CustodyView, DrainView, HandoverRequest, HandoverState, HandoverView, HolderView, JobView,
    MAX_PAGE,
};

use super::show;
use crate::{Client, JobRef, Result, fail_quietly_if, note, print, print_json, warn};

pub(crate) async fn hand_over(client: &Client, named: &[JobRef], json: bool) -> Result<()> {
    let mut request = HandoverRequest::default();
    for &job in named {
        request.jobs.get_or_insert_default().push(client.status(job).await?.id);
    }
    let mut done = Vec::new();
    while request.jobs.as_ref().is_none_or(|jobs| !jobs.is_empty()) {
        let views: Vec<HandoverView> = client.post("/handover", &request).await?;
        let (passing, others): (Vec<_>, _) =
            views.into_iter().partition(|it| it.state == HandoverState::Passing);
        if let Some(first) = passing.first() {
            note(format!("still copying {} of the jobs, such as {}", passing.len(), first.id));
        }
        request.jobs = Some(passing.iter().map(|it| it.id).collect());
        done.extend(others);
    }
    let here = client.node().await?.id;
    for HandoverView { id, reason, custody, .. } in &done {
        if let Some(reason) = reason {
            warn(format!("job {id} stays: {reason}"));
        } else if let Some(custody) = custody {
            if !json {
                print(format!("job {id} {}", in_words(custody)))?;
            }
            if custody.keepers.iter().all(|it| it.id == here || it.trouble.is_some()) {
                let why = "its other keeper is not in order";
                warn(format!("job {id} will wait while this node is away, as {why}"));
            }
        }
    }
    if json {
        print_json(&done)?;
    } else if done.is_empty() {
        note("no job that is open or replicated is at home here");
    }
    if let DrainView { running: running @ 1.., .. } = client.get("/drain").await? {
        note(format!(
            "tasks that still run at this site: {running}; `smartgrid drain --wait` lets them end first"
        ));
    }
    fail_quietly_if(done.iter().any(|it| it.state == HandoverState::Stays))
}

pub(crate) async fn kept(client: &Client, json: bool) -> Result<()> {
    let mut jobs: Vec<JobView> = Vec::new();
    loop {
        let after = jobs.last().map(|job| format!("?after={}", job.id)).unwrap_or_default();
        let page: Vec<JobView> = client.get(&format!("/kept{after}")).await?;
        let is_last = page.len() < MAX_PAGE;
        jobs.extend(page);
        if is_last {
            return if json { print_json(&jobs) } else { print(show::job_table(&jobs)) };
        }
    }
}

/// Prints who holds a job, if it is replicated.
pub(crate) fn print_holders(job: &JobView) -> Result<()> {
    job.custody.iter().try_for_each(|custody| print(format!("it {}", in_words(custody))))
}

/// Who holds a job, as the rest of a sentence that begins with "job ID".
fn in_words(CustodyView { home, keepers, .. }: &CustodyView) -> String {
    let named = |it: &HolderView| match &it.trouble {
        Some(trouble) => format!("{} (which {trouble})", it.name),
        None => it.name.clone(),
    };
    let keepers = Vec::from_iter(keepers.iter().map(named)).join(" and ");
    match home {
        _ if keepers.is_empty() => "is seeking its keepers".into(),
        Some(home) => format!("is at home at {}, and kept by {keepers}", named(home)),
        None => format!("has no home for now, and is kept by {keepers}"),
    }
}
