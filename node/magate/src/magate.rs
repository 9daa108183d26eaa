//! The MaGate itself: routes each event to its component, and lets the components settle.

use std::time::Duration;

use smartgrid_datastore::meet::Sites;
use smartgrid_datastore::meet::scripted::Leads;
use smartgrid_datastore::{Store, StoreError, Trigger};
use smartgrid_proto::wire::v1::{
    self as wire, AgreementId, Command, Fate, JoinAnswer, JoinRequest, MaGateMessage, Progress,
    QueueId, Report,
};
use smartgrid_proto::{AttemptId, Inventory, JobId, SiteId, Time, Timestamp, Voucher};

use crate::alarms::Alarm;
use crate::community::{self, Bid, Broker, Host, Inquiries, Supervisor, Terms};
use crate::context::{Context, Shared};
use crate::drm::Drm;
use crate::external::attributes::Attributes;
use crate::external::{Advertiser, Monitor, News};
use crate::keeping::{Desk, Keeping, Whereabouts};
use crate::kernel::Kernel;
use crate::{Effect, Event, NotRetried, Refused, Settings, Submission, Transfer};

/// One wake takes at most so many turns, so that no cycle among the parts can hold up the node.
const MAX_TURNS: usize = 1024;

/// A node's scheduler.
///
/// After feeding it events, and after each commit, trigger and due timer, call [`MaGate::wake`];
/// then drain [`MaGate::poll_effect`]. What a method returns reflects writes that may not be
/// durable yet, so pass it on through an [`Outbox`](smartgrid_datastore::Outbox).
#[derive(Debug)]
pub struct MaGate {
    pub(crate) shared: Shared,
    pub(crate) parts: Parts,
}

#[derive(Debug)]
pub(crate) struct Parts {
    pub(crate) kernel: Kernel,
    pub(crate) broker: Broker,
    pub(crate) supervisor: Supervisor,
    pub(crate) drm: Drm,
    pub(crate) host: Host,
    pub(crate) keeping: Keeping,
    pub(crate) whereabouts: Whereabouts,
    inquiries: Inquiries,
    pub(crate) monitor: Monitor,
    advertiser: Advertiser,
    pub(crate) attributes: Attributes,
    pub(crate) leads: Trigger<Leads>,
}

impl MaGate {
    /// Picks up where the store and the runner say that this node left off, and writes its advert.
    pub fn new(
        settings: Settings,
        seed: u64,
        inventory: Inventory,
        store: &mut Store,
        now: Time,
    ) -> Result<Self, StoreError> {
        let mut shared = Shared::new(settings, seed, store.boot());
        let cx = &mut shared.context(store, now);
        let mut kernel = Kernel::recover(cx)?;
        let mut supervisor = Supervisor::recover(cx, &kernel);
        let mut parts = Parts {
            keeping: Keeping::recover(&mut Desk {
                cx,
                kernel: &mut kernel,
                supervisor: &mut supervisor,
            })?,
            whereabouts: Whereabouts::new(cx.now),
            supervisor,
            kernel,
            broker: Broker::default(),
            drm: Drm::recover(cx, inventory)?,
            host: Host::default(),
            inquiries: Inquiries::default(),
            monitor: Monitor::new(cx.store),
            advertiser: Advertiser::default(),
            attributes: Attributes::new(),
            leads: cx.store.watch(),
        };
        parts.open_or_close(cx)?;

        Ok(Self { shared, parts })
    }

    /// Takes in an event.
    pub fn handle(&mut self, store: &mut Store, now: Time, event: Event) {
        self.parts.handle(&mut self.shared.context(store, now), event);
    }

    /// Accepts a job. One that is replicated counts as accepted once it [is held](crate::Custody).
    pub fn submit(
        &mut self,
        store: &mut Store,
        now: Time,
        submission: Submission,
    ) -> Result<JobId, Refused> {
        if let Some(earlier) = submission.earlier_job(store)? {
            return Ok(earlier);
        }
        let cx = &mut self.shared.context(store, now);
        if !cx.settings().policy.replicates(submission.plan.job()) {
            return self.parts.kernel.submit(cx, submission, None);
        }
        self.parts.keeping.check(cx, submission.plan.job())?;
        let job = self.parts.kernel.submit(cx, submission, None)?;
        self.parts.keep(cx, |keeping, desk| keeping.replicate(desk, job, false));
        Ok(job)
    }

    /// Gives out the id for a job whose inputs are yet to come, if it would take one like it now.
    pub fn reserve(
        &mut self,
        store: &mut Store,
        now: Time,
        like: &Submission,
    ) -> Result<JobId, Refused> {
        self.parts.kernel.reserve(&mut self.shared.context(store, now), like)
    }

