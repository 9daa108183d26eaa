//! Seconds and megabytes.

use std::fs;
use std::time::Instant;

use crate::harness::Lab;

pub(crate) fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub(crate) fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn megabytes(text: &str, figure: &str) -> Option<f64> {
    let kibibytes: f64 = text.split_once(figure)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// A figure of a running process's memory, such as `VmRSS:`, in MB.
pub(crate) fn memory(process: u32, figure: &str) -> Option<f64> {
    megabytes(&fs::read_to_string(format!("/proc/{process}/status")).ok()?, figure)
}

/// As [`memory`], for all of a lab's processes. A page that they share counts once for each.
pub(crate) fn total_memory(lab: &Lab, figure: &str) -> f64 {
    let processes = lab.process_directories().into_iter();
    let statuses = processes.flat_map(|process| fs::read_to_string(process.join("status")));
    statuses.filter_map(|status| megabytes(&status, figure)).sum()
}

/// The CPU seconds that a process has had, with its threads that have ended.
pub(crate) fn cpu(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    ticks.map(|it| it.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// The CPU seconds that the threads of a lab's processes have had.
pub(crate) fn total_cpu(lab: &Lab) -> f64 {
    let processes = lab.process_directories().into_iter();
    let threads = processes.flat_map(|it| fs::read_dir(it.join("task"))).flatten().flatten();
    let times = threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
    times.filter_map(|text| text.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e9
}
