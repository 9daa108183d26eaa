//! Dropping the files that nothing needs: every hour, and sooner as the disk fills.

use std::io;
use std::time::{Duration, SystemTime};

use smartgrid_api::MAX_PAGE;
use smartgrid_backends::{Backend, Retention};
use smartgrid_datastore::{FileStore, Room, Stored};
use smartgrid_proto::{HomeTag, Size};
use smartgrid_server::{Handle, drop_unneeded};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::purger::all_cached_files;
use crate::config::Files;

const LOOK: Duration = Duration::from_millis(250);
const ROUTINE: Duration = Duration::from_secs(3600);
/// On a full disk it tries again after this long, and then after pauses that double.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// While there is room, a file is kept for this long after its last use, as a job may soon name it.
/// This home's own get longer: their user may have gone offline.
const FRESH: Duration = Duration::from_secs(3600);
const FRESH_AT_HOME: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Cleaner {
    pub(super) room: Room,
    pub(super) home: HomeTag,
    pub(super) settings: watch::Receiver<Files>,
    pub(super) handle: Handle,
    pub(super) files: FileStore,
    pub(super) runner: Option<Backend>,
}

/// What decides which files go.
#[derive(Clone, Copy)]
struct Rules {
    home: HomeTag,
    cap: Size,
    keep: Duration,
    /// The free room that guests may take; none on a full disk.
    spare: Option<Size>,
    protected_since: SystemTime,
}

impl Cleaner {
    pub(super) async fn run(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let is_full = self.room.is_short();
            if let Err(cause) = self.clean(is_full).await {
                warn!(%cause, "old files cannot be dropped");
            }
            let (free, stays_full) = (self.free(), self.room.is_short());
            let due = Instant::now() + if stays_full { retry } else { ROUTINE };
            retry = if stays_full { LAST_RETRY.min(retry * 2) } else { FIRST_RETRY };
            let has_filled =
                |it: &Self| !stays_full && (it.free() < free / 2 || it.room.is_short());
            while Instant::now() < due && !has_filled(&self) {
                tokio::select! {
                    () = sleep(LOOK) => {}
                    Ok(()) = self.settings.changed() => {
                        retry = FIRST_RETRY;
                        break;
                    }
                }
            }
        }
    }

    fn free(&self) -> u64 {
        self.room.free().map_or(0, |(free, _)| free.0)
    }

    async fn clean(&self, is_full: bool) -> io::Result<()> {
        let Files { cache, retention, .. } = *self.settings.borrow();
        let (cap, keep) = (if is_full { Size(0) } else { cache }, retention.duration());
        self.runner.iter().for_each(|it| it.prune(Retention { cap, keep }));
        let (files, spare) = (self.files.clone(), (!is_full).then(|| self.files.spare()));
        let rules =
            Rules { home: self.home, cap, keep, spare, protected_since: files.protected_since() };
        let listed = spawn_blocking(move || {
            if is_full {
                files.drop_unfinished("").map(drop)
            } else {
                files.drop_stale_partials()
            }?;
            files.stored().map(|it| dispensable(it, rules))
        });
        let listed = listed.await??;
        drop_unneeded(&self.handle, &self.files, listed).await?;
        self.forget_dropped().await
    }

    /// Forgets which jobs have had the files that are no longer here.
    async fn forget_dropped(&self) -> io::Result<()> {
        let (mut cached, files) = (all_cached_files(&self.handle).await?, self.files.clone());
        let gone = spawn_blocking(move || {
            cached.retain(|&(job, hash, _)| matches!(files.find(job.home, hash), Ok(None)));
            cached
        });
        for page in gone.await?.chunks(MAX_PAGE).map(<[_]>::to_vec) {
            self.handle.ask(|magate, store, _| magate.forget_cached(store, page)).await.ok();
        }
        Ok(())
    }
}

/// The files to drop unless they are needed: this home's, and of the others those that have not
/// been used for too long or that lie past the cap, the latest used counted first. However fresh,
/// the others take no more room than they leave.
fn dispensable(mut files: Vec<Stored>, rules: Rules) -> Vec<Stored> {
    let guests: u64 =
        files.iter().filter(|it| it.home != rules.home).map(|it| it.blob.size.0).sum();
    let most = rules.spare.map(|spare| spare.0.saturating_add(guests) / 2);
    let (now, mut cached) = (SystemTime::now(), 0);
    files.sort_by_key(|file| std::cmp::Reverse(file.used));
    files.retain(|file| {
        let idle = now.duration_since(file.used).unwrap_or_default();
        let is_old = if file.home == rules.home {
            idle > FRESH_AT_HOME
        } else {
            cached += file.blob.size.0;
            idle > FRESH && (idle > rules.keep || cached > rules.cap.0)
        };
        let is_in_the_way = most.is_none_or(|most| file.home != rules.home && cached > most);
        is_old || (is_in_the_way && file.used < rules.protected_since)
    });
    files
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::{Blob, Hash};

    use super::*;

    /// Of files of ten bytes, each named by its home and the hours since its use.
    fn dropped(cap: u64, spare: Option<u64>, protected_hours: u32) -> String {
        let file = |(home, hours): (u8, u32)| Stored {
            home: HomeTag([home; 5]),
            blob: Blob { hash: Hash([0; 32]), size: Size(10) },
            used: SystemTime::now() - FRESH * hours - Duration::from_secs(1),
            path: format!("{home}-{hours}").into(),
        };
        let files = [(1, 3), (1, 0), (2, 2), (1, 50), (0, 20), (0, 30)].map(file);
        let rules = Rules {
            home: HomeTag([0; 5]),
            cap: Size(cap),
            keep: FRESH * 48,
            spare: spare.map(Size),
            protected_since: SystemTime::now() - FRESH * protected_hours,
        };
        let dropped = dispensable(files.into(), rules);
        Vec::from_iter(dropped.iter().map(|file| file.path.to_str().unwrap())).join(" ")
    }

    #[test]
    fn the_least_recently_used_go_first_and_fresh_ones_stay_while_there_is_room() {
        assert_eq!(
            [1000, 20, 0].map(|cap| dropped(cap, Some(1000), 0)),
            ["0-30 1-50", "1-3 0-30 1-50", "2-2 1-3 0-30 1-50"]
        );
    }

    #[test]
    fn as_the_disk_fills_all_go_that_are_not_on_their_way_into_a_job() {
        assert_eq!(dropped(1000, Some(0), 0), "1-3 0-30 1-50");
        assert_eq!(dropped(1000, None, 0), "1-0 2-2 1-3 0-20 0-30 1-50");
        assert_eq!(dropped(1000, None, 1), "2-2 1-3 0-20 0-30 1-50");
    }
}
