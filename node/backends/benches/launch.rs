//! Runs `/bin/true` through the runner and through a bare spawn loop, in turn, and compares them.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smartgrid_backends::{Event, Local, Settings, stop_runner};
use smartgrid_datastore::{FileStore, NodeDir};
use smartgrid_proto::*;
use tokio::sync::mpsc::UnboundedReceiver;

const PROGRAM: &str = "/bin/true";
const SLOTS: u64 = 2;
const TASKS: u64 = 2000;
const ROUNDS: usize = 7;

struct Daemon {
    local: Local,
    events: UnboundedReceiver<Event>,
    work: Arc<Work>,
    jobs: u64,
}

impl Daemon {
    /// Runs a new job, keeping every slot busy.
    async fn job(&mut self, tasks: u64) -> Duration {
        self.jobs += 1;
        let job = JobId { home: HomeTag([0; 5]), number: self.jobs };
        let id = |task| AttemptId { job, attempt: Attempt { task: TaskIndex(task), number: 1 } };
        let mut launches = (0..tasks).map(|task| Launch {
            is_guest: false,
            attempt: id(task),
            lane: id(task),
            number: task,
            work: Arc::clone(&self.work),
            slot: Slot::default(),
            max_time: None,
            resume: None,
        });
        let start = Instant::now();
        launches.by_ref().take(SLOTS as usize).for_each(|launch| self.local.launch(launch));
        for _ in 0..tasks {
            let Some(Event::Ended { attempt, outcome }) = self.events.recv().await else {
                panic!("the runner has died");
            };
            assert!(outcome.ending.is_success(), "{}", outcome.ending);
            launches.next().into_iter().for_each(|launch| self.local.launch(launch));
            self.local.forget(attempt);
        }
        start.elapsed()
    }
}

fn spawn(times: u64) -> Duration {
    let start = Instant::now();
    (0..times).for_each(|_| assert!(Command::new(PROGRAM).env_clear().status().unwrap().success()));
    start.elapsed()
}

fn bare_sweep() -> Duration {
    let start = Instant::now();
    std::thread::scope(|scope| (0..SLOTS).for_each(|_| _ = scope.spawn(|| spawn(TASKS / SLOTS))));
    start.elapsed()
}

fn medians(pairs: Vec<(Duration, Duration)>) -> [f64; 2] {
    <[Vec<_>; 2]>::from(pairs.into_iter().unzip::<_, _, Vec<_>, Vec<_>>()).map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64()
    })
}

async fn measure(settings: Settings) {
    let files = FileStore::open(&settings.dir.files()).unwrap();
    let (local, mut events) = Local::attach(settings, files.clone()).await.unwrap();
    events.recv().await;
    let work = Arc::new(Action { executable: PROGRAM.into(), ..Action::default() }.into());
    let mut daemon = Daemon { local, events, work, jobs: 0 };

    let mut pairs = Vec::new();
    for _ in 0..ROUNDS {
        pairs.push((daemon.job(TASKS).await, bare_sweep()));
    }
    let [ours, bare] = medians(pairs).map(|time| TASKS as f64 / time);
    println!("a sweep: {ours:.0} tasks/s; bare {bare:.0}; ratio {:.2}", ours / bare);

    let (mut pairs, pause) = (Vec::new(), || tokio::time::sleep(Duration::from_millis(10)));
    for _ in 0..100 {
        pause().await;
        let ours = daemon.job(1).await;
        pause().await;
        pairs.push((ours, spawn(1)));
    }
    let [ours, bare] = medians(pairs).map(|time| time * 1000.0);
    println!("a new job's first task: {ours:.2} ms; bare {bare:.2}; ratio {:.2}", ours / bare);

    // An empty directory spares the store.
    let (arguments, outputs) = (vec!["out".into()], vec!["out".parse().unwrap()]);
    let action =
        Action { executable: "/bin/mkdir".into(), arguments, outputs, ..Action::default() };
    daemon.work = Arc::new(action.into());
    let time = daemon.job(TASKS).await;
    println!("a sweep with outputs: {:.0} tasks/s", TASKS as f64 / time.as_secs_f64());

    let blob = files.add(HomeTag([0; 5]), io::repeat(1).take(200 << 20)).unwrap();
    let path: RelPath = "data".parse().unwrap();
    let inputs = vec![FileEntry::new(path.clone(), FileKind::File { blob, executable: false })];
    let action = Action { executable: PROGRAM.into(), data: vec![path], ..Action::default() };
    daemon.work = Arc::new(Work { action, inputs });
    let mut pairs = Vec::new();
    for _ in 0..ROUNDS {
        pairs.push((daemon.job(TASKS).await, bare_sweep()));
    }
    let [ours, bare] = medians(pairs).map(|time| TASKS as f64 / time);
    println!(
        "a sweep with 200M of data: {ours:.0} tasks/s; bare {bare:.0}; ratio {:.2}",
        ours / bare
    );
}

fn main() {
    smartgrid_backends::play_part_if_asked();
    let base = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&base, PermissionsExt::from_mode(0o755)).unwrap();
    let dir = NodeDir::new(&base.path().join("node")).unwrap();
    let settings = Settings {
        dir: dir.clone(),
        site: "bench".parse().unwrap(),
        scratch: base.path().join("scratch"),
        user: "nobody".into(),
        readable: Vec::new(),
        writable: Vec::new(),
        gpus: Vec::new(),
        kill_grace: Span::from_secs(1),
        max_processes: 4096,
        max_output: Size(100 << 30),
        memory: Size(8 << 30),
        max_landlock_abi: None,
        guest_networks: Default::default(),
        hidden: Vec::new(),
        profiles: Default::default(),
        allocation: None,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(measure(settings));
    drop(runtime);
    stop_runner(&dir).unwrap();
}
