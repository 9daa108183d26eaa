//! A site that was restored from a backup cannot tell what it started after that was made.

use std::time::Duration;

use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::wire::v1::Progress;
use smartgrid_proto::{AttemptId, Ending, Outcome, SiteId};

use super::{Drm, RETENTION};
use crate::context::Context;
use crate::timers::Timer;

table! {
    /// For how many more hours of running a home may ask about such an attempt.
    RestoredHours: () => u64, in Amnesia;
}

const HOUR: Duration = Duration::from_secs(3600);

impl Drm {
    pub(crate) fn mark_restored(store: &mut Store) {
        store.put::<RestoredHours>(&(), &(RETENTION.duration().as_secs() / HOUR.as_secs()));
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// Counts `hours` off the time for which the site is in doubt.
    pub(crate) fn count_restored_hours(
        &mut self,
        cx: &mut Context,
        hours: u64,
    ) -> Result<(), StoreError> {
        let left = cx.store.get::<RestoredHours>(&())?.map(|left| left.saturating_sub(hours));
        self.is_restored = left > Some(0);
        match left {
            None => {}
            Some(0) => cx.store.delete::<RestoredHours>(&()),
            Some(left) => {
                cx.store.put::<RestoredHours>(&(), &left);
                cx.wake_within(Timer::RestoreHour, HOUR);
            }
        }
        Ok(())
    }

    /// As [`Drm::report`], for an attempt that may have been granted long ago.
    pub(crate) fn account_for(&self, cx: &mut Context, home: SiteId, id: AttemptId) {
        if self.is_restored && !self.held.contains_key(&id) {
            let fault = Ending::SiteFault("it was restored from a backup".into());
            cx.report_progress(home, id, Progress::Finished(Outcome::bare(fault).into()));
        } else {
            self.report(cx, home, id);
        }
    }
}
