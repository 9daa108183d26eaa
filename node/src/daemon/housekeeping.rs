//! What a node does now and then: it looks at its disk and its settings, and drops old files.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, SystemTime};

use smartgrid_backends::{Backend, Retention};
use smartgrid_datastore::meet::scripted::Trusted;
use smartgrid_datastore::{FileStore, NodeDir, Room, Stored};
use smartgrid_proto::{HomeTag, Size};
use smartgrid_server::{Handle, Stopping};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep};
use tracing::{error, info, warn};

use super::monitors::Running;
use crate::config::{Config, Files, Monitors, Watched};

const LOOK: Duration = Duration::from_secs(1);
const SWEEP: Duration = Duration::from_secs(3600);
/// A file is kept for this long after its last use in any case, as it may be waiting to be named
/// in a submission or a result. This home's own get longer: theirs may be the only copy.
const FRESH: Duration = Duration::from_secs(3600);
const FRESH_AT_HOME: Duration = Duration::from_secs(24 * 3600);
/// This many files are put to the MaGate at once.
const PAGE: usize = 1000;

pub(super) fn complain_of_scripts(config: &Config) {
    config.broken_scripts().iter().for_each(|fault| error!("the policy script {fault}"));
}

#[derive(Clone)]
pub(super) struct Housekeeper {
    pub(super) dir: NodeDir,
    pub(super) room: Room,
    pub(super) home: HomeTag,
    pub(super) cache: Files,
    pub(super) handle: Handle,
    pub(super) files: FileStore,
    pub(super) runner: Option<Backend>,
}

impl Housekeeper {
    /// Takes the files of the settings as they were before they were read.
    pub(super) async fn run(
        mut self,
        mut loaded: Vec<Watched>,
        monitors: Monitors,
    ) -> Result<(), Stopping> {
        let (mut seen, mut running) = (loaded.clone(), Running::default());
        running.follow(monitors, self.dir.path(), &self.handle).await?;
        let (mut was_full, mut next_sweep) = (false, Instant::now());
        let (mut hangups, mut sweeping) =
            (signal(SignalKind::hangup()).ok(), None::<JoinHandle<()>>);
        loop {
            tokio::select! {
                () = sleep(LOOK) => {}
                Some(()) = async { hangups.as_mut()?.recv().await } => loaded.clear(),
            }
            // A file that is half written could open the site to all, so it must stand still first.
            let now = Vec::from_iter(seen.iter().map(Watched::again));
            let before = std::mem::replace(&mut seen, now);
            if seen != loaded && seen == before {
                seen = self.reload(&mut running).await?.unwrap_or(seen);
                loaded.clone_from(&seen);
                next_sweep = Instant::now();
            }
            let is_full = self.room.is_full();
            if let Err(cause) = self
                .handle
                .ask(move |magate, store, now| magate.set_disk_full(store, now, is_full))
                .await?
            {
                error!(%cause, "the site cannot be opened or closed");
            }
            if is_full && !was_full {
                next_sweep = Instant::now();
            }
            if Instant::now() >= next_sweep && sweeping.as_ref().is_none_or(JoinHandle::is_finished)
            {
                next_sweep = Instant::now() + SWEEP;
                sweeping = Some(tokio::spawn(self.clone().sweep(is_full)));
            }
            was_full = is_full;
        }
    }

    /// Returns the files that the new settings come from, unless they are bad.
    async fn reload(&mut self, running: &mut Running) -> Result<Option<Vec<Watched>>, Stopping> {
        let config = match Config::load(&self.dir) {
            Ok(config) => config,
            Err(failure) => {
                error!("the settings stay as they were: {failure}");
                return Ok(None);
            }
        };
        let (policy, max_time, network) =
            (config.policy(), config.tasks.max_time, config.tasks.network);
        let trust = config.ants.trust();
        self.cache = config.files;
        complain_of_scripts(&config);
        self.handle
            .ask(move |magate, store, now| {
                store.set::<Trusted>((), trust);
                magate.reconfigure(store, now, policy, max_time, network)
            })
            .await?;
        running.follow(config.monitors, self.dir.path(), &self.handle).await?;
        info!("policy reloaded");
        Ok(Some(config.sources))
    }

