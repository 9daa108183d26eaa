//! A home chooses a job's keepers, and replaces those that are lost.

use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_datastore::StoreError;
use smartgrid_datastore::meet::{Liveness, Site, Sites};
use smartgrid_proto::message::{KeeperRefusal, MaGateMessage, MemberPayload, ReplicationMessage};
use smartgrid_proto::{Advert, Job, Member, Mismatch, Needs, SiteId, Size, Stamp, Step, Time};
use smartgrid_quorum::MEMBERS;
use tracing::info;

use super::copy::JobCopy;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::NoKeepers;
use crate::timers::Timer;

const KEEPERS: usize = MEMBERS - 1;
/// How long a site that is asked to keep a job has to answer, before another is asked too.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause before a site that refused, or was dismissed, is asked again.
const ASK_AGAIN: Duration = Duration::from_secs(60);
/// How long a new job's keepers are sought.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The most sites that a refusal names.
const MAX_NAMED: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Membership {
    /// Whether it wants another keeper.
    pub(super) is_short: bool,

    /// The members that are to join the roster, each once it holds the log up to an index.
    joining: BTreeMap<Member, u64>,
    /// When each site was last asked, and its refusal.
    asked: BTreeMap<SiteId, (Time, Option<KeeperRefusal>)>,
    /// Since when the first keepers are sought.
    founding: Option<Time>,
    /// Since when each member is silent.
    silent: BTreeMap<Member, Time>,
    /// The followers that want to be replaced, and why.
    pub(super) troubles: BTreeMap<Member, String>,
    /// The member that was taken off the roster. It is dismissed once that is final.
    removed: Option<Member>,
}

impl Membership {
    pub(super) fn joining(&self) -> impl Iterator<Item = Member> {
        self.joining.keys().copied()
    }

    fn refusal_of(&self, now: Time, site: SiteId) -> Option<&KeeperRefusal> {
        self.asked.get(&site).filter(|(at, _)| now < *at + ASK_AGAIN)?.1.as_ref()
    }
}

/// A job's data goes only where it names its keepers, or else where one of its steps may go.
fn allows(job: &Job, advert: &Advert) -> bool {
    let names_it = |name: &String| advert.answers_to(name);
    let may_go = |Needs { sites, require, .. }: &Needs| {
        (sites.is_empty() || sites.iter().any(names_it))
            && require.iter().all(|(key, value)| advert.capacity.labels.get(key) == Some(value))
    };
    let work = job.steps.iter().filter(|step| job.site_check.as_ref() != Some(&step.name));
    match job.keepers.is_empty() {
        true => work.filter_map(Step::action).any(|action| may_go(&action.needs)),
        false => job.keepers.iter().any(names_it),
    }
}

/// Why a site is not worth asking.
fn objection(job: &Job, Site { advert, liveness }: &Site) -> Option<String> {
    if let Some(name) = job.required_extensions().difference(&advert.capacity.extensions).next() {
        return Some(Mismatch::Extension(name.clone()).to_string());
    }
    let why = match advert.capacity.closed {
        _ if !allows(job, advert) => "is not among the sites that the job allows",
        _ if *liveness == Liveness::Down => "is down",
        Some(closure) => return Some(closure.to_string()),
        None if !advert.capacity.is_keeper => "keeps no more jobs: see its `keeper_quota`",
        None => return None,
    };
    Some(why.into())
}

fn count_willing(cx: &Context, objection: impl Fn(&Site) -> Option<String>) -> NoKeepers {
    let sites = cx.store.rows::<Sites>();
    let mut others = Vec::from_iter(
        sites.filter_map(|(_, it)| Some((it.advert.name().clone(), objection(it)?))),
    );
    let willing = cx.store.count::<Sites>() - others.len();
    others.sort();
    others.truncate(MAX_NAMED);
    NoKeepers { willing, others }
}

pub(super) fn check(cx: &Context, job: &Job) -> Result<(), NoKeepers> {
    let sites = count_willing(cx, |site| objection(job, site));
    if sites.willing < KEEPERS { Err(sites) } else { Ok(()) }
}

impl JobCopy {
    pub(super) fn review_members(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
    ) -> Result<(), StoreError> {
        for member in Vec::from_iter(self.leader.membership.joining()) {
            if !self.is_alive(cx, member) || self.leader.membership.troubles.contains_key(&member) {
                self.dismiss(cx, member);
            }
        }
        if self.replica.roster().is_empty() {
            return if self.state.is_logged { self.seek_first_keepers(cx, home) } else { Ok(()) };
        }
        self.follow_origin(cx);
        let (lost, is_whole) = (self.member_to_replace(cx), self.replica.roster().len() == MEMBERS);
        self.leader.membership.is_short =
            lost.is_some() || !is_whole || self.leader.membership.removed.is_some();
        if !self.replica.can_change_roster() || !self.has_majority(cx) {
            return Ok(());
        }
        if let Some(removed) = self.leader.membership.removed.take() {
            self.dismiss(cx, removed);
        }
        match (self.leader.membership.joining.first_key_value(), lost) {
            _ if !is_whole => self.remove_member(cx, lost),
            (Some((&joiner, _)), None) => self.dismiss(cx, joiner),
            (Some((&joiner, &index)), Some(_)) => {
                if self
                    .replica
                    .followers()
                    .any(|(member, holds)| member == joiner && holds >= index)
                {
                    info!(job = %self.job, peer = %joiner.site.tag(), "a new keeper holds the job");
                    self.leader.membership.joining.remove(&joiner);
                    self.with_replica(cx.store, |replica, log| replica.add(log, joiner));
                }
            }
            (None, Some(_)) if self.endorsements.has_room() => drop(self.enlist(cx, home, 1)?),
            (None, _) => {}
        }
        Ok(())
    }

