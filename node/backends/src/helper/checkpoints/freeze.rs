//! Stopping a task's processes for a moment.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::processes::{self, Member};

/// A process that takes longer to stop is in a system call, and will run no code of its own.
const PATIENCE: Duration = Duration::from_millis(200);

/// The processes go on when this is dropped. Parents stop before their children and go on after
/// them, so that no shell sees a child stopped.
pub(super) struct Frozen(Vec<Pid>);

impl Frozen {
    /// Stops all descendants but those that are spared. One that was stopped already will stay so.
    pub(super) fn all_but(is_spared: impl Fn(Pid) -> bool) -> Self {
        let runs = |it: &Member| it.threads.iter().any(|&it| processes::is_in_state(it, "RSD"));
        let (mut frozen, began) = (Self(Vec::new()), Instant::now());
        loop {
            let mut running = processes::tree();
            running.retain(|it| !is_spared(it.pid) && runs(it));
            for Member { pid, .. } in &running {
                processes::send(*pid, Signal::SIGSTOP);
                frozen.0.extend((!frozen.0.contains(pid)).then_some(*pid));
            }
            if running.is_empty() || began.elapsed() > PATIENCE {
                return frozen;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|&pid| processes::send(pid, Signal::SIGCONT));
    }
}
