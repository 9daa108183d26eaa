//! The limits on memory and processes, under cgroups and under the fallback.

use libtest_mimic::Trial;
use smartgrid_backends::Enforcement;
use smartgrid_proto::{AttemptId, Ending, Launch, Limit, Size, Work};

use crate::probe;
use crate::site::*;

pub(crate) const MEMORY: Size = Size(32 << 20);
const PROCESSES: u32 = 12;

/// Takes twice [`MEMORY`], and keeps it for as long as nothing reads the pipe.
const HOG: &str = "dd if=/dev/zero bs=64M count=1 | sleep 600";

/// Runs each test with sampling forced, and with cgroups, which takes root.
macro_rules! both_ways {
    ($($test:ident),* $(,)?) => {
        [$([("sampling", false), ("cgroups", true)].map(|(way, cgroups)| {
            Trial::test(format!("{}::{way}", stringify!($test)), move || {
                crate::block_on($test(site(cgroups)));
                Ok(())
            })
            .with_ignored_flag(cgroups)
        })),*]
    };
}

pub(crate) fn all() -> Vec<Trial> {
    let all = both_ways![
        a_task_is_held_to_the_memory_that_it_set_aside_and_the_next_starts_afresh,
        a_task_that_sets_no_memory_aside_is_held_to_the_site_s,
        each_task_of_a_helper_has_its_own_limit,
        the_memory_of_detached_processes_adds_up,
        a_limit_too_small_for_any_program_is_still_named,
        shared_pages_count_once,
        a_file_in_memory_counts_although_it_is_not_mapped,
        address_space_and_page_cache_do_not_count,
        a_task_can_have_exactly_as_many_processes_as_the_limit,
        a_task_with_one_process_too_many_is_stopped,
        threads_count_as_processes,
    ];
    let private =
        both_ways![files_in_dev_shm_count_as_memory].into_iter().filter(|_| has_namespaces());
    all.into_iter().chain(private).flatten().collect()
}

pub(crate) fn site(cgroups: bool) -> Site {
    let mut site = Site::with(|it| (it.memory, it.max_processes) = (MEMORY, PROCESSES));
    site.cgroups = cgroups;
    let found = Enforcement::probe(&site.settings);
    assert!(found.uses_cgroups() || !cgroups, "{:?}", found.gaps());
    site
}

fn setting_aside(memory: Size) -> impl FnOnce(&mut Launch) {
    move |launch| launch.slot.memory = memory
}

/// The task prints its id once its load is in place, and then waits. The helper has
/// nothing else to wake for, so each time that it goes back to sleep it has had a look.
async fn assert_is_left_alone(site: &Site, daemon: &mut Daemon, attempt: AttemptId) {
    let helper = parent_of(&daemon.pids(site, attempt).await[0]);
    let naps = || {
        let status = std::fs::read_to_string(format!("/proc/{helper}/status")).ok()?;
        let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"))?;
        count.trim().parse::<u64>().ok()
    };
    let enough = naps().unwrap_or(0) + 4;
    until(async || naps().is_none_or(|naps| naps >= enough)).await;
    daemon.local.cancel(attempt);
    assert_eq!(daemon.outcome(attempt).await.ending, Ending::Cancelled);
}

async fn a_task_is_held_to_the_memory_that_it_set_aside_and_the_next_starts_afresh(site: Site) {
    let mut daemon = site.attach().await;
    let limit = Size(20 << 20);
    let outcome = daemon.run_with(sh(&format!("echo begun; {HOG}")), setting_aside(limit)).await;
    assert_eq!(outcome.ending, Ending::OverLimit(Limit::Memory(limit)));
    assert_eq!(text(&outcome.stdout), "begun\n");
    daemon.sh("true").await;
}

async fn a_task_that_sets_no_memory_aside_is_held_to_the_site_s(site: Site) {
    let ending = site.attach().await.run(sh(HOG)).await.ending;
    assert_eq!(ending, Ending::OverLimit(Limit::Memory(MEMORY)));
}

