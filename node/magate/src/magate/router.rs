//! Routes each event, message and timer to the role that it is for, and lets the roles settle.

use std::time::Duration;

use smartgrid_datastore::meet::scripted::Leads;
use smartgrid_datastore::meet::{Hints, OwnAdvert, Sites};
use smartgrid_datastore::{Result, Trigger};
use smartgrid_proto::message::{Command, JobEnd, MaGateMessage, ReplicationMessage, Report};
use smartgrid_proto::{Inventory, JobId, LeaderProof, SiteId, Survey, codec, limits};
use tracing::error;

use super::deletion::Purges;
use super::lineage::Lineage;
use crate::context::Context;
use crate::external::attributes::Attributes;
use crate::external::{Advertiser, Monitor, News};
use crate::home::{Home, Inquiries};
use crate::replication::{Replication, is_replicated};
use crate::site::ExecutingSite;
use crate::timers::Timer;
use crate::{Event, Transfer};

/// The most turns in one wake, so that no cycle among the parts can hold up the node.
const MAX_TURNS: usize = 1024;
/// The most attempts in one command, which is far more than a site holds for one home.
const MAX_ATTEMPTS: usize = 100_000;

#[derive(Debug)]
pub(super) struct Router {
    pub(super) home: Home,
    pub(super) site: ExecutingSite,
    pub(super) replication: Replication,
    pub(super) lineage: Lineage,
    pub(super) monitor: Monitor,
    pub(super) attributes: Attributes,
    pub(super) purges: Purges,
    advertiser: Advertiser,
    leads: Trigger<Leads>,
}

impl Router {
    pub(super) fn recover(cx: &mut Context, inventory: Inventory) -> Result<Self> {
        let mut home = Home::recover(cx, is_replicated)?;
        let mut router = Self {
            replication: Replication::recover(cx, &mut home)?,
            home,
            site: ExecutingSite::recover(cx, inventory)?,
            lineage: Lineage::recover(cx)?,
            monitor: Monitor::new(cx.store),
            attributes: Attributes::default(),
            purges: Purges::new(),
            advertiser: Advertiser::default(),
            leads: cx.store.watch(),
        };
        router.renegotiate(cx);
        router.site.drm.evict_unwelcome(cx);
        Ok(router)
    }

    pub(super) fn on_event(&mut self, cx: &mut Context, event: Event) {
        let Self { home, site, replication, .. } = self;
        match event {
            Event::Message { from, message } => self.on_message(cx, from, message),
            Event::Read(ticket, tables) => home.kernel.read(cx, ticket, tables),
            Event::Disconnected(peer) => {
                home.broker.on_disconnected(cx, peer);
                home.supervisor.audit_soon(cx, peer);
                site.on_disconnected(cx, peer);
                replication.on_disconnected(cx, peer);
            }
            Event::Relays(relays) => self.advertiser.relays = relays,
            Event::Moved(addresses) => {
                site.capacity_mut().first_addresses = Some(cx.settings.addresses.clone());
                self.advertiser.moved_to = Some(addresses);
            }
            Event::Pulled(Transfer::Outputs(id), result) => {
                home.supervisor.on_outputs_pulled(cx, &mut home.kernel, id, result)
            }
            Event::Pulled(Transfer::Checkpoint(id, ran), result) => {
                home.supervisor.saver.on_pulled(cx, &mut home.kernel, (id, ran), result)
            }
            Event::Pulled(Transfer::Inputs(id), result) => site.on_inputs_pulled(cx, id, result),
            Event::Pulled(Transfer::Copies(job, ticket), result) => {
                replication.on_pulled(cx, home, (job, ticket), result)
            }
            Event::Attached(inventory) => {
                site.lapse_where(cx, |_| true);
                site.drm.attach(cx, inventory);
            }
            Event::Purged(job) => self.on_purged(cx, job),
            Event::RunnerOutdated => {}
            Event::Allocation(id, news) => site.on_allocation_news(cx, id, news),
            Event::Surveyed(survey) => self.on_survey(cx, &survey),
            Event::Ended(id, outcome) => site.on_ended(cx, id, outcome),
            Event::Saved(id, checkpoint) => site.drm.on_saved(cx, id, checkpoint),
            Event::Unstarted(id) => site.on_unstarted(cx, id),
        }
        self.advertiser.mark_dirty(cx);
    }

