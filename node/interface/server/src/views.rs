//! From what the MaGate reports to what the API shows.

use smartgrid_api::{
    CustodyView, FAILED_DIRECTORY, HolderView, JobView, Learned, SiteCounts, SiteState, SiteView,
    TaskCounts, TaskView,
};
use smartgrid_datastore::meet::{Liveness, Site};
use smartgrid_magate::{Custody, Keeper, Record, SiteTally, Status, Tally, TaskReport};
use smartgrid_proto::{Ending, TaskState, Values};

/// `may_read` is whether the caller may see what the job runs.
pub(crate) fn job(status: &Status, may_read: bool) -> JobView {
    let Tally { total, running, succeeded, failed, cancelled, lost, skipped } = status.tally;
    JobView {
        id: status.id,
        name: may_read.then(|| status.title.clone()),
        user: status.user.as_ref().filter(|_| may_read).map(|user| user.name.clone()),
        state: status.state(),
        ended: status.has_ended(),
        submitted: status.submitted.to_string(),
        tasks: TaskCounts {
            total,
            waiting: status.tally.waiting(),
            running,
            succeeded,
            failed,
            cancelled,
            lost,
            skipped,
        },
        planned: status.planned,
        sites: status
            .sites
            .iter()
            .map(|(name, &SiteTally { running, succeeded, failed })| SiteCounts {
                name: name.clone(),
                running,
                succeeded,
                failed,
            })
            .collect(),
        custody: None,
    }
}

/// With who holds it.
pub(crate) fn job_in(status: &Status, custody: Option<&Custody>, may_read: bool) -> JobView {
    JobView { custody: custody.map(self::custody), ..job(status, may_read) }
}

pub(crate) fn custody(Custody { epoch, members, .. }: &Custody) -> CustodyView {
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

/// Where `fetch` puts a task's files. A skeleton's own directory is for what it yields, so its
/// tasks have one beside it. What a failed task has left is set apart from the results.
pub(crate) fn directory(report: &TaskReport) -> String {
    let path = report.path.replacen('/', ".steps/", 1);
    let has_files = report.outcome.as_ref().is_some_and(|outcome| !outcome.outputs.is_empty());
    let apart =
        (has_files && report.state != TaskState::Succeeded).then(|| FAILED_DIRECTORY.into());
    let names = apart.into_iter().chain([path]).chain(report.number.map(|it| it.to_string()));
    Vec::from_iter(names.filter(|name| !name.is_empty())).join("/")
}

pub(crate) fn task(report: &TaskReport, may_read: bool) -> TaskView {
    let ending = report.outcome.as_ref().map(|outcome| &outcome.ending);
    let usage = report
        .outcome
        .as_ref()
        .map(|outcome| outcome.usage)
        .filter(|usage| usage.started.is_some());
    let signal = if let Some(&Ending::Signalled(signal)) = ending { Some(signal) } else { None };
    let reason = match ending {
        None if report.state == TaskState::Lost => {
            Some("was lost: its site fell silent, and it may run at most once; if it still runs there, its result comes home later".into())
        }
        Some(ending) if report.state == TaskState::Lost && ending.fault().is_none() => {
            Some(format!(
                "was given up as lost, but then {ending}; its result is kept, and `retry` goes on from it"
            ))
        }
        _ if report.state == TaskState::Succeeded => None,
        Some(ending) => Some(ending.to_string()),
        None => report.reason.as_ref().map(|reason| match report.state {
            TaskState::Skipped => format!("was skipped: {reason}"),
            _ => format!("failed: {reason}"),
        }),
    };
    TaskView {
        index: report.index,
        step: may_read.then(|| report.step.clone()),
        path: if may_read { report.path.clone() } else { String::new() },
        number: report.number.filter(|_| may_read),
        values: if may_read { report.values.clone() } else { Values::new() },
        directory: if may_read { directory(report) } else { String::new() },
        state: report.state,
        site: report.placed.as_ref().map(|(_, _, name)| name.clone()),
        site_id: report.placed.as_ref().map(|&(_, site, _)| site),
        exit_code: ending
            .and_then(Ending::exit_code)
            .filter(|_| signal.is_none() && report.placed.is_some()),
        signal,
        attempts: report.attempts,
        reason: reason.filter(|_| may_read),
        started: usage.and_then(|usage| usage.started).map(|time| time.to_string()),
        wall_s: usage.map(|usage| usage.wall.duration().as_secs_f64()),
        cpu_s: usage.map(|usage| usage.cpu.duration().as_secs_f64()),
        peak_memory_bytes: usage.map(|usage| usage.peak_memory.0),
    }
}

pub(crate) fn site(
    Site { advert, liveness }: &Site,
    learned: Learned,
    neighbour: bool,
    is_member: bool,
) -> SiteView {
    let is_up = *liveness == Liveness::Up && is_member;
    SiteView {
        name: advert.name().clone(),
        id: advert.site(),
        state: match (is_member, is_up) {
            (false, _) => SiteState::Revoked,
            (_, true) => SiteState::Up,
            (_, false) => SiteState::Down,
        },
        closed: advert.capacity.closed,
        neighbour,
        cores: advert.capacity.cores,
        free_cores: if is_up { advert.load.free_cores } else { 0 },
        running: advert.load.running,
        memory_bytes: advert.capacity.memory.0,
        disk_bytes: advert.capacity.disk.0,
        gpus: advert.capacity.gpus,
        labels: advert.capacity.labels.clone(),
        addresses: advert.addresses.clone(),
        features: advert.capacity.features.clone(),
        images: advert.capacity.images.clone(),
        mpi: advert.capacity.mpi,
        trouble: advert.capacity.trouble.clone(),
        learned,
    }
}

pub(crate) fn learned(record: Record, fitness: f64) -> Learned {
    let rounded = |share: f64| (share * 1000.0).round() / 1000.0;
    Learned {
        fitness: rounded(fitness),
        success_rate: rounded(record.success),
        speed: rounded(record.speed),
        attempts: record.attempts,
        failing: record.is_failing(),
    }
}
