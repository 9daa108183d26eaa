//! Mending a job, and running only what that changes.

use std::fs;

use crate::api::http::{Caller, job, serving};
use crate::harness::{Lab, Node, Ran};

const PIPELINE: &str = r#"
    [steps.trim]
    for_each.sample = { lines = "samples.txt" }
    command = ["sh", "trim.sh", "reads/{{sample}}.fq"]
    stdout = "trimmed"
    [steps.align]
    follows = "trim"
    script = 'wc -c < trim/trimmed > count; seq 9000 >> count'
    outputs = ["count"]
    [steps.report]
    after = ["align"]
    command = ["sh", "report.sh"]
    stdout = "report.txt"
"#;

/// The names of the tasks that a job has run itself.
fn ran(node: &Node, job: &str) -> Vec<String> {
    let tasks = node.json(&["tasks", job]);
    let own = tasks.as_array().unwrap().iter().filter(|it| it["reused"] == false);
    let name = |it: &serde_json::Value| {
        let values = it["values"].as_object().unwrap().values();
        let words = [&it["path"]].into_iter().chain(values).map(|it| it.as_str().unwrap());
        Vec::from_iter(words).join(" ").trim().to_owned()
    };
    own.map(name).collect()
}

/// Makes sure of what it said beforehand, and returns the new job.
#[track_caller]
fn said(ran: Ran, things: &[&str]) -> String {
    ran.says(0, things);
    ran.ok().trim().into()
}

#[test]
fn a_pipeline_over_fifty_samples_is_mended_by_one_edit_and_one_command() {
    let lab = Lab::new();
    let [home, other] = &lab.community([1, 1]);
    let samples = Vec::from_iter((1..=50).map(|it| format!("S{it:02}")));
    for sample in &samples {
        lab.write(&format!("reads/{sample}.fq"), if sample == "S08" { "oops" } else { "ACGT" });
    }
    lab.write("samples.txt", samples.join("\n"));
    lab.write("trim.sh", "grep ACGT $1");
    lab.write("report.sh", "head -qn1 align/*/count | sort | uniq -c");
    lab.write("job.toml", PIPELINE);
    let first = home.submit(&["job.toml"]);
    home.run(&["wait", &first]).says(1, &["S08"]);

    lab.write("reads/S08.fq", "ACGTACGT");
    home.run(&["retry", &first, "--wait"]).says(1, &["reads/S08.fq", "smartgrid rerun"]);
    let forecast = ["98 reused, 1 to run, 2 to wait", "sample=S08", "reads/S08.fq has changed"];
    home.run(&["check", "job.toml", "--resume", &first]).prints(&forecast);
    assert_eq!(home.json(&["jobs"]).as_array().unwrap().len(), 1);
    let second = said(home.run(&["rerun", &first, "--wait"]), &forecast);
    assert_eq!(ran(home, &second), ["trim S08", "align S08", "report"]);

    // At another node, and whole without the jobs before it.
    lab.write("report.sh", "head -qn1 align/*/count | sort | uniq -c | tr -d ' '");
    let third = said(other.run(&["rerun", &second, "--wait"]), &["report.sh has changed"]);
    assert_eq!(ran(other, &third), ["report"]);
    home.run(&["rm", &first, &second]).ok();
    home.run(&["fetch", &third, "--to", "out", "--by", "sample"]).ok();
    let read = |path: &str| fs::read_to_string(lab.path("work/out").join(path)).unwrap();
    assert_eq!(read("report/report.txt"), "495\n19\n");
    assert_eq!(read("trim/S07/trimmed"), "ACGT\n");
    assert!(
        read("align/S08/count").starts_with("9\n1\n")
            && read("align/S50/count").ends_with("9000\n")
    );

    // What comes after a task that gives the same again is not run.
    lab.write("reads/S01.fq", "a remark\nACGT");
    let fourth = said(other.run(&["rerun", &third, "--wait"]), &[]);
    assert_eq!(ran(other, &fourth), ["trim S01"]);
}

#[test]
fn needs_times_and_places_change_nothing_and_new_points_run_alone() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    let files = |directory: &str| {
        lab.write(&format!("{directory}/src/go.sh"), "echo $rate");
        lab.write(&format!("{directory}/notes.txt"), "");
    };
    files("here");
    let submit = |options: &[&str]| {
        home.run(&[&["submit", "--wait"], options, &["--", "sh", "src/go.sh"]].concat())
    };
    let first = said(submit(&["--project", "here", "--for-each", "rate=1,3"]), &[]);
    files("there");
    let moved =
        ["--project", "there", "--for-each", "rate=1,2,3", "--time", "1h", "--resume", &first];
    let second = said(submit(&moved), &["2 reused, 1 to run"]);
    assert_eq!(ran(home, &second), ["2"]);
    assert_eq!(home.run(&["logs", &second]).ok(), "1\n2\n3\n");

    let rerun = |options: &[&str], says| {
        said(home.run(&[&["rerun", "last", "--wait"], options].concat()), says)
    };
    lab.write("there/notes.txt", "a thought");
    assert_eq!(ran(home, &rerun(&[], &["project has changed (notes.txt)"])).len(), 3);
    rerun(&["--uses", "src"], &[]);
    lab.write("there/notes.txt", "another");
    assert_eq!(ran(home, &rerun(&["--memory", "50M"], &["nothing to run"])).len(), 0);
    assert_eq!(ran(home, &rerun(&["--all"], &[])).len(), 3);
    home.run(&["rerun", "last", "--uses", "scr"]).refuses(2, &["scr", "not in the project"]);

    lab.write("there/src/go.sh", "echo $SMARTGRID_TASK");
    rerun(&[], &["src/go.sh"]);
    let renumbered = rerun(&["--for-each", "rate=1,1.5,2,3"], &["its number"]);
    assert_eq!(home.run(&["logs", &renumbered]).ok(), "0\n1\n2\n3\n");

    lab.write("there/src/go.sh", ". ./tool");
    lab.write("tool", "#\n".repeat(1 << 20) + "echo $SMARTGRID_TASK");
    rerun(&["--data", "tool"], &[]);
    let renumbered = rerun(&["--for-each", "rate=0,1,1.5,2,3"], &["its number"]);
    assert_eq!(home.run(&["logs", &renumbered]).ok(), "0\n1\n2\n3\n4\n");
}

#[test]
fn nothing_is_reused_from_another_user() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    let [alice, bob] = ["alice", "bob"].map(|name| Caller::user(&home, name));
    let first = alice.submit("one", "echo secret");
    home.wait(&first);
    let again = serde_json::json!({ "job": job("one", "echo secret"), "resume": first });
    for route in ["/jobs", "/forecasts"] {
        bob.post(route, again.clone()).refuses(404, "no job");
        Caller::operator(&home).post(route, again.clone()).refuses(403, "another user's");
    }
    assert_eq!(alice.post("/forecasts", again).ok()["all_reused"], true);
    home.run(&["rerun", &first]).refuses(2, &["--resume"]);
}
