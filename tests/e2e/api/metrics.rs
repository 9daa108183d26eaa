//! `/metrics`.

use super::http::{Caller, serving};
use crate::harness::{Lab, eventually};
use crate::python;

fn read(caller: &Caller, series: &str) -> f64 {
    let page = caller.get("//metrics").text;
    let value = page.lines().find_map(|line| line.strip_prefix(&format!("smartgrid_{series} ")));
    value.unwrap_or_else(|| panic!("{series} is not in:\n{page}")).parse().unwrap()
}

#[test]
fn the_metrics_follow_tasks_from_their_queue_to_another_site() {
    let lab = Lab::new();
    let home = serving(&lab, 0);
    let at_home = Caller::user(&home, "prometheus");
    let job = home.submit(&["--array", "1-3", "--", "sh", "-c", &lab.gated("true")]);
    let queued = [r#"jobs{state="waiting"}"#, "queues", "queued_tasks", "job_wait_seconds_count"];
    assert_eq!(queued.map(|it| read(&at_home, it)), [1.0, 1.0, 3.0, 0.0]);

    let other = home.admit("other", &["--cores", "2", "--http", "127.0.0.1:0"]);
    let abroad = Caller::operator(&other);
    eventually("two run", || read(&at_home, r#"tasks{state="running"}"#) == 2.0);
    let site = ["site_cores", "site_free_cores", "site_running_tasks"];
    assert_eq!(site.map(|it| read(&abroad, it)), [2.0, 0.0, 2.0]);

    lab.open_gate();
    home.wait(&job);
    assert_eq!(queued.map(|it| read(&at_home, it)), [0.0, 0.0, 0.0, 1.0]);
    assert_eq!(read(&at_home, r#"task_results_total{state="succeeded"}"#), 3.0);
    assert_eq!(read(&at_home, r#"migrations_total{direction="out"}"#), 3.0);
    assert_eq!(read(&abroad, r#"migrations_total{direction="in"}"#), 3.0);
    assert_eq!(read(&at_home, r#"sites{state="up"}"#), 2.0);
    assert!(read(&at_home, "commit_seconds_count") > 0.0);
    let ants = r#"ants_total{kind="monitoring",direction="in"}"#;
    eventually("an ant has come", || read(&at_home, ants) + read(&abroad, ants) > 0.0);
}

#[test]
#[ignore = "needs Python's prometheus-client"]
fn prometheus_reads_the_metrics() {
    let lab = Lab::new();
    let home = serving(&lab, 1);
    home.submit(&["--wait", "--", "true"]);
    let page = lab.write("metrics", Caller::operator(&home).get("//metrics").text);
    python::check("check_metrics.py", &[&page]).prints(&[
        "smartgrid_queued_tasks gauge",
        "smartgrid_ants counter",
        "smartgrid_commit_seconds histogram",
    ]);
}
