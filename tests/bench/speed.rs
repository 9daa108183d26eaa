//! `/bin/true` on two slots through real nodes with their defaults, against a bare spawn loop.
//!
//! Each measurement alternates with its floor, and the medians are compared. The words `floor`,
//! `replication` and `idle` after `--` choose among the parts.

#[path = "../e2e/harness.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod harness;

use std::fs;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use harness::{Lab, Node};

const LOG_LEVEL: &str = "info";
const SLOTS: u32 = 2;
const SWEEP: u32 = 10_000;
const IDLE: Duration = Duration::from_secs(20);

fn spawn_true() {
    assert!(Command::new("/bin/true").env_clear().status().unwrap().success());
}

fn bare_sweep() {
    thread::scope(|scope| {
        for _ in 0..SLOTS {
            scope.spawn(|| (0..SWEEP / SLOTS).for_each(|_| spawn_true()));
        }
    });
}

/// The median seconds of each.
fn compare(rounds: usize, floor: impl Fn(), ours: impl Fn()) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        for (times, work) in times.iter_mut().zip([&floor as &dyn Fn(), &ours]) {
            // Neither pays for what the other left to be done.
            thread::sleep(Duration::from_millis(20));
            let began = Instant::now();
            work();
            times.push(began.elapsed());
        }
    }
    times.map(|mut times| {
        times.sort();
        times[rounds / 2].as_secs_f64()
    })
}

fn measure(place: &str, home: &Node) {
    let array = format!("1-{SWEEP}");
    let sweep = || drop(home.submit(&["--wait", "--array", &array, "--", "/bin/true"]));
    let [floor, ours] = compare(3, bare_sweep, sweep).map(|seconds| f64::from(SWEEP) / seconds);
    println!("sweep {place}: {ours:.0} tasks/s, floor {floor:.0}, ratio {:.2}", ours / floor);

    let run = || drop(home.run(&["run", "--", "/bin/true"]).ok());
    let [floor, ours] = compare(101, spawn_true, run).map(|seconds| seconds * 1000.0);
    println!("one job {place}: {ours:.1} ms, floor {floor:.1}, ratio {:.1}", ours / floor);
}

/// The same sweep in the same three nodes, which share the machine, with keepers and without.
fn replication(place: &str, home: &Node) {
    let array = format!("1-{SWEEP}");
    let sweep = |flag| drop(home.submit(&[flag, "--wait", "--array", &array, "--", "/bin/true"]));
    let [plain, kept] = compare(5, || sweep("--no-replicate"), || sweep("--replicate"))
        .map(|seconds| f64::from(SWEEP) / seconds);
    println!(
        "replicated sweep {place}: {kept:.0} tasks/s, unreplicated {plain:.0}, ratio {:.2}",
        kept / plain
    );
}

/// The sum over the lab's processes of a number in one of their `/proc` files.
fn total(lab: &Lab, file: &str, number: impl Fn(&str) -> Option<&str>) -> f64 {
    let read = |process: &std::path::PathBuf| {
        number(&fs::read_to_string(process.join(file)).ok()?)?.parse::<f64>().ok()
    };
    lab.process_directories().iter().filter_map(read).sum()
}

fn idle() {
    let lab = Lab::new();
    let nodes = lab.community([SLOTS; 3]);
    nodes.iter().for_each(|node| drop(node.run(&["run", "--", "/bin/true"]).ok()));
    let nanoseconds = || total(&lab, "schedstat", |text| text.split(' ').next());
    let before = nanoseconds();
    thread::sleep(IDLE);
    let share = (nanoseconds() - before) / IDLE.as_nanos() as f64 / nodes.len() as f64;
    let kilobytes =
        total(&lab, "status", |text| text.split_once("VmRSS:")?.1.split_whitespace().next());
    let megabytes = kilobytes / 1024.0 / nodes.len() as f64;
    println!(
        "an idle node of three: {megabytes:.0} MB resident in all its processes, {:.2}% of a core",
        share * 100.0
    );
}

fn main() {
    let named = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let wants = |part: &str| named.is_empty() || named.iter().any(|word| word == part);
    if wants("floor") {
        measure("at its home", &Lab::new().community([SLOTS])[0]);
        measure("at another site", &Lab::new().community([0, SLOTS])[0]);
    }
    if wants("replication") {
        replication("at its home", &Lab::new().community([SLOTS, 0, 0])[0]);
        replication("at a keeper", &Lab::new().community([0, SLOTS, 0])[0]);
    }
    if wants("idle") {
        idle();
    }
}