    /// Takes the lost member off a roster of four; or the newest, if the lost one is back.
    fn remove_member(&mut self, cx: &mut Context, lost: Option<Member>) {
        let mut others =
            self.replica.roster().iter().filter(|&&member| member != self.replica.id());
        // Those that stay must have the proof of this roster: they then know each other, and one
        // that misses the removal makes no majority with the member that leaves.
        let member = lost.or(others.next_back().copied());
        self.leader.membership.removed =
            member.filter(|&it| self.replica.is_roster_known_but_to(it));
        if let Some(member) = self.leader.membership.removed {
            self.with_replica(cx.store, |replica, log| replica.remove(log, member));
        }
    }

    fn seek_first_keepers(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        let (now, joining) = (cx.now, Vec::from_iter(self.leader.membership.joining()));
        self.leader.membership.is_short = true;
        if let Ok(keepers) = joining[..].try_into() {
            self.leader.membership = Membership::default();
            self.with_replica(cx.store, |replica, log| replica.found(log, keepers));
            return Ok(());
        }
        let deadline = *self.leader.membership.founding.get_or_insert(now) + SEARCH_TIMEOUT;
        let is_hopeful = self.enlist(cx, home, KEEPERS - joining.len())?
            || self.leader.membership.asked.values().all(|(_, refusal)| refusal.is_none());
        if is_hopeful && now < deadline {
            cx.wake_by(Timer::Replica(self.job), deadline);
            return Ok(());
        }
        self.give_up(cx, home)
    }

    /// Nothing has been shipped, so no other node can go on with the job.
    fn give_up(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        let (plan, membership) =
            (home.kernel.jobs.plan(cx.store, self.job)?, &self.leader.membership);
        let objection = |site: &Site| {
            let id = site.advert.site();
            let refusal = membership.refusal_of(cx.now, id).map(KeeperRefusal::to_string);
            let why = refusal.or_else(|| objection(plan.as_ref()?.job(), site));
            let is_willing = membership.joining().any(|member| member.site == id);
            (!is_willing).then(|| why.unwrap_or_else(|| "does not answer".into()))
        };
        self.leader.refusal = Some(count_willing(cx, objection));
        if !self.state.was_plain {
            self.erase_everywhere(cx);
            return Ok(());
        }
        Vec::from_iter(self.leader.membership.joining())
            .into_iter()
            .for_each(|it| self.dismiss(cx, it));
        self.drop_log(cx.store)?;
        self.leader.is_open = false;
        self.replica.resign();
        cx.store.untap(self.job);
        cx.runtime.barrier.remove(self.job);
        home.resume(cx, self.job);
        self.delete(cx, home);
        Ok(())
    }

    /// Sees that `wanted` sites are being asked, and says whether any is.
    fn enlist(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        wanted: usize,
    ) -> Result<bool, StoreError> {
        let Some(plan) = home.kernel.jobs.plan(cx.store, self.job)? else { return Ok(false) };
        let (now, membership, origin) = (cx.now, &self.leader.membership, self.origin().site);
        let is_awaited = |(at, refusal): &(Time, Option<KeeperRefusal>)| {
            refusal.is_none() && now < *at + ANSWER_TIMEOUT
        };
        let awaited = membership.asked.values().filter(|it| is_awaited(it)).count();
        let members = self.peers();
        let is_open = |site: &Site| {
            let id = site.advert.site();
            (objection(plan.job(), site).is_none()
                || (id == origin && site.liveness == Liveness::Up))
                && members.iter().all(|member| member.site != id)
                && membership.refusal_of(now, id).is_none()
                && membership.asked.get(&id).is_none_or(|it| !is_awaited(it))
        };
        let sites = cx.store.rows::<Sites>().map(|(_, site)| site).filter(|site| is_open(site));
        let mut adverts = Vec::from_iter(sites.map(|site| site.advert.clone()));
        cx.random().shuffle(&mut adverts);
        // One that only dials out may be a laptop. Few keepers for one origin are easy to find.
        adverts.sort_by_key(|it| {
            let is_new = !it.capacity.keeps_for.contains(&self.job.home);
            (
                membership.asked.get(&it.site()).map(|(at, _)| *at),
                it.site() != origin,
                it.is_hidden(),
                is_new,
            )
        });
        adverts.truncate(wanted.saturating_sub(awaited));
        adverts.iter().for_each(|advert| self.ask(cx, advert.site()));
        let is_asking = awaited + adverts.len() > 0;
        cx.wake_within(
            Timer::Replica(self.job),
            if is_asking { ANSWER_TIMEOUT } else { ASK_AGAIN },
        );
        Ok(is_asking)
    }

