//! Callers that want the same file wait in a line, so that one at a time fetches it.
//!
//! The result of a try also answers the callers behind it, where it holds for them. Otherwise a
//! thousand of them would each wait out the same outage, one after the other.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use smartgrid_proto::{HomeTag, Object};
use tokio::sync::OwnedMutexGuard;

use super::{PullError, Want, lock};

type Key = (HomeTag, Object);
type Table = Mutex<BTreeMap<Key, Weak<tokio::sync::Mutex<Line>>>>;

/// A line lasts for as long as anyone stands in it.
#[derive(Debug, Default)]
pub(super) struct Waiters(Arc<Table>);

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
    /// The result does not count for callers that came after this time.
    as_of: Instant,
}

/// The first place in a line. Dropping it lets the next one on.
pub(super) struct Front {
    line: OwnedMutexGuard<Line>,
    want: Want,
}

impl Waiters {
    pub(super) async fn wait(&self, want: Want, wanted: Object) -> Front {
        let came = Instant::now();
        let mut line = self.line((want.job.home, wanted)).lock_owned().await;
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
    /// The result of the latest earlier try that holds for this caller too.
    pub(super) fn answer(&self) -> Option<Result<(), PullError>> {
        let holds = |Try { want, result, .. }: &&Try| match result {
            // Any other site must show for each job that it has the file.
            Ok(()) => want.job == self.want.job || self.want.is_from_owner(),
            Err(PullError::Disk(_)) => true,
            Err(PullError::Unwanted | PullError::TooLarge { .. }) => false,
            Err(PullError::Unreachable(_)) => want.from == self.want.from,
            // A site may refuse for one job what it gives for another.
            Err(PullError::Unavailable) => {
                (want.from, want.source()) == (self.want.from, self.want.source())
            }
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
        // A caller that came while a refusal was on its way may have a newer grant.
        let is_refusal = matches!(result, Err(PullError::Unavailable));
        let as_of = if is_refusal { began } else { Instant::now() };
        self.line.tries.push(Try { want: self.want, result, as_of });
    }
}