    /// Accepts a job under an id that was [reserved](Self::reserve), and has not been used. It is
    /// not replicated.
    pub fn submit_as(
        &mut self,
        store: &mut Store,
        now: Time,
        id: JobId,
        submission: Submission,
    ) -> Result<(), Refused> {
        self.parts
            .kernel
            .submit(&mut self.shared.context(store, now), submission, Some(id))
            .map(drop)
    }

    /// Cancels a job of this home. Of one that has ended, it stops any lost task that still runs.
    pub fn cancel(&mut self, store: &mut Store, now: Time, job: JobId) {
        let (cx, Parts { kernel, supervisor, .. }) =
            (&mut self.shared.context(store, now), &mut self.parts);
        kernel.cancel(cx, job);
        supervisor.cancel(cx, kernel, job);
    }

    /// Opens an ended job of this home again, to run the tasks that have not succeeded, and those
    /// that came after them.
    pub fn retry(&mut self, store: &mut Store, now: Time, job: JobId) -> Result<(), NotRetried> {
        if self.parts.keeping.is_elsewhere(job) {
            return Err(NotRetried::Elsewhere);
        }
        self.parts.kernel.retry(&mut self.shared.context(store, now), job)
    }

    /// Records an invite.
    pub fn invite(&mut self, store: &mut Store, voucher: Voucher, terms: Terms) {
        community::invite(store, voucher, terms);
    }

    /// Answers a site that presents an invite, given the time on this node's wall clock.
    pub fn admit(
        &mut self,
        store: &mut Store,
        site: SiteId,
        request: JoinRequest,
        at: Timestamp,
    ) -> Result<JoinAnswer, StoreError> {
        community::admit(store, &self.shared.settings, site, request, at)
    }

    /// Before a clean stop: hands back what has not started. Running tasks go on.
    pub fn leave(&mut self, store: &mut Store, now: Time) {
        let cx = &mut self.shared.context(store, now);
        self.parts.hand_back_waiting(cx);
        self.parts.keep(cx, Keeping::seal);
    }

    /// Acts on triggers, due timers, commits, and all that has been taken in since the last call.
    pub fn wake(&mut self, store: &mut Store, now: Time) {
        self.parts.settle(&mut self.shared.context(store, now));
    }

    /// When [`MaGate::wake`] is next due, if nothing else happens.
    pub fn next_wake(&self) -> Option<Time> {
        self.shared.alarms.next()
    }

    /// Whether short tasks would go on starting if the next commit were put off for a moment.
    pub fn is_stocked(&self) -> bool {
        self.parts.drm.is_stocked()
    }

    /// The next effect whose writes are durable.
    pub fn poll_effect(&mut self, store: &Store) -> Option<Effect> {
        self.shared.poll_effect(store)
    }
}

impl Parts {
    /// Lets the keeping component act, with the parts that it may change.
    pub(crate) fn keep<T>(
        &mut self,
        cx: &mut Context,
        act: impl FnOnce(&mut Keeping, &mut Desk) -> T,
    ) -> T {
        let Self { keeping, kernel, supervisor, .. } = self;
        act(keeping, &mut Desk { cx, kernel, supervisor })
    }

    fn handle(&mut self, cx: &mut Context, event: Event) {
        let Self { kernel, broker, supervisor, drm, host, .. } = self;
        match event {
            // The offer comes again, and by then the Nest knows whose it is.
            Event::Message {
                from,
                message: MaGateMessage::Command { command: Command::Offer { .. }, .. },
            } if cx.settings().policy.goes_by_name()
                && from != cx.me()
                && cx.store.row::<Sites>(&from).is_none() =>
            {
                self.monitor.look_up(cx, from.tag());
            }
            Event::Message { from, message } => self.read(cx, from, message),
            Event::Read(ticket, tables) => kernel.read(cx, ticket, tables),
            Event::Disconnected(site) => {
                broker.disconnected(cx, site);
                supervisor.audit_soon(cx, site);
                host.lapse_all(cx, drm, |home| home == site);
                drm.remind_within(cx, site, Duration::from_secs(1));
                self.keep(cx, |keeping, desk| keeping.disconnected(desk, site));
            }
            Event::Relays(relays) => self.advertiser.relays = relays,
            Event::Pulled(Transfer::Outputs(id), result) => {
                supervisor.collected(cx, kernel, id, result)
            }
            Event::Pulled(Transfer::Inputs(id), result) => {
                if let Some(queue) = drm.inputs_pulled(cx, id, result) {
                    host.handed_back(queue, id);
                }
            }
            Event::Pulled(Transfer::Copies(job, ticket), result) => {
                self.keep(cx, |keeping, desk| keeping.pulled(desk, (job, ticket), result));
            }
            Event::Attached(inventory) => {
                host.lapse_all(cx, drm, |_| true);
                drm.attach(cx, inventory);
            }
            Event::Berth(id, news) => {
                drm.pool.berths.iter_mut().for_each(|berths| berths.hear(cx.now, id, news.clone()));
                host.decline_refused(cx, drm);
            }
            Event::Surveyed(survey) => self.surveyed(cx, &survey),
            Event::Ended(id, outcome) => {
                let is_success = outcome.ending.is_success();
                if let Some((queue, ran)) = drm.ended(cx, id, outcome) {
                    host.ended(cx.now, queue, is_success.then_some(ran));
                }
            }
        }
        self.advertiser.stir(cx);
    }

