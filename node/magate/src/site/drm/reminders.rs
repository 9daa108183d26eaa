//! What this site holds for each home, and repeating the results that a home has not taken.

use std::time::Duration;

use smartgrid_proto::message::Progress;
use smartgrid_proto::{Ending, Outcome, SiteId, Span, Time};

use super::Drm;
use super::held::{HeldAttempt, State};
use crate::context::Context;
use crate::timers::{Backoff, Timer};

/// The most attempts, running or ended, that a site holds for one home.
const MAX_HELD: usize = 20_000;
/// The time after which a result is first repeated. Later pauses double.
pub(super) const FIRST_REMINDER: Duration = Duration::from_secs(10);

/// So many results with files attached are repeated at a time, as the first may only be on a slow line.
const MAX_WITH_ATTACHMENTS: usize = 8;

/// How long a home's results are kept after the latest was added.
pub(crate) const RETENTION: Span = Span::from_secs(7 * 24 * 3600);

#[derive(Debug, Default)]
pub(super) struct HomeAccount {
    held: usize,
    reminder: Option<Backoff>,
    expiry: Time,
}

impl Drm {
    pub(crate) fn is_full(&self, home: SiteId) -> bool {
        self.accounts.get(&home).is_some_and(|account| account.held >= MAX_HELD)
    }

    pub(super) fn open_account(&mut self, home: SiteId) {
        self.accounts.entry(home).or_default().held += 1;
    }

    pub(super) fn close_account(&mut self, home: SiteId) {
        let account = self.accounts.get_mut(&home).expect("a held attempt has an account");
        account.held -= 1;
        if account.held == 0 {
            self.accounts.remove(&home);
        }
    }

    pub(super) fn keep_results(&mut self, cx: &mut Context, home: SiteId) {
        if let Some(account) = self.accounts.get_mut(&home) {
            account.expiry = cx.now + RETENTION.duration();
            cx.wake_by(Timer::Expiry(home), account.expiry);
        }
    }

    /// Lets go of the files of the results that a home has left here for too long. The attempts
    /// stay, or the home would one day be told that they never started.
    pub(crate) fn expire(&mut self, cx: &mut Context, home: SiteId) {
        if let Some(account) = self.accounts.get(&home).filter(|it| it.expiry > cx.now) {
            return cx.wake_by(Timer::Expiry(home), account.expiry);
        }
        let has_files =
            |state: &State| matches!(state, State::Finished(it) if it.objects().next().is_some());
        let expired = self.held_for(home).filter(|(_, state)| has_files(state));
        for id in Vec::from_iter(expired.map(|(id, _)| id)) {
            let cause = format!("its output was not collected within {RETENTION}");
            self.finish(cx, id, Outcome::bare(Ending::SiteFault(cause)));
        }
    }

    pub(crate) fn remind_within(&mut self, cx: &mut Context, home: SiteId, pause: Duration) {
        if let Some(account) = self.accounts.get_mut(&home) {
            let reminder = account.reminder.get_or_insert(Backoff::after(cx.now, pause));
            reminder.hasten(cx.now, pause);
            cx.wake_by(Timer::Reminder(home), reminder.due);
        }
    }

    /// Repeats a home's results and checkpoints, if that is due. One that is down gets them when it is back.
    pub(crate) fn remind(&mut self, cx: &mut Context, home: SiteId) {
        let Some(HomeAccount { reminder, .. }) = self.accounts.get_mut(&home) else { return };
        let is_result = |held: &HeldAttempt| {
            let is_unanswered = |progress: Progress| progress != Progress::Started;
            held.home == home && held.state.progress().is_some_and(is_unanswered)
        };
        let mut results = self.held.iter().filter(|(_, held)| is_result(held)).peekable();
        *reminder = reminder.filter(|_| results.peek().is_some() && !cx.is_down(home));
        let Some(reminder) = reminder else { return };
        let is_due = reminder.take_due(cx.now);
        cx.wake_by(Timer::Reminder(home), reminder.due);
        if is_due {
            let has_attachments = |state: &State| match state {
                State::Finished(it) => !it.attached.is_empty() || it.checkpoint.is_some(),
                _ => true,
            };
            let (large, small): (Vec<_>, Vec<_>) =
                results.partition(|(_, it)| has_attachments(&it.state));
            let large = cx.random().choose_multiple(large, MAX_WITH_ATTACHMENTS);
            for (&id, _) in small.into_iter().chain(large) {
                self.report(cx, home, id);
            }
        }
    }

    /// Reports all that it holds to a home that is back, which cancels what it no longer wants.
    pub(crate) fn report_all(&mut self, cx: &mut Context, home: SiteId) {
        self.held_for(home).for_each(|(id, _)| self.report(cx, home, id));
        self.remind_within(cx, home, FIRST_REMINDER);
    }
}
