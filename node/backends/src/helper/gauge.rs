//! Telling the runner what a task uses.

use std::time::{Duration, Instant};

use smartgrid_proto::Size;
use smartgrid_proto::message::LiveUsage;

use super::News;
use crate::link::Link;
use crate::processes::{self, Member};

/// The runner hears of a change in a task's memory from this many bytes.
const NOTABLE: u64 = 1 << 20;
/// It hears of all the rest this often.
const PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Gauge {
    /// Whether the task's processes can be seen.
    is_in_sight: bool,
    started: Instant,
    /// Its memory, as the runner has last heard of it.
    memory: Size,
    /// When the runner last heard of the rest, and the task's CPU time then.
    reported: Option<(Instant, Duration)>,
}

impl Gauge {
    pub(super) fn new(is_in_sight: bool) -> Self {
        Self { is_in_sight, started: Instant::now(), memory: Size(0), reported: None }
    }

    /// `reaped` is the CPU time of the task's processes that the helper has waited for.
    pub(super) fn report(&mut self, link: &mut Link, [memory, disk]: [Size; 2], reaped: Duration) {
        if memory.0.abs_diff(self.memory.0) >= NOTABLE {
            self.memory = memory;
            link.send(&News::MemoryInUse(memory));
        }
        if self.reported.is_some_and(|(at, _)| at.elapsed() < PERIOD) {
            return;
        }
        let cpu = reaped + processes::tree().iter().map(Member::cpu_time).sum();
        let (since, before) =
            self.reported.replace((Instant::now(), cpu)).unwrap_or((self.started, Duration::ZERO));
        let percent = 100.0 * cpu.saturating_sub(before).div_duration_f64(since.elapsed());
        link.send(&News::Usage(LiveUsage {
            wall: self.started.elapsed().into(),
            cpu: self.is_in_sight.then_some(cpu.into()),
            cpu_percent: self.is_in_sight.then_some(percent.round() as u32),
            memory: self.is_in_sight.then_some(memory),
            disk,
        }));
    }
}