    fn read(&mut self, cx: &mut Context, from: SiteId, message: MaGateMessage) {
        match message {
            MaGateMessage::Command { stamp, command } => {
                if let Command::Job { job, deed, .. } = &command {
                    deed.iter().for_each(|deed| self.learn(cx, *job, deed));
                    if !self.whereabouts.is_home(from, *job, deed.as_ref()) {
                        return self.refer(cx, from, *job);
                    }
                }
                self.host.obey(cx, &mut self.drm, from, stamp, command);
            }
            MaGateMessage::Report(Report::Attempt { job, .. }) | MaGateMessage::Inquiry(job)
                if self.keeping.is_elsewhere(job) =>
            {
                self.refer(cx, from, job);
            }
            // It is asked for again when the job goes on.
            MaGateMessage::Report(Report::Attempt { job, .. })
                if cx.shared.gates.is_paused(job) => {}
            MaGateMessage::Report(report) => self.hear(cx, from, report),
            MaGateMessage::Inquiry(job) if self.may_have_lost(cx, job) => {
                self.refer(cx, from, job);
                self.seek(cx, job);
            }
            MaGateMessage::Inquiry(job) => self.inquiries.answer(cx, &self.kernel, from, job),
            // The copy here proves otherwise.
            MaGateMessage::Fate(job, Fate::Unknown) if self.keeping.is_elsewhere(job) => {}
            MaGateMessage::Fate(job, fate) => {
                if from.tag() == job.home || self.home_of(cx.store, cx.me(), job) == Some(from) {
                    self.kernel.heard(cx, job, fate);
                }
            }
            MaGateMessage::Keeping(job, wire::Keeping::Where) => self.refer(cx, from, job),
            MaGateMessage::Keeping(job, wire::Keeping::Deed(deed)) => self.learn(cx, job, &deed),
            MaGateMessage::Keeping(job, message) => {
                self.keep(cx, |keeping, desk| keeping.hear(desk, from, job, message));
            }
        }
    }

    fn hear(&mut self, cx: &mut Context, from: SiteId, report: Report) {
        match report {
            Report::Accept { agreement, granted, credit, load, as_of, class, soon } => {
                self.broker.matchmaker.note_load(cx, from, as_of, load);
                self.broker.accepted(
                    cx,
                    from,
                    &agreement,
                    granted,
                    Bid { wait: load.wait, class, soon },
                );
                self.spend(cx, from, (agreement.queue, agreement.id), credit);
            }
            Report::Credit { queue, agreement, credit } => {
                self.spend(cx, from, (queue, agreement), credit)
            }
            Report::Refer { queue, idle } => self.broker.referred(cx, from, queue, idle),
            Report::Decline { queue, reason, hints } => {
                self.broker.declined(cx, from, queue, reason, hints)
            }
            Report::Attempt { job, attempt, progress } => {
                let id = AttemptId { job, attempt };
                if self.kernel.attempt(id).is_some_and(|open| open.site == from) {
                    self.judge(cx, from, &progress);
                }
                self.supervisor.heard(cx, &mut self.kernel, from, id, progress);
            }
        }
    }

    fn spend(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        under: (QueueId, AgreementId),
        credit: u64,
    ) {
        for granted in self.broker.credited(cx, &mut self.kernel, site, under, credit) {
            self.supervisor.granted(cx, site, granted.job, &granted.attempts);
            if site != cx.me() {
                self.broker.matchmaker.note_files(site, granted.blobs());
            }
        }
    }