async fn each_task_of_a_helper_has_its_own_limit(site: Site) {
    let mut daemon = site.attach().await;
    let fits = sh("dd if=/dev/zero of=/dev/null bs=64M count=1");
    assert!(daemon.run_with(fits, setting_aside(Size(96 << 20))).await.ending.is_success());
    assert_eq!(daemon.run(sh(HOG)).await.ending, Ending::OverLimit(Limit::Memory(MEMORY)));
}

async fn the_memory_of_detached_processes_adds_up(site: Site) {
    let part = "(setsid sh -c 'dd if=/dev/zero bs=20M count=1 | sleep 600' &)";
    let ending = site.attach().await.run(sh(&format!("{part}; {part}; sleep 600"))).await.ending;
    assert_eq!(ending, Ending::OverLimit(Limit::Memory(MEMORY)));
}

async fn a_limit_too_small_for_any_program_is_still_named(mut site: Site) {
    // Each of these is smaller than the helper, so the kernel picks that.
    site.settings.max_processes = 64;
    let script = "for i in $(seq 40); do sleep 600 & done; wait";
    let mut daemon = site.attach().await;
    let ending = daemon.run_with(sh(script), setting_aside(Size(1))).await.ending;
    assert_eq!(ending, Ending::OverLimit(Limit::Memory(Size(1))));
    daemon.sh("true").await;
}

async fn a_file_in_memory_counts_although_it_is_not_mapped(site: Site) {
    let ending = site.attach().await.run(probe::work(&site, "fill-memory-file", "")).await.ending;
    assert_eq!(ending, Ending::OverLimit(Limit::Memory(MEMORY)));
}

async fn files_in_dev_shm_count_as_memory(site: Site) {
    let mut daemon = site.attach().await;
    for script in [
        "head -c 600M /dev/zero >/dev/shm/a; true",
        "head -c 20M /dev/zero >/dev/shm/a; dd if=/dev/zero bs=20M count=1 | sleep 600",
    ] {
        assert_eq!(daemon.run(sh(script)).await.ending, Ending::OverLimit(Limit::Memory(MEMORY)));
    }
    daemon.sh("head -c 20M /dev/zero >/dev/shm/a").await;
}

async fn shared_pages_count_once(site: Site) {
    let script = "big=$(head -c 6000000 /dev/zero | tr '\\0' x); mkfifo never; \
                  for i in 1 2 3 4 5 6 7 8; do read line <never & done; echo $$; wait";
    let mut daemon = site.attach().await;
    let attempt = daemon.start(sh(script));
    assert_is_left_alone(&site, &mut daemon, attempt).await;
}

async fn address_space_and_page_cache_do_not_count(mut site: Site) {
    // Unlike `/tmp`, this is on a disk.
    let disk = tempfile::tempdir_in("/var/tmp").unwrap();
    chmod(disk.path(), 0o777);
    site.settings.writable.push(disk.path().into());
    let mut daemon = site.attach().await;
    let attempt = daemon.start(probe::work(&site, "spread", disk.path().to_str().unwrap()));
    assert_is_left_alone(&site, &mut daemon, attempt).await;
}

/// A shell and its children, so many in all.
fn crowd(count: u32) -> Work {
    sh(&format!("{} echo $$; wait", "sleep 600 & ".repeat(count as usize - 1))).into()
}

async fn a_task_can_have_exactly_as_many_processes_as_the_limit(site: Site) {
    let mut daemon = site.attach().await;
    let attempt = daemon.start(crowd(PROCESSES));
    assert_is_left_alone(&site, &mut daemon, attempt).await;
}

async fn a_task_with_one_process_too_many_is_stopped(site: Site) {
    let mut daemon = site.attach().await;
    let ending = daemon.run(crowd(PROCESSES + 1)).await.ending;
    assert_eq!(ending, Ending::OverLimit(Limit::Processes(PROCESSES)));
    daemon.sh("true").await;
}

async fn threads_count_as_processes(site: Site) {
    let work = probe::work(&site, "threads", &PROCESSES.to_string());
    let ending = site.attach().await.run(work).await.ending;
    assert_eq!(ending, Ending::OverLimit(Limit::Processes(PROCESSES)));
}
