//! A task's environment.

use std::collections::BTreeMap;

use smartgrid_proto::{Launch, SiteName};

use crate::Gpu;
use crate::confinement::{Network, Policy};
use crate::shared::Variables;
use crate::software::PATH;

/// Defaults, then the software's variables, then the job's own, then those that it cannot override.
pub(super) fn of(
    launch: &Launch,
    software: &Variables,
    site: &SiteName,
    gpus: &[&Gpu],
    policy: &Policy,
) -> BTreeMap<String, String> {
    let cores = launch.slot.cores.to_string();
    let each = launch.slot.cores / launch.work.action.needs.processes.unwrap_or(1).max(1);
    let defaults = [
        ("PATH", PATH.into()),
        ("LANG", "C.UTF-8".into()),
        ("USER", policy.user_name.clone()),
        ("LOGNAME", policy.user_name.clone()),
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
    let defaults = defaults.into_iter().chain(detours(policy).map(|(name, it)| (name, it.into())));
    let installed = software.iter().map(|(name, value)| (name.as_str(), value.clone()));
    let installed =
        installed.filter(|(name, _)| *name != "PATH" && !name.starts_with("SMARTGRID_"));
    let all = defaults.chain(installed).chain(own).chain(fixed).chain(Gpu::variables(gpus));
    let mut all = BTreeMap::from_iter(all.map(|(name, value)| (name.to_owned(), value)));
    if let Some((first, path)) = software.get("PATH").zip(all.get_mut("PATH")) {
        // An empty entry would stand for the working directory.
        *path =
            Vec::from_iter([&**first, &**path].into_iter().filter(|it| !it.is_empty())).join(":");
    }
    all
}

/// What steers programs around the things that a task lacks without namespaces.
fn detours(policy: &Policy) -> impl Iterator<Item = (&'static str, &'static str)> {
    let lacks_udp = policy.profile.confines_helper()
        && policy.has_filtered_network()
        && policy.network != Network::Loopback;
    // UCX, under MPICH, shares memory by System V, and wakes its readers with Unix datagrams.
    let confinement = policy.confinement;
    let lacks_ipc = policy.profile.confines_helper()
        && (!confinement.allows_datagrams() || policy.is_guest && !confinement.has_namespaces());
    let all = [(lacks_udp, ("RES_OPTIONS", "use-vc")), (lacks_ipc, ("UCX_TLS", "^sm"))];
    all.into_iter().filter_map(|(is_needed, variable)| is_needed.then_some(variable))
}
