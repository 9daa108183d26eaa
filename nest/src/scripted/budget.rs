//! Sharing one budget among an ant and its clones.

use smartgrid_proto::message::scripted::{Budget, Shortage};
use smartgrid_script::limits::{BUDGET, VISIT_OPERATIONS, VISIT_REPORT_BYTES};

pub(super) const HOP: Budget = Budget { hops: 1, operations: 0, report_bytes: 0 };

/// An ant leaves only with enough for a whole visit, so that how a budget happens to be divided
/// never decides what a script does.
const FARE: Budget =
    Budget { operations: VISIT_OPERATIONS, report_bytes: VISIT_REPORT_BYTES, ..HOP };

/// What a nest takes a claimed budget to be.
pub(super) fn capped(budget: Budget) -> Budget {
    budget.at_most(BUDGET)
}

/// Arithmetic on each part of a budget.
pub(super) trait Purse: Sized {
    fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self;

    /// How many ants it could send.
    fn fares(self) -> u64;

    /// What it lacks for one more.
    fn shortage(self) -> Shortage;

    fn plus(self, other: Self) -> Self {
        self.with(other, u64::saturating_add)
    }

    fn less(self, other: Self) -> Self {
        self.with(other, u64::saturating_sub)
    }

    fn at_most(self, other: Self) -> Self {
        self.with(other, u64::min)
    }
}

impl Purse for Budget {
    fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            hops: combine(self.hops, other.hops),
            operations: combine(self.operations, other.operations),
            report_bytes: combine(self.report_bytes, other.report_bytes),
        }
    }

    fn fares(self) -> u64 {
        let each = self.with(FARE, |has, needs| has / needs);
        each.hops.min(each.operations).min(each.report_bytes)
    }

    fn shortage(self) -> Shortage {
        if self.hops < FARE.hops {
            Shortage::Hops
        } else if self.operations < FARE.operations {
            Shortage::Operations
        } else {
            Shortage::Reports
        }
    }
}

/// `count` of `whole` equal shares.
pub(super) fn shares(budget: Budget, count: u64, whole: u64) -> Budget {
    budget.with(budget, |part, _| part * count / whole)
}
