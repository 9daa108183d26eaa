//! A 2 GB input to another site and a 2 GB output home, against a plain copy on the same disk.
//!
//! It needs 16 GB in the temporary directory, which it empties again.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use smartgrid_proto::Hash;

use crate::harness::{Lab, Node, within};
use crate::measure::memory;

const SIZE: usize = 2 << 30;
const BLOCK: usize = 1 << 20;
const MB: f64 = 1e6;
const PATIENCE: Duration = Duration::from_secs(600);

/// No two blocks are alike, so one in the wrong place shows.
fn generate(path: &Path) -> io::Result<()> {
    let mut file = File::create(path)?;
    let mut block: Vec<u8> = (0..BLOCK).map(|at| (at % 251) as u8).collect();
    for number in 0..(SIZE / BLOCK) as u64 {
        block[..8].copy_from_slice(&number.to_le_bytes());
        file.write_all(&block)?;
    }
    file.sync_all()
}

/// Does some work that moves the file once, and returns its MB/s too.
fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let result = work();
    (SIZE as f64 / MB / began.elapsed().as_secs_f64(), result)
}

/// Waits until a file of this size is whole, checked and durable in a node's store.
fn until_stored(node: &Node, size: usize) {
    let entries = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten();
    within(PATIENCE, "the file is stored", || {
        let mut files = entries(node.dir().join("files")).flat_map(|cache| entries(cache.path()));
        files.any(|file| {
            let is_named = file.file_name().to_string_lossy().parse::<Hash>().is_ok();
            is_named && file.metadata().is_ok_and(|file| file.len() == size as u64)
        })
    });
}

/// Runs a command, and returns its peak memory as last seen before it ended.
fn peak_of(mut command: Command) -> f64 {
    let mut process = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    while let Some(seen) = memory(process.id(), "VmHWM:") {
        peak = seen;
        thread::sleep(Duration::from_millis(5));
    }
    assert!(process.wait().unwrap().success());
    peak
}

pub(crate) fn run() {
    let lab = Lab::new();
    let [mut home, mut site] = lab.community([0, 1]);
    home.run(&["run", "--", "/bin/true"]).ok();
    let daemons = [("home", home.daemon().id()), ("site", site.daemon().id())];
    let before = daemons.map(|(_, daemon)| memory(daemon, "VmRSS:").unwrap());
    let (input, copy) = (lab.path("work/in"), lab.path("work/copy"));
    generate(&input).unwrap();

    // The file store syncs what it takes, so the floor does too.
    let (floor, copied) =
        timed(|| fs::copy(&input, &copy).and_then(|_| File::open(&copy)?.sync_all()));
    copied.and_then(|()| fs::remove_file(&copy)).unwrap();
    println!("a plain copy, synced: {floor:.0} MB/s");
    let report =
        |leg: &str, rate: f64| println!("{leg}: {rate:.0} MB/s, ratio {:.2}", rate / floor);

    // The output must differ from the input, or the home would have it already.
    let board = lab.path("board").display().to_string();
    let change = format!("echo >> in; mv in out; echo >> {board}/changed");
    let script = format!("{}; {change}", lab.gated("true"));
    let submit = ["submit", "--input", "in", "--output", "out", "--", "sh", "-c", &script];
    let (rate, submit) = timed(|| peak_of(home.command(&submit)));
    report("submit", rate);
    let until = |what| within(PATIENCE, what, || !lab.board(what).is_empty());
    report("to the other site's store", timed(|| until_stored(&site, SIZE)).0);
    report("from there to scratch", timed(|| until("started")).0);
    lab.open_gate();
    until("changed");
    report("the output, to that site's store", timed(|| until_stored(&site, SIZE + 1)).0);
    report("home, until the job ends", timed(|| home.run(&["wait", "last"]).ok()).0);
    let (rate, fetch) = timed(|| peak_of(home.command(&["fetch", "last", "--to", "."])));
    report("fetch", rate);

    File::options().append(true).open(&input).unwrap().write_all(b"\n").unwrap();
    let compared = Command::new("cmp").arg(&input).arg(lab.path("work/out")).status().unwrap();
    assert!(compared.success(), "the content has changed on its way");

    for ((name, daemon), before) in daemons.into_iter().zip(before) {
        let extra = memory(daemon, "VmHWM:").unwrap() - before;
        println!("the {name}'s daemon: {extra:.1} MB at its peak over the {before:.1} MB before");
    }
    // A command has no "before", so all of its memory counts as extra.
    println!("submit: {submit:.1} MB at its peak\nfetch: {fetch:.1} MB at its peak");
}
