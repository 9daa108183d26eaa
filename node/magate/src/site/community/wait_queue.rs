//! A site's wait queue: which of the queues that wait here gets the next free slots.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use smartgrid_proto::message::{Agreement, Report};
use smartgrid_proto::{Advert, Load, Needs, Shape, Signed};

use super::Host;
use super::admission::Key;
use super::agreement::{ActiveAgreement, UserId};
use super::holdings::Holdings;
use super::ranking::Preference;
use crate::WaitOrder;
use crate::context::Context;
use crate::external::is_small_community;
use crate::site::Drm;
use crate::site::drm::Wants;

/// In a longer wait queue, a queue's place is estimated from so many of the others.
const SAMPLE: usize = 64;

/// One user's queues that want a slot, the first on top.
type Requests = BinaryHeap<Reverse<(Preference, Key)>>;

impl Host {
    /// Shares out what is free, and has the batch system asked for what is lacking.
    pub(super) fn share_slots(&mut self, cx: &mut Context, drm: &mut Drm) {
        let have_allocations_changed =
            drm.pool.allocations.as_ref().is_some_and(|it| it.have_changed);
        if self.dirty.is_empty()
            && self.shared == Some(drm.pool.free())
            && !have_allocations_changed
        {
            return;
        }
        let slots =
            if drm.pool.free().free_cores > 0 { self.assign_slots(cx, drm) } else { Vec::new() };
        self.shared = Some(drm.pool.free());
        if let Some(allocations) = &mut drm.pool.allocations {
            let mut tasks = BTreeMap::<Shape, u64>::new();
            for agreement in self.agreements.values() {
                let Some(shape) = agreement.shape else { continue };
                let sum = tasks.entry(shape).or_default();
                *sum = sum.saturating_add(agreement.slots_wanted());
            }
            allocations.adjust(cx, drm.pool.capacity.cores, Wants { slots, tasks });
        }
    }

    /// Gives out the free slots one by one, each to the user whose first queue has the best claim.
    /// What a queue that gets nothing is waiting for is kept from those behind it, so that narrow
    /// tasks cannot starve a wide one. A slot for which no allocation is idle is kept too, and its
    /// shape is returned.
    fn assign_slots(&mut self, cx: &Context, drm: &mut Drm) -> Vec<Shape> {
        let (now, mut spare) = (cx.now, drm.pool.free());
        let most_lacking =
            drm.pool.allocations.as_ref().map_or(0, |it| it.limits.max_queued as u64);
        let (mut holdings, mut requests) = (self.holdings(cx, drm), self.requests(cx));
        let first_of = |host: &Self, holdings: &Holdings, requests: &Requests| {
            let &Reverse((_, key)) = requests.peek()?;
            Some(Reverse((host.ranking.claim(cx, holdings, &host.agreements[&key]), key)))
        };
        let mut claims: BinaryHeap<_> =
            requests.values().filter_map(|requests| first_of(self, &holdings, requests)).collect();

        let (mut served, mut lacking) = (BTreeSet::new(), BTreeMap::<Key, u64>::new());
        let mut shapes = Vec::new();
        while spare.free_cores > 0
            && let Some(Reverse((claimed, key))) = claims.pop()
        {
            let agreement = self.agreements.get_mut(&key).expect("only agreements have claims");
            let requests = requests.get_mut(&agreement.user()).expect("a claim comes of a request");
            // A slot for another user of its home weakens a claim, which is then made anew.
            if claimed == self.ranking.claim(cx, &holdings, agreement) {
                requests.pop();
                let Agreement { needs, .. } = &*agreement.terms.clone();
                let is_allowed = holdings.allow(agreement.tenant, agreement.caps, needs.cores);
                let is_far = |&shape: &Shape| {
                    drm.pool.allocations.as_ref().is_some_and(|it| it.is_out_of_reach(shape))
                };
                if let Some(shape) = agreement.shape.filter(|it| is_allowed && is_far(it)) {
                    let most = most_lacking.min((drm.pool.capacity.cores / shape.cores).into());
                    shapes.extend((0..agreement.slots_wanted().min(most)).map(|_| shape));
                } else if is_allowed && spare.room_for(needs) > 0 {
                    let mut wants_more = agreement.slots_wanted() > 1;
                    if let Some(slot) = drm.pool.take(needs, agreement.shape) {
                        agreement.add_slot(now, slot);
                        self.ranking.note_slot(now, agreement);
                        served.insert(key);
                    } else {
                        let count = lacking.entry(key).or_default();
                        *count += 1;
                        wants_more = *count < agreement.slots_wanted().min(most_lacking);
                        shapes.extend(agreement.shape);
                    }
                    holdings.add(agreement.tenant, needs.cores);
                    spare = spare.less(needs);
                    if wants_more {
                        requests.push(Reverse((self.ranking.preference(cx, agreement), key)));
                    }
                } else if is_allowed && !served.contains(&key) && !lacking.contains_key(&key) {
                    spare = kept_for(spare, needs);
                }
            }
            claims.extend(first_of(self, &holdings, requests));
        }
        self.dirty.extend(served);
        shapes
    }

