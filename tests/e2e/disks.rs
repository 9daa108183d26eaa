//! Nodes on small disks of their own, which fill up or lose power.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::api::http::Caller;
use crate::harness::{Lab, Node, Ran, eventually};
use crate::operating::{findings, problems};

/// An ext4 image that is mounted in the place of a stopped node's directory.
struct Disk {
    image: PathBuf,
    place: PathBuf,
}

impl Disk {
    fn under(node: &Node) -> Self {
        Self::with_size(node, 96 << 20)
    }

    fn with_size(node: &Node, bytes: u64) -> Self {
        let image = node.dir().with_extension("img");
        // The directory is moved, and not copied.
        fs::remove_dir_all(node.dir().join("place")).unwrap();
        File::create(&image).unwrap().set_len(bytes).unwrap();
        Ran::of(Command::new("mkfs.ext4").args(["-q", "-m0", "-d"]).arg(node.dir()).arg(&image))
            .ok();
        Self::mount(image, node.dir())
    }

    fn mount(image: PathBuf, place: PathBuf) -> Self {
        // A long commit interval keeps ext4 from syncing on its own during the test.
        Ran::of(Command::new("mount").args(["-o", "loop,commit=600"]).arg(&image).arg(&place)).ok();
        Self { image, place }
    }

    /// A copy of the image that is made without a sync holds only what has reached the device.
    fn cut_power(self, node: &mut Node, name: &str) -> Self {
        node.stop(rustix::process::Signal::KILL);
        let copy = self.image.with_file_name(name);
        Ran::of(Command::new("cp").arg("--sparse=always").arg(&self.image).arg(&copy)).ok();
        node.power_off();
        drop(self);
        Self::mount(copy, node.dir())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.place).status().ok();
    }
}

/// Takes all the room that there is.
fn fill(path: &Path) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    for size in [1 << 20, 1 << 10] {
        while file.write_all(&vec![1; size]).is_ok() {}
    }
}

#[test]
#[ignore = "needs root"]
fn a_power_cut_loses_no_acknowledged_job_or_result() {
    let lab = Lab::new();
    let mut home = lab.init("home", &["--cores", "1"]);
    let mut disk = Disk::under(&home);
    let (mut ended, mut waiting) = (Vec::new(), Vec::new());
    for round in 0..4 {
        home.start();
        ended.push(home.submit(&[
            "--wait",
            "--",
            "sh",
            "-c",
            &format!("echo >> {}/ran; seq 5000", lab.path("board").display()),
        ]));
        for number in 0..5 {
            let content = format!("{round}.{number}\n").repeat(1000);
            lab.write("data", &content);
            waiting.push((home.submit(&["--site", "later", "--", "cat", "data"]), content));
        }
        disk = disk.cut_power(&mut home, &format!("cut{round}.img"));
    }
    home.start();
    let _later = home.admit("later", &["--cores", "2"]);
    for (job, content) in waiting {
        home.wait(&job);
        assert_eq!(home.run(&["logs", &job]).ok(), content);
    }
    for job in ended {
        assert_eq!(home.run(&["logs", &job]).ok().lines().count(), 5000);
    }
    assert_eq!(lab.board("ran").len(), 4);
    home.power_off();
}

