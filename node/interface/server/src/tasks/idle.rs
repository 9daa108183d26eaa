//! Waiting for a running task to write more. Those who wait at the same place share one look.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use smartgrid_proto::{AttemptId, SiteId, Stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::Node;

/// How often a followed task's site is asked for more, at first and after a long silence.
pub(super) const POLL: Duration = Duration::from_millis(150);
pub(super) const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// How long followers wait if the site does not answer, before each looks into that.
const AFTER_FAILURE: Duration = Duration::from_secs(1);

/// An attempt at a site, and how much of each of its logs has been read.
pub(super) type Place = (SiteId, AttemptId, [u64; 2]);

/// For each place that is being watched, a channel that closes when there is news.
#[derive(Debug, Default)]
pub struct IdleLogs(Mutex<BTreeMap<Place, watch::Sender<()>>>);

impl IdleLogs {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Place, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Node {
    pub(super) async fn peek(
        &self,
        (site, id): (SiteId, AttemptId),
        log: Stream,
        from: u64,
    ) -> Option<Vec<u8>> {
        if site == self.id() {
            self.runner.as_ref()?.peek(id, log, from).await
        } else {
            self.network.peek(site, id, log, from).await.ok()
        }
    }

    /// Returns when the logs are worth another look.
    pub(super) async fn until_logs_grow(self: &Arc<Self>, place: Place) {
        let start = || {
            tokio::spawn(Arc::clone(self).watch_logs(place));
            watch::Sender::new(())
        };
        let mut news = self.idle_logs.lock().entry(place).or_insert_with(start).subscribe();
        _ = news.changed().await;
    }

    async fn watch_logs(self: Arc<Self>, place @ (site, id, [stdout, stderr]): Place) {
        let began = Instant::now();
        'silence: while self.idle_logs.lock().get(&place).is_some_and(|it| !it.is_closed()) {
            sleep((began.elapsed() / 20).clamp(POLL, SLOWEST_POLL)).await;
            for (log, from) in [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] {
                match self.peek((site, id), log, from).await {
                    Some(bytes) if bytes.is_empty() => continue,
                    Some(_) => {}
                    None => sleep(AFTER_FAILURE).await,
                }
                break 'silence;
            }
        }
        self.idle_logs.lock().remove(&place);
    }
}
