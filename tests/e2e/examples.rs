//! The example flows give their answers over three nodes, also when their home is killed midway.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::PI;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::files::in_repository;
use crate::harness::{Lab, Node, eventually};

/// What a job left behind.
struct Results<'a> {
    lab: &'a Lab,
    home: &'a Node,
    job: String,
}

impl Results<'_> {
    fn file(&self, path: &str) -> String {
        fs::read_to_string(self.lab.path("work").join(&self.job).join(path)).unwrap()
    }

    fn log(&self, step: &str) -> String {
        self.home.run(&["logs", &self.job, "--step", step]).ok()
    }
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

/// Puts stand-ins before `awk` and `sort`, one of which every task uses. They note each run of a
/// task on the board, and once `after` tasks have started they wait for the gate.
fn watched_path(lab: &Lab, after: usize) -> String {
    let board = lab.path("board");
    let board = board.display();
    for tool in ["awk", "sort"] {
        let script = format!(
            "#!/bin/sh\n\
             if mkdir $TMPDIR/noted 2>/dev/null; then\n\
                 echo $SMARTGRID_SITE >> {board}/started\n\
                 until [ $(wc -l < {board}/started) -le {after} ] || [ -e {board}/gate ]; do sleep 0.05; done\n\
             fi\n\
             PATH=${{PATH#*:}} exec {tool} \"$@\"\n"
        );
        fs::write(format!("{board}/{tool}"), script).unwrap();
        fs::set_permissions(format!("{board}/{tool}"), Permissions::from_mode(0o755)).unwrap();
    }
    format!("PATH={board}:/usr/local/bin:/usr/bin:/bin")
}

/// Runs an example twice: as it is, and with its home killed once `midway` tasks have started.
fn run(example: &str, midway: usize, check: impl Fn(&Results)) {
    let lab = Lab::new();
    let file = in_repository("examples").join(example);
    let file = file.to_str().unwrap();
    assert_eq!(lab.run(&["check", file]).stderr, "");
    let [home, _sites @ ..] = &mut lab.community([0, 1, 1]);
    let conclude = |home: &Node, job: String| {
        home.wait(&job);
        home.run(&["fetch", &job, "--to", &job]).ok();
        check(&Results { lab: &lab, home, job });
    };
    conclude(home, home.submit(&[file]));

    let job = home.submit(&[file, "--env", &watched_path(&lab, midway)]);
    eventually("it is midway", || {
        lab.board("started").len() > midway
            && home.json(&["status", &job])["tasks"]["succeeded"] != 0
    });
    home.stop(Signal::KILL);
    lab.open_gate();
    home.start();
    conclude(home, job.clone());
    let (started, sites) = (lab.board("started"), home.sites_of(&job));
    assert_eq!(started.len(), sites.len(), "each task ran once");
    assert!(BTreeSet::from_iter(sites).is_subset(&["n1".into(), "n2".into()].into()));
}

#[test]
fn the_word_count_is_that_of_the_books() {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for book in fs::read_dir(in_repository("examples/books")).unwrap() {
        let text = fs::read_to_string(book.unwrap().path()).unwrap().to_lowercase();
        let words = text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        words.for_each(|word| *counts.entry(word.into()).or_default() += 1);
    }
    run("word-count.toml", 2, |results| {
        let file = results.file("total/counts.txt");
        let lines = file.lines().filter_map(|line| line.split_once(' '));
        assert_eq!(
            BTreeMap::from_iter(lines.map(|(count, word)| (word.into(), count.parse().unwrap()))),
            counts
        );
        assert!(
            results
                .log("total")
                .starts_with(&format!("{} words\n", counts.values().sum::<usize>()))
        );
    });
}

#[test]
fn the_chain_of_solvers_gives_the_spectra_that_theory_does() {
    run("gauss-lu-fft.toml", 9, |results| {
        for (task, k) in (1..=6).map(f64::from).enumerate() {
            // The pivots are k(2i - 1), and the spectrum of such a ramp has a closed form.
            let expected = (0..16).map(|m| {
                if m == 0 { 256.0 * k } else { 16.0 * k / (PI * f64::from(m) / 16.0).sin() }
            });
            let found = numbers(&results.file(&format!("fft/{task}/spectrum.txt")));
            assert!(
                found.len() == 16 && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3),
                "{found:?}"
            );
        }
        assert_eq!(results.log("report").lines().count(), 6);
    });
}

#[test]
fn the_merge_sort_sorts() {
    let mut sorted = numbers(&fs::read_to_string(in_repository("examples/numbers.txt")).unwrap());
    sorted.sort_by(f64::total_cmp);
    run("merge-sort.toml", 18, |results| {
        assert_eq!(numbers(&results.file("sort/sorted.txt")), sorted)
    });
}

#[test]
fn the_loop_converges_on_the_cube_root() {
    run("converge.toml", 10, |results| {
        assert_eq!(results.log("report"), format!("{:.10}\n", 2_f64.cbrt()))
    });
}

#[test]
fn the_adaptive_search_finds_the_lowest_point() {
    let height = |x: &f64| x * x / 4.0 - 2.0 * x + (3.0 * x).sin();
    let grid = (0..80_000).map(|step| f64::from(step) / 10_000.0);
    let lowest = grid.min_by(|a, b| height(a).total_cmp(&height(b))).unwrap();
    run("adaptive-search.toml", 30, |results| {
        assert!((numbers(&results.file("search/window.txt"))[0] - lowest).abs() < 0.005);
    });
}
