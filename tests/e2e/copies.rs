//! Copies and snapshots of a node's directory.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use rustix::process::Signal;

use crate::harness::{Lab, Node, Ran, eventually};

fn copy(from: &Path, to: &Path) {
    Ran::of(Command::new("cp").arg("-aT").arg(from).arg(to)).ok();
}

/// A copy of a node that does not run, with a port of its own.
fn copy_of(lab: &Lab, node: &Node) -> Node {
    let twin = lab.vacant("copy");
    copy(&node.dir(), &twin.dir());
    twin.configure(&node.address, &twin.address);
    twin
}

/// Puts the store back as a snapshot of the disk would: its files stay the same files.
fn roll_back(node: &Node, saved: &Path) {
    let store = node.dir().join("store");
    for entry in fs::read_dir(&store).unwrap().map(Result::unwrap) {
        if !saved.join("store").join(entry.file_name()).exists() {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    copy(&saved.join("store"), &store);
    copy(&saved.join("store.commits"), &node.dir().join("store.commits"));
}

fn refuses_to_start(twin: &Node, original: &str) {
    let mut start = twin.command(&["start", "--lifeline"]);
    let mut daemon = start.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it exits", || daemon.try_wait().unwrap().is_some());
    let Output { status, stdout, stderr } = daemon.wait_with_output().unwrap();
    let ran = Ran { code: status.code(), stdout, stderr: String::from_utf8(stderr).unwrap() };
    ran.refuses(2, &["is a copy", original]);
}

#[test]
fn a_copy_that_is_put_back_gives_out_no_id_again_and_repeats_no_at_most_once_task() {
    let lab = Lab::new();
    let [mut home] = lab.community([0]);
    let once = home.submit(&["--at-most-once", "--", "true"]);
    home.power_off();
    let mut ids = Vec::new();
    copy(&home.dir(), &lab.path("saved"));
    for is_in_place in [true, false, false] {
        home.start();
        ids.push(home.submit(&["--", "true"]));
        home.power_off();
        if !is_in_place {
            fs::remove_dir_all(home.dir()).unwrap();
        }
        copy(&lab.path("saved"), &home.dir());
    }
    home.start();
    ids.push(home.submit(&["--", "true"]));
    assert!((1..ids.len()).all(|at| !ids[..at].contains(&ids[at])), "{ids:?}");
    assert_eq!(home.json(&["status", &once])["state"], "cancelled");
    assert_eq!(home.log().matches("is a copy").count(), 3);
}

#[test]
fn a_snapshot_that_is_put_back_gives_out_no_id_again_with_or_without_a_reboot() {
    let lab = Lab::new();
    let [mut home] = lab.community([0]);
    let mut ids = vec![home.submit(&["--", "true"])];
    home.power_off();
    copy(&home.dir(), &lab.path("saved"));
    for is_rebooted in [false, true, true, false] {
        home.start();
        ids.push(home.submit(&["--", "true"]));
        if is_rebooted {
            home.reboot()
        } else {
            home.power_off()
        }
        roll_back(&home, &lab.path("saved"));
    }
    home.start();
    ids.push(home.submit(&["--", "true"]));
    assert!((1..ids.len()).all(|at| !ids[..at].contains(&ids[at])), "{ids:?}");
    assert!(ids[1].ends_with("-2") && ids.iter().all(|id| id.len() < 17), "{ids:?}");
    assert!(home.log().contains("the store is older") && !home.log().contains("is a copy"));
}

#[test]
fn a_member_tells_a_node_that_its_snapshot_was_put_back_but_not_that_it_has_rebooted() {
    let lab = Lab::new();
    let [member, mut home] = lab.community([0, 0]);
    let once = home.submit(&["--at-most-once", "--", "true"]);
    home.reboot();
    copy(&home.dir(), &lab.path("saved"));
    eventually("it is missed", || member.run(&["sites"]).ok().contains("down"));
    home.start();
    eventually("it is back", || !member.run(&["sites"]).ok().contains("down"));
    home.until_it_sees(2);
    assert_eq!(home.json(&["status", &once])["state"], "waiting");

    home.reboot();
    roll_back(&home, &lab.path("saved"));
    eventually("it is missed", || member.run(&["sites"]).ok().contains("down"));
    home.start();
    eventually("it goes on as restored", || {
        home.run(&["status", &once]).text().contains("cancelled")
    });
    assert_eq!(home.log().matches("a member has heard more").count(), 1);
}

#[test]
fn a_directory_that_is_renamed_or_declared_moved_is_no_copy() {
    let lab = Lab::new();
    let [mut home] = lab.community([0]);
    home.stop(Signal::KILL);
    fs::rename(home.dir(), lab.path("renamed")).unwrap();
    home.name = "renamed".into();
    home.start();
    assert!(home.submit(&["--", "true"]).ends_with("-1"));
    home.stop(Signal::TERM);

    let mut moved = copy_of(&lab, &home);
    fs::remove_dir_all(moved.dir().join("place")).unwrap();
    moved.start();
    assert!(moved.submit(&["--", "true"]).ends_with("-2"));
}

#[test]
fn a_copy_does_not_start_beside_its_original() {
    let lab = Lab::new();
    let [mut home] = lab.community([0]);
    home.stop(Signal::TERM);
    let twin = copy_of(&lab, &home);
    home.start();
    refuses_to_start(&twin, home.dir().to_str().unwrap());

    // From another machine, the original's directory cannot be seen either.
    home.stop(Signal::TERM);
    fs::rename(home.dir(), lab.path("elsewhere")).unwrap();
    home.name = "elsewhere".into();
    home.start();
    refuses_to_start(&twin, &home.address);
}

#[test]
fn twins_are_named_by_the_members_that_hear_both_and_one_of_them_yields() {
    let lab = Lab::new();
    let [member, mut home] = lab.community([0, 0]);
    home.stop(Signal::TERM);
    let mut twin = copy_of(&lab, &home);
    twin.start();
    home.start();
    eventually("it is noticed", || member.run(&["sites"]).ok().contains("runs twice"));
    let doctor = member.run(&["doctor"]).text();
    for words in ["site n1 runs in two places", &home.address, &twin.address] {
        assert!(doctor.contains(words), "{doctor}");
    }
    eventually("all three log it", || {
        [&member, &home, &twin].iter().all(|node| node.log().contains("two places"))
    });
    let refused = home.run(&["submit", "--", "true"]);
    assert!(refused.stderr.contains(&format!("also runs at {}", twin.address)), "{refused:?}");
    twin.submit(&["--", "true"]);
}
