//! The real Snakemake, through the profile in `deploy/snakemake`.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;

use crate::harness::{Lab, Node, Ran, eventually, signal};

fn profile() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/snakemake")
}

/// A program that is run in the board's directory, with `smartgrid` in its path and this as its node.
fn command(lab: &Lab, node: &Node, program: impl AsRef<Path>) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_smartgrid")).parent().unwrap().display();
    // Under root, tasks run as another user, who must be able to write where Snakemake has.
    // Python leaves Ctrl-C ignored if it finds it so, as it does when the tests run in the background.
    let prepare = "umask 0; exec env --default-signal=INT \"$@\"";
    let mut command = Command::new("/bin/sh");
    command.args(["-c", prepare, "sh"]).arg(program.as_ref()).env_clear();
    command.env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()));
    command.env("HOME", lab.path("home")).env("SMARTGRID_DIR", node.dir());
    command.current_dir(lab.path("board")).stdin(Stdio::null());
    command
}

fn snakemake(lab: &Lab, node: &Node, workflow: &str) -> Command {
    fs::write(lab.path("board/Snakefile"), workflow).unwrap();
    let mut command = command(lab, node, "snakemake");
    command.arg("--profile").arg(profile()).args(["--seconds-between-status-checks", "1"]);
    command
}

/// A home without cores, and a site that shares the board and can read the Python in use.
fn community(lab: &Lab) -> [Node; 2] {
    let ask = "import snakemake, sys; print(sys.prefix); print(sys.base_prefix)";
    let pythons = Ran::of(Command::new("python3").args(["-c", ask])).ok();
    let readable = pythons.lines().flat_map(|prefix| ["--readable", prefix]);
    let home = lab.found("laptop", &["--cores", "0"]);
    let site = home.admit("lab", &Vec::from_iter(readable.chain(["--cores", "2"])));
    [home, site]
}

/// Ends with the test, however that does.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn listed(home: &Node, field: &str) -> Vec<String> {
    let jobs = home.json(&["jobs"]);
    let all = jobs.as_array().unwrap().iter().map(|job| job[field].as_str().unwrap().to_owned());
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

#[test]
#[ignore = "needs Snakemake"]
fn a_workflow_of_three_rules_runs_at_another_site() {
    let lab = Lab::new();
    let [home, _site] = &community(&lab);
    Ran::of(&mut snakemake(&lab, home, include_str!("fixtures/Snakefile"))).ok();

    assert_eq!(lab.board("total.txt"), ["8"]);
    assert_eq!(lab.board("counts/long.txt"), ["5 lab 2"]);
    assert_eq!(lab.board("books/short.txt"), ["line1", "line2", "line3"]);
    let jobs = home.json(&["jobs", "--name", "count book=long"]);
    let limits = ["<posix:WallTimeLimit>300<", ">600834048<"];
    home.run(&["agreements", jobs[0]["id"].as_str().unwrap()]).prints(&limits);
    assert_eq!(
        listed(home, "name"),
        ["count book=long", "count book=short", "total", "write book=long", "write book=short"]
    );
}

#[test]
#[ignore = "needs Snakemake"]
fn a_rule_that_fails_fails_the_workflow() {
    let lab = Lab::new();
    let [home, _site] = &community(&lab);
    let workflow = "rule broken:\n  output: 'never'\n  shell: 'echo no such genome >&2; exit 3'\n";
    Ran::of(&mut snakemake(&lab, home, workflow)).says(1, &["rule broken", "smartgrid logs"]);
    home.run(&["logs", "last"]).says(0, &["no such genome"]);
}

#[test]
#[ignore = "needs Snakemake"]
fn interrupting_snakemake_cancels_its_jobs() {
    let lab = Lab::new();
    let [home, _site] = &community(&lab);
    let workflow = format!(
        "rule all:\n  input: 'a.out', 'b.out', 'c.out'\nrule long:\n  output: '{{n}}.out'\n  shell: '{}'\n",
        lab.gated("true")
    );
    let log = lab.path("snakemake.log");
    let mut command = snakemake(&lab, home, &workflow);
    // Snakemake forgets the jobs whose status it is checking, and would not cancel those.
    command.args(["--seconds-between-status-checks", "3600"]);
    let Running(running) =
        &mut Running(command.stderr(File::create(&log).unwrap()).spawn().unwrap());
    eventually("all are submitted, and two run", || {
        fs::read_to_string(&log).unwrap().matches("external jobid").count() == 3
            && lab.board("started").len() == 2
    });

    signal(running, Signal::INT);
    eventually("all are cancelled", || listed(home, "state") == ["cancelled"; 3]);
}

#[test]
fn the_status_and_cancel_scripts_keep_snakemakes_terms() {
    let lab = Lab::new();
    let mut home = lab.found("home", &["--cores", "1"]);
    let script = |home: &Node, name: &str, jobs: &[String]| {
        Ran::of(command(&lab, home, profile().join(name)).args(jobs))
    };
    let status = |home: &Node, job: &str| script(home, "smartgrid-status", &[job.into()]).ok();
    let done = home.submit(&["--wait", "--name", r#""ended":false"#, "--", "true"]);
    let mut jobs = Vec::from_iter((0..19).map(|_| home.submit(&["--cores", "9", "--", "true"])));
    let unknown = format!("{done}000");
    assert_eq!([status(&home, &done), status(&home, &jobs[0])], ["success\n", "running\n"]);

    jobs.insert(0, unknown.clone());
    script(&home, "smartgrid-cancel", &jobs).says(2, &["there is no job"]);
    assert_eq!(listed(&home, "state").iter().filter(|it| *it == "cancelled").count(), 19);
    assert_eq!([status(&home, &jobs[19]), status(&home, &unknown)], ["failed\n"; 2]);
    home.stop(Signal::TERM);
    assert_eq!(status(&home, &done), "running\n");
}
