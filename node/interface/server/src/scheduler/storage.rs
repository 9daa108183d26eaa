//! Who holds how much of the node's disk, and freeing what nobody needs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use smartgrid_api::MAX_PAGE;
use smartgrid_datastore::{FileStore, Stored};
use smartgrid_magate::{Among, Catalog, Uploader, forget_uploads, uploaders_of};
use smartgrid_proto::{Size, UserName};
use tokio::task::spawn_blocking;

use super::{Handle, Scheduler};
use crate::Result;

/// Drops those of some stored files that no job and no attempt needs.
pub async fn drop_unneeded(
    handle: &Handle,
    files: &FileStore,
    listed: Vec<Stored>,
) -> io::Result<()> {
    for page in outside_trees(handle, files, listed).await?.chunks(MAX_PAGE) {
        let (page, files) = (page.to_vec(), files.clone());
        // They go within the event loop, so that nothing can come to need one in between.
        let taken = handle.ask(move |magate, store, _| {
            let unneeded = magate.unneeded(store, page, |file| (file.home, file.blob));
            let take = |file: &Stored| {
                let bin = files.take_out(file).ok()??;
                if file.home == magate.id().tag() {
                    forget_uploads(store, file.blob).ok();
                }
                Some(bin)
            };
            Vec::from_iter(unneeded.iter().filter_map(take))
        });
        let Ok(taken) = taken.await else { break };
        spawn_blocking(|| drop(taken)).await?;
    }
    Ok(())
}

/// Those of some files that are in no needed tree. A tree that comes to be needed after they were
/// listed uses each of its files, and that keeps them.
async fn outside_trees(
    handle: &Handle,
    files: &FileStore,
    mut listed: Vec<Stored>,
) -> io::Result<Vec<Stored>> {
    if listed.is_empty() {
        return Ok(listed);
    }
    files.forget_whole_trees();
    let trees = handle.ask(|magate, store, _| magate.needed_trees(store)).await;
    let trees = trees.map_err(|_| io::Error::other("the node is stopping"))?;
    let (trees, files) = (trees.map_err(io::Error::other)?, files.clone());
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

impl Scheduler {
    /// The users who have files in the store that they have uploaded.
    pub(crate) async fn uploaders(&self) -> Result<Vec<Uploader>> {
        Ok(self.ask(|_, store, _| Uploader::all(store)).await??)
    }

    pub(crate) async fn uploaded_by(&self, user: UserName) -> Result<Size> {
        Ok(self.ask(move |_, store, _| Uploader::of(store, &user)).await??.bytes)
    }

    /// The size of the logs and outputs of each user's jobs. The operator's have no user.
    pub(crate) async fn results_by_user(&self) -> Result<BTreeMap<Option<UserName>, u64>> {
        let (mut totals, mut after) = (BTreeMap::new(), None);
        loop {
            let home = self.site.tag();
            let sizes;
            (sizes, after) =
                self.ask(move |_, store, _| Catalog::result_sizes(store, home, after)).await??;
            sizes.into_iter().for_each(|(user, size)| *totals.entry(user).or_default() += size.0);
            if after.is_none() {
                return Ok(totals);
            }
        }
    }

    /// Deletes a user's jobs that have ended and are not replicated, and says how many there were.
    pub(crate) async fn delete_ended_jobs(&self, user: &UserName) -> Result<u64> {
        let (mut deleted, mut below) = (0, u64::MAX);
        loop {
            let mut page = self.jobs(Among::User(user.clone()), below, MAX_PAGE).await?;
            let Some(first) = page.first() else { return Ok(deleted) };
            below = first.id.number;
            let delete = self.try_ask(move |magate, store, now| {
                page.retain(|job| job.has_ended() && magate.custody(store, job.id).is_none());
                page.iter().try_for_each(|job| magate.delete(store, now, job.id).map(drop))?;
                Ok(page.len() as u64)
            });
            deleted += delete.await?;
        }
    }

    /// Drops those of some files that nothing needs, and that this user alone has uploaded; with
    /// `or_nobody`, also those that nobody has.
    pub(crate) async fn drop_files_of(
        &self,
        user: &UserName,
        or_nobody: bool,
        (files, listed): (&FileStore, Vec<Stored>),
    ) -> Result<()> {
        let (user, mut theirs) = (user.hash(), Vec::new());
        for page in listed.chunks(MAX_PAGE).map(<[_]>::to_vec) {
            let kept = self.ask(move |_, store, _| {
                let is_theirs = |file: &Stored| {
                    uploaders_of(store, file.blob.hash)
                        .is_ok_and(|all| all == [user] || (or_nobody && all.is_empty()))
                };
                Vec::from_iter(page.into_iter().filter(is_theirs))
            });
            theirs.extend(kept.await?);
        }
        Ok(drop_unneeded(&self.handle, files, theirs).await?)
    }
}