    /// Those of some files that are in no needed tree. A tree that comes to be needed after they
    /// were listed uses each of its files, and that keeps them.
    async fn outside_trees(&self, mut listed: Vec<Stored>) -> io::Result<Vec<Stored>> {
        if listed.is_empty() {
            return Ok(listed);
        }
        let trees = self.handle.ask(|magate, store, _| magate.needed_trees(store)).await;
        let (trees, files) = (
            trees
                .map_err(|_| io::Error::other("the node is stopping"))?
                .map_err(io::Error::other)?,
            self.files.clone(),
        );
        spawn_blocking(move || {
            let mut needed = BTreeSet::new();
            for (home, tree) in trees {
                needed.extend(files.blobs_here(home, tree)?.into_iter().map(|it| (home, it.hash)));
            }
            listed.retain(|file| !needed.contains(&(file.home, file.blob.hash)));
            Ok(listed)
        })
        .await?
    }

    async fn sweep(self, is_full: bool) {
        let Files { cache, retention: keep } = self.cache;
        let (root, home, cap) =
            (self.dir.files(), self.home, if is_full { Size(0) } else { cache });
        self.runner.iter().for_each(|it| it.prune(Retention { cap, keep: keep.duration() }));
        let swept = async {
            let listed = spawn_blocking(move || {
                Ok::<_, io::Error>(dispensable(FileStore::list(&root)?, home, cap, keep.duration()))
            });
            for page in self.outside_trees(listed.await??).await?.chunks(PAGE) {
                let (page, files) = (page.to_vec(), self.files.clone());
                // They go within the event loop, so that nothing can come to need one in between.
                let taken = self.handle.ask(move |magate, store, _| {
                    let unneeded = magate.unneeded(store, page, |file| (file.home, file.blob));
                    Vec::from_iter(unneeded.iter().filter_map(|file| files.take_out(file).ok()))
                });
                let Ok(taken) = taken.await else { break };
                spawn_blocking(|| drop(taken)).await?;
            }
            io::Result::Ok(())
        };
        if let Err(cause) = swept.await {
            warn!(%cause, "old files cannot be dropped");
        }
    }
}

/// The files to drop unless they are needed: this home's, and of the others those that have not
/// been used for too long or that lie past the cap, the latest used counted first.
fn dispensable(mut files: Vec<Stored>, home: HomeTag, cap: Size, keep: Duration) -> Vec<Stored> {
    let (now, mut cached) = (SystemTime::now(), 0);
    files.sort_by_key(|file| std::cmp::Reverse(file.used));
    files.retain(|file| {
        let idle = now.duration_since(file.used).unwrap_or_default();
        if file.home == home {
            return idle > FRESH_AT_HOME;
        }
        cached += file.blob.size.0;
        idle > FRESH && (idle > keep || cached > cap.0)
    });
    files
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::{Blob, Hash};

    use super::*;

    #[test]
    fn the_least_recently_used_go_first_and_fresh_ones_never() {
        let file = |(home, hours): (u8, u32)| Stored {
            home: HomeTag([home; 5]),
            blob: Blob { hash: Hash([0; 32]), size: Size(10) },
            used: SystemTime::now() - FRESH * hours,
            path: format!("{home}-{hours}").into(),
        };
        let dropped = |cap: u64| {
            let files = [(1, 3), (1, 0), (2, 2), (1, 50), (0, 20), (0, 30)].map(file);
            let dropped = dispensable(files.into(), HomeTag([0; 5]), Size(cap), FRESH * 48);
            Vec::from_iter(dropped.iter().map(|file| file.path.to_str().unwrap().to_owned()))
                .join(" ")
        };
        assert_eq!([1000, 20, 0].map(dropped), ["0-30 1-50", "1-3 0-30 1-50", "2-2 1-3 0-30 1-50"]);
    }
}
