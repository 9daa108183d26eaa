//! Showing how far hashing or uploading has come: a live bar on a terminal, plain lines elsewhere.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use smartgrid_proto::Size;

use crate::note;

/// Nothing is shown for this long. The pauses between plain lines then double.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Progress {
    verb: &'static str,
    /// It is hidden until there is reason to show it.
    bar: ProgressBar,
    began: Instant,
    next_shown: Mutex<Duration>,
}

impl Progress {
    pub(super) fn new(verb: &'static str, total: Size) -> Self {
        let bar = ProgressBar::with_draw_target(Some(total.0), ProgressDrawTarget::hidden());
        let bar = bar.with_finish(ProgressFinish::AndClear);
        Self { verb, bar, began: Instant::now(), next_shown: Mutex::new(QUIET) }
    }

    /// Takes bytes that need no work off the total.
    pub(super) fn skip(&self, bytes: u64) {
        self.bar.dec_length(bytes);
    }

    pub(super) fn add(&self, bytes: u64) {
        self.bar.inc(bytes);
        let mut next = self.next_shown.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.began.elapsed();
        if now < *next {
            return;
        }
        if io::stderr().is_terminal() {
            let template = format!(
                "{{bar:24}} {} {{bytes}} of {{total_bytes}}, {{bytes_per_sec}}, {{eta}} left",
                self.verb
            );
            self.bar.set_style(ProgressStyle::with_template(&template).expect("it is well formed"));
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            *next = Duration::MAX;
        } else {
            let [done, all] = [self.bar.position(), self.bar.length().unwrap_or(0)].map(Size);
            note(format!("{} {} of {}", self.verb, done.rounded(), all.max(done).rounded()));
            *next = now + now.min(LONGEST_PAUSE);
        }
    }
}
