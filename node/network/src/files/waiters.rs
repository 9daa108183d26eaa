//! Those who want the same file stand in line, so that one at a time works on it.
//!
//! What came of a try answers those behind where it can. Else a thousand of them would each wait
//! out the same outage, one after the other.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use smartgrid_proto::{Blob, HomeTag};
use tokio::sync::OwnedMutexGuard;

use super::{PullError, Want, lock};

type Key = (HomeTag, Blob);
type Table = Mutex<BTreeMap<Key, Weak<tokio::sync::Mutex<Line>>>>;

/// A line lasts for as long as anyone stands in it.
#[derive(Debug, Default)]
pub(super) struct Lines(Arc<Table>);

#[derive(Debug)]
struct Line {
    table: Arc<Table>,
    key: Key,
    tries: Vec<Try>,
}

#[derive(Debug)]
struct Try {
    want: Want,
    result: Result<(), PullError>,
    /// It is old news to those who came later than this.
    as_of: Instant,
}

/// The first place in a line. Dropping it lets the next one on.
pub(super) struct Front {
    line: OwnedMutexGuard<Line>,
    want: Want,
}

impl Lines {
    pub(super) async fn wait(&self, want: Want) -> Front {
        let came = Instant::now();
        let mut line = self.line((want.job.home, want.blob)).lock_owned().await;
        line.tries.retain(|earlier| earlier.as_of > came);
        Front { line, want }
    }

    fn line(&self, key: Key) -> Arc<tokio::sync::Mutex<Line>> {
        let mut table = lock(&self.0);
        table.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::new(Line { table: Arc::clone(&self.0), key, tries: Vec::new() }.into());
            table.insert(key, Arc::downgrade(&line));
            line
        })
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut table = lock(&self.table);
        // A new line may have taken its place already.
        if table.get(&self.key).is_some_and(|line| line.strong_count() == 0) {
            table.remove(&self.key);
        }
    }
}

impl Front {
    /// What came of the last try of those in front that holds for this one too.
    pub(super) fn answer(&self) -> Option<Result<(), PullError>> {
        let holds = |Try { want, result, .. }: &&Try| match result {
            Ok(()) | Err(PullError::Disk(_)) => true,
            Err(PullError::Unwanted) => false,
            Err(PullError::Unreachable(_)) => want.from == self.want.from,
            // A site may refuse for one job what it gives for another.
            Err(PullError::Unavailable) => (want.from, want.job) == (self.want.from, self.want.job),
        };
        self.line.tries.iter().rev().find(holds).map(|earlier| earlier.result.clone())
    }

    /// Keeps the caller counted as wanting the file, while another task makes the try for it.
    pub(super) fn place(&self) -> impl Send + use<> {
        Arc::clone(OwnedMutexGuard::mutex(&self.line))
    }

    /// Whether anyone still stands in the line, or has a [place](Self::place) in it.
    pub(super) fn is_wanted(&self) -> bool {
        Arc::strong_count(OwnedMutexGuard::mutex(&self.line)) > 1
    }

    /// Leaves the result of a try to those behind.
    pub(super) fn note_try(mut self, began: Instant, result: Result<(), PullError>) {
        // Who came while a refusal was on its way may have a grant that is newer than that.
        let is_refusal = matches!(result, Err(PullError::Unavailable));
        let as_of = if is_refusal { began } else { Instant::now() };
        self.line.tries.push(Try { want: self.want, result, as_of });
    }
}
