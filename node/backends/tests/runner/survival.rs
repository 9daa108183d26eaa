//! What happens when the daemon, the runner or the node goes.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use smartgrid_backends::{Event, stop_runner};
use smartgrid_datastore::FileStore;
use smartgrid_proto::{Action, Ending, Span, codec};

use crate::site::*;

pub(crate) const DAEMON: &str = "--daemon";

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        a_task_survives_the_killing_of_its_daemon_s_whole_group,
        an_outcome_is_repeated_until_it_is_forgotten,
        the_last_orders_of_one_daemon_are_in_the_inventory_of_the_next,
        wall_time_is_enforced_with_no_daemon,
        new_settings_apply_to_the_next_task_of_the_same_job,
        a_runner_of_another_version_is_left_alone,
        a_runner_that_is_not_needed_leaves_nothing,
        deleting_the_node_ends_its_tasks,
        tasks_outlive_the_deletion_of_the_runner_s_socket_and_lock,
        a_runner_that_nobody_can_reach_makes_way_for_another,
        stopping_the_runner_leaves_nothing,
        a_dead_runner_is_replaced_once_its_tasks_are_dead,
        tasks_that_lost_both_runner_and_helper_are_killed_by_the_next_runner,
    ]
}

/// Starts a task that waits for a file, says so, and waits to be killed.
pub(crate) async fn play_daemon(base: &Path) {
    let settings = settings_under(base);
    let files = FileStore::open(&settings.dir.files()).unwrap();
    let mut daemon = Daemon::attach(settings, files).await;
    let go = base.join("shared/go");
    let script = format!("echo before; until test -e {go:?}; do sleep 0.01; done; echo after");
    let attempt = daemon.start(sh(&script));
    daemon.first_line(attempt).await;
    println!("started");
    daemon.event().await;
}

/// Starts a task that never ends, and returns its id, its helper's and its runner's.
async fn three_generations(site: &Site, daemon: &mut Daemon) -> [String; 3] {
    let attempt = daemon.start(sh("echo $$; exec sleep 600"));
    let task = daemon.pids(site, attempt).await.remove(0);
    let helper = parent_of(&task);
    [task, helper.clone(), parent_of(&helper)]
}

async fn a_task_survives_the_killing_of_its_daemon_s_whole_group() {
    let site = Site::new();
    // The shell gives it a second descriptor of its output, which no `exec` closes.
    let mut first = Command::new("sh")
        .args(["-c", "exec \"$@\" 7>&1", "sh"])
        .args([&std::env::current_exe().unwrap(), Path::new(DAEMON), site.base()])
        .process_group(0)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(first.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    killpg(Pid::from_raw(first.id() as i32), Signal::SIGKILL).unwrap();
    first.wait().unwrap();
    // Ends only if the runner has kept no descriptor of the daemon's.
    output.read_to_end(&mut Vec::new()).unwrap();

    let mut second = site.attach().await;
    let [(attempt, _)] = second.inventory.attempts[..] else { panic!("{:?}", second.inventory) };
    fs::write(site.shared("go"), "").unwrap();
    assert_eq!(text(&second.outcome(attempt).await.stdout), "before\nafter\n");
}

async fn an_outcome_is_repeated_until_it_is_forgotten() {
    let site = Site::new();
    let mut first = site.attach().await;
    let outputs = vec!["out".parse().unwrap()];
    let attempt = first.start(Action { outputs, ..sh("seq 1000 | tee out") });
    let (outcome, runner) = (first.outcome(attempt).await, first.inventory.runner);
    drop(first);

    let mut second = site.attach().await;
    assert_eq!(second.inventory.runner, runner);
    assert_eq!(second.outcome(attempt).await, outcome);
    second.local.forget(attempt);
    drop(second);
    assert_eq!(site.attach().await.inventory.attempts, []);
}

async fn the_last_orders_of_one_daemon_are_in_the_inventory_of_the_next() {
    let site = Site::new();
    let mut first = site.attach().await;
    let launched: Vec<_> = (0..30).map(|_| first.start(sh("true"))).collect();
    drop(first);
    let held = site.attach().await.inventory.attempts;
    assert_eq!(held.into_iter().map(|(attempt, _)| attempt).collect::<Vec<_>>(), launched);
}

async fn wall_time_is_enforced_with_no_daemon() {
    let site = Site::new();
    let mut first = site.attach().await;
    let (limit, file) = (Span::from_secs(2), site.shared("stopped"));
    let script = format!("trap 'touch {file}' TERM; sleep 600");
    let attempt = first.start_with(sh(&script), |launch| launch.max_time = Some(limit));
    drop(first);
    until(async || Path::new(&file).exists()).await;
    assert_eq!(site.attach().await.outcome(attempt).await.ending, Ending::TimedOut(limit));
}

async fn new_settings_apply_to_the_next_task_of_the_same_job() {
    let mut site = Site::new();
    let mut first = site.attach().await;
    let script = &format!("echo $SMARTGRID_SITE $(true >{} && echo writes)", site.shared("file"));
    let attempt = first.start(sh(script));
    let before = text(&first.outcome(attempt).await.stdout);
    drop(first);

    site.settings.site = "annex".parse().unwrap();
    site.settings.writable.clear();
    let mut second = site.attach().await;
    second.outcome(attempt).await;
    second.local.forget(attempt);
    let after = second.sh(script).await;
    assert_eq!([before, after], ["lab writes\n", "annex\n"]);
}

async fn a_runner_of_another_version_is_left_alone() {
    let site = Site::new();
    let record = site.settings.dir.path().join("runner.lock");
    fs::write(&record, codec::encode(&(0u128, OsString::new()))).unwrap();
    let listener = UnixListener::bind(site.settings.dir.runner_socket().unwrap()).unwrap();
    let runner = std::thread::spawn(move || {
        let (mut daemon, _) = listener.accept().unwrap();
        daemon.write_all(&[1, 0, 0, 0, 99]).unwrap();
        daemon
    });
    let refusal = site.refusal().await;
    runner.join().unwrap();
    // This process stood in for the runner, and is not to be stopped as one.
    fs::remove_file(record).unwrap();
    assert!(refusal.contains("speaks version 99"), "{refusal}");
    assert!(!site.settings.scratch.exists());
}

async fn a_runner_that_is_not_needed_leaves_nothing() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let [task, _, runner] = three_generations(&site, &mut daemon).await;
    signal(&task, Signal::SIGKILL);
    let Event::Ended { attempt, .. } = daemon.event().await else { panic!("it has not ended") };
    daemon.local.forget(attempt);
    drop(daemon);
    until(async || !is_alive(&runner)).await;
    assert!(!site.settings.scratch.exists());
}