    fn ask(&mut self, cx: &mut Context, site: SiteId) {
        self.leader.membership.asked.retain(|_, (at, _)| cx.now < *at + ASK_AGAIN);
        self.leader.membership.asked.insert(site, (cx.now, None));
        let enlist = ReplicationMessage::Enlist(
            self.setup.clone().into(),
            Size(self.state.size),
            self.proof(),
        );
        cx.send(site, MaGateMessage::Replication(self.job, enlist));
    }

    pub(super) fn on_enlisted(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        answer: Result<Stamp, KeeperRefusal>,
    ) {
        let membership = &mut self.leader.membership;
        let Some((_, refusal @ None)) = membership.asked.get_mut(&site) else { return };
        cx.wake_by(Timer::Replica(self.job), cx.now);
        let member = match answer {
            Ok(since) => Member { site, since },
            Err(unwilling) => {
                *refusal = Some(unwilling);
                return;
            }
        };
        membership.asked.remove(&site);
        let room = if self.replica.roster().is_empty() { KEEPERS } else { 1 };
        if !self.replica.roster().contains(&member) {
            self.replica.add_follower(member);
            if membership.joining.len() < room {
                membership.joining.insert(member, self.replica.last().index);
                self.repeat(cx.store, member);
            } else if !membership.joining.contains_key(&member) {
                self.dismiss(cx, member);
            }
        }
    }

    /// The node that accepted the job gets its log for as long as the job is kept, member or not.
    fn follow_origin(&mut self, cx: &mut Context) {
        let origin = self.origin();
        let is_taught =
            |(member, _): (Member, u64)| member.site == origin.site && !self.gone.contains(&member);
        if origin.site == cx.me() || self.replica.followers().any(is_taught) {
            return;
        }
        if !self.gone.contains(&origin) {
            self.replica.add_follower(origin);
        } else if cx.is_up(origin.site) {
            if self
                .leader
                .membership
                .asked
                .get(&origin.site)
                .is_none_or(|(at, _)| *at + ASK_AGAIN <= cx.now)
            {
                self.ask(cx, origin.site);
            }
            cx.wake_within(Timer::Replica(self.job), ASK_AGAIN);
        }
    }

    /// The member that it is most urgent to replace.
    fn member_to_replace(&mut self, cx: &mut Context) -> Option<Member> {
        let (roster, membership) = (self.replica.roster(), &mut self.leader.membership);
        membership.silent.retain(|member, _| roster.contains(member) && !cx.is_up(member.site));
        for &member in roster.iter().filter(|member| !cx.is_up(member.site)) {
            membership.silent.entry(member).or_insert(cx.now);
        }
        let grace = cx.settings.grace;
        let deadlines = membership.silent.values().map(|&since| since + grace);
        if let Some(next) = deadlines.filter(|&time| time > cx.now).min() {
            cx.wake_by(Timer::Replica(self.job), next);
        }
        let is_silent =
            |member: &Member| membership.silent.get(member).is_some_and(|&it| it + grace <= cx.now);
        let harm = |member: &Member| {
            (
                self.gone.contains(member),
                is_silent(member),
                membership.troubles.contains_key(member),
            )
        };
        roster
            .iter()
            .copied()
            .max_by_key(harm)
            .filter(|member| harm(member) != (false, false, false))
    }

    /// Sends a member away that is not on the roster.
    fn dismiss(&mut self, cx: &mut Context, member: Member) {
        let membership = &mut self.leader.membership;
        membership.joining.remove(&member);
        // Were it enlisted again at once, a late dismissal could cost the job a member.
        membership.asked.insert(member.site, (cx.now, Some(KeeperRefusal::Closed)));
        if member.site != self.setup.certificate.origin.site {
            membership.troubles.remove(&member);
            self.replica.remove_follower(member);
            self.tell(member, MemberPayload::Dismiss(self.replica.last()));
        }
    }

    /// Answers a member that is not sure whether the job has a home.
    pub(super) fn on_doubt(&mut self, cx: &mut Context, member: Member) {
        if member.site == self.origin().site {
            self.replica.add_follower(member);
        }
        if self.replica.followers().any(|(follower, _)| follower == member) {
            self.repeat(cx.store, member);
        } else if self.replica.can_change_roster() {
            self.dismiss(cx, member);
        }
    }

    pub(super) fn on_trouble(&mut self, cx: &mut Context, member: Member, trouble: Option<String>) {
        let is_follower = self.replica.followers().any(|(follower, _)| follower == member);
        let troubles = &mut self.leader.membership.troubles;
        let is_news = match trouble.filter(|_| is_follower) {
            Some(why) => troubles.insert(member, why.chars().take(300).collect()).is_none(),
            None => troubles.remove(&member).is_some(),
        };
        if is_news {
            cx.wake_by(Timer::Replica(self.job), cx.now);
        }
    }
}
