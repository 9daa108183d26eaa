//! From the writes to a job's rows to the entries of its log, and back.

use std::fmt::Display;
use std::time::Duration;

use smartgrid_datastore::{FORMAT_VERSION, JobWrite, Store, StoreError};
use smartgrid_proto::message::ChangeChunk;
use smartgrid_proto::{codec, limits};
use smartgrid_quorum::Body;

use super::copy::{Changes, CopyStage, JobCopy, entry};
use super::expiry::UNTIL_FETCHED;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::{Status, retention};
use crate::timers::Timer;

/// The most bytes of writes, and the most files, in one entry.
const CHUNK_BYTES: usize = 256 << 10;
const CHUNK_FILES: usize = 4096;
/// The most bytes in one change, which is put together in memory.
const MAX_CHANGE: usize = 16 * limits::JOB_BYTES;
/// How many rows are written or deleted at a time, and the pause in which other work goes on.
const ROWS: usize = 2000;
const PAUSE: Duration = Duration::from_millis(5);

/// One change, in as many chunks as it takes.
fn cut(writes: &[JobWrite], status: &Status) -> Vec<ChangeChunk> {
    let files = Vec::from_iter(writes.iter().flat_map(retention::files_named_by));
    let writes = codec::encode(writes);
    let (mut writes, mut files) = (writes.chunks(CHUNK_BYTES), files.chunks(CHUNK_FILES));
    let count = writes.len().max(files.len());
    let chunk = |number: usize| ChangeChunk {
        format: FORMAT_VERSION,
        writes: writes.next().unwrap_or_default().to_vec().into(),
        files: files.next().unwrap_or_default().to_vec(),
        status: (number == count).then(|| codec::encode(status).into()),
    };
    (1..=count).map(chunk).collect()
}

impl JobCopy {
    fn malformed(&self, cause: impl Display) -> StoreError {
        StoreError::Damaged(format!("a change to job {} holds {cause}", self.job))
    }

    /// Adds writes that have been made here to the log, as one change.
    pub(super) fn log(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        writes: &[JobWrite],
    ) -> Result<(), StoreError> {
        let lost = || StoreError::Damaged(format!("job {} has lost its summary", self.job));
        let status = home.kernel.jobs.tentative_status(cx.store, self.job)?.ok_or_else(lost)?;
        self.with_replica(cx.store, |replica, log| replica.append(log, cut(writes, &status)));
        self.state.rows = Some(self.replica.last().index);
        Ok(())
    }

    /// Logs some more of the rows that the job had before it was replicated. What is written
    /// meanwhile is logged as ever, so each row's last entry has its latest value.
    pub(super) fn log_earlier_rows(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
    ) -> Result<(), StoreError> {
        // Pages must not pile up in memory faster than the disk takes them.
        if self.leader.logged.is_none() || !cx.store.is_busy() {
            let mut page = cx.store.job_rows(self.job, self.leader.logged.as_ref(), ROWS)?;
            self.log(cx, home, &page)?;
            self.state.is_logged = page.len() < ROWS;
            self.leader.logged = page.pop().filter(|_| !self.state.is_logged);
        }
        if !self.state.is_logged {
            cx.wake_within(Timer::Replica(self.job), PAUSE);
        }
        Ok(())
    }

    /// Brings the rows some way towards this index of the log. Says whether they are there; if
    /// not, the next review is soon.
    pub(super) fn write_rows(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        target: u64,
    ) -> Result<bool, StoreError> {
        let (job, store) = (self.job, &mut *cx.store);
        self.state.rows.take_if(|rows| *rows > target);
        if self.state.rows.is_none() && store.wipe_job(job, ROWS)? {
            self.state.rows = Some(0);
        }
        let (mut change, mut budget) = (Vec::new(), ROWS);
        for index in self.state.rows.into_iter().flat_map(|rows| rows + 1..=target) {
            // A change that its home did not live to finish ends at the next home's opening.
            if let Body::Data(ChangeChunk { format, writes, status, .. }) =
                entry(store, job, index)?.body
            {
                if format > FORMAT_VERSION {
                    return Err(StoreError::Newer(format));
                }
                change.extend_from_slice(&writes);
                if change.len() > MAX_CHANGE {
                    return Err(self.malformed("too many bytes"));
                } else if status.is_none() {
                    continue;
                }
                let writes: Vec<JobWrite> =
                    codec::decode_record(&change).map_err(|cause| self.malformed(cause))?;
                budget = budget.saturating_sub(writes.len());
                for write in writes {
                    home.kernel.jobs.replay(store, (job, format), write)?;
                }
            }
            change.clear();
            self.state.rows = Some(index);
            if budget == 0 {
                break;
            }
        }
        let is_there = self.state.rows.is_some() && budget > 0;
        if !is_there {
            cx.wake_within(Timer::Replica(job), PAUSE);
        }
        Ok(is_there)
    }

    /// Tells the kernel how the job stands by the last change that is final.
    pub(super) fn publish_status(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
    ) -> Result<(), StoreError> {
        if matches!(self.state.stage, CopyStage::Erasing | CopyStage::Gone) {
            return Ok(());
        }
        let settled = self.replica.settled();
        let unseen = std::mem::replace(&mut self.published, settled) + 1..=settled;
        for index in unseen.rev() {
            let Body::Data(ChangeChunk { status: Some(status), .. }) =
                entry(cx.store, self.job, index)?.body
            else {
                continue;
            };
            let status: Status = codec::decode_record(&status).map_err(|it| self.malformed(it))?;
            if !status.is_sound(self.job) {
                return Err(self.malformed("a false status"));
            }
            let uptime = home.kernel.retention.uptime(cx.now);
            let was_fetched = home.kernel.jobs.published(self.job).map(|it| it.fetched.is_some());
            let is_newly_fetched = was_fetched == Some(false) && status.fetched.is_some();
            let since =
                self.state.ended.filter(|_| !is_newly_fetched || self.setup.keep != UNTIL_FETCHED);
            let ended = status.has_ended().then(|| since.unwrap_or(uptime));
            if status.is_deleted {
                cx.wake_by(Timer::Replica(self.job), cx.now);
            }
            if std::mem::replace(&mut self.state.ended, ended) != ended {
                // Whoever waits for the end at another node is to hear of it at once.
                self.repeat_to_laggards(cx.store);
                cx.wake_by(Timer::Replica(self.job), cx.now);
            }
            home.kernel.publish(cx, status);
            break;
        }
        Ok(())
    }

    pub(super) fn drop_log(&mut self, store: &mut Store) -> Result<(), StoreError> {
        store.clear::<Changes>((self.job, 0)..=(self.job, u64::MAX), usize::MAX).map(drop)
    }

    /// Deletes some of the copy; with the last of it, the job is unknown here.
    pub(super) fn erase_some(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
    ) -> Result<(), StoreError> {
        let (job, store) = (self.job, &mut *cx.store);
        home.kernel.forget(store, job)?;
        if store.wipe_job(job, ROWS)?
            && retention::drop_small_files(store, job, ROWS)? < ROWS
            && store.clear::<Changes>((job, 0)..=(job, u64::MAX), ROWS)? < ROWS
        {
            self.delete(cx, home);
        } else {
            cx.wake_within(Timer::Replica(job), PAUSE);
        }
        Ok(())
    }
}
