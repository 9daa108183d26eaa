//! What nodes take while nothing happens: with no work, with much that waits, and with followers.

use std::io::Read;
use std::thread::sleep;
use std::time::Duration;

use crate::SLOTS;
use crate::api::{connect, submit};
use crate::harness::{Lab, Node, eventually};
use crate::measure::{cpu, total_cpu, total_memory};

const IDLE: Duration = Duration::from_secs(20);
const KINDS: u32 = 4000;
const FOLLOWERS: usize = 3000;

pub(crate) fn without_work() {
    let lab = Lab::new();
    let nodes = lab.community([SLOTS; 3]);
    nodes.iter().for_each(|node| _ = node.run(&["run", "--", "/bin/true"]).ok());
    // Threads that end would take their time out of the sum.
    sleep(IDLE);
    let before = total_cpu(&lab);
    sleep(IDLE);
    let count = nodes.len() as f64;
    let percent = (total_cpu(&lab) - before) / IDLE.as_secs_f64() / count * 100.0;
    let megabytes = total_memory(&lab, "VmRSS:") / count;
    println!("an idle node of three has {megabytes:.1} MB, and takes {percent:.2}% of a core");
}

/// The share of a core that each daemon takes over a span, in percent.
fn percents(nodes: &mut [Node; 2], span: Duration) -> [f64; 2] {
    let before = nodes.each_mut().map(|node| cpu(node.daemon().id()));
    sleep(span);
    [0, 1].map(|at| (cpu(nodes[at].daemon().id()) - before[at]) / span.as_secs_f64() * 100.0)
}

/// A home and a site, with a task in each of their slots that prints a line and then sleeps.
fn busy_pair(lab: &Lab) -> ([Node; 2], String) {
    let nodes = lab.community([SLOTS; 2]);
    let array = format!("1-{}", 2 * SLOTS);
    let job = nodes[0].submit(&["--array", &array, "--", "sh", "-c", "echo begun; sleep 3600"]);
    eventually("all run", || nodes[0].json(&["status", &job])["tasks"]["running"] == 2 * SLOTS);
    (nodes, job)
}

pub(crate) fn with_waiting_jobs() {
    let lab = Lab::new();
    let (mut nodes, _) = busy_pair(&lab);
    let job = |kind| {
        let run = serde_json::json!({ "executable": "true", "needs": { "memory": format!("{}K", 1024 + kind) } });
        serde_json::json!({ "job": { "steps": [{ "body": { "run": run } }] } }).to_string()
    };
    submit(&nodes[0], (0..KINDS).map(job));
    for minute in 1..=3 {
        let [home, site] = percents(&mut nodes, Duration::from_secs(60));
        println!(
            "{KINDS} waiting jobs of distinct needs, minute {minute}: {home:.2}% of a core at the \
             home, {site:.2}% at its peer"
        );
    }
}

pub(crate) fn with_followers() {
    let lab = Lab::new();
    let (mut nodes, job) = busy_pair(&lab);
    let follow = |number| {
        let task = 1 + number % (2 * SLOTS as usize);
        connect(&nodes[0], &format!("GET /api/v1/jobs/{job}/logs?follow=true&task={task}"), "")
    };
    let mut followers = Vec::from_iter((0..FOLLOWERS).map(follow));
    for follower in &mut followers {
        let mut bytes = follower.by_ref().bytes().map(Result::unwrap);
        assert!(b"begun".iter().all(|wanted| bytes.any(|byte| byte == *wanted)));
    }
    sleep(IDLE / 4);
    let [home, site] = percents(&mut nodes, IDLE);
    println!(
        "{FOLLOWERS} idle log followers: {home:.2}% of a core at the home, {site:.2}% at its peer"
    );
}
