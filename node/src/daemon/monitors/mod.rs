//! Running the operator's monitors, each on its interval, beside the event loop.

mod command;
mod labels;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use smartgrid_server::{Handle, Stopping};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval};

use crate::config::{Monitor, Monitors};

/// The monitors that run, each with its task.
#[derive(Default)]
pub(super) struct Running(BTreeMap<String, (Monitor, JoinHandle<Result<(), Stopping>>)>);

impl Running {
    /// Stops those that the settings no longer have in that form, and starts the new ones.
    pub(super) async fn follow(
        &mut self,
        Monitors(wanted): Monitors,
        dir: &Path,
        handle: &Handle,
    ) -> Result<(), Stopping> {
        for (name, (monitor, task)) in std::mem::take(&mut self.0) {
            if wanted.get(&name) == Some(&monitor) {
                self.0.insert(name, (monitor, task));
            } else {
                task.abort();
                handle
                    .ask(move |magate, store, now| magate.forget_monitor(store, now, &name))
                    .await?;
            }
        }
        for (name, monitor) in wanted {
            let task = || watch(name.clone(), monitor.clone(), dir.to_owned(), handle.clone());
            self.0.entry(name.clone()).or_insert_with(|| (monitor.clone(), tokio::spawn(task())));
        }
        Ok(())
    }
}

async fn watch(
    name: String,
    monitor: Monitor,
    dir: PathBuf,
    handle: Handle,
) -> Result<(), Stopping> {
    let mut ticks = interval(monitor.every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let reading = command::output(&monitor, &dir).await.and_then(|it| labels::read(&it));
        let name = name.clone();
        handle.ask(move |magate, store, now| magate.monitored(store, now, &name, reading)).await?;
    }
}