async fn deleting_the_node_ends_its_tasks() {
    let site = Site::new();
    let pids = three_generations(&site, &mut site.attach().await).await;
    fs::remove_dir_all(site.settings.dir.path()).unwrap();
    until(async || !pids.iter().any(|pid| is_alive(pid))).await;
    assert!(!site.settings.scratch.exists());
}

async fn tasks_outlive_the_deletion_of_the_runner_s_socket_and_lock() {
    let site = Site::new();
    let files = ["runner.sock", "runner.lock"].map(|name| site.settings.dir.path().join(name));
    let delete = || files.iter().for_each(|file| fs::remove_file(file).unwrap());
    let mut first = site.attach().await;
    let [task, ..] = three_generations(&site, &mut first).await;
    delete();
    until(async || files.iter().all(|file| file.exists())).await;

    let runner = first.inventory.runner;
    drop(first);
    delete();
    assert_eq!(site.attach().await.inventory.runner, runner);
    assert!(is_alive(&task));
}

async fn a_runner_that_nobody_can_reach_makes_way_for_another() {
    let site = Site::new();
    let [task, ..] = three_generations(&site, &mut site.attach().await).await;
    fs::remove_dir_all(site.settings.dir.runner_links()).unwrap();
    fs::remove_file(site.settings.dir.runner_socket().unwrap()).unwrap();
    assert_eq!(site.attach().await.inventory.attempts, []);
    assert!(!is_alive(&task));
}

async fn stopping_the_runner_leaves_nothing() {
    let site = Site::new();
    let [task, helper, runner] = three_generations(&site, &mut site.attach().await).await;
    stop_runner(&site.settings.dir).unwrap();
    assert!(!is_alive(&task) && !is_alive(&helper) && !site.settings.scratch.exists());
    until(async || !is_alive(&runner)).await;
}

async fn replacement(daemon: &mut Daemon, task: &str) {
    let Event::Attached(inventory) = daemon.event().await else { panic!("no new runner") };
    assert!(!is_alive(task));
    assert_ne!(inventory.runner, daemon.inventory.runner);
    assert_eq!(inventory.attempts, []);
    daemon.sh("true").await;
}

async fn a_dead_runner_is_replaced_once_its_tasks_are_dead() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let [task, _, runner] = three_generations(&site, &mut daemon).await;
    signal(&runner, Signal::SIGKILL);
    replacement(&mut daemon, &task).await;
}

async fn tasks_that_lost_both_runner_and_helper_are_killed_by_the_next_runner() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let [task, helper, runner] = three_generations(&site, &mut daemon).await;
    signal(&runner, Signal::SIGSTOP);
    signal(&helper, Signal::SIGKILL);
    signal(&runner, Signal::SIGKILL);
    replacement(&mut daemon, &task).await;
}