    fn on_message(&mut self, cx: &mut Context, from: SiteId, message: MaGateMessage) {
        match message {
            MaGateMessage::Command { stamp, command } => {
                if self.is_command_valid(cx, from, &command) {
                    self.site.host.on_command(cx, &mut self.site.drm, from, stamp, command);
                }
            }
            MaGateMessage::Report(Report::Attempt { job, .. }) | MaGateMessage::Inquiry(job)
                if self.replication.is_elsewhere(job) =>
            {
                self.replication.redirect(cx, from, job)
            }
            // It is asked for again when the job goes on.
            MaGateMessage::Report(Report::Attempt { job, .. }) if cx.is_paused(job) => {}
            MaGateMessage::Report(report) => self.home.on_report(cx, from, report),
            MaGateMessage::Inquiry(job) if self.may_have_lost(cx, job) => {
                self.replication.redirect(cx, from, job);
                self.replication.find_home(cx, &mut self.monitor, job);
            }
            MaGateMessage::Inquiry(job) => {
                self.home.inquiries.answer(cx, &self.home.kernel.jobs, from, job)
            }
            // The copy here proves otherwise.
            MaGateMessage::JobEnd(job, JobEnd::Unknown) if self.replication.is_elsewhere(job) => {}
            MaGateMessage::JobEnd(job, end) => {
                if from.tag() == job.home
                    || self.replication.home_of(cx.store, cx.me(), job) == Some(from)
                {
                    self.home.kernel.on_dependency_ended(cx, job, end);
                }
            }
            MaGateMessage::Recall(job, proof) => {
                if self.is_home(cx, from, job, proof.as_deref()) {
                    self.on_recall(cx, from, job);
                }
            }
            MaGateMessage::Recalled(job) => self.home.recalls.on_confirmed(cx.store, from, job),
            MaGateMessage::Replication(job, ReplicationMessage::Where) => {
                self.replication.redirect(cx, from, job)
            }
            MaGateMessage::Replication(job, ReplicationMessage::LeaderProof(proof)) => {
                self.on_proof(cx, job, &proof)
            }
            MaGateMessage::Replication(job, ReplicationMessage::Enlist(.., proof))
                if !self.is_home(cx, from, job, proof.as_ref()) => {}
            MaGateMessage::Replication(job, message) => {
                self.replication.on_message(cx, &mut self.home, from, job, message)
            }
        }
    }

    /// Whether the site may act on a command. If not, looks up or redirects the sender.
    fn is_command_valid(&mut self, cx: &mut Context, from: SiteId, command: &Command) -> bool {
        match command {
            // No home makes such a command, and its site would have to hold or answer all of it.
            Command::Offer { needs, .. } if codec::length(needs) > 2 * limits::NEEDS_BYTES => false,
            Command::Job { attempts, .. } if attempts.len() > MAX_ATTEMPTS => false,
            // The offer comes again, and by then the Nest knows whose it is.
            Command::Offer { .. }
                if cx.settings.policy.goes_by_name()
                    && from != cx.me()
                    && cx.store.row::<Sites>(&from).is_none() =>
            {
                self.monitor.look_up(cx, from.tag());
                false
            }
            Command::Job { job, proof, .. } => self.is_home(cx, from, *job, proof.as_deref()),
            _ => true,
        }
    }

    /// Whether a site is a job's home, by the proof that it shows. If not, redirects it.
    fn is_home(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        job: JobId,
        proof: Option<&LeaderProof>,
    ) -> bool {
        proof.iter().for_each(|proof| self.on_proof(cx, job, proof));
        let is_home = self.replication.directory.is_home(site, job, proof);
        if !is_home {
            self.replication.redirect(cx, site, job);
        }
        is_home
    }