#[test]
#[ignore = "needs root"]
fn full_disks_at_both_keepers_are_named_by_every_command_that_waits_for_them() {
    let lab = Lab::new();
    let home = lab.found("home", &["--cores", "1"]);
    let mut keepers =
        ["k1", "k2"].map(|name| lab.init(name, &["--join", &home.invite(&[]), "--cores", "0"]));
    let _disks = keepers.each_ref().map(Disk::under);
    keepers.iter_mut().for_each(Node::start);
    home.until_it_sees(3);
    let script = lab.gated("seq 1000000 | tee out");
    let job = home.submit(&["--replicate", "--output", "out", "--", "sh", "-c", &script]);
    eventually("it runs", || lab.board("started").len() == 1);

    let fillers = keepers.each_ref().map(|keeper| keeper.dir().join("filler"));
    for (keeper, filler) in keepers.iter().zip(&fillers) {
        fill(filler);
        eventually("it has noticed", || keeper.log().contains("the disk is full"));
    }
    lab.open_gate();
    eventually("the task has ended", || home.log().contains("task ended"));
    std::thread::scope(|scope| {
        for command in [&["logs"][..], &["logs", "--follow"], &["fetch", "--to", "res"], &["tasks"]]
        {
            let (home, command) = (&home, [command, &[&job]].concat());
            scope.spawn(move || home.run(&command).refuses(3, &["waits for its keepers", "disk"]));
        }
    });

    fillers.iter().for_each(|filler| fs::remove_file(filler).unwrap());
    home.wait(&job);
    keepers.iter_mut().for_each(Node::power_off);
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_a_node_refuses_new_work_and_resumes_by_itself() {
    let lab = Lab::new();
    let mut home = lab.init("home", &["--cores", "1"]);
    let _disk = Disk::under(&home);
    home.start();
    let _site = home.admit("site", &["--cores", "1"]);
    let job = home.submit(&["--array", "1-300", "--", "sh", "-c", &lab.gated("seq 2000")]);
    eventually("both run", || lab.board("started").len() == 2);

    let filler = home.dir().join("filler");
    fill(&filler);
    eventually("it has noticed", || home.log().contains("the disk is full"));
    home.run(&["submit", "--", "true"]).refuses(3, &["disk is full"]);
    assert!(findings(&home, 1).iter().any(|it| it["topic"] == "disk" && it["level"] == "problem"));
    assert_eq!(home.json(&["status", &job])["state"], "running");

    // Now the reserve is taken too, and not even the store can be written.
    fill(&filler);
    lab.open_gate();
    eventually("it waits", || {
        fill(&filler);
        home.log().contains("the node waits until there is room")
    });
    eventually("it says why", || {
        home.run(&["submit", "--", "true"]).stderr.contains("disk is full")
    });

    fs::remove_file(filler).unwrap();
    eventually("it takes jobs again", || home.run(&["submit", "--", "true"]).code == Some(0));
    home.wait(&job);
    assert_eq!(home.run(&["logs", &job]).ok().lines().count(), 300 * 2000);
    assert_eq!(lab.board("started").len(), 300);
    home.power_off();
}

/// A small tmpfs, with 2,000 inodes.
fn tmpfs(place: PathBuf) -> Disk {
    fs::create_dir(&place).unwrap();
    let options = ["-t", "tmpfs", "-o", "size=2G,nr_inodes=2000", "tmpfs"];
    Ran::of(Command::new("mount").args(options).arg(&place)).ok();
    Disk { image: PathBuf::new(), place }
}

/// Takes all the inodes that there are.
fn fill_with_files(directory: &Path) {
    fs::create_dir(directory).unwrap();
    (0..).find(|number| File::create(directory.join(format!("{number}"))).is_err());
}

#[test]
#[ignore = "needs root"]
fn doctor_finds_scratch_that_is_read_only_or_out_of_inodes() {
    let lab = Lab::new();
    let disk = tmpfs(lab.path("disk"));
    let mut home = lab.init("home", &["--cores", "1"]);
    home.configure("# kill_grace = \"5s\"", &format!("scratch = {:?}", disk.place.join("scratch")));
    let remount = |mode: &str| {
        Ran::of(Command::new("mount").args(["-o", &format!("remount,{mode}")]).arg(&disk.place))
            .ok()
    };
    remount("ro");
    assert!(problems(&home).contains("Read-only file system"));
    remount("rw");
    home.start();
    home.run(&["doctor"]).ok();
    remount("ro");
    assert!(problems(&home).contains("tasks cannot write in their scratch"));
    remount("rw");
    fill_with_files(&disk.place.join("filler"));
    assert!(problems(&home).contains("No space left"));
}

#[test]
#[ignore = "needs root"]
fn a_disk_without_inodes_is_a_full_disk() {
    let lab = Lab::new();
    let disk = tmpfs(lab.path("disk"));
    let mut home = lab.vacant("disk/home");
    home.run(&["init", "--name", "home", "--listen", "none", "--cores", "1"]).ok();
    home.start();
    let filler = disk.place.join("filler");
    fill_with_files(&filler);
    eventually("it has noticed", || home.log().contains("the disk is full"));
    home.run(&["submit", "--", "true"]).refuses(3, &["disk is full"]);
    assert!(problems(&home).contains("inodes free, so the node takes no new work"));
    fs::remove_dir_all(filler).unwrap();
    eventually("it runs jobs again", || home.run(&["run", "--", "true"]).code == Some(0));
}

#[test]
#[ignore = "needs root"]
fn a_guest_that_would_fill_the_disk_is_stopped_once_as_its_own_fault() {
    let lab = Lab::new();
    let home = lab.found("home", &["--cores", "0"]);
    let mut site = lab.init("site", &["--cores", "2", "--join", &home.invite(&[])]);
    // The node's directory and scratch share one disk, as they do by default.
    let _disk = Disk::with_size(&site, 1 << 30);
    let scratch = lab.path("scratch");
    fs::create_dir(site.dir().join("scratch")).and(fs::create_dir(&scratch)).unwrap();
    Ran::of(Command::new("mount").arg("--bind").arg(site.dir().join("scratch")).arg(&scratch)).ok();
    let _bound = Disk { image: PathBuf::new(), place: scratch.clone() };
    site.configure("# kill_grace = \"5s\"", &format!("scratch = {:?}", scratch.join("tasks")));
    site.start();
    home.until_it_sees(2);

    let own = site.submit(&["--output", "out", "--", "sh", "-c", &lab.gated("seq 9999 >out")]);
    for script in ["yes", "yes >file", "truncate -s 5G out", "seq 999999 | xargs touch"] {
        let job = home.submit(&["--output", "out", "--", "sh", "-c", script]);
        home.run(&["wait", &job]).says(1, &["ran into"]);
        assert_eq!(home.json(&["tasks", &job])[0]["attempts"], 1, "{script}");
        assert!(home.run(&["logs", &job]).stdout.len() < 2 << 20);
    }
    lab.open_gate();
    site.wait(&own);
    assert!(!site.log().contains("disk is full"));
}

#[test]
#[ignore = "needs root"]
fn a_store_that_has_filled_its_disk_answers_and_gives_the_room_back_when_pruned() {
    // The first leaves its logs in packs, and the second in sled's own file.
    for (bytes, megabytes) in [(16_000, 64), (800, 32)] {
        let lab = Lab::new();
        let mut home = lab.init("home", &["--cores", "2"]);
        let _disk = Disk::with_size(&home, megabytes << 20);
        home.start();
        let script = format!("printf %{bytes}s $SMARTGRID_TASK");
        let job = home.submit(&["--array", "1-1000000", "--", "sh", "-c", &script]);
        eventually("it is full", || home.log().contains("the disk is full"));
        home.run(&["explain", &job]).prints(&["its home's disk is full"]);
        assert!(problems(&home).contains("it is full"));
        home.run(&["jobs"]).prints(&[&job]);
        home.run(&["backup", "node.tar"]).ok();

        home.run(&["cancel", &job]).ok();
        home.configure("# retention = \"30d\"", "retention = \"1s\"");
        eventually("it runs jobs again", || home.run(&["run", "--", "true"]).code == Some(0));
        eventually("the room is back", || {
            home.json(&["storage"])["store"].as_u64() < Some(9 << 20)
        });
        assert!(!home.log().contains("starting afresh"));
        home.power_off();
    }
}

#[test]
#[ignore = "needs root"]
fn a_site_drops_the_outputs_that_are_home_rather_than_close() {
    let lab = Lab::new();
    let home = lab.found("home", &["--cores", "0"]);
    let mut site = lab.init("site", &["--cores", "1", "--join", &home.invite(&[])]);
    let _disk = Disk::under(&site);
    site.start();
    let script = "sleep 0.1; head -c 4M /dev/urandom > out";
    home.submit(&["--wait", "--array", "1-50", "--output", "out", "--", "sh", "-c", script]);
    assert!(!site.log().contains("disk is full"));
    site.power_off();
}

#[test]
#[ignore = "needs root"]
fn by_default_a_user_cannot_fill_the_disk() {
    let lab = Lab::new();
    let mut home = lab.init("home", &["--cores", "1", "--http", "127.0.0.1:0"]);
    let _disk = Disk::under(&home);
    home.start();
    let alice = Caller::user(&home, "alice");
    (0..8).for_each(|byte| _ = alice.send("POST", "/files", &vec![byte; 10 << 20]));
    alice.send("POST", "/files", &vec![9; 10 << 20]).refuses(413, "your quota");
    home.run(&["run", "--", "true"]).ok();
    assert!(!home.log().contains("disk is full"));
    home.power_off();
}
