//! The node as an executing site: the tasks that run here, for any home.
//!
//! It hears a home's commands in [`Host::on_command`], and answers with reports. The
//! [`community`] part decides whose tasks get slots, and the [`drm`] launches and holds them.

pub(crate) mod cache;
mod community;
mod drm;
mod lending;
mod load;

use std::collections::BTreeSet;
use std::time::Duration;

use smartgrid_datastore::Result;
use smartgrid_proto::message::Agreement;
use smartgrid_proto::{
    AllocationId, AllocationNews, AttemptId, Capacity, Inventory, JobId, LeaderProof, Load,
    Outcome, SiteId, Span, Survey, Time,
};

use self::community::Host;
pub(crate) use self::drm::Drm;
pub use self::drm::RunningAttempt;
pub use self::lending::Evicted;
use crate::PullFailure;
use crate::context::Context;

/// The tasks that run here, for any home. Outside the MaGate, they can only be read.
#[derive(Debug)]
pub struct ExecutingSite {
    pub(crate) host: Host,
    pub(crate) drm: Drm,
    /// The longest that the batch system lets a task run.
    batch_max_time: Option<Span>,
}

impl ExecutingSite {
    pub(crate) fn recover(cx: &mut Context, inventory: Inventory) -> Result<Self> {
        Ok(Self { host: Host::default(), drm: Drm::recover(cx, inventory)?, batch_max_time: None })
    }

    pub(crate) fn capacity(&self) -> &Capacity {
        &self.drm.pool.capacity
    }

    pub(crate) fn capacity_mut(&mut self) -> &mut Capacity {
        &mut self.drm.pool.capacity
    }

    /// Whether short tasks would go on starting if the next commit were put off for a moment.
    pub fn is_stocked(&self) -> bool {
        self.drm.is_stocked()
    }

    /// Why its batch system has lately given no slot.
    pub fn batch_refusals(&self) -> BTreeSet<String> {
        self.drm.pool.allocations.iter().flat_map(|it| it.refusals()).map(Into::into).collect()
    }

    /// How busy it is, with the wait that one more task should expect.
    pub fn load(&self, now: Time) -> Load {
        self.drm.load(now, self.host.cores_wanted() + 1)
    }

    /// How many results their homes have yet to collect.
    pub fn uncollected(&self) -> usize {
        self.drm.uncollected()
    }

    /// Brings the capacity in line with the settings, and with whether the node takes work.
    pub(crate) fn apply_settings(&mut self, cx: &Context) {
        let (capacity, configured) = (&mut self.drm.pool.capacity, &cx.settings.capacity);
        capacity.max_time = configured.max_time.into_iter().chain(self.batch_max_time).min();
        (capacity.network, capacity.closed) = (configured.network, cx.availability.closure());
        capacity.not_lending = self.drm.lending.closure();
        capacity.membership.clone_from(&cx.settings.policy.membership);
    }

    /// Shares out the free slots, and launches the attempts that lack nothing.
    pub(crate) fn serve(&mut self, cx: &mut Context) {
        self.host.serve(cx, &mut self.drm);
        self.host.preempt(cx, &mut self.drm);
        self.drm.launch_ready(cx);
        if self.host.fill_lanes(cx, &mut self.drm) {
            self.serve(cx);
        }
    }

    pub(crate) fn on_inputs_pulled(
        &mut self,
        cx: &mut Context,
        id: AttemptId,
        result: Result<(), PullFailure>,
    ) {
        let has_arrived = result.is_ok();
        match self.drm.on_inputs_pulled(cx, id, result) {
            Some(queue) if has_arrived => self.host.on_inputs_arrived(cx.now, queue, id),
            Some(queue) => self.host.on_handed_back(queue, id),
            None => {}
        }
    }

    pub(crate) fn on_ended(&mut self, cx: &mut Context, id: AttemptId, outcome: Outcome) {
        let usage = outcome.ending.is_success().then_some(outcome.usage);
        if let Some((queue, ran)) = self.drm.on_ended(cx, id, outcome) {
            self.host.on_ended(cx.now, queue, usage.map(|usage| (ran, usage)));
        }
    }

    pub(crate) fn on_unstarted(&mut self, cx: &mut Context, id: AttemptId) {
        if let Some(queue) = self.drm.on_unstarted(cx, id) {
            self.host.on_unstarted(cx, &mut self.drm, queue, id);
        }
    }

    pub(crate) fn on_disconnected(&mut self, cx: &mut Context, home: SiteId) {
        self.host.on_disconnected(cx, &mut self.drm, home);
        self.drm.remind_within(cx, home, Duration::from_secs(1));
    }

    pub(crate) fn on_allocation_news(
        &mut self,
        cx: &mut Context,
        id: AllocationId,
        news: AllocationNews,
    ) {
        if let Some(allocations) = &mut self.drm.pool.allocations {
            allocations.on_news(cx.now, id, news);
        }
        self.host.decline_refused(cx, &mut self.drm);
    }

    /// Takes the size that the batch system has.
    pub(crate) fn on_survey(&mut self, cx: &Context, survey: &Survey) {
        let capacity = self.capacity_mut();
        (capacity.cores, capacity.memory, capacity.gpus) =
            (survey.cores, survey.memory, survey.gpus);
        (capacity.cluster, capacity.trouble) = (Some(survey.machines), survey.trouble.clone());
        capacity.pending.clone_from(&survey.pending);
        self.batch_max_time = survey.max_time;
        self.apply_settings(cx);
        self.drm.pool.allocations.iter_mut().for_each(|allocations| allocations.survey(survey));
    }

    /// Has a job's attempts report to its new home.
    pub(crate) fn on_new_home(&mut self, cx: &mut Context, job: JobId, proof: &LeaderProof) {
        for (queue, id) in self.drm.rehome(cx, job, proof) {
            self.host.on_handed_back(queue, id);
        }
    }

    /// Stops and drops a deleted job's attempts, and says whether none is left.
    pub(crate) fn expel_job(&mut self, cx: &mut Context, job: JobId) -> bool {
        for (home, id) in self.drm.attempts_of(job) {
            if let Some(queue) = self.drm.cancel(cx, home, id) {
                self.host.on_handed_back((home, queue), id);
            }
            self.drm.release(cx, id);
        }
        self.drm.attempts_of(job).is_empty()
    }

    /// Ends the agreements that `is_void` picks, so that no slot waits for them.
    pub(crate) fn lapse_where(&mut self, cx: &mut Context, is_void: impl Fn(&Agreement) -> bool) {
        self.host.lapse_where(cx, &mut self.drm, is_void);
    }

    /// Ends all agreements, and hands back the attempts that have not started.
    pub(crate) fn hand_back_waiting(&mut self, cx: &mut Context) {
        self.lapse_where(cx, |_| true);
        self.drm.hand_back_pending(cx);
    }
}