    fn on_proof(&mut self, cx: &mut Context, job: JobId, proof: &LeaderProof) {
        let Some(has_forgotten) = self.replication.learn(job, proof) else { return };
        if has_forgotten {
            self.site.lapse_where(cx, |_| true);
        }
        self.site.on_new_home(cx, job, proof);
        self.home.recalls.on_proof(cx.store, job, proof);
        self.replication.on_proof(cx, &mut self.home, job, proof);
    }

    /// Whether this node, which knows nothing of a job of its own, may merely have lost it in a
    /// restore, while its keepers go on with it.
    fn may_have_lost(&self, cx: &Context, job: JobId) -> bool {
        self.site.drm.is_restored()
            && self.replication.directory.may_have_keepers(cx, job)
            && self.home.kernel.jobs.status(cx.store, job).is_ok_and(|status| status.is_none())
    }

    fn on_survey(&mut self, cx: &mut Context, survey: &Survey) {
        self.site.on_survey(cx, survey);
        let before =
            cx.store.row::<OwnAdvert>(&()).map(|it| (it.capacity.cores, it.capacity.cluster));
        self.advertise(cx);
        if before != Some((survey.cores, Some(survey.machines))) {
            self.home.broker.on_site_changed(cx.me());
        }
    }

    fn on_timer(&mut self, cx: &mut Context, timer: Timer) {
        let Self { home, site, replication, monitor, advertiser, .. } = self;
        match timer {
            Timer::Negotiation(queue) => home.broker.review_soon(queue),
            Timer::Supervision(peer) => home.supervisor.review(cx, &mut home.kernel, peer),
            Timer::Backoff(job) => home.kernel.end_backoffs(cx, job),
            Timer::Lifetime(job) => home.kernel.note_overdue(cx, job),
            Timer::Reuse(job) => home.kernel.reuse_some(cx, job),
            Timer::Recall(peer) => {
                if let Err(cause) = home.recalls.repeat(cx, monitor, peer) {
                    error!(peer = %peer.tag(), %cause, "deleted jobs cannot be recalled");
                }
            }
            Timer::Prune => home.kernel.prune(cx),
            Timer::Inquiry(job) if home.kernel.dependencies.dependents(job).next().is_none() => {}
            Timer::Inquiry(job) => {
                if Inquiries::ask(cx, job, replication.home_of(cx.store, cx.me(), job)) {
                    replication.find_home(cx, monitor, job);
                }
            }

            Timer::Agreement(peer, queue) => {
                site.host.review(cx, &mut site.drm, (peer, queue));
                advertiser.mark_dirty(cx);
            }
            Timer::Reminder(peer) => {
                site.drm.remind(cx, peer);
                replication.find_new_homes(cx, peer, site.drm.jobs_of(peer));
            }
            Timer::Allocations => {
                site.drm.pool.allocations.iter_mut().for_each(|it| it.have_changed = true)
            }
            // If the store cannot be read, the site stays in doubt, which is safe.
            Timer::RestoreHour => drop(site.drm.count_restored_hours(cx, 1)),
            Timer::Expiry(peer) => site.drm.expire(cx, peer),

            Timer::Replica(job) => replication.review(cx, home, job),
            Timer::LeaderSearch(job) => replication.find_home(cx, monitor, job),
            Timer::Members => {
                replication.survey(cx, home, site.capacity_mut());
                advertiser.mark_dirty(cx);
            }
            Timer::Barrier => cx.runtime.barrier.mark_dirty(),

            Timer::Save => self.lineage.save(cx),
            Timer::Lineage => {
                self.lineage.expire(cx);
                self.review_lineage(cx);
            }

            Timer::Advert => self.advertise(cx),
            Timer::Lookup(tag) => monitor.end_lookup(cx, tag),
            Timer::KeeperLookup(origin) => monitor.end_keeper_lookup(cx, origin),
            // The site is served at each turn.
            Timer::Preempt | Timer::Unsettled => {}
        }
    }

    fn review_lineage(&mut self, cx: &mut Context) {
        if self.lineage.review(cx, self.site.capacity_mut()) {
            self.advertiser.mark_dirty(cx);
        }
        // Results would use up what is left for the store.
        self.home.kernel.queues.hold(self.lineage.holds_jobs() || cx.availability.is_disk_full);
    }

