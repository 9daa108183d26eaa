//! The jobs that users submit, and what their programs do.

use std::time::Duration;

use fastrand::Rng;
use smartgrid_formats::{Files, read_job};
use smartgrid_proto::{
    Attached, Blob, Content, Ending, FileEntry, FileKind, Hash, Job, Launch, Outcome, Size, Usage,
};

use crate::world::work_done;

/// From far less than a round trip to more than any grace period, in milliseconds.
const RUN_TIMES: [u64; 8] = [1, 40, 40, 700, 700, 4000, 15_000, 70_000];
/// Some site of every community has enough for each of these.
const NEEDS: [&str; 7] = ["", "", "", "", "cores = 2", "memory = '3G'", "gpus = 1"];
const CHECKPOINT: &str = "checkpoint = 'state'\ncheckpoint_every = '2s'";
/// The share of launches that a site fails before the program starts.
const START_FAULTS: f64 = 0.02;

/// In each, `RUN` stands for the keys of a command that writes `out`.
const FLOWS: [&str; 5] = [
    "[steps.a]\nRUN\narray = '1-3'\n[steps.b]\nRUN\nfollows = 'a'\n\
     [steps.c]\nRUN\nafter = ['b']\n[steps.d]\nRUN\nafter = ['b']\nwhen = 'failure'\n\
     [steps.e]\nRUN\nafter = ['b']\nwhen = 'always'",
    "[steps.a]\nRUN\n[steps.b]\nRUN\nafter = ['a']\nfor_each.x = { lines = 'a/out' }",
    "[steps.a]\narray = '1-3'\nmax_failures = 1\n[steps.a.farm]\npipe = ['b', 'c']\n[steps.b]\nRUN\n[steps.c]\nRUN",
    "[steps.a]\nwhile.command = ['is-early']\n[steps.a.do]\nRUN",
    "[steps.a]\nsplit.command = ['halve']\n[steps.a.map]\nRUN\n[steps.a.merge]\nRUN",
];

pub(super) fn pick<T: Copy, const N: usize>(random: &mut Rng, among: [T; N]) -> T {
    among[random.usize(..N)]
}

/// A single task, a sweep or a flow.
pub(super) fn job(name: &str, random: &mut Rng) -> Job {
    let (millis, needs) = (pick(random, RUN_TIMES), pick(random, NEEDS));
    let program = pick(random, ["work", "work", "flaky"]);
    let care = pick(
        random,
        [
            "",
            "speculate = true",
            "retries = 2",
            "at_most_once = true",
            "at_most_once = true",
            CHECKPOINT,
            CHECKPOINT,
        ],
    );
    let (millis, more) = match care {
        CHECKPOINT => (millis.max(4000), pick(random, ["", "speculate = true", "retries = 2"])),
        _ => (millis, ""),
    };
    let command = format!("command = ['{program}', '{millis}']\n{needs}\n{care}\n{more}");
    let outputs = pick(random, ["", "outputs = ['out']"]);
    let text = match random.u8(..8) {
        0 | 1 => format!("{command}\n{outputs}"),
        2..=5 => {
            // Long sweeps of long tasks would only make a run longer.
            let tasks = random.u8(2..=match millis {
                1 => 40,
                ..=4000 => 12,
                _ => 3,
            });
            let limit = pick(random, ["", "", "", "max_running = 2", "max_failures = 2"]);
            format!("{command}\n{outputs}\narray = '1-{tasks}'\n{limit}")
        }
        _ => pick(random, FLOWS).replace("RUN", &format!("{command}\noutputs = ['out']")),
    };
    let read = read_job(text.as_bytes(), &NoFiles, None);
    let mut job = read.unwrap_or_else(|cause| panic!("{}", cause.render(name))).job;
    job.name = Some(name.into());
    if random.bool() {
        job.steps[0].inputs = [file("in", name, 1)].into();
    }
    job
}

/// No two launches leave the same outcome, so a result shows which one it is of.
pub(super) fn program(
    launch @ Launch { attempt, work, .. }: &Launch,
    random: &mut Rng,
) -> (Duration, Outcome) {
    if random.f64() < START_FAULTS {
        let ending = Ending::StartFault("its scratch disk is full".into());
        return (Duration::from_millis(1), Outcome::bare(ending));
    }
    let (action, mark) = (&work.action, format!("{attempt} {}", random.u32(..)));
    let mut attached = Attached::default();
    let mut write = |path: &str| match (random.u64(1..=3), random.bool()) {
        (3, true) => {
            let blob = attached.add(Vec::from_iter((0..3).map(|_| random.u8(..))));
            FileEntry { kind: FileKind::File { blob, executable: false }, ..file(path, &mark, 3) }
        }
        (size, _) => file(path, &mark, size),
    };
    let outputs = match action.executable.as_str() {
        "halve" => ["parts/a", "parts/b"].map(write).into(),
        _ => action.all_outputs().map(|path| write(path.as_str())).collect(),
    };
    let code = match action.executable.as_str() {
        "flaky" if random.u8(..3) == 0 => 3,
        "is-early" => i32::from(action.env["round"] == "3"),
        _ => 0,
    };
    let millis = action.arguments.first().map_or(40, |it| it.parse().expect("it is a run time"));
    let stdout = Content::Inline(mark.into_bytes());
    // Now and then a task is overdue, and may get a second copy.
    let delay = Duration::from_secs(pick(random, [0, 0, 0, 0, 0, 0, 0, 5]));
    let left = Duration::from_millis(millis).saturating_sub(work_done(launch));
    let takes = left.mul_f64(0.5 + random.f64() / 2.0) + delay;
    let usage = Usage { started: Some(Default::default()), wall: takes.into(), ..Usage::default() };
    (takes, Outcome { stdout, outputs, attached, usage, ..Outcome::bare(Ending::Exited(code)) })
}

fn file(path: &str, maker: &str, size: u64) -> FileEntry {
    let blob = Blob { hash: Hash::of(format!("{maker} {path}").as_bytes()), size: Size(size) };
    let kind = FileKind::File { blob, executable: false };
    FileEntry::new(path.parse().expect("it is a plain path"), kind)
}

struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &str) -> Result<Vec<u8>, String> {
        Err("there are none".into())
    }

    fn glob(&self, _: &str) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }
}
