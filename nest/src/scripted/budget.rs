//! Sharing one budget among an ant and its clones.

use smartgrid_proto::message::scripted::{Budget, Shortage};
use smartgrid_script::limits::{BUDGET, VISIT_OPERATIONS, VISIT_REPORT_BYTES};

pub(super) const HOP: Budget = Budget { hops: 1, operations: 0, report_bytes: 0 };

/// An ant leaves only with enough for a whole visit, so that how a budget happens to be divided
/// never decides what a script does.
const MIN_PER_ANT: Budget =
    Budget { operations: VISIT_OPERATIONS, report_bytes: VISIT_REPORT_BYTES, ..HOP };

/// Cuts a budget that another nest claims down to the most that any release may have.
pub(super) fn capped(budget: Budget) -> Budget {
    min(budget, BUDGET)
}

/// Combines two budgets part by part.
fn combine(a: Budget, b: Budget, operation: impl Fn(u64, u64) -> u64) -> Budget {
    Budget {
        hops: operation(a.hops, b.hops),
        operations: operation(a.operations, b.operations),
        report_bytes: operation(a.report_bytes, b.report_bytes),
    }
}

pub(super) fn add(a: Budget, b: Budget) -> Budget {
    combine(a, b, u64::saturating_add)
}

pub(super) fn subtract(a: Budget, b: Budget) -> Budget {
    combine(a, b, u64::saturating_sub)
}

pub(super) fn min(a: Budget, b: Budget) -> Budget {
    combine(a, b, u64::min)
}

/// `count` of `whole` equal shares.
pub(super) fn shares(budget: Budget, count: u64, whole: u64) -> Budget {
    combine(budget, budget, |part, _| part * count / whole)
}

/// How many ants a budget could send.
pub(super) fn affordable_ants(budget: Budget) -> u64 {
    let each = combine(budget, MIN_PER_ANT, |has, needs| has / needs);
    each.hops.min(each.operations).min(each.report_bytes)
}

/// The part of a budget that is too small to send one more ant.
pub(super) fn shortage(budget: Budget) -> Shortage {
    if budget.hops < MIN_PER_ANT.hops {
        Shortage::Hops
    } else if budget.operations < MIN_PER_ANT.operations {
        Shortage::Operations
    } else {
        Shortage::Reports
    }
}