    fn advertise(&mut self, cx: &mut Context) {
        self.advertiser.publish(cx, self.site.capacity(), self.site.load(cx.now));
    }

    /// After a change of the site's terms: ends its agreements, and advertises it as it is now.
    pub(super) fn renegotiate(&mut self, cx: &mut Context) {
        self.site.apply_settings(cx);
        self.site.hand_back_waiting(cx);
        self.replication.survey(cx, &self.home, self.site.capacity_mut());
        self.advertise(cx);
        self.home.broker.on_site_changed(cx.me());
    }

    /// Advertises the site's labels if they have changed, and ends the agreements that they break.
    pub(super) fn advertise_labels(&mut self, cx: &mut Context) {
        let advertised = cx.store.row::<OwnAdvert>(&()).map(|it| &it.capacity.labels);
        if advertised == Some(&self.site.capacity().labels) {
            return;
        }
        self.advertise(cx);
        let Some(advert) = cx.store.row::<OwnAdvert>(&()).cloned() else { return };
        self.site.lapse_where(cx, |terms| advert.check(&terms.needs).is_err());
        self.home.broker.on_advert(cx.now, &advert);
    }

    /// Acts on what the Nest has learned of other sites.
    fn read_news(&mut self, cx: &mut Context) {
        let Self { home, site, replication, monitor, .. } = self;
        for (peer, news) in monitor.news(cx.store) {
            match news {
                News::Advertised(advert) => {
                    home.broker.on_advert(cx.now, &advert);
                    site.host.refer(cx, &advert);
                    continue;
                }
                News::Appeared(advert) => home.broker.on_advert(cx.now, &advert),
                News::Returned => {
                    home.broker.on_site_changed(peer);
                    site.drm.report_all(cx, peer);
                }
                News::Fell => home.broker.on_site_changed(peer),
                News::Vanished => home.broker.matchmaker.forget(peer),
            }
            home.supervisor.audit_within(cx, peer, Duration::ZERO);
            home.recalls.on_site_changed(cx, peer);
            site.drm.remind_within(cx, peer, Duration::from_secs(1));
            replication.on_site_changed(cx, home, peer);
        }
    }

    /// Follows up the sites that ants have told of, wherever one of the two has work and the
    /// other room. The Nest then confirms such a site, which so hears of this one as well.
    fn follow_leads(&mut self, cx: &mut Context) {
        if cx.store.changes(&self.leads).is_none() {
            return;
        }
        for lead in Vec::from_iter(cx.store.rows::<Leads>().map(|(_, advert)| advert.clone())) {
            cx.store.unset::<Leads>(&lead.site());
            self.site.host.refer(cx, &lead);
            let is_idle = cx.store.row::<OwnAdvert>(&()).is_some_and(|it| it.load.free_cores > 0);
            let could_help = is_idle && lead.load.free_cores == 0;
            if could_help || self.home.broker.could_use(cx.now, &lead) {
                cx.store.set::<Hints>(lead.site(), lead);
            }
        }
    }

    /// Takes turns until no role has anything left to do.
    pub(super) fn settle(&mut self, cx: &mut Context) {
        self.review_lineage(cx);
        self.read_news(cx);
        self.follow_leads(cx);
        for turn in 0.. {
            self.site.serve(cx);
            self.home.inquiries.tell(cx, &mut self.home.kernel.dependencies);
            cx.release_commands();
            if turn == MAX_TURNS {
                cx.wake_by(Timer::Unsettled, cx.now);
                break;
            } else if let Some(message) = cx.runtime.loopback.pop_front() {
                self.on_event(cx, Event::Message { from: cx.me(), message });
            } else if let Some(timer) = cx.runtime.timers.pop_due(cx.now) {
                self.on_timer(cx, timer);
            } else if self.home.broker.step(cx, &mut self.home.kernel) {
            } else if !cx.store.is_busy() && cx.store.next_tapped().is_some() {
                // All that gathers during one commit makes one change.
                self.replication.seal(cx, &mut self.home);
            } else {
                break;
            }
        }
        self.home.kernel.park_waiting(cx.store);
        self.home.kernel.jobs.announce_changes(cx);
    }
}
