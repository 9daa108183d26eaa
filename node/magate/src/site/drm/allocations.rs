//! A site's allocations: the jobs that it holds in its batch system, each named by an [`AllocationId`].
//!
//! Such a site gives credit only for an allocation that runs. A task therefore never waits in a
//! batch queue: it stays at home, where any site that has a slot sooner can take it.

use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_proto::{AllocationId, AllocationNews, Shape, Survey, Time};
use tracing::{debug, warn};

use crate::context::Context;
use crate::timers::Timer;
use crate::{BatchLimits, Effect};

/// The pause before a refused shape is asked for again. It doubles with each refusal.
const FIRST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// What the queues in the wait queue want beyond the slots that they have.
#[derive(Debug, Default)]
pub(crate) struct Wants {
    /// A shape for each slot that they would have been given, in that order.
    pub(crate) slots: Vec<Shape>,
    /// All their tasks.
    pub(crate) tasks: BTreeMap<Shape, u64>,
}

#[derive(Debug)]
pub(crate) struct BatchAllocations {
    pub(crate) limits: BatchLimits,
    all: BTreeMap<AllocationId, BatchAllocation>,
    refusals: BTreeMap<Shape, ShapeRefusal>,
    /// Whether the wait queue should be looked at again.
    pub(crate) have_changed: bool,
    /// The cores that were free or ours at the latest survey, and those wanted by other jobs.
    within_reach: u32,
    queued_by_others: u64,
    is_capped: bool,
    /// A moving average of how long allocations have been queued.
    usual_wait: Duration,
}

#[derive(Debug)]
struct BatchAllocation {
    shape: Shape,
    state: AllocationState,
    asked: Time,
    is_taken: bool,
    /// Since when nothing has wanted it.
    spare_since: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum AllocationState {
    Queued,
    Up,
    Spent,
}

#[derive(Debug)]
struct ShapeRefusal {
    reason: String,
    until: Time,
    pause: Duration,
}

impl BatchAllocation {
    fn new(shape: Shape, asked: Time) -> Self {
        Self { shape, state: AllocationState::Queued, asked, is_taken: false, spare_since: None }
    }

    fn is_idle(&self) -> bool {
        self.state == AllocationState::Up && !self.is_taken
    }

    fn is_queued(&self) -> bool {
        self.state == AllocationState::Queued && !self.is_taken
    }
}

impl BatchAllocations {
    pub(super) fn new(limits: BatchLimits, held: &[(AllocationId, Shape)], now: Time) -> Self {
        Self {
            limits,
            all: held.iter().map(|&(id, shape)| (id, BatchAllocation::new(shape, now))).collect(),
            refusals: BTreeMap::new(),
            have_changed: true,
            within_reach: 0,
            queued_by_others: 0,
            is_capped: true,
            usual_wait: Duration::ZERO,
        }
    }

    pub(super) fn take(&mut self, shape: Shape) -> Option<AllocationId> {
        let (&id, _) = self.all.iter().find(|(_, it)| it.is_idle() && it.shape == shape)?;
        self.set_taken(id, true);
        Some(id)
    }

    pub(super) fn set_taken(&mut self, id: AllocationId, is_taken: bool) {
        self.all.entry(id).and_modify(|it| (it.is_taken, it.spare_since) = (is_taken, None));
        self.have_changed = true;
    }

    pub(crate) fn on_news(&mut self, now: Time, id: AllocationId, news: AllocationNews) {
        let Some(allocation) = self.all.get_mut(&id) else { return };
        self.have_changed = true;
        match news {
            AllocationNews::Up if allocation.state == AllocationState::Spent => {}
            AllocationNews::Up => {
                (allocation.state, allocation.spare_since) = (AllocationState::Up, None);
                self.usual_wait = (self.usual_wait * 3 + (now - allocation.asked)) / 4;
                self.refusals.remove(&allocation.shape);
            }
            AllocationNews::Spent => allocation.state = AllocationState::Spent,
            AllocationNews::Gone => drop(self.all.remove(&id)),
            AllocationNews::Refused(reason) => {
                let pause = match self.refusals.get(&allocation.shape) {
                    Some(last) if now < last.until => None,
                    Some(last) => Some(LONGEST_PAUSE.min(last.pause * 2)),
                    None => Some(FIRST_PAUSE),
                };
                if let Some(pause) = pause {
                    warn!(reason, "the batch system gives no slot");
                    let refusal = ShapeRefusal { reason, until: now + pause, pause };
                    self.refusals.insert(allocation.shape, refusal);
                }
                self.all.remove(&id);
            }
        }
    }

    pub(crate) fn survey(&mut self, survey: &Survey) {
        let queued = self.cores(BatchAllocation::is_queued);
        self.within_reach = survey.free_cores.saturating_add(self.cores(|_| true) - queued);
        self.is_capped = survey.is_capped;
        self.queued_by_others = survey.queued_cores.saturating_sub(queued.into());
        self.have_changed = true;
    }

    /// Why there is no hope of an allocation of this shape for now.
    pub(crate) fn refusal(&self, now: Time, shape: Shape) -> Option<&str> {
        let refusal = self.refusals.get(&shape).filter(|it| now < it.until)?;
        self.all.values().all(|it| it.shape != shape).then_some(&refusal.reason)
    }