    /// Lets what became of an attempt count for or against its site.
    fn judge(&mut self, cx: &mut Context, site: SiteId, progress: &Progress) {
        if *progress != Progress::Started {
            // A slot has come free there, so its last word on its load is out of date.
            self.broker.matchmaker.forget(site);
        }
        if let Progress::Finished(outcome) = progress
            && site != cx.me()
        {
            self.broker.matchmaker.note_files(site, outcome.blobs());
        }
        match progress {
            Progress::Returned { fault: Some(fault) } => self.broker.penalise(cx, site, fault),
            Progress::Finished(outcome) => match outcome.ending.fault() {
                Some(fault) => self.broker.penalise(cx, site, fault),
                None => self.broker.pardon(cx.now, site),
            },
            Progress::Started | Progress::Returned { fault: None } => {}
        }
    }

    pub(crate) fn ring(&mut self, cx: &mut Context, alarm: Alarm) {
        let Self { kernel, broker, supervisor, drm, host, monitor, advertiser, .. } = self;
        match alarm {
            Alarm::Negotiation(queue) => broker.review_soon(queue),
            Alarm::Supervision(site) => supervisor.review(cx, kernel, site),
            Alarm::Agreement(home, queue) => {
                host.review(cx, drm, (home, queue));
                advertiser.stir(cx);
            }
            Alarm::Reminder(home) => {
                drm.remind(cx, home);
                self.seek_heirs(cx, home);
            }
            Alarm::Advert => advertiser.publish(cx, drm.load(cx.now, host.cores_wanted() + 1)),
            Alarm::Lookup(home) => monitor.end_lookup(cx, home),
            Alarm::Berths => drm.pool.berths.iter_mut().for_each(|it| it.have_changed = true),
            Alarm::Prune => kernel.prune(cx),
            // If the store cannot be read, the site stays in doubt, which is safe.
            Alarm::Amnesia => drop(drm.outlive_amnesia(cx, 1)),
            Alarm::Expiry(home) => drm.expire(cx, home),
            Alarm::Rest(job) => kernel.end_rests(cx, job),
            Alarm::Lifetime(job) => kernel.note_overdue(cx, job),
            Alarm::Inquiry(job) if kernel.dependents(job).next().is_none() => {}
            Alarm::Inquiry(job) => {
                let home = self.home_of(cx.store, cx.me(), job);
                if Inquiries::ask(cx, job, home) {
                    self.seek(cx, job);
                }
            }
            Alarm::KeeperLookup(origin) => monitor.end_keeper_lookup(cx, origin),
            Alarm::Whereabouts(job) => self.seek(cx, job),
            Alarm::Keeping(job) => self.keep(cx, |keeping, desk| keeping.review(desk, job)),
            Alarm::Fellows => {
                self.keep(cx, Keeping::survey);
                self.advertiser.stir(cx);
            }
            Alarm::Unsettled => {}
            Alarm::Gates => cx.shared.gates.stir(),
        }
    }

    fn read_news(&mut self, cx: &mut Context) {
        for (site, news) in self.monitor.news(cx.store) {
            let Self { broker, supervisor, drm, host, .. } = self;
            match news {
                News::Advertised(advert) => {
                    broker.site_advertised(cx.now, &advert);
                    host.refer(cx, &advert);
                    continue;
                }
                News::Appeared(advert) => broker.site_advertised(cx.now, &advert),
                News::Returned => {
                    broker.site_turned(site);
                    drm.report_all(cx, site);
                }
                News::Fell => broker.site_turned(site),
                News::Vanished => broker.matchmaker.forget(site),
            }
            supervisor.audit_within(cx, site, Duration::ZERO);
            drm.remind_within(cx, site, Duration::from_secs(1));
            self.keep(cx, |keeping, desk| keeping.site_turned(desk, site));
        }
    }

    fn settle(&mut self, cx: &mut Context) {
        self.read_news(cx);
        self.follow_leads(cx);
        for turn in 0.. {
            self.host.serve(cx, &mut self.drm);
            self.drm.launch_ready(cx);
            self.inquiries.tell(cx, &mut self.kernel);
            cx.release_commands();
            if turn == MAX_TURNS {
                cx.ring_by(Alarm::Unsettled, cx.now);
                break;
            } else if let Some(message) = cx.shared.loopback.pop_front() {
                self.handle(cx, Event::Message { from: cx.me(), message });
            } else if let Some(alarm) = cx.shared.alarms.pop_due(cx.now) {
                self.ring(cx, alarm);
            } else if self.broker.step(cx, &mut self.kernel) {
            } else if !cx.store.is_busy() && cx.store.next_tapped().is_some() {
                // All that gathers during one commit makes one change.
                self.keep(cx, Keeping::seal);
            } else {
                break;
            }
        }
        self.kernel.announce_changes(cx);
    }
}
