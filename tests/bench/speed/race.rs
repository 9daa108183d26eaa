//! `/bin/true` on two slots. The contenders take turns, and their medians are compared.

use std::thread::sleep;
use std::time::Duration;

use crate::SLOTS;
use crate::floor::Floor;
use crate::harness::{Lab, Node};
use crate::hyperqueue::HyperQueue;
use crate::measure::{median, seconds, total_cpu, total_memory};

const SWEEP: u32 = 10_000;
/// Nobody pays for what another left to be done, and HyperQueue's next round of scheduling is due.
const BREATH: Duration = Duration::from_millis(50);
const IDLE: Duration = Duration::from_secs(20);

/// Runs a job of so many tasks, and returns the seconds that it took.
type Contender<'a> = (&'a str, Box<dyn FnMut(u32) -> f64 + 'a>);

/// The median seconds of each.
fn take_turns(contenders: &mut [Contender], rounds: usize, tasks: u32) -> Vec<f64> {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for ((_, run), times) in contenders.iter_mut().zip(&mut times) {
            sleep(BREATH);
            times.push(run(tasks));
        }
    }
    times.into_iter().map(median).collect()
}

fn through<'a>(home: &'a Node, flags: &'a [&str]) -> Box<dyn FnMut(u32) -> f64 + 'a> {
    Box::new(move |tasks| {
        let array = format!("1-{tasks}");
        let verb = if tasks == 1 { &["run"][..] } else { &["submit", "--wait", "--array", &array] };
        seconds(|| home.run(&[verb, flags, &["--", "/bin/true"]].concat()).ok())
    })
}

pub(crate) fn run(mut hyperqueue: Option<HyperQueue>) {
    if let Some(hyperqueue) = &mut hyperqueue {
        println!("HyperQueue is {}", hyperqueue.build());
        hyperqueue.run(1);
        println!("idle, it has {:.1} MB", hyperqueue.memory());
    }
    idle();

    let floor = Floor::build();
    let ([alone], [away, _site]) =
        (Lab::new().community([SLOTS]), Lab::new().community([0, SLOTS]));
    let mut contenders: Vec<Contender> = vec![
        ("the floor", Box::new(|tasks| floor.run(tasks))),
        ("SmartGRID at home", through(&alone, &[])),
        ("SmartGRID at another site", through(&away, &[])),
    ];
    if let Some(hyperqueue) = &mut hyperqueue {
        contenders.push(("HyperQueue", Box::new(|tasks| hyperqueue.run(tasks))));
    }
    let (jobs, sweeps) =
        (take_turns(&mut contenders, 101, 1), take_turns(&mut contenders, 5, SWEEP));

    println!("{:26}{:>9}{:>9}{:>14}{:>9}", "", "tasks/s", "x floor", "one job, ms", "x floor");
    for (((name, _), sweep), job) in contenders.iter().zip(&sweeps).zip(&jobs) {
        let (rate, share) = (f64::from(SWEEP) / sweep, sweeps[0] / sweep);
        println!("{name:26}{rate:9.0}{share:9.2}{:14.2}{:9.1}", job * 1000.0, job / jobs[0]);
    }
    if let Some(theirs) = sweeps.get(3) {
        let [home, away] = [theirs / sweeps[1], theirs / sweeps[2]];
        println!("a sweep is {home:.1}x as fast as HyperQueue's at home, and {away:.1}x away");
    }
}

fn idle() {
    let lab = Lab::new();
    let nodes = lab.community([SLOTS; 3]);
    nodes.iter().for_each(|node| _ = through(node, &[])(1));
    // Threads that end would take their time out of the sum.
    sleep(IDLE);
    let before = total_cpu(&lab);
    sleep(IDLE);
    let count = nodes.len() as f64;
    let percent = (total_cpu(&lab) - before) / IDLE.as_secs_f64() / count * 100.0;
    let megabytes = total_memory(&lab, "VmRSS:") / count;
    println!("an idle node of three has {megabytes:.1} MB, and takes {percent:.2}% of a core");
}

/// The same sweep in the same three nodes, which share the machine, with keepers and without.
pub(crate) fn replication() {
    for (place, cores) in [("at its home", [SLOTS, 0, 0]), ("at a keeper", [0, SLOTS, 0])] {
        let [home, _, _] = &Lab::new().community(cores);
        let flags = [["--no-replicate"], ["--replicate"]];
        let mut contenders = flags.each_ref().map(|flag| (flag[0], through(home, flag)));
        let times = take_turns(&mut contenders, 5, SWEEP);
        let [plain, kept] = [0, 1].map(|at| f64::from(SWEEP) / times[at]);
        let ratio = kept / plain;
        println!(
            "replicated {place}: {kept:.0} tasks/s, unreplicated {plain:.0}, ratio {ratio:.2}"
        );
    }
}
