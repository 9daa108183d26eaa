//! Moving files between the node's store and the spool.

use std::io;
use std::sync::mpsc::{self, Sender};

use smartgrid_datastore::{FileStore, Protection};
use smartgrid_proto::{AttemptId, Ending, Launch, Object, Outcome};

use super::driver::Input;
use super::spool::{self, AllocationDir, Spool};
use crate::account::Account;
use crate::local::{self, Wanted};
use crate::scratch;
use crate::shared::{self, Cache, Source};

#[derive(Clone)]
pub(super) struct Stager {
    pub files: FileStore,
    pub spool: Spool,
    pub account: Account,
}

impl Stager {
    /// Starts a thread that places the inputs of each launch.
    pub(super) fn for_inputs(self, driver: Sender<Input>) -> io::Result<Sender<Launch>> {
        spawn("sg-inputs", move |launch: Launch| {
            _ = driver.send(Input::Placed(launch.attempt, self.place(&launch)))
        })
    }

    /// Starts a thread that stores the files of each outcome.
    pub(super) fn for_outputs(
        self,
        driver: Sender<Input>,
    ) -> io::Result<Sender<(AllocationDir, AttemptId, Outcome)>> {
        spawn("sg-outputs", move |(dir, attempt, outcome)| {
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
        let (mut objects, wanted) = (Vec::from_iter(launch.work.objects()), Wanted::default());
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
            self.files.each_blob(home, object, |blob| {
                let path = spool::blob_path(&outputs, object, blob);
                let file = self.account.visit(|| scratch::open_plain(&path, self.account.uid))?;
                match self.files.add(home, file)? {
                    stored if stored == blob => Ok(()),
                    _ => Err(io::Error::other("a file has changed in the spool")),
                }
            })?;
        }
        Ok(protection)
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
