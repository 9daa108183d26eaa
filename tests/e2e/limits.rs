//! What a task cannot do, and what it is told when it tries.
//!
//! Every file, socket and process that a task tries to reach here is the test's own. The limits
//! are enforced by whatever the tests' user is granted: cgroups under root, and else sampling.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::harness::{Lab, Node, Ran, eventually};

pub(crate) fn sh(node: &Node, flags: &[&str], script: &str) -> Ran {
    node.run(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
}

/// What a task is told of something that is closed to it: with namespaces, that it is not there.
fn refusal(node: &Node, with_namespaces: &'static str, without: &'static str) -> &'static str {
    if has_namespaces(node) { with_namespaces } else { without }
}

pub(crate) fn has_namespaces(node: &Node) -> bool {
    !node.run(&["doctor"]).text().contains("tasks have no namespaces")
}

pub(crate) fn closed(node: &Node) -> &'static str {
    refusal(node, "No such file", "Permission denied")
}

/// A node with one line of its settings replaced.
fn node_with(lab: &Lab, old: &str, new: &str) -> Node {
    let mut node = lab.init("n0", &["--cores", "1"]);
    node.configure(old, new);
    node.start();
    node
}

#[test]
fn a_task_cannot_read_the_nodes_keys_or_token() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for name in ["node.key", "root.key", "token"] {
        let secret = home.dir().join(name);
        assert!(secret.is_file(), "{name}");
        let ran = sh(home, &[], &format!("cat {secret:?}"));
        ran.says(1, &[closed(home)]);
        assert_eq!(ran.stdout, b"");
    }
}

#[test]
fn a_task_cannot_use_the_nodes_api_even_with_the_network() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let socket = home.dir().join("api.sock");
    let dial = "IO::Socket::UNIX->new(shift) or warn(qq($!\n)), exit 7";
    let client = ["perl", "-MIO::Socket::UNIX", "-e", dial, socket.to_str().unwrap()];

    Ran::of(Command::new(client[0]).args(&client[1..])).ok();
    home.run(&[&["run", "--network", "--"], &client[..]].concat()).says(7, &[closed(home)]);
}

#[test]
fn a_task_cannot_write_outside_its_directories() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    // Anyone may write here, so only confinement stands in the way.
    let open = lab.path("open");
    fs::create_dir(&open).unwrap();
    fs::set_permissions(&open, Permissions::from_mode(0o777)).unwrap();

    sh(home, &[], "touch a $HOME/b $TMPDIR/c").ok();
    for directory in [open.clone(), home.dir(), "..".into()] {
        sh(home, &[], &format!("touch {directory:?}/new")).says(1, &["cannot touch"]);
    }
    assert!(!open.join("new").exists() && !home.dir().join("new").exists());
}

#[test]
fn a_task_cannot_signal_the_node() {
    let lab = Lab::new();
    let [mut home] = lab.community([1]);
    let daemon = home.daemon().id().to_string();
    let said = refusal(&home, "No such process", "not permitted");
    sh(&home, &[], &format!("kill -TERM {daemon}")).says(1, &[said]);
    sh(&home, &[], "true").ok();
}

#[test]
fn a_task_cannot_read_another_jobs_files() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    home.submit(&["--", "sh", "-c", &format!("echo private >file; {}", lab.gated("true"))]);
    eventually("it runs", || lab.board("started").len() == 1);
    let found =
        Ran::of(Command::new("find").arg(lab.path("tmp")).args(["-name", "file", "-printf", "%h"]));
    let theirs = found.text();

    assert_eq!(fs::read_to_string(format!("{theirs}/file")).unwrap(), "private\n");
    for path in ["file", "../stdout"] {
        sh(home, &[], &format!("cat {theirs}/{path}")).says(1, &[closed(home)]);
    }
}

#[test]
fn a_task_is_not_root_and_cannot_become_it() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    assert_ne!(sh(home, &[], "id -u").ok(), "0\n");
    let powers = sh(home, &[], "grep -E '^(CapPrm|NoNewPrivs)' /proc/self/status").ok();
    assert_eq!(powers, "CapPrm:\t0000000000000000\nNoNewPrivs:\t1\n");
}

#[test]
fn a_task_that_takes_too_much_memory_is_told_so() {
    let lab = Lab::new();
    let home = node_with(&lab, "# memory = \"16G\"", "memory = \"40M\"");
    let hog = "dd if=/dev/zero bs=64M count=1 | sleep 60";
    sh(&home, &["--memory", "20M"], hog).says(1, &["ran into its memory limit of 20M"]);
    sh(&home, &[], hog).says(1, &["ran into its memory limit of 40M"]);
    sh(&home, &["--memory", "20M"], "dd if=/dev/zero of=/dev/null bs=8M count=1").ok();
}

#[test]
fn a_task_that_starts_too_many_processes_is_told_so() {
    let lab = Lab::new();
    let home = node_with(&lab, "# max_processes = 4096", "max_processes = 10");
    sh(&home, &[], "for i in $(seq 20); do sleep 60 & done; wait")
        .says(1, &["limit of 10 processes and threads"]);
    sh(&home, &[], "for i in $(seq 20); do env true; done").ok();
}

#[test]
fn a_task_that_writes_too_much_is_told_so_and_keeps_what_fits() {
    let lab = Lab::new();
    let home = node_with(&lab, "# max_output = \"100G\"", "max_output = \"64K\"");
    let ran = sh(&home, &[], "head -c 1000000 /dev/zero; sleep 60");
    ran.says(1, &["limit of 64K of output"]);
    assert_eq!(ran.stdout.len(), 64 << 10);
    sh(&home, &["--output", "big"], "head -c 100000 /dev/zero >big")
        .says(1, &["limit of 64K of output"]);
}

#[test]
fn a_tasks_children_do_not_outlive_it_even_if_they_detach() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let script = format!("sleep 6001 & (setsid nohup sleep 6002 &); {}", lab.gated("true"));
    let job = home.submit(&["--", "sh", "-c", &script]);
    let sleepers = || lab.processes().iter().filter(|line| line.starts_with("sleep 600")).count();
    eventually("its children run", || sleepers() == 2);

    lab.open_gate();
    home.wait(&job);
    assert_eq!(sleepers(), 0);
}
