//! Moving files between the node's store and the spool.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Sender};

use smartgrid_datastore::{FileStore, Protection};
use smartgrid_proto::{
    AttemptId, Blob, Checkpoint, Ending, HomeTag, Launch, Object, Outcome, Tree,
};

use super::driver::Input;
use super::spool::{self, AllocationDir, Spool};
use crate::account::Account;
use crate::local::{self, Wanted};
use crate::profile::Puller;
use crate::scratch;
use crate::shared::{self, Cache, Source};

#[derive(Clone)]
pub(super) struct Stager {
    pub files: FileStore,
    pub spool: Spool,
    pub account: Account,
    pub puller: Option<Puller>,
}

/// What is to be brought from the spool into the store.
pub(super) enum Load {
    Outcome(Box<Outcome>),
    /// With the files of the attempt's last one, which are in the store already.
    Checkpoint(Box<Checkpoint>, Option<Tree>),
}

impl Stager {
    /// Starts a thread that places the inputs of each launch.
    pub(super) fn for_inputs(self, driver: Sender<Input>) -> io::Result<Sender<Launch>> {
        spawn("sg-inputs", move |launch: Launch| {
            let placed = Input::Placed(launch.attempt, self.place(&launch));
            let want = self.puller.as_ref().and_then(|it| it.want(&launch));
            let Some(want) = want.filter(|it| self.cache().find(it).is_none()) else {
                return drop(driver.send(placed));
            };
            // A pull can take minutes, and keeps no other task waiting.
            let (stager, driver) = (self.clone(), driver.clone());
            std::thread::spawn(move || {
                if let (Some(puller), Source::Image(image)) = (&stager.puller, &want.source) {
                    // If it fails, the pilot finds why in the spool.
                    _ = puller.obtain(&stager.cache(), &want, image, &Wanted::default().interest());
                }
                _ = driver.send(placed);
            });
        })
    }

    /// Starts a thread that stores the files of each outcome and checkpoint, in their order.
    pub(super) fn for_outputs(
        self,
        driver: Sender<Input>,
    ) -> io::Result<Sender<(AllocationDir, AttemptId, Load)>> {
        spawn("sg-outputs", move |(dir, attempt, load)| {
            let outcome = match load {
                Load::Outcome(outcome) => *outcome,
                Load::Checkpoint(checkpoint, last) => {
                    return match self.store_checkpoint(&dir, attempt, checkpoint.files, last) {
                        Ok(kept) => _ = driver.send(Input::Saved(attempt, *checkpoint, kept)),
                        Err(error) => {
                            tracing::warn!(job = %attempt.job, %error, "a checkpoint cannot be saved")
                        }
                    };
                }
            };
            let stored = self.store(&dir, attempt, &outcome);
            if !stored.as_ref().is_err_and(spool::is_full) {
                return report_stored(&driver, attempt, stored.map(|kept| (outcome, kept)));
            }
            // It waits for room on a thread of its own, as smaller outputs may fit meanwhile.
            let (stager, driver) = (self.clone(), driver.clone());
            std::thread::spawn(move || {
                let stored = spool::retry_while_full(|| stager.store(&dir, attempt, &outcome));
                report_stored(&driver, attempt, stored.map(|kept| (outcome, kept)));
            });
        })
    }

    /// Data goes straight to where tasks read it. A pilot installs software from its bundle.
    fn place(&self, launch: &Launch) -> io::Result<()> {
        let ((launch, wants), cache) = (shared::split(launch), self.cache());
        let (mut objects, wanted) = (Vec::from_iter(launch.objects()), Wanted::default());
        for want in wants.iter().filter(|want| cache.find(want).is_none()) {
            if let Source::Software(bundle) = want.source {
                objects.push(Object::Tree(bundle));
            } else {
                local::share(&cache, &self.files, &self.account, &launch, want, &wanted.interest())
                    .map_err(io::Error::other)?;
            }
        }
        let (job, inputs) = (launch.attempt.job, self.spool.inputs());
        let files = self.files.of_job(job);
        objects.into_iter().try_for_each(|object| {
            spool::export(&files, job.home, object, &inputs, |work| self.account.visit(work))
        })
    }

    pub(super) fn cache(&self) -> Cache {
        Cache::in_spool(self.spool.path(), self.account.clone())
    }

    fn store(
        &self,
        dir: &AllocationDir,
        attempt: AttemptId,
        outcome: &Outcome,
    ) -> io::Result<Protection> {
        let (home, outputs) = (attempt.job.home, dir.outputs(attempt));
        let protection = self.files.protect_new_files();
        for object in outcome.objects() {
            // Each is read, even if the store has it: to know a hash is not to have the content.
            let add = |blob| self.add(home, blob, &spool::blob_path(&outputs, object, blob));
            self.files.each_blob(home, object, add)?;
        }
        Ok(protection)
    }

    fn store_checkpoint(
        &self,
        dir: &AllocationDir,
        attempt: AttemptId,
        tree: Tree,
        last: Option<Tree>,
    ) -> io::Result<Protection> {
        let (home, protection) = (attempt.job.home, self.files.protect_new_files());
        let known = last.map(|last| self.files.blobs_here(home, last)).transpose()?;
        let known = BTreeSet::from_iter(known.unwrap_or_default());
        self.files.each_blob(home, Object::Tree(tree), |blob| {
            match known.contains(&blob) && self.files.touch(home, blob) {
                true => Ok(()),
                false => self.add(home, blob, &dir.checkpoint_blob(attempt, blob)),
            }
        })?;
        Ok(protection)
    }

    fn add(&self, home: HomeTag, blob: Blob, path: &Path) -> io::Result<()> {
        let file = self.account.visit(|| scratch::open_plain(path, self.account.uid))?;
        match self.files.add(home, file)? {
            stored if stored == blob => Ok(()),
            _ => Err(io::Error::other("a file has changed in the spool")),
        }
    }
}

fn report_stored(
    driver: &Sender<Input>,
    attempt: AttemptId,
    stored: io::Result<(Outcome, Protection)>,
) {
    let (outcome, protection) = stored.unwrap_or_else(|error| {
        let fault = Ending::SiteFault(format!("cannot store its output: {error}"));
        (Outcome::bare(fault), Protection::default())
    });
    _ = driver.send(Input::Stored(attempt, outcome, protection));
}

fn spawn<T: Send + 'static>(
    name: &str,
    carry: impl Fn(T) + Send + 'static,
) -> io::Result<Sender<T>> {
    let (sender, loads) = mpsc::channel();
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || loads.into_iter().for_each(carry))?;
    Ok(sender)
}
