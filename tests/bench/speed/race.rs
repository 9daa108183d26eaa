//! Short tasks on two slots. The contenders take turns, and their medians are compared.

use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::SLOTS;
use crate::floor::Floor;
use crate::harness::{Lab, Node};
use crate::hyperqueue::HyperQueue;
use crate::measure::{median, seconds};

/// Nobody pays for what another left to be done, and HyperQueue's next round of scheduling is due.
const BREATH: Duration = Duration::from_millis(200);
const DATA_BYTES: usize = 200_000_000;

/// A sweep of `sh -c SCRIPT`.
struct Shape {
    script: &'static str,
    /// What `submit` is told beside.
    options: &'static [&'static str],
    tasks: u32,
}

const EMPTY: Shape = Shape { script: "true", options: &[], tasks: 10_000 };
const SHAPES: [Shape; 5] = [
    Shape { script: "printf %4096s x", ..EMPTY },
    Shape { script: "echo x > out", options: &["--output", "out"], ..EMPTY },
    // No two of these leave the same files, so none is stored once for all.
    Shape { script: "printf %4096s $$; echo $$ > out", options: &["--output", "out"], ..EMPTY },
    Shape { script: "head -c 1 data", options: &["--data", "data"], tasks: 2000 },
    EMPTY,
];

/// Does the work once, and returns the seconds that it took.
type Contender<'a> = Box<dyn FnMut() -> f64 + 'a>;

/// The median seconds of each.
fn take_turns(contenders: &mut [Contender], rounds: usize, breath: Duration) -> Vec<f64> {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (run, times) in contenders.iter_mut().zip(&mut times) {
            sleep(breath);
            times.push(run());
        }
    }
    times.into_iter().map(median).collect()
}

impl Shape {
    /// New data each time, so that it has to be hashed, sent and laid out.
    fn prepare(&self, lab: &Lab) {
        if self.options.contains(&"--data") {
            let mut data = vec![1; DATA_BYTES];
            data[..16].copy_from_slice(&smartgrid_transport::random::<16>());
            fs::File::open(lab.write("data", data)).unwrap().sync_all().unwrap();
        }
    }

    fn through<'a>(&'a self, lab: &'a Lab, home: &'a Node, flags: &'a [&str]) -> Contender<'a> {
        Box::new(move || {
            let array = format!("1-{}", self.tasks);
            let submit = ["submit", "--wait", "--array", &array];
            let words = [&submit, self.options, flags, &["--", "sh", "-c", self.script]].concat();
            self.prepare(lab);
            seconds(|| home.run(&words).ok())
        })
    }

    /// All its tasks share one directory, and one file for their output.
    fn by_xargs<'a>(&'a self, lab: &'a Lab) -> Contender<'a> {
        Box::new(move || {
            let lines = lab.write("lines", "x\n".repeat(self.tasks as usize));
            let mut xargs = Command::new("xargs");
            xargs.args([&format!("-P{SLOTS}"), "-n1", "sh", "-c", self.script]);
            xargs.current_dir(lab.path("work")).env_clear().env("PATH", "/usr/bin:/bin");
            xargs.stdin(fs::File::open(lines).unwrap());
            xargs.stdout(Stdio::from(fs::File::create(lab.path("work/log")).unwrap()));
            self.prepare(lab);
            seconds(|| assert!(xargs.status().unwrap().success()))
        })
    }
}

pub(crate) fn sweeps(mut hyperqueue: Option<HyperQueue>, rounds: usize) {
    hyperqueue.iter().for_each(|it| println!("{}", it.version()));
    let labs = [(); 3].map(|()| Lab::new());
    let ([alone], [away, _site]) = (labs[1].community([SLOTS]), labs[2].community([0, SLOTS]));
    println!("{:34}{:>9}{:>16}{:>16}{:>16}", "tasks/s", "xargs", "at home", "away", "HyperQueue");
    for shape in &SHAPES {
        let mut contenders = vec![
            shape.by_xargs(&labs[0]),
            shape.through(&labs[1], &alone, &[]),
            shape.through(&labs[2], &away, &[]),
        ];
        if let Some(hyperqueue) = &mut hyperqueue {
            let directory = labs[0].path("work");
            contenders
                .push(Box::new(move || hyperqueue.sweep(&directory, shape.tasks, shape.script)));
        }
        let times = take_turns(&mut contenders, rounds, BREATH);
        let rate = |time: f64| f64::from(shape.tasks) / time;
        let others =
            times[1..].iter().map(|&it| format!("{:9.0} ({:.2})", rate(it), times[0] / it));
        println!("{:34}{:9.0}{}", shape.script, rate(times[0]), String::from_iter(others));
    }
}

/// One job of `/bin/true`, against a program that does nothing but launch it.
pub(crate) fn one_job(mut hyperqueue: Option<HyperQueue>) {
    let floor = Floor::build();
    let ([alone], [away, _site]) =
        (Lab::new().community([SLOTS]), Lab::new().community([0, SLOTS]));
    let run = |home: &Node| seconds(|| home.run(&["run", "--", "/bin/true"]).ok());
    let mut contenders: Vec<Contender> =
        vec![Box::new(|| floor.run(1)), Box::new(|| run(&alone)), Box::new(|| run(&away))];
    if let Some(hyperqueue) = &mut hyperqueue {
        contenders.push(Box::new(|| hyperqueue.one_job()));
    }
    let times = take_turns(&mut contenders, 101, BREATH / 4);
    for (name, time) in ["the floor", "at home", "away", "HyperQueue"].iter().zip(&times) {
        println!(
            "one job, {name}: {:.2} ms, {:.1} times the floor",
            time * 1000.0,
            time / times[0]
        );
    }
}

/// The same sweep in the same three nodes, which share the machine, with keepers and without.
pub(crate) fn replication() {
    for (place, cores) in [("at its home", [SLOTS, 0, 0]), ("at a keeper", [0, SLOTS, 0])] {
        let lab = Lab::new();
        let [home, _, _] = &lab.community(cores);
        let flags = [["--no-replicate"], ["--replicate"]];
        let mut contenders = flags.each_ref().map(|flag| EMPTY.through(&lab, home, flag));
        let times = take_turns(&mut contenders, 5, BREATH);
        let [plain, kept] = [0, 1].map(|at| f64::from(EMPTY.tasks) / times[at]);
        let ratio = kept / plain;
        println!(
            "replicated {place}: {kept:.0} tasks/s, unreplicated {plain:.0}, ratio {ratio:.2}"
        );
    }
}
