//! What holds only under cgroups, and that they are removed. All of this takes root.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use smartgrid_backends::stop_runner;
use smartgrid_proto::{Ending, Limit};

use crate::limits::{MEMORY, site};
use crate::site::*;

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    let all = crate::trials![
        a_kill_is_named_although_the_task_makes_light_of_it,
        a_task_cannot_raise_its_limits,
        a_job_s_tasks_share_cgroups_below_the_node_s_that_go_with_their_helper,
        no_cgroup_or_task_outlives_a_runner_that_is_killed_with_its_helper,
        stopping_the_runner_leaves_no_cgroup,
    ];
    all.into_iter().map(|trial| trial.with_ignored_flag(true)).collect()
}

/// The directories of a process's cgroups for memory and for processes.
fn cgroups_of(pid: &str) -> [PathBuf; 2] {
    let lines = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    ["memory", "pids"].map(|controller| {
        let path = |name: &str| {
            let (_, path) = lines.lines().find_map(|it| it.split_once(&format!(":{name}:/")))?;
            Some(Path::new("/sys/fs/cgroup").join(name).join(path))
        };
        path(controller).or_else(|| path("")).unwrap()
    })
}

/// Starts a task that never ends, and returns its id and its runner's cgroups.
async fn sleeper(site: &Site, daemon: &mut Daemon) -> (String, [PathBuf; 2]) {
    let attempt = daemon.start(sh("echo $$; exec sleep 600"));
    let task = daemon.pids(site, attempt).await.remove(0);
    let branch = cgroups_of(&task).map(|group| group.parent().unwrap().to_owned());
    assert!(branch.iter().all(|it| it.exists() && it.to_string_lossy().contains("smartgrid")));
    (task, branch)
}

async fn a_kill_is_named_although_the_task_makes_light_of_it() {
    let site = site(true);
    let script = "dd if=/dev/zero of=/dev/null bs=64M count=1; exit 0";
    let ending = site.attach().await.run(sh(script)).await.ending;
    assert_eq!(ending, Ending::OverLimit(Limit::Memory(MEMORY)));
}

async fn a_task_cannot_raise_its_limits() {
    let site = site(true);
    let mut daemon = site.attach().await;
    let [_, pids] = cgroups_of(&sleeper(&site, &mut daemon).await.0);
    assert!(pids.to_string_lossy().contains("smartgrid-tasks"), "{pids:?}");
    let outcome = daemon.run(sh(&format!("echo max >{pids:?}/pids.max"))).await;
    assert!(is_refusal(&text(&outcome.stderr)), "{outcome:?}");
}

async fn a_job_s_tasks_share_cgroups_below_the_node_s_that_go_with_their_helper() {
    let site = site(true);
    let mut daemon = site.attach().await;
    let first = daemon.sh("cat /proc/self/cgroup").await;
    assert_eq!(daemon.sh("cat /proc/self/cgroup").await, first);

    let (task, _) = sleeper(&site, &mut daemon).await;
    let groups = cgroups_of(&task);
    for (group, own) in groups.iter().zip(cgroups_of("self")) {
        let granted = own.parent().filter(|_| own.ends_with("smartgrid-node")).unwrap_or(&own);
        assert_eq!(group.ancestors().nth(2), Some(granted));
    }
    signal(&task, Signal::SIGKILL);
    until(async || !groups.iter().any(|group| group.exists())).await;
}

async fn no_cgroup_or_task_outlives_a_runner_that_is_killed_with_its_helper() {
    let site = site(true);
    let (task, branch) = sleeper(&site, &mut site.attach().await).await;
    let helper = parent_of(&task);
    let runner = parent_of(&helper);
    signal(&runner, Signal::SIGSTOP);
    signal(&helper, Signal::SIGKILL);
    signal(&runner, Signal::SIGKILL);
    until(async || !is_alive(&task) && !branch.iter().any(|group| group.exists())).await;
}

async fn stopping_the_runner_leaves_no_cgroup() {
    let site = site(true);
    let (_, branch) = sleeper(&site, &mut site.attach().await).await;
    stop_runner(&site.settings.dir).unwrap();
    assert!(!branch.iter().any(|group| group.exists()));
}
