//! Whether the clock, and the owner's use of the machine, let the site lend its cores now.

mod activity;

use std::time::{Duration, SystemTime};

use smartgrid_proto::{NotLending, Span};

use self::activity::Activity;
use crate::config::{Config, Hours};

#[derive(Default)]
pub(super) struct LendingRules {
    hours: Option<Vec<Hours>>,
    idle_for: Option<Duration>,
    activity: Activity,
}

impl LendingRules {
    pub(super) fn configure(&mut self, config: &Config) {
        self.hours.clone_from(&config.policy.lend_hours);
        self.idle_for = config.policy.lend_when_idle.map(Span::duration);
    }

    /// Why it does not lend now. Call this every second or so.
    pub(super) fn objection(&mut self) -> Option<NotLending> {
        let is_in_use =
            self.idle_for.is_some_and(|time| self.activity.is_within(time, SystemTime::now()));
        let is_outside = self.hours.as_ref().is_some_and(|hours| {
            let now = jiff::ZonedDateTime::now().datetime();
            !hours.iter().any(|it| it.contain(now))
        });
        is_outside.then_some(NotLending::OutsideHours).or(is_in_use.then_some(NotLending::InUse))
    }
}
