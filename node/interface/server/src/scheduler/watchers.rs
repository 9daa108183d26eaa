//! Waking those who wait for one job, and nobody else.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smartgrid_proto::JobId;
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Interest {
    Changes,
    End,
}

type Topic = (JobId, Interest);

#[derive(Debug, Clone, Default)]
pub(super) struct Watchers(Arc<Mutex<BTreeMap<Topic, watch::Sender<()>>>>);

pub(crate) struct JobWatch {
    watchers: Watchers,
    topic: Topic,
    news: watch::Receiver<()>,
}

impl Watchers {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Topic, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn watch(&self, topic: Topic) -> JobWatch {
        JobWatch {
            watchers: self.clone(),
            topic,
            news: self.lock().entry(topic).or_default().subscribe(),
        }
    }

    pub(super) fn wake(&self, topic: Topic) {
        self.lock().get(&topic).inspect(|news| news.send_replace(()));
    }
}

impl JobWatch {
    /// Returns when the job is worth another look.
    pub(crate) async fn next(&mut self) {
        self.news.changed().await.expect("the sender stays for as long as anyone watches");
    }
}

impl Drop for JobWatch {
    fn drop(&mut self) {
        let mut all = self.watchers.lock();
        if all.get(&self.topic).is_some_and(|news| news.receiver_count() == 1) {
            all.remove(&self.topic);
        }
    }
}
