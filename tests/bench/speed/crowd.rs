//! 100,000 separate jobs: how fast a node takes them, and how it answers and restarts with them.

use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::SLOTS;
use crate::api::submit;
use crate::harness::{Lab, Node};
use crate::measure::{median, memory, seconds};

const JOBS: usize = 100_000;
const CLIENTS: usize = 32;
const JOB: &str = r#"{"job": {"steps": [{"body": {"run": {"executable": "/bin/true"}}}]}}"#;

fn look_and_restart(home: &mut Node, state: &str) {
    let [status, jobs] = [&["status", "last"][..], &["jobs"]]
        .map(|command| median((0..11).map(|_| seconds(|| home.run(command).ok()))) * 1000.0);
    let megabytes = memory(home.daemon().id(), "VmRSS:").unwrap();
    println!("{state}: status {status:.1} ms, jobs {jobs:.1} ms; the daemon has {megabytes:.0} MB");
    let restart = seconds(|| {
        home.stop(Signal::KILL);
        home.start();
    });
    println!("{state}: it answers {restart:.2} s after a kill -9 and a start");
}

pub(crate) fn run() {
    let [mut home] = Lab::new().community([SLOTS]);
    let submitting = seconds(|| {
        thread::scope(|scope| {
            (0..CLIENTS).for_each(|_| {
                _ = scope.spawn(|| submit(&home, std::iter::repeat_n(JOB, JOBS / CLIENTS)))
            });
        })
    });
    let rate = JOBS as f64 / submitting;
    println!("{CLIENTS} clients: {rate:.0} submissions/s, while the node runs them");

    let count = |home: &Node, state, limit: usize| {
        let jobs = home.json(&["jobs", "--state", state, "--limit", &limit.to_string()]);
        jobs.as_array().unwrap().len()
    };
    let waiting = count(&home, "waiting", JOBS);
    look_and_restart(&mut home, &format!("with {waiting} waiting"));
    while count(&home, "waiting,running", 1) > 0 {
        thread::sleep(Duration::from_secs(1));
    }
    look_and_restart(&mut home, "with all ended");
    assert_eq!(count(&home, "succeeded", usize::MAX), JOBS);
}
