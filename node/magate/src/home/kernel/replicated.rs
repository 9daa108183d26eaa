//! The kernel's side of replicated jobs, which come and go as their home changes.

use smartgrid_datastore::{JobWrite, Store, StoreError};
use smartgrid_proto::{Blob, Entry, JobId};

use super::flow::Walk;
use super::records::{Descriptions, OpenJobs, Results};
use super::{Kernel, Status};
use crate::Effect;
use crate::context::Context;

impl Kernel {
    /// Goes on with a job whose rows are here, as after a restart.
    pub(crate) fn take_up(&mut self, cx: &mut Context, id: JobId) -> Result<(), StoreError> {
        self.last_read.take();
        if cx.store.get::<OpenJobs>(&id)?.is_some() {
            let job = self.load(cx.store, id, cx.now)?;
            self.open(cx, job, Walk::Restart)?;
        }
        Ok(())
    }

    /// Decides no more about a job, and tells nobody.
    pub(crate) fn set_aside(&mut self, id: JobId) {
        self.pause(id, true);
        self.unload(id);
    }

    /// A job that is paused has no tasks in any queue.
    pub(crate) fn pause(&mut self, id: JobId, is_paused: bool) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.is_paused = is_paused;
            self.requeue(id);
        }
    }

    /// Learns how a replicated job stands by what is final. Nothing later is shown to anyone.
    pub(crate) fn publish(&mut self, cx: &mut Context, status: Status) {
        let (job, fate) = (status.id, status.fate());
        let was = self.published.insert(job, status).and_then(|it| Some((it.pass, it.fate()?)));
        let news = fate.filter(|&fate| was != Some((self.published[&job].pass, fate)));
        self.ended.extend(news.map(|fate| (job, fate)));
        cx.emit(Effect::Changed { job, ended: news.is_some() });
    }

    /// The job is replicated here no longer.
    pub(crate) fn unpublish(&mut self, cx: &mut Context, job: JobId) {
        self.published.remove(&job);
        cx.emit(Effect::Changed { job, ended: false });
    }

    /// The files that a job needs kept once this has been written.
    pub(crate) fn files_named_by(write: &JobWrite) -> Vec<Blob> {
        let steps = write.value::<Descriptions>().into_iter().flat_map(|job| job.steps);
        let sent = steps.flat_map(|step| {
            Vec::from_iter(step.inputs.iter().chain(&*step.stock).filter_map(Entry::blob))
        });
        let outcome = write.value::<Results>().and_then(|result| result.outcome);
        sent.chain(outcome.iter().flat_map(|outcome| outcome.blobs())).collect()
    }

    /// Keeps these files for as long as the job.
    pub(crate) fn note_files(store: &mut Store, job: JobId, files: &[Blob]) {
        super::retention::note_files(store, job, files.iter().copied());
    }
}
