//! A site's line: which of the queues that wait here gets the next free slots.

use std::cmp::Reverse;

use smartgrid_proto::wire::v1::Report;
use smartgrid_proto::{Advert, Load, Needs, Signed};

use super::host::{Host, Key};
use crate::LineOrder;
use crate::context::Context;
use crate::drm::Drm;
use crate::external::is_small_community;

impl Host {
    /// Lets each queue in turn take what fits. What one that gets nothing is waiting for is kept
    /// from those behind it, so that narrow tasks cannot starve a wide one.
    pub(super) fn share_slots(&mut self, cx: &Context, drm: &mut Drm) {
        let (now, mut spare) = (cx.now, drm.pool.free());
        if self.stale.is_empty() && self.shared == Some(spare) {
            return;
        }
        if spare.free_cores > 0 && cx.settings().order == LineOrder::Fifo {
            self.line
                .make_contiguous()
                .sort_by_cached_key(|key| Reverse(self.contracts[key].age(now)));
        }

        let mut served = Vec::new();
        for key in &self.line {
            if spare.free_cores == 0 {
                break;
            }
            let contract = self.contracts.get_mut(key).expect("the line lists the contracts");
            let terms = contract.terms.clone();
            let mut took = false;
            while contract.wants_a_slot() && spare.room_for(&terms.needs) > 0 {
                contract.add_slot(now, drm.pool.take(&terms.needs));
                spare = spare.less(&terms.needs);
                took = true;
            }
            if took {
                served.push(*key);
            } else if contract.wants_a_slot() {
                spare = kept_for(spare, &terms.needs);
            }
        }
        self.shared = Some(drm.pool.free());
        if !served.is_empty() {
            self.line.retain(|key| !served.contains(key));
            self.line.extend(&served);
            self.stale.extend(served);
        }
    }

    /// An idle site asks for work by advertising its room. In a large community only its
    /// neighbours hear that at once, so they pass it on to the first queue in their line that fits.
    pub(crate) fn refer(&self, cx: &mut Context, idle: &Signed<Advert>) {
        if idle.load.free_cores == 0 || self.line.is_empty() || is_small_community(cx.store) {
            return;
        }
        let fits = |key: &&Key| {
            let contract = &self.contracts[key];
            let needs = &contract.terms.needs;
            key.0 != idle.site()
                && contract.wants_a_slot()
                && idle.load.room_for(needs) > 0
                && idle.check(needs).is_ok()
        };
        if let Some(&(home, queue)) =
            self.line.iter().filter(|(home, _)| *home != cx.me()).find(fits)
        {
            cx.report(home, Report::Refer { queue, idle: idle.clone() });
        }
    }

    /// A queue's place in the line, counting from 1.
    pub(super) fn place_of(&self, cx: &Context, key: Key) -> usize {
        let age = |key: &Key| self.contracts[key].age(cx.now);
        match cx.settings().order {
            LineOrder::Turns => self.line.iter().take_while(|&&other| other != key).count() + 1,
            LineOrder::Fifo => self.line.iter().filter(|other| age(other) >= age(&key)).count(),
        }
    }

    /// The cores that one turn of each of the first `places` queues in the line would take.
    pub(crate) fn cores_wanted(&self, places: usize) -> u64 {
        self.line
            .iter()
            .take(places)
            .map(|key| u64::from(self.contracts[key].terms.needs.cores))
            .sum()
    }
}

/// What is left for the others while a task waits. It gathers GPUs, then memory, then cores, so
/// that no core stands idle for a task that could not use it yet.
fn kept_for(spare: Load, needs: &Needs) -> Load {
    let rest = spare.less(needs);
    if spare.free_gpus < needs.gpus {
        Load { free_gpus: 0, ..spare }
    } else if spare.free_memory < needs.memory {
        Load { free_cores: spare.free_cores, ..rest }
    } else {
        rest
    }
}
