//! What an operator may choose of a release's budget.

use smartgrid_proto::Span;
use smartgrid_proto::message::scripted::Budget;

use crate::limits::{BUDGET, LIFETIME};

/// How far the ants of a release may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Terms {
    /// What they may spend.
    pub budget: Budget,
    /// For how long they live.
    pub lifetime: Span,
}

impl Terms {
    /// Takes the defaults for what is left out, and refuses what no nest would grant.
    pub fn new(hops: Option<u64>, lifetime: Option<Span>) -> Result<Self, String> {
        let (hops, lifetime) = (hops.unwrap_or(16_384), lifetime.unwrap_or(Span::from_secs(120)));
        if hops > BUDGET.hops {
            Err(format!("a release makes at most {} hops", BUDGET.hops))
        } else if lifetime.duration().is_zero() || lifetime.duration() > LIFETIME {
            Err(format!("a lifetime is above zero and at most {}", Span::from(LIFETIME)))
        } else {
            Ok(Self { budget: Budget { hops, ..BUDGET }, lifetime })
        }
    }
}
