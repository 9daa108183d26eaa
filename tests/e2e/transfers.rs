//! How often a file's bytes cross between sites.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::harness::{Lab, Node, eventually};
use crate::proxy::Proxy;

/// Each is far more than all else that crosses in its tests.
const SHARED: usize = 3 << 20;
const LARGE: usize = 12 << 20;

/// A home without cores and sites with one each, all behind one proxy.
fn community<const N: usize>(lab: &Lab) -> (Proxy, Node, [Node; N]) {
    let mut proxy = Proxy::default();
    let home = proxy.start(lab, "home", &["--cores", "0"]);
    let sites = std::array::from_fn(|number| {
        proxy.start(lab, &format!("n{number}"), &["--join", &home.invite(&[]), "--cores", "1"])
    });
    home.until_it_sees(N + 1);
    (proxy, home, sites)
}

/// Writes `data` in the working directory, and returns the path of a copy that tasks can read.
fn data(lab: &Lab, size: usize) -> String {
    let words = (0..size as u32 / 4).map(u32::to_le_bytes).collect::<Vec<_>>();
    let copy = lab.path("board/data");
    fs::copy(lab.write("data", words.as_flattened()), &copy).unwrap();
    copy.display().to_string()
}

/// Asserts that so many copies of a file have crossed, and less than half of another.
#[track_caller]
fn assert_crossed(proxy: &Proxy, copies: usize, size: usize) {
    let crossed = proxy.bytes() as f64 / size as f64;
    assert!((0.0..0.5).contains(&(crossed - copies as f64)), "it crossed {crossed:.2} times");
}

#[test]
fn an_input_shared_by_a_thousand_tasks_crosses_to_each_site_once() {
    let lab = Lab::new();
    let (proxy, home, _sites) = community::<2>(&lab);
    let script = lab.gated(&format!("exec cmp data {}", data(&lab, SHARED)));
    let job = home.submit(&["--array", "1-1000", "--input", "data", "--", "sh", "-c", &script]);
    eventually("both sites run tasks", || lab.board("started").len() == 2);
    lab.open_gate();
    home.wait(&job);
    assert_crossed(&proxy, 2, SHARED);
}

#[test]
fn two_jobs_that_want_the_same_input_at_once_move_it_once() {
    let lab = Lab::new();
    let mut proxy = Proxy::default();
    let home = proxy.start(&lab, "home", &["--cores", "0"]);
    let original = data(&lab, LARGE);
    // Both wait for the site, so neither can have the file before the other asks.
    let jobs = [(); 2].map(|()| home.submit(&["--input", "data", "--", "cmp", "data", &original]));
    let _site = proxy.start(&lab, "site", &["--join", &home.invite(&[]), "--cores", "2"]);
    jobs.iter().for_each(|job| home.wait(job));
    assert_crossed(&proxy, 1, LARGE);
}

fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

/// Stalls the transfer that `submit` causes at three quarters, and returns the job. To start
/// over from there would make the file cross 1.75 times.
fn stall_midway(proxy: &Proxy, receiver: &Node, submit: impl FnOnce() -> String) -> String {
    proxy.stall_at(LARGE * 3 / 4);
    let job = submit();
    eventually("most of it has arrived", || {
        bytes_under(&receiver.dir().join("files")) >= LARGE as u64 * 2 / 3
    });
    job
}

fn an_input_resumes_after(mishap: fn(&Proxy, &mut Node)) {
    let lab = Lab::new();
    let (proxy, home, [mut site]) = community(&lab);
    let original = data(&lab, LARGE);
    let submit = || home.submit(&["--input", "data", "--", "cmp", "data", &original]);
    let job = stall_midway(&proxy, &site, submit);
    mishap(&proxy, &mut site);
    home.wait(&job);
    assert_crossed(&proxy, 1, LARGE);
}

