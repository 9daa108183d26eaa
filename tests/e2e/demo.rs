//! `smartgrid demo`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Lab, Ran, signal};

fn assert_nothing_is_left(lab: &Lab) {
    assert_eq!(lab.processes(), Vec::<String>::new());
    for directory in ["tmp", "home", "work"] {
        let left: Vec<_> =
            fs::read_dir(lab.path(directory)).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

#[test]
fn once_it_passes_shows_where_each_job_ran_and_leaves_nothing_behind() {
    for (sites, last) in [("4", "lab-3"), ("1", "laptop")] {
        let lab = Lab::new();
        let shown = lab.run(&["demo", "--once", "--sites", sites]).ok();
        let rows: Vec<Vec<&str>> =
            shown.lines().map(|line| line.split_whitespace().collect()).collect();
        let sites: Vec<&str> =
            rows.iter().filter(|row| row.get(2) == Some(&"succeeded")).map(|row| row[1]).collect();
        assert_eq!((sites.len(), sites.last()), (12, Some(&last)), "{shown}");
        assert_nothing_is_left(&lab);
    }
}

#[test]
fn otherwise_it_stays_to_be_explored_and_cleans_up_when_interrupted() {
    let lab = Lab::new();
    let mut demo = lab
        .command(&["demo", "--sites", "2"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(demo.stderr.take().unwrap()).lines().map(Result::unwrap);
    let dir = lines
        .find_map(|line| Some(line.split_once("export SMARTGRID_DIR=")?.1.to_owned()))
        .unwrap();
    let explore = |arguments: &[&str]| {
        Ran::of(lab.command(arguments).env("SMARTGRID_DIR", &dir).env("HOME", lab.path("user")))
            .ok()
    };

    assert_eq!(explore(&["run", "--", "printenv", "SMARTGRID_SITE"]), "lab-1\n");
    explore(&["submit", "--", "sleep", "600"]);
    signal(&demo, Signal::INT);
    assert!(demo.wait().unwrap().success());
    assert_nothing_is_left(&lab);
}