    /// Whether such a task must wait for other people's jobs, whatever this site holds. Nothing is
    /// then kept for it here: the batch system does that, and can fit narrower tasks in before it.
    pub(crate) fn is_out_of_reach(&self, shape: Shape) -> bool {
        !self.is_capped
            && shape.cores > self.within_reach
            && !self.all.values().any(|it| it.is_idle() && it.shape == shape)
    }

    /// Why the latest allocations of some shapes never took a task.
    pub(crate) fn refusals(&self) -> impl Iterator<Item = &str> {
        self.refusals.values().map(|refusal| refusal.reason.as_str())
    }

    /// The cores that tasks could have at once or within seconds.
    pub(super) fn free_cores(&self) -> u32 {
        let idle = self.cores(BatchAllocation::is_idle);
        idle.max(self.within_reach.saturating_sub(self.cores(|it| it.is_taken)))
    }

    /// The cores that others are queued for, and the least that a new allocation should expect to
    /// wait.
    pub(super) fn queue(&self, now: Time) -> (u64, Duration) {
        let waits = self.all.values().filter(|it| it.is_queued()).map(|it| now - it.asked);
        (self.queued_by_others, waits.fold(self.usual_wait, Duration::max))
    }

    fn cores(&self, of: impl Fn(&BatchAllocation) -> bool) -> u32 {
        self.all.values().filter(|it| of(it)).map(|it| it.shape.cores).sum()
    }

    /// Gives up the allocations that nothing has wanted for a while, and asks for those that are
    /// wanted.
    pub(crate) fn adjust(&mut self, cx: &mut Context, most_cores: u32, wants: Wants) {
        self.have_changed = false;
        self.release_spare(cx, wants.tasks);
        self.refusals.retain(|_, it| cx.now < it.until + LONGEST_PAUSE);
        let mut coming = self.queued();
        for shape in wants.slots {
            match coming.get_mut(&shape) {
                Some(count @ 1..) => *count -= 1,
                _ if self.may_ask(cx, shape) && self.make_room(cx, most_cores, shape) => {
                    let id = AllocationId(cx.random().u64(..));
                    debug!(?id, ?shape, "asking for an allocation");
                    self.all.insert(id, BatchAllocation::new(shape, cx.now));
                    cx.emit(Effect::Acquire(id, shape));
                }
                _ => {}
            }
        }
    }

    fn queued(&self) -> BTreeMap<Shape, usize> {
        let mut counts = BTreeMap::new();
        let queued = self.all.values().filter(|it| it.is_queued());
        queued.for_each(|it| *counts.entry(it.shape).or_default() += 1);
        counts
    }

    /// A queued allocation keeps its place as long as any task could use it, the oldest first.
    fn release_spare(&mut self, cx: &mut Context, mut tasks: BTreeMap<Shape, u64>) {
        let mut untaken = Vec::from_iter(self.all.iter_mut().filter(|(_, it)| !it.is_taken));
        untaken.sort_by_key(|(_, allocation)| allocation.asked);
        let mut released = Vec::new();
        for (&id, allocation) in untaken {
            match (allocation.state, tasks.get_mut(&allocation.shape)) {
                (AllocationState::Spent, _) => released.push(id),
                (AllocationState::Queued, Some(count @ 1..)) => {
                    (*count, allocation.spare_since) = (*count - 1, None)
                }
                _ => match *allocation.spare_since.get_or_insert(cx.now) + self.limits.linger {
                    end if end <= cx.now => released.push(id),
                    end => cx.wake_by(Timer::Allocations, end),
                },
            }
        }
        released.into_iter().for_each(|id| self.release(cx, id));
    }

    /// After a refusal, allocations of a shape are asked for one at a time until one runs.
    fn may_ask(&self, cx: &mut Context, shape: Shape) -> bool {
        match self.refusals.get(&shape) {
            Some(refusal) if cx.now < refusal.until => {
                cx.wake_by(Timer::Allocations, refusal.until);
                false
            }
            Some(_) => !self.queued().contains_key(&shape),
            None => true,
        }
    }

    /// Gives up other allocations where the limits require that: those that are spare, or one of a
    /// shape that has more than its share of the queued ones. Says whether there is room now.
    fn make_room(&mut self, cx: &mut Context, most_cores: u32, shape: Shape) -> bool {
        loop {
            let queued = self.queued();
            let lacks_cores = self.cores(|_| true).saturating_add(shape.cores) > most_cores;
            let lacks_places = queued.values().sum::<usize>() >= self.limits.max_queued;
            let own = queued.get(&shape).copied().unwrap_or(0);
            // Without a cap of its own, the site leaves it to the batch system who gets the cores.
            let is_stuck = lacks_places || (lacks_cores && self.is_capped);
            let can_go = |it: &BatchAllocation| match it.is_queued() {
                true => is_stuck && (it.spare_since.is_some() || queued[&it.shape] > own + 1),
                false => lacks_cores && it.is_idle(),
            };
            let others = self.all.iter().filter(|(_, it)| it.shape != shape && can_go(it));
            match others.max_by_key(|(_, it)| (it.spare_since.is_some(), it.asked)) {
                Some((&id, _)) => self.release(cx, id),
                None => return !is_stuck,
            }
        }
    }

    fn release(&mut self, cx: &mut Context, id: AllocationId) {
        self.all.remove(&id);
        cx.emit(Effect::Release(id));
    }
}
