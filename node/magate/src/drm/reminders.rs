//! What this site holds for each home, and reminding a home that seems to have missed a report.

use std::time::Duration;

use smartgrid_proto::SiteId;

use super::Drm;
use crate::alarms::{Alarm, Backoff};
use crate::context::Context;

/// The most attempts, running or ended, that a site holds for one home.
const MAX_HELD: usize = 20_000;
/// A home is first reminded so long after a report, and then ever more rarely.
const FIRST_REMINDER: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Account {
    held: usize,
    reminder: Backoff,
}

impl Drm {
    /// The homes that have attempts here.
    pub(crate) fn homes(&self) -> impl Iterator<Item = SiteId> + '_ {
        self.accounts.keys().copied()
    }

    pub(crate) fn is_full(&self, home: SiteId) -> bool {
        self.accounts.get(&home).is_some_and(|account| account.held >= MAX_HELD)
    }

    pub(super) fn open_account(&mut self, cx: &mut Context, home: SiteId) {
        let reminder = Backoff::after(cx.now, FIRST_REMINDER);
        self.accounts.entry(home).or_insert(Account { held: 0, reminder }).held += 1;
        self.remind_later(cx, home);
    }

    pub(super) fn close_account(&mut self, home: SiteId) {
        let account = self.accounts.get_mut(&home).expect("a held attempt has an account");
        account.held -= 1;
        if account.held == 0 {
            self.accounts.remove(&home);
        }
    }

    pub(super) fn remind_later(&mut self, cx: &mut Context, home: SiteId) {
        self.remind_within(cx, home, FIRST_REMINDER);
    }

    pub(crate) fn remind_now(&mut self, cx: &mut Context, home: SiteId) {
        self.remind_within(cx, home, Duration::ZERO);
    }

    pub(crate) fn remind_within(&mut self, cx: &mut Context, home: SiteId, pause: Duration) {
        if let Some(account) = self.accounts.get_mut(&home) {
            account.reminder.hasten(cx.now, pause);
            cx.ring_by(Alarm::Reminder(home), account.reminder.due);
        }
    }

    /// Reports all of a home's attempts again, if that is due. The home then takes the results,
    /// and cancels what it no longer wants. A home that is down is reminded when it is back.
    pub(crate) fn remind(&mut self, cx: &mut Context, home: SiteId) {
        let Some(account) = self.accounts.get_mut(&home) else { return };
        let due = account.reminder.take_due(cx.now);
        cx.ring_by(Alarm::Reminder(home), account.reminder.due);
        if due && cx.is_up(home) {
            for (&id, _) in self.held.iter().filter(|(_, held)| held.home == home) {
                self.report(cx, home, id);
            }
        }
    }
}
