//! What a later release has made is refused, and left as it is.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::process::Signal;
use smartgrid_datastore::{Durable, FORMAT_VERSION, SledDisk, Store, Table, TableId};
use smartgrid_proto::{Hash, Job, JobId};

use crate::harness::{Lab, Node, eventually};

/// When each thing at or below a path was last changed, and what it holds if it is a file.
fn fingerprint(path: &Path) -> BTreeMap<PathBuf, (SystemTime, Option<Hash>)> {
    let changed = fs::metadata(path).unwrap().modified().unwrap();
    let own =
        (path.to_owned(), (changed, path.is_file().then(|| Hash::of(&fs::read(path).unwrap()))));
    let entries = fs::read_dir(path).into_iter().flatten();
    entries.flat_map(|entry| fingerprint(&entry.unwrap().path())).chain([own]).collect()
}

/// A node that has run a job and been stopped, and its backup in `node.tar`.
fn backed_up(lab: &Lab) -> Node {
    let [mut node] = lab.community([1]);
    node.submit(&["--wait", "--", "seq", "5000"]);
    node.stop(Signal::TERM);
    node.power_off();
    node.run(&["backup", "node.tar"]).ok();
    node
}

#[test]
fn no_command_touches_the_directory_of_a_newer_release() {
    let lab = Lab::new();
    let node = backed_up(&lab);
    let (format, newer) = (node.dir().join("format"), FORMAT_VERSION + 1);
    assert_eq!(fs::read_to_string(&format).unwrap(), format!("{FORMAT_VERSION}\n"));
    fs::write(&format, format!("{newer}\n")).unwrap();
    node.configure("[log]", "[of_that_release]");

    let before = fingerprint(&node.dir());
    for command in [
        &["start", "--lifeline"][..],
        &["doctor"],
        &["backup", "other.tar"],
        &["restore", "node.tar"],
        &["restore", "--salvage"],
    ] {
        node.run(command).refuses(1, &[&format!("has format {newer}"), "use a newer one"]);
        assert_eq!(fingerprint(&node.dir()), before, "{command:?}");
    }
    node.run(&["init", "--name", "anew", "--listen", "none"]).refuses(2, &["holds a node"]);
    assert_eq!(fingerprint(&node.dir()), before);

    fs::write(&format, "unheard of").unwrap();
    node.run(&["start", "--lifeline"]).refuses(1, &["format", "holds no number"]);
}

#[test]
fn the_backup_of_a_newer_release_is_refused_before_anything_is_written() {
    let lab = Lab::new();
    let node = backed_up(&lab);
    let mut archive = tar::Builder::new(Vec::new());
    let manifest = format!(r#"{{ "format": {}, "of_that_release": true }}"#, FORMAT_VERSION + 1);
    let mut header = tar::Header::new_gnu();
    header.set_size(manifest.len() as u64);
    archive.append_data(&mut header, "backup.json", manifest.as_bytes()).unwrap();
    lab.write("newer.tar", archive.into_inner().unwrap());

    let before = fingerprint(&node.dir());
    node.run(&["restore", "newer.tar"]).refuses(2, &["a newer smartgrid made it"]);
    assert_eq!(fingerprint(&node.dir()), before);
    node.run(&["restore", "newer.tar", "--dir", "new/node"]).refuses(2, &["a newer smartgrid"]);
    assert!(!lab.path("work/new").exists());
}

/// A job's description, as a later release of the same format might store it.
fn add_extension(store: &mut Store, job: &str, is_required: bool) {
    struct Descriptions;
    impl Table for Descriptions {
        type Key = JobId;
        type Value = Job;
    }
    impl Durable for Descriptions {
        const ID: TableId = TableId::Descriptions;
    }
    let id = job.parse().unwrap();
    let mut job = store.get::<Descriptions>(&id).unwrap().unwrap();
    job.steps[0].action_mut().unwrap().unknown.put("teleport", is_required, &true);
    store.put::<Descriptions>(&id, &job);
    store.commit().unwrap();
}

#[test]
fn a_job_runs_without_an_unknown_optional_extension_and_waits_for_a_required_one() {
    let lab = Lab::new();
    let [mut home, mut site] = lab.community([0, 1]);
    site.power_off();
    let [optional, required] = [(); 2].map(|()| home.submit(&["--", "echo", "ran"]));
    home.power_off();
    let disk = SledDisk::open(&home.dir().join("store")).unwrap();
    let mut store = Store::open(Arc::new(disk)).unwrap();
    add_extension(&mut store, &optional, false);
    add_extension(&mut store, &required, true);
    drop(store);
    let is_unlocked = || fs::File::open(home.dir().join("store/db")).unwrap().try_lock().is_ok();
    eventually("sled's threads have let go", is_unlocked);
    [&mut home, &mut site].into_iter().for_each(Node::start);

    home.wait(&optional);
    assert_eq!(home.run(&["logs", &optional]).ok(), "ran\n");
    home.run(&["explain", &required]).prints(&["`teleport`, which takes a newer smartgrid"]);
    assert_eq!(home.json(&["status", &required])["state"], "waiting");
    home.run(&["cancel", &required]).ok();
    eventually("it has ended", || home.json(&["status", &required])["ended"] == true);
}

#[test]
fn the_invite_of_a_newer_release_is_named_as_such() {
    let lab = Lab::new();
    let init = ["init", "--name", "new", "--listen", "none", "--join", "smartgrid2-0123456789"];
    lab.run(&init).refuses(2, &["a newer smartgrid made it"]);
}
