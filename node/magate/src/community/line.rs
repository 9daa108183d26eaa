//! A site's line: which of the queues that wait here gets the next free slots.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use smartgrid_proto::wire::v1::Report;
use smartgrid_proto::{Advert, Load, Needs, Signed};

use super::contract::Contract;
use super::holdings::Holdings;
use super::host::{Host, Key};
use crate::LineOrder;
use crate::context::Context;
use crate::drm::Drm;
use crate::external::is_small_community;

impl Host {
    /// Gives out the free slots one by one, each to the queue with the best claim. What one that
    /// gets nothing is waiting for is kept from those behind it, so that narrow tasks cannot
    /// starve a wide one.
    pub(super) fn share_slots(&mut self, cx: &Context, drm: &mut Drm) {
        let (now, mut spare) = (cx.now, drm.pool.free());
        if self.stale.is_empty() && self.shared == Some(spare) {
            return;
        }
        self.shared = Some(spare);
        if spare.free_cores == 0 {
            return;
        }
        let is_fair = cx.settings().order == LineOrder::Fair;
        if !is_fair {
            self.line
                .make_contiguous()
                .sort_by_cached_key(|key| Reverse(self.contracts[key].age(now)));
        }
        let mut holdings = self.holdings(cx, drm);
        let claim = |holdings: &Holdings, it: &Contract| is_fair.then(|| holdings.claim(it.tenant));
        let wanting =
            self.line.iter().zip(0_usize..).filter(|(key, _)| self.contracts[key].wants_a_slot());
        let entry = |(key, turn): (&Key, usize)| {
            Reverse((claim(&holdings, &self.contracts[key]), turn, *key))
        };
        let (mut claims, mut turns) =
            (BinaryHeap::from_iter(wanting.map(entry)), self.line.len()..);

        let mut served = BTreeSet::new();
        while spare.free_cores > 0
            && let Some(Reverse((claimed, mut turn, key))) = claims.pop()
        {
            let contract = self.contracts.get_mut(&key).expect("the line lists the contracts");
            let terms = contract.terms.clone();
            if claimed == claim(&holdings, contract) {
                if !holdings.allow(contract.tenant, contract.caps, terms.needs.cores) {
                    continue;
                } else if spare.room_for(&terms.needs) == 0 {
                    spare =
                        if served.contains(&key) { spare } else { kept_for(spare, &terms.needs) };
                    continue;
                }
                contract.add_slot(now, drm.pool.take(&terms.needs));
                holdings.add(contract.tenant, terms.needs.cores);
                spare = spare.less(&terms.needs);
                served.insert(key);
                turn = turns.next().filter(|_| is_fair).unwrap_or(turn);
            }
            if contract.wants_a_slot() {
                claims.push(Reverse((claim(&holdings, contract), turn, key)));
            }
        }
        self.shared = Some(drm.pool.free());
        if !served.is_empty() {
            self.line.retain(|key| !served.contains(key));
            self.line.extend(&served);
            self.stale.extend(served);
        }
    }

    /// Who holds how many cores, as far as that can matter now.
    fn holdings(&self, cx: &Context, drm: &Drm) -> Holdings {
        let mut holdings = Holdings::new(cx.me());
        let cores = cx.settings().capacity.cores;
        let is_capped =
            |it: &Contract| it.caps.is_some_and(|it| it.guests.min(it.site).min(it.user) < cores);
        let is_contested = self.line.len() > 1 && cx.settings().order == LineOrder::Fair;
        if is_contested || self.contracts.values().any(is_capped) {
            let idle =
                self.contracts.values().map(|contract| (contract.tenant, contract.idle_cores()));
            idle.chain(drm.tenants()).for_each(|(tenant, cores)| holdings.add(tenant, cores));
        }
        holdings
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
            LineOrder::Fair => self.line.iter().take_while(|&&other| other != key).count() + 1,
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