fn an_output_resumes_after(mishap: fn(&Proxy, &mut Node)) {
    let lab = Lab::new();
    let (proxy, mut home, [_site]) = community(&lab);
    let original = data(&lab, LARGE);
    let submit = || home.submit(&["--output", "out", "--", "cp", &original, "out"]);
    let job = stall_midway(&proxy, &home, submit);
    mishap(&proxy, &mut home);
    home.wait(&job);
    home.run(&["fetch", &job, "--to", "."]).ok();
    assert!(fs::read(lab.path("work/out")).unwrap() == fs::read(original).unwrap());
    assert_crossed(&proxy, 1, LARGE);
}

fn a_cut(proxy: &Proxy, _: &mut Node) {
    proxy.cut();
}

fn a_kill(proxy: &Proxy, receiver: &mut Node) {
    receiver.stop(Signal::KILL);
    proxy.cut();
    receiver.start();
}

#[test]
fn an_input_that_is_cut_midway_resumes() {
    an_input_resumes_after(a_cut);
}

#[test]
fn an_output_that_is_cut_midway_resumes() {
    an_output_resumes_after(a_cut);
}

#[test]
fn an_input_resumes_when_its_site_is_killed_midway() {
    an_input_resumes_after(a_kill);
}

#[test]
fn an_output_resumes_when_its_home_is_killed_midway() {
    an_output_resumes_after(a_kill);
}

#[test]
fn a_cancellation_stops_a_transfer_in_either_direction() {
    const HUGE: usize = 300 << 20;
    for is_input in [true, false] {
        let lab = Lab::new();
        let (proxy, home, [_site]) = community(&lab);
        proxy.throttle();
        fs::File::create(lab.path("work/data")).unwrap().set_len(HUGE as u64).unwrap();
        let job = match is_input {
            true => home.submit(&["--input", "data", "--", "true"]),
            false => home.submit(&["--output", "out", "--", "truncate", "-s", "300M", "out"]),
        };
        eventually("it is on its way", || proxy.bytes() > SHARED);
        assert_eq!(home.json(&["cancel", &job])["ended"], true);
        let mut before = 0;
        eventually("little moves any more", || {
            // Each look takes a job's way to the site and back.
            (0..5).for_each(|_| drop(home.run(&["run", "--", "true"]).ok()));
            proxy.bytes() - std::mem::replace(&mut before, proxy.bytes()).min(proxy.bytes())
                < 200_000
        });
        assert!(proxy.bytes() < HUGE / 3, "{} bytes have crossed", proxy.bytes());
    }
}

/// The bytes that a node has read from files, which it must do to send them.
fn bytes_read(node: &mut Node) -> f64 {
    let counts = fs::read_to_string(format!("/proc/{}/io", node.daemon().id())).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

#[test]
fn an_input_for_eight_sites_leaves_its_home_once() {
    let lab = Lab::new();
    let (proxy, mut home, _sites) = community::<8>(&lab);
    let script = lab.gated(&format!("exec cmp data {}", data(&lab, LARGE)));
    let before = bytes_read(&mut home);
    let job = home.submit(&["--array", "1-8", "--data", "data", "--", "sh", "-c", &script]);
    eventually("all sites run tasks", || lab.board("started").len() == 8);
    lab.open_gate();
    home.wait(&job);
    assert!(proxy.bytes() > 8 * LARGE);
    let copies = (bytes_read(&mut home) - before) / LARGE as f64;
    assert!((1.0..1.5).contains(&copies), "it has left {copies:.2} times");
}

#[test]
fn a_steps_output_reaches_the_next_site_without_leaving_the_home_again() {
    let lab = Lab::new();
    let (proxy, mut home, _sites) = community::<2>(&lab);
    let original = data(&lab, LARGE);
    let steps = format!(
        "[steps.make]\ncommand = ['cp', '{original}', 'out']\noutputs = ['out']\nsite = ['n0']\n\
         [steps.use]\nafter = ['make']\ncommand = ['cmp', '{original}', 'make/out']\nsite = ['n1']"
    );
    lab.write("job.toml", steps);
    let before = bytes_read(&mut home);
    home.submit(&["job.toml", "--wait"]);
    assert_crossed(&proxy, 2, LARGE);
    assert!(bytes_read(&mut home) - before < LARGE as f64 / 2.0);
}
