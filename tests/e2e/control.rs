//! Showing, holding, changing and deleting jobs, at their home or at any other node.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::harness::{Lab, Node, eventually};

const SECRET: &str = "a patient's genome\n";

/// How many files below a directory hold the secret.
fn copies_in(directory: PathBuf) -> usize {
    let files = WalkDir::new(directory).into_iter().filter_entry(|it| it.file_name() != "store");
    let small = files
        .flatten()
        .filter(|it| it.metadata().is_ok_and(|it| it.is_file() && it.len() < 1 << 20));
    let read = small.filter_map(|it| fs::read(it.path()).ok());
    read.filter(|bytes| String::from_utf8_lossy(bytes).contains(SECRET)).count()
}

fn copies(node: &Node) -> usize {
    copies_in(node.dir())
}

#[test]
fn show_prints_a_job_file_that_gives_the_same_tasks() {
    let lab = Lab::new();
    let [home, other] = &lab.community([1, 0]);
    lab.write("code/lib/go.sh", "echo $x > v");
    lab.write("in/a", "a");
    lab.write("job.toml", r#"
        site_check = "true"
        weights = "50:50"
        [steps.a]
        for_each.x = ["a"]
        project = "code"
        uses = ["lib"]
        inputs = ["in/{{x}}"]
        command = ["sh", "lib/go.sh", "a long command, which goes on and on, far beyond the sixty characters"]
        outputs = ["v"]
        [steps.b]
        after = ["a"]
        pipe = [{ script = "echo {} > m.json", metrics = "m.json" }, { command = ["true"] }]
    "#);
    let job = home.submit(&["--wait", "job.toml"]);
    let shown = other.run(&["show", &job]).ok();
    assert!(
        shown.contains("beyond the sixty characters") && shown.contains("metrics = "),
        "{shown}"
    );
    lab.write("shown.toml", shown);
    home.run(&["check", "shown.toml", "--resume", &job]).prints(&["3 reused, and nothing to run"]);
}

#[test]
fn a_job_is_held_changed_and_retried_from_another_node_and_awaited_through_an_outage() {
    let lab = Lab::new();
    let [mut home, other] = lab.community([1, 0]);
    let job =
        home.submit(&["--array", "1-3", "--cores", "99", "--time", "50ms", "--", "sleep", "0.3"]);
    other.run(&["hold", &job]).says(0, &["held"]);
    other.run(&["update", &job, "--cores", "1", "--priority", "-2"]).ok();
    other.run(&["update", &job, "--cores", "0"]).refuses(2, &["core"]);
    other.run(&["rm", &job]).refuses(2, &["has not ended", "smartgrid cancel"]);

    home.stop(Signal::KILL);
    let mut waiting =
        home.command(&["wait", "--forever", &job]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = std::io::BufRead::lines(std::io::BufReader::new(waiting.stderr.take().unwrap()));
    assert!(said.next().unwrap().unwrap().ends_with("still waiting"));
    home.start();
    home.run(&["explain", &job]).prints(&["held", "3 waiting", "smartgrid release"]);
    home.run(&["show", &job]).prints(&["priority = -2"]);
    other.run(&["release", &job]).ok();
    assert_eq!(waiting.wait().unwrap().code(), Some(1));

    other.run(&["hold", &job]).refuses(2, &["has ended"]);
    other.run(&["retry", &job, "--time", "1m", "--wait"]).ok();
    assert_eq!(home.json(&["status", &job])["expires"], Value::Null);
    // The node sends all, but the command cannot put it in place.
    lab.write("blocked/_logs", "");
    let blocked = lab.write("blocked/_earlier", "");
    assert_ne!(
        other.run(&["fetch", &job, "--to", "blocked", "--logs"]).code,
        Some(0),
        "{blocked:?}"
    );
    assert_eq!(home.json(&["status", &job])["expires"], Value::Null);
    other.run(&["fetch", &job, "--to", "out", "--logs"]).ok();
    home.run(&["status", &job]).says(0, &["will be deleted at"]);
}

#[test]
fn rm_takes_a_job_s_files_from_every_site_unless_another_job_has_them() {
    let lab = Lab::new();
    let [home, worker, mut keeper] = lab.community([0, 1, 0]);
    lab.write("genome", SECRET.repeat(2000));
    lab.write("reference/part", SECRET);
    let options = ["--wait", "--input", "genome", "--data", "reference", "--output", "out"];
    let submit = |more: &[&str]| {
        home.submit(&[&options, more, &["--", "sh", "-c", "cat genome reference/* > out"]].concat())
    };
    let (first, second) = (submit(&[]), submit(&["--replicate"]));
    eventually("the keeper has the files", || copies(&keeper) == 3);
    assert_eq!(worker.json(&["rm", &first])["unconfirmed"], json!([]));
    home.run(&["status", &first]).refuses(2, &["no job"]);
    assert_eq!([&home, &worker, &keeper].map(copies), [3, 3, 3]);
    assert!(copies_in(lab.path("tmp")) > 0, "the data is laid out");

    keeper.stop(Signal::TERM);
    assert_eq!(home.json(&["rm", &second])["unconfirmed"], json!(["n2"]));
    assert_eq!([&home, &worker, &keeper].map(copies), [0, 0, 3]);
    assert_eq!(copies_in(lab.path("tmp")), 0);
    keeper.start();
    eventually("it has caught up", || copies(&keeper) == 0);
    assert_eq!(keeper.json(&["jobs", "--kept"]), json!([]));
}
