//! Replays of a made-up trace: bursts of jobs, each at one of a dozen sites.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use tempfile::TempDir;

use crate::{json, number, run, text};

const JOBS: usize = 600;

struct Trace {
    directory: TempDir,
    /// Each job's home, submit time and run time.
    jobs: Vec<(u64, f64, f64)>,
}

impl Trace {
    fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut jobs, mut swf, mut submit, mut site) = (Vec::new(), String::new(), 0, 0);
        for job in 1..=JOBS {
            if job % 25 == 1 {
                (submit, site) = (submit + random.u64(..400), 10 * random.u64(1..=12));
            }
            submit += random.u64(..3);
            let run = random.u64(20..600);
            writeln!(swf, "{job} {submit} -1 {run} 1 -1 -1 -1 -1 -1 1 1 1 -1 -1 {site} -1 -1")
                .unwrap();
            jobs.push((site, submit as f64, run as f64));
        }
        let trace = Self { directory: tempfile::tempdir().unwrap(), jobs };
        fs::write(trace.path("trace.swf"), swf).unwrap();
        trace
    }

    fn path(&self, name: &str) -> String {
        self.directory.path().join(name).to_str().unwrap().to_owned()
    }

    fn command(&self, options: &str) -> String {
        format!("trace {} {options}", self.path("trace.swf"))
    }

    /// Checks a schedule against the trace and the site model, and returns its mean wait.
    fn audit(&self, csv: &str, load: f64) -> f64 {
        let mut lines = csv.lines();
        assert_eq!(lines.next(), Some("job,site,submit,start,end"));
        let rows: Vec<Vec<f64>> =
            lines.map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect()).collect();
        assert_eq!(rows.len(), JOBS);
        let mut work = BTreeMap::<u64, f64>::new();
        self.jobs.iter().for_each(|&(site, _, run)| *work.entry(site).or_default() += run);

        for row in &rows {
            let [job, site, submit, start, end] = row[..] else { panic!("{row:?}") };
            let (_, submitted, run) = self.jobs[job as usize - 1];
            assert!(
                submit == submitted && start >= submit && (end - start - run).abs() < 1e-3,
                "{row:?}"
            );
            let slots = (work[&(site as u64)] / (self.jobs[JOBS - 1].1 * load)).ceil();
            let running = rows
                .iter()
                .filter(|other| other[1] == site && other[3] <= start && start < other[4]);
            assert!(running.count() as f64 <= slots, "site {site} is oversubscribed at {start}");
        }
        rows.iter().map(|row| row[3] - row[2]).sum::<f64>() / JOBS as f64
    }
}

#[test]
fn a_community_waits_like_a_central_queue_and_its_schedule_bears_that_out() {
    let trace = Trace::new();
    for order in ["fifo", "default"] {
        let (schedule, plot) = (trace.path("schedule.csv"), trace.path("plot.svg"));
        let summary =
            json(&trace.command(&format!(
                "--load 1.1 --order {order} --schedule {schedule} --plot {plot}"
            )));
        let [ours, central, isolated] = [&summary, &summary["central"], &summary["isolated"]]
            .map(|waits| number(&waits["mean_wait_s"]));

        assert!((trace.audit(&fs::read_to_string(schedule).unwrap(), 1.1) - ours).abs() < 0.1);
        assert!(central > 60.0 && ours <= 1.1 * central && isolated > 3.0 * central, "{summary}");
        assert!(number(&summary["needless_wait_s"]) < 2.0, "{summary}");
        assert!(fs::read_to_string(plot).unwrap().contains("central queue"));
    }
}

#[test]
fn every_job_ends_despite_loss_and_crashes_and_the_seed_decides_how() {
    let trace = Trace::new();
    let with = |seed: u8| {
        let schedule = trace.path("schedule.csv");
        let summary = text(&trace.command(&format!(
            "--load 0.8 --loss 0.05 --churn 0.01 --round 2s --seed {seed} --schedule {schedule}"
        )));
        let schedule = fs::read_to_string(schedule).unwrap();
        trace.audit(&schedule, 0.8);
        (summary, schedule)
    };
    let first = with(1);
    assert!(first == with(1) && first != with(2));
}

#[test]
fn the_two_baselines_of_a_trace_small_enough_to_work_out() {
    let trace = Trace::new();
    // One slot at each of two sites. Alone, the second job waits 100 s; together, none waits.
    let lines = [(1, 0, 100, 1), (2, 0, 100, 1), (3, 400, 10, 2)];
    let line = |(job, submit, run, site)| {
        format!("{job} {submit} 0 {run} 1 0 0 0 0 0 0 0 0 0 0 {site} 0 0\n")
    };
    fs::write(trace.path("trace.swf"), lines.map(line).concat()).unwrap();
    let summary = json(&trace.command("--load 0.5"));
    let figures = [
        &summary["slots"],
        &summary["isolated"]["mean_wait_s"],
        &summary["central"]["mean_wait_s"],
    ];
    assert_eq!(figures.map(number), [2.0, 33.3, 0.0]);
}

#[test]
fn the_default_order_goes_by_the_requested_time_and_never_by_the_run_time() {
    let trace = Trace::new();
    // One slot. The second job asks for longer than the third, which runs longer and overruns.
    let lines = [(1, 0, 100, 600), (2, 10, 10, 9000), (3, 20, 50, 30)];
    let line = |(job, submit, run, requested)| {
        format!("{job} {submit} 0 {run} 1 0 0 0 {requested} 0 0 7 0 0 0 1 0 0\n")
    };
    fs::write(trace.path("trace.swf"), lines.map(line).concat()).unwrap();
    let longest = |order| {
        number(&json(&trace.command(&format!("--load 8 --order {order}")))["longest_wait_s"])
    };
    assert_eq!(["fifo", "default", "classes"].map(longest), [90.0, 140.0, 140.0]);
}

#[test]
fn a_malformed_trace_is_refused_with_its_line() {
    let trace = Trace::new();
    let swf = fs::read_to_string(trace.path("trace.swf")).unwrap();
    fs::write(trace.path("trace.swf"), swf.replace("\n7 ", "\nseven ")).unwrap();
    let output = run(&trace.command("--load 0.7"));
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8(output.stderr).unwrap().contains("trace.swf:7: field 1 is \"seven\"")
    );
}

#[test]
fn a_script_that_admits_no_guest_keeps_every_job_at_home() {
    let trace = Trace::new();
    fs::write(trace.path("closed.rhai"), "fn admit(offer, site) { false }").unwrap();
    let (replay, policy) = (trace.command("--load 0.7 --until 30m"), trace.path("closed.rhai"));
    assert!(number(&json(&replay)["migrated"]) > 0.0);
    assert_eq!(json(&format!("{replay} --policy {policy}"))["migrated"], 0.0);
}
