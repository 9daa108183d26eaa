//! A task's environment.

use std::collections::BTreeMap;

use smartgrid_proto::{Launch, SiteName};

use crate::Gpu;
use crate::protocol::Command;
use crate::software::PATH;

/// Defaults, then the job's own variables, then those that it cannot override.
pub(super) fn of(launch: &Launch, site: &SiteName, gpus: &[&Gpu]) -> BTreeMap<String, String> {
    let cores = launch.slot.cores.to_string();
    let each = launch.slot.cores / launch.work.action.needs.processes.unwrap_or(1).max(1);
    let defaults = [
        ("PATH", PATH.into()),
        ("LANG", "C.UTF-8".into()),
        ("OMP_NUM_THREADS", each.to_string()),
        // Its output is a pipe, so Python would hold lines back, and lose them when it is killed.
        ("PYTHONUNBUFFERED", "1".into()),
    ];
    let fixed = [
        ("SMARTGRID_JOB", launch.attempt.job.to_string()),
        ("SMARTGRID_TASK", launch.number.to_string()),
        ("SMARTGRID_SITE", site.to_string()),
        ("SMARTGRID_CORES", cores),
    ];
    let own = launch.work.action.env.iter().map(|(name, value)| (name.as_str(), value.clone()));
    let stdin = launch.work.action.open_stdin.then(|| (Command::OPEN_STDIN, "1".into()));
    let all = defaults.into_iter().chain(own).chain(fixed).chain(stdin).chain(Gpu::variables(gpus));
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}
