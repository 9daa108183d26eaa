//! Whether a sweep of a million tasks slows down, or grows.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::SLOTS;
use crate::floor::Floor;
use crate::harness::Lab;
use crate::measure::{seconds, total_memory};

const TASKS: u64 = 1_000_000;
const LOOK: Duration = Duration::from_millis(250);

pub(crate) fn run() {
    let (lab, floor) = (Lab::new(), Floor::build());
    let [mut home] = lab.community([SLOTS]);
    // A machine's own speed can drift in that time.
    let floor = || 20_000.0 / floor.run(20_000);
    let floor_before = floor();

    let (mut done, mut since) = (0, Instant::now());
    let job = home.submit(&["--array", &format!("1-{TASKS}"), "--", "/bin/true"]);
    let rates = Vec::from_iter((1..=10).map(|tenth| {
        let before = done;
        while done < tenth * TASKS / 10 {
            sleep(LOOK);
            let tasks = &home.json(&["status", &job])["tasks"];
            assert_eq!(tasks["failed"], 0);
            done = tasks["succeeded"].as_u64().unwrap();
        }
        let took = std::mem::replace(&mut since, Instant::now()).elapsed();
        let (rate, peak) =
            ((done - before) as f64 / took.as_secs_f64(), total_memory(&lab, "VmHWM:"));
        println!(
            "tenth {tenth}: {rate:.0} tasks/s; the peaks of all processes add up to {peak:.0} MB"
        );
        rate
    }));
    println!("the last tenth ran at {:.0}% of the first", rates[9] / rates[0] * 100.0);
    println!("the floor was {floor_before:.0} tasks/s before, and {:.0} after", floor());
    home.stop(Signal::KILL);
    println!("it answers {:.2} s after a kill -9 and a start", seconds(|| home.start()));
}