    fn requests(&self, cx: &Context) -> BTreeMap<UserId, Requests> {
        let mut requests = BTreeMap::<UserId, Requests>::new();
        for (&key, agreement) in self.agreements.iter().filter(|(_, it)| it.wants_a_slot()) {
            let request = Reverse((self.ranking.preference(cx, agreement), key));
            requests.entry(agreement.user()).or_default().push(request);
        }
        requests
    }

    /// Who holds how many cores, as far as that can matter now.
    fn holdings(&self, cx: &Context, drm: &Drm) -> Holdings {
        let mut holdings =
            Holdings::new(self.homes().chain([cx.me()]).filter(|&it| cx.is_ours(it)).collect());
        let cores = drm.pool.capacity.cores;
        let is_capped = |it: &ActiveAgreement| {
            it.caps.is_some_and(|it| it.guests.min(it.site).min(it.user) < cores)
        };
        let is_contested = self.agreements.len() > 1 && cx.settings.order == WaitOrder::Fair;
        if is_contested || self.agreements.values().any(is_capped) {
            let idle = self.agreements.values().map(|it| (it.tenant, it.idle_cores()));
            let idle = idle.filter(|&(_, cores)| cores > 0);
            idle.chain(drm.tenants()).for_each(|(tenant, cores)| holdings.add(tenant, cores));
        }
        holdings
    }

    /// An idle site asks for work by advertising its room. In a large community only its neighbours
    /// hear that at once, so they pass it on to the first waiting queue that fits.
    pub(crate) fn refer(&self, cx: &mut Context, idle: &Signed<Advert>) {
        if idle.load.free_cores == 0 || self.agreements.is_empty() || is_small_community(cx.store) {
            return;
        }
        let fits = |agreement: &&ActiveAgreement| {
            let Agreement { home, needs, .. } = &*agreement.terms;
            ![cx.me(), idle.site()].contains(home)
                && agreement.wants_a_slot()
                && idle.load.room_for(needs) > 0
                && idle.check(needs).is_ok()
        };
        let fitting = self.agreements.values().filter(fits);
        if let Some(first) = fitting.min_by_key(|agreement| self.ranking.place(cx, agreement)) {
            let Agreement { home, queue, .. } = *first.terms;
            cx.report(home, Report::Refer { queue, idle: idle.clone() });
        }
    }

    /// The cores that one turn of a queue, and of each that now goes before it, would take.
    pub(super) fn cores_up_to(&self, cx: &Context, drm: &Drm, key: Key) -> u64 {
        let (ranking, holdings, own) =
            (&self.ranking, self.holdings(cx, drm), &self.agreements[&key]);
        let (preference, claim) = (ranking.preference(cx, own), ranking.claim(cx, &holdings, own));
        let is_no_later = |other: &&ActiveAgreement| {
            if other.user() == own.user() {
                ranking.preference(cx, other) <= preference
            } else {
                ranking.claim(cx, &holdings, other) <= claim
            }
        };
        let stride = self.agreements.len().div_ceil(SAMPLE);
        cores_of(self.agreements.values().step_by(stride).filter(is_no_later)) * stride as u64
    }

    /// The cores that one turn of each queue in the wait queue would take.
    pub(crate) fn cores_wanted(&self) -> u64 {
        cores_of(self.agreements.values())
    }
}

fn cores_of<'a>(agreements: impl Iterator<Item = &'a ActiveAgreement>) -> u64 {
    agreements.map(|agreement| u64::from(agreement.terms.needs.cores)).sum()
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
