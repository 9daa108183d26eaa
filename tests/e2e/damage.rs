//! A node's directory is damaged, or its surroundings misbehave.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use smartgrid_datastore::NodeDir;

use crate::harness::{Lab, Node, eventually, signal};

#[test]
fn a_store_that_has_lost_commits_is_refused() {
    let halve = |node: &Node| {
        let data = fs::File::options().write(true).open(node.dir().join("store/db")).unwrap();
        data.set_len(data.metadata().unwrap().len() / 2).unwrap();
    };
    let remove = |node: &Node| fs::remove_dir_all(node.dir().join("store")).unwrap();
    for damage in [halve, remove] {
        let lab = Lab::new();
        let [mut home] = lab.community([0]);
        (0..10).for_each(|_| drop(home.submit(&["--", "true"])));
        home.stop(Signal::KILL);
        damage(&home);
        home.run(&["start"]).refuses(1, &["the store is damaged"]);
    }
}

pub(crate) fn stored_files(node: &Node) -> Vec<PathBuf> {
    let shelves = fs::read_dir(node.dir().join("files")).unwrap();
    shelves
        .flat_map(|shelf| fs::read_dir(shelf.unwrap().path()).unwrap())
        .map(|file| file.unwrap().path())
        .collect()
}

#[test]
fn a_damaged_file_is_reported_and_a_new_run_mends_it() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    let run = || home.run(&["run", "--output", "out", "--", "sh", "-c", "seq 1000 | tee out"]).ok();
    let damage = || {
        stored_files(home).iter().for_each(|file| {
            fs::write(file, fs::read_to_string(file).unwrap().replace('7', "8")).unwrap()
        })
    };
    let right = run();
    damage();
    assert_eq!(run(), right);

    damage();
    home.run(&["logs", "last"]).refuses(1, &["is damaged at its home"]);
    home.run(&["fetch", "last", "--to", "x"]).refuses(1, &["is damaged at its home"]);
}

#[test]
fn explain_says_why_an_output_cannot_be_stored() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    fs::remove_dir(home.dir().join("files/incoming.tmp")).unwrap();
    home.submit(&["--", "seq", "1000"]);
    eventually("it says so", || {
        home.run(&["explain", "last"]).ok().contains("they cannot be stored")
    });
}

#[test]
fn a_node_whose_directory_is_deleted_stops() {
    let lab = Lab::new();
    let [mut home] = lab.community([0]);
    fs::remove_dir_all(home.dir()).unwrap();
    eventually("it has stopped", || home.daemon().try_wait().unwrap().is_some());
}

#[test]
fn a_node_with_few_files_and_an_unread_log_refuses_clients_and_goes_on() {
    let lab = Lab::new();
    let home = lab.init("home", &["--cores", "1"]);
    let start = format!(
        "ulimit -n 200; exec {} start --lifeline --log-level debug",
        env!("CARGO_BIN_EXE_smartgrid")
    );
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", &start])
        .envs(home.command(&[]).get_envs().map(|(name, value)| (name, value.unwrap())));
    let mut daemon = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it answers", || home.run(&["sites"]).code == Some(0));

    let clients: Vec<_> =
        (0..50).map(|_| UnixStream::connect(home.dir().join("api.sock")).unwrap()).collect();
    home.run(&["sites"]).refuses(3, &["already serves 50 clients"]);
    drop(clients);
    eventually("there is room again", || home.run(&["sites"]).code == Some(0));
    // Far more lines than a pipe holds.
    home.submit(&["--wait", "--array", "1-600", "--", "true"]);
    daemon.kill().unwrap();
    daemon.wait().unwrap();
}

#[test]
fn run_can_be_interrupted_although_its_node_is_frozen() {
    let lab = Lab::new();
    let [mut home] = lab.community([1]);
    let run = home
        .command(&["run", "--", "sh", "-c", &format!("echo begun; {}", lab.gated("true"))])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut run = run.unwrap();
    std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();
    signal(home.daemon(), Signal::STOP);
    signal(&run, Signal::INT);
    let ended = run.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(130));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("smartgrid cancel"));
}

#[test]
fn the_tasks_of_a_runner_that_cannot_be_replaced_finish_elsewhere() {
    let lab = Lab::new();
    let [home, site] = &lab.community([0, 1]);
    let job = home.submit(&["--", "sh", "-c", &lab.gated("true")]);
    eventually("it runs", || lab.board("started").len() == 1);

    // The runner takes a file in the place of its scratch for someone else's.
    let scratch = fs::read_dir(lab.path("tmp")).unwrap().next().unwrap().unwrap().path();
    fs::rename(&scratch, lab.path("aside")).unwrap();
    fs::write(&scratch, "").unwrap();
    smartgrid_backends::stop_runner(&NodeDir::new(&site.dir()).unwrap()).unwrap();
    lab.open_gate();
    let _heir = home.admit("heir", &["--cores", "1"]);
    home.wait(&job);
    assert_eq!(home.sites_of(&job), ["heir"]);
}
