//! The processes that outlive a task's first one.
//!
//! Some are finishing its work, as `gzip` is in `tee >(gzip > out.gz)`. Others were forgotten, such
//! as a server, and would never end. What they do tells them apart.

mod outputs;
mod timeout;

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::Instant;
use std::{fmt, fs};

use smartgrid_proto::{RelPath, Span};

use self::outputs::Snapshot;
use self::timeout::{Activity, QUIET, Timeout};
use crate::processes::Member;

/// A message names this many processes.
const NAMED: usize = 3;

pub(crate) struct Leftovers<'a> {
    work: PathBuf,
    outputs: &'a [RelPath],
    began: Instant,
    timeout: Timeout,
    /// The outputs at the last look.
    snapshot: Option<Snapshot>,
    /// The output that was last seen to change, and when.
    changed: Option<(PathBuf, Instant)>,
    /// The length of the logs at the last look.
    logged: u64,
}

/// Leftover processes that are to be killed.
pub(crate) struct Killed {
    names: BTreeSet<String>,
    after: Span,
    /// The output that they were writing, which is therefore not whole.
    output: Option<PathBuf>,
}

impl<'a> Leftovers<'a> {
    /// Call it when the first process has ended. `outputs` lie in `work`.
    pub(crate) fn new(work: PathBuf, outputs: &'a [RelPath]) -> Self {
        let began = Instant::now();
        let timeout = Timeout::new(began);
        Self { work, outputs, began, timeout, snapshot: None, changed: None, logged: 0 }
    }

    /// Looks at the processes, given the length of the logs. Returns them once
    /// their time is up, or the task's is.
    pub(crate) fn look(
        &mut self,
        processes: &[Member],
        logged: u64,
        is_out_of_time: bool,
    ) -> Option<Killed> {
        let (now, snapshot) = (Instant::now(), Snapshot::take(&self.work, self.outputs));
        let changed = self.snapshot.as_ref().and_then(|before| snapshot.changed_since(before));
        let open = processes.iter().find_map(|it| snapshot.open_for_writing(it.pid));
        let busy = Vec::from_iter(processes.iter().filter(|it| it.is_busy()));
        let has_logged = std::mem::replace(&mut self.logged, logged) != logged;
        let activity = Activity {
            // Docker's processes cannot be seen, and get the benefit of the doubt.
            works: !busy.is_empty() || has_logged || changed.is_some() || processes.is_empty(),
            writes: open.is_some() || changed.is_some() || busy.into_iter().any(reads_a_pipe),
        };
        self.changed = changed.map(|path| (path, now)).or(self.changed.take());
        self.snapshot = Some(snapshot);

        (self.timeout.has_run_out(now, activity) || is_out_of_time).then(|| {
            let lately = self.changed.take().filter(|(_, at)| now - *at < QUIET);
            Killed {
                names: processes.iter().filter_map(Member::name).collect(),
                after: Span::from_secs((now - self.began).as_secs()),
                output: open.or(lately.map(|(path, _)| path)),
            }
        })
    }
}

/// Such a process, as `sort` may, can work for long before it opens a file.
fn reads_a_pipe(process: &Member) -> bool {
    fs::metadata(format!("/proc/{}/fd/0", process.pid)).is_ok_and(|it| it.file_type().is_fifo())
}

/// Names a file, whatever path or descriptor leads to it.
fn identity(file: &fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

impl Killed {
    /// What is wrong with the task's outputs, if anything.
    pub(crate) fn complaint(&self) -> Option<String> {
        let output = self.output.as_ref()?.display();
        Some(format!("its output {output} may be cut short: {}", self.reason("still writing it")))
    }

    fn reason(&self, doing: &str) -> String {
        let mut names = Vec::from_iter(self.names.iter().take(NAMED).map(String::as_str));
        names.extend((self.names.len() > NAMED).then_some("..."));
        let names =
            if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
        format!(
            "background processes{names} were {doing} {} later, and were killed; have the task \
             `wait` for them or stop them",
            self.after
        )
    }
}

/// The line for the task's standard error.
impl fmt::Display for Killed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.complaint().unwrap_or_else(|| self.reason("still running"));
        write!(f, "smartgrid: the task's program exited, but {what}")
    }
}
