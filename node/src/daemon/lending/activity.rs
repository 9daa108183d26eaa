//! Noticing that someone uses the machine: by their programs' CPU time, or their typing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// The machine is in use if other programs take more than half a core over this long.
const WINDOW: Duration = Duration::from_secs(10);
/// The unit of CPU time in /proc.
const TICK: Duration = Duration::from_millis(10);
/// These and their descendants are tasks, or work for them: nodes, container monitors, the kernel.
const NOT_THE_OWNERS: [&str; 5] = ["smartgrid", "sg-", "conmon", "containerd-shim", "kthreadd"];

#[derive(Default)]
pub(super) struct Activity {
    /// When it last looked, and the other programs' ticks by then.
    looked: Option<(SystemTime, u64)>,
    last_use: Option<SystemTime>,
}

struct Process {
    name: String,
    parent: u64,
    terminal: u64,
    /// With those of the children that have ended.
    ticks: u64,
}

impl Activity {
    /// Whether the machine has been used within some time.
    pub(super) fn is_within(&mut self, time: Duration, now: SystemTime) -> bool {
        if self.looked.is_none_or(|(then, _)| !now.duration_since(then).is_ok_and(|it| it < WINDOW))
        {
            let all = processes();
            let others = Vec::from_iter(of_the_owner(&all));
            self.note_ticks(others.iter().map(|it| it.ticks).sum(), now);
            let typed = last_input(&others.iter().map(|it| it.terminal).collect());
            self.last_use = self.last_use.max(typed).min(Some(now));
        }
        let idle = self.last_use.and_then(|then| now.duration_since(then).ok());
        idle.is_some_and(|idle| idle < time + WINDOW)
    }

    fn note_ticks(&mut self, ticks: u64, now: SystemTime) {
        if let Some((then, before)) = self.looked.replace((now, ticks))
            && let Ok(passed) = now.duration_since(then)
            && TICK.mul_f64(ticks.saturating_sub(before) as f64) > passed / 2
        {
            self.last_use = Some(now);
        }
    }
}

fn processes() -> BTreeMap<u64, Process> {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        Some((id, parse(&String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?))?))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

/// Reads `/proc/PID/stat`.
fn parse(stat: &str) -> Option<Process> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields = Vec::from_iter(rest.split(' ').map(|field| field.parse().unwrap_or(0)));
    let ticks = fields.get(11..15)?.iter().sum();
    Some(Process { name: name.into(), parent: fields[1], terminal: fields[4], ticks })
}

fn of_the_owner(all: &BTreeMap<u64, Process>) -> impl Iterator<Item = &Process> {
    all.values().filter(|&process| {
        let ancestors = std::iter::successors(Some(process), |it| all.get(&it.parent));
        !ancestors
            .take(all.len())
            .any(|it| NOT_THE_OWNERS.iter().any(|name| it.name.starts_with(name)))
    })
}

/// When one of these terminals was last read from.
fn last_input(terminals: &BTreeSet<u64>) -> Option<SystemTime> {
    let devices = ["/dev", "/dev/pts"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let devices = devices.filter_map(|entry| entry.metadata().ok());
    devices
        .filter(|it| it.rdev() != 0 && terminals.contains(&it.rdev()))
        .filter_map(|it| it.accessed().ok())
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_owners_programs_count() {
        let tree =
            [(1, "init", 0), (5, "smartgrid", 1), (6, "sh", 5), (7, "a) b", 1), (8, "python3", 6)];
        let stat = |(id, name, parent)| {
            (
                id,
                parse(&format!("{id} ({name}) S {parent} 1 1 0 -1 0 0 0 0 0 {id} 0 100 0 20"))
                    .unwrap(),
            )
        };
        let all = BTreeMap::from(tree.map(stat));
        assert_eq!(Vec::from_iter(of_the_owner(&all).map(|it| it.ticks)), [101, 107]);
    }

    #[test]
    fn more_than_half_a_core_is_use() {
        let (mut activity, start) = (Activity::default(), SystemTime::now());
        let uses = [(0, 9000), (1, 9400), (2, 10_000), (3, 50)].map(|(windows, ticks)| {
            activity.note_ticks(ticks, start + WINDOW * windows);
            activity.last_use
        });
        assert_eq!(uses, [None, None, Some(start + WINDOW * 2), Some(start + WINDOW * 2)]);
    }
}
