//! A home chooses a job's keepers, and replaces those that are lost.

use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_datastore::StoreError;
use smartgrid_datastore::meet::{Liveness, Site, Sites};
use smartgrid_proto::wire::v1::{Keeping, MaGateMessage, Unwilling, Word};
use smartgrid_proto::{Advert, Job, Needs, Seat, SiteId, Size, Stamp, Step, Time};
use smartgrid_quorum::MEMBERS;
use tracing::info;

use super::kept::Kept;
use crate::alarms::Alarm;
use crate::context::Context;
use crate::home::Home;
use crate::home::kernel::NoKeepers;

const KEEPERS: usize = MEMBERS - 1;
/// A site that is asked to keep a job is given so long to answer, before another is asked too.
const ANSWER: Duration = Duration::from_secs(2);
/// One that refuses, or is dismissed, is not asked again for so long.
const REST: Duration = Duration::from_secs(60);
/// A new job's keepers are sought for so long.
const FOUNDING: Duration = Duration::from_secs(10);
/// The most sites that a refusal names.
const NAMED: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Staff {
    /// Whether it wants another keeper.
    pub(super) is_short: bool,

    /// The seats that are to become members, each once it holds the log up to an index.
    recruits: BTreeMap<Seat, u64>,
    /// When each site was last asked, and its refusal.
    asked: BTreeMap<SiteId, (Time, Option<Unwilling>)>,
    /// Since when the first keepers are sought.
    founding: Option<Time>,
    /// Since when each member is silent.
    silent: BTreeMap<Seat, Time>,
    /// The followers that want to be replaced, and why.
    pub(super) troubles: BTreeMap<Seat, String>,
    /// It is dismissed once its removal is final.
    removed: Option<Seat>,
}

impl Staff {
    pub(super) fn recruits(&self) -> impl Iterator<Item = Seat> {
        self.recruits.keys().copied()
    }

    fn refusal_of(&self, now: Time, site: SiteId) -> Option<&Unwilling> {
        self.asked.get(&site).filter(|(at, _)| now < *at + REST)?.1.as_ref()
    }
}

/// A job's data goes only where it names its keepers, or else where one of its steps may go.
fn allows(job: &Job, advert: &Advert) -> bool {
    let names_it = |word: &String| advert.site().answers_to(advert.name(), word);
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
    let why = match advert.capacity.closed {
        _ if !allows(job, advert) => "is not among the sites that the job allows",
        _ if *liveness == Liveness::Down => "is down",
        Some(closure) => return Some(closure.to_string()),
        None if !advert.capacity.is_keeper => "keeps no more jobs: see its `keeper_quota`",
        None => return None,
    };
    Some(why.into())
}

fn census(cx: &Context, objection: impl Fn(&Site) -> Option<String>) -> NoKeepers {
    let sites = cx.store.rows::<Sites>();
    let mut others = Vec::from_iter(
        sites.filter_map(|(_, it)| Some((it.advert.name().clone(), objection(it)?))),
    );
    let willing = cx.store.count::<Sites>() - others.len();
    others.sort();
    others.truncate(NAMED);
    NoKeepers { willing, others }
}

pub(super) fn check(cx: &Context, job: &Job) -> Result<(), NoKeepers> {
    let census = census(cx, |site| objection(job, site));
    if census.willing < KEEPERS { Err(census) } else { Ok(()) }
}

impl Kept {
    pub(super) fn staff(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        for seat in Vec::from_iter(self.leader.staff.recruits()) {
            if !self.is_alive(cx, seat) || self.leader.staff.troubles.contains_key(&seat) {
                self.dismiss(cx, seat);
            }
        }
        if self.replica.roster().is_empty() {
            return if self.books.is_logged { self.seek_first_keepers(cx, home) } else { Ok(()) };
        }
        self.mind_origin(cx);
        let (lost, is_whole) = (self.most_lost(cx), self.replica.roster().len() == MEMBERS);
        self.leader.staff.is_short =
            lost.is_some() || !is_whole || self.leader.staff.removed.is_some();
        if !self.replica.can_change_roster() || !self.has_majority(cx) {
            return Ok(());
        }
        if let Some(removed) = self.leader.staff.removed.take() {
            self.dismiss(cx, removed);
        }
        match (self.leader.staff.recruits.first_key_value(), lost) {
            _ if !is_whole => self.shed(cx, lost),
            (Some((&recruit, _)), None) => self.dismiss(cx, recruit),
            (Some((&recruit, &index)), Some(_)) => {
                if self.replica.followers().any(|(seat, holds)| seat == recruit && holds >= index) {
                    info!(job = %self.job, peer = %recruit.site.tag(), "a new keeper holds the job");
                    self.leader.staff.recruits.remove(&recruit);
                    self.act(cx.store, |replica, pen| replica.add(pen, recruit));
                }
            }
            (None, Some(_)) => drop(self.enlist(cx, home, 1)?),
            (None, None) => {}
        }
        Ok(())
    }

    /// Takes the lost member off a roster of four; or the newest, if the lost one is back.
    fn shed(&mut self, cx: &mut Context, lost: Option<Seat>) {
        let mut others = self.replica.roster().iter().filter(|&&seat| seat != self.replica.seat());
        self.leader.staff.removed = lost.or(others.next_back().copied());
        if let Some(seat) = self.leader.staff.removed {
            self.act(cx.store, |replica, pen| replica.remove(pen, seat));
        }
    }

    fn seek_first_keepers(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        let (now, recruits) = (cx.now, Vec::from_iter(self.leader.staff.recruits()));
        self.leader.staff.is_short = true;
        if let Ok(keepers) = recruits[..].try_into() {
            self.leader.staff = Staff::default();
            self.act(cx.store, |replica, pen| replica.found(pen, keepers));
            return Ok(());
        }
        let deadline = *self.leader.staff.founding.get_or_insert(now) + FOUNDING;
        let is_hopeful = self.enlist(cx, home, KEEPERS - recruits.len())?
            || self.leader.staff.asked.values().all(|(_, refusal)| refusal.is_none());
        if is_hopeful && now < deadline {
            cx.ring_by(Alarm::Keeping(self.job), deadline);
            return Ok(());
        }
        self.give_up(cx, home)
    }

    /// Nothing has been shipped, so no other node can go on with the job.
    fn give_up(&mut self, cx: &mut Context, home: &mut Home) -> Result<(), StoreError> {
        let (plan, staff) = (home.kernel.jobs.plan(cx.store, self.job)?, &self.leader.staff);
        let objection = |site: &Site| {
            let id = site.advert.site();
            let refusal = staff.refusal_of(cx.now, id).map(Unwilling::to_string);
            let why = refusal.or_else(|| objection(plan.as_ref()?.job(), site));
            let is_willing = staff.recruits().any(|seat| seat.site == id);
            (!is_willing).then(|| why.unwrap_or_else(|| "does not answer".into()))
        };
        self.leader.refusal = Some(census(cx, objection));
        if !self.books.was_plain {
            self.disband(cx);
            return Ok(());
        }
        Vec::from_iter(self.leader.staff.recruits())
            .into_iter()
            .for_each(|it| self.dismiss(cx, it));
        self.drop_log(cx.store)?;
        self.leader.is_open = false;
        self.replica.resign();
        cx.store.untap(self.job);
        cx.runtime.gates.lift(self.job);
        home.resume(cx, self.job);
        self.vanish(cx, home);
        Ok(())
    }

    /// Sees that so many sites are being asked, and says whether any is.
    fn enlist(
        &mut self,
        cx: &mut Context,
        home: &mut Home,
        wanted: usize,
    ) -> Result<bool, StoreError> {
        let Some(plan) = home.kernel.jobs.plan(cx.store, self.job)? else { return Ok(false) };
        let (now, staff, origin) = (cx.now, &self.leader.staff, self.origin().site);
        let is_awaited =
            |(at, refusal): &(Time, Option<Unwilling>)| refusal.is_none() && now < *at + ANSWER;
        let awaited = staff.asked.values().filter(|it| is_awaited(it)).count();
        let seated = self.fellows();
        let is_open = |site: &Site| {
            let id = site.advert.site();
            (objection(plan.job(), site).is_none()
                || (id == origin && site.liveness == Liveness::Up))
                && seated.iter().all(|seat| seat.site != id)
                && staff.refusal_of(now, id).is_none()
                && staff.asked.get(&id).is_none_or(|it| !is_awaited(it))
        };
        let sites = cx.store.rows::<Sites>().map(|(_, site)| site).filter(|site| is_open(site));
        let mut adverts = Vec::from_iter(sites.map(|site| site.advert.clone()));
        cx.random().shuffle(&mut adverts);
        // One that only dials out may be a laptop. Few keepers for one origin are easy to find.
        adverts.sort_by_key(|it| {
            let is_new = !it.capacity.keeps_for.contains(&self.job.home);
            (
                staff.asked.get(&it.site()).map(|(at, _)| *at),
                it.site() != origin,
                it.addresses.is_empty(),
                is_new,
            )
        });
        adverts.truncate(wanted.saturating_sub(awaited));
        adverts.iter().for_each(|advert| self.ask(cx, advert.site()));
        let is_asking = awaited + adverts.len() > 0;
        cx.ring_within(Alarm::Keeping(self.job), if is_asking { ANSWER } else { REST });
        Ok(is_asking)
    }

    fn ask(&mut self, cx: &mut Context, site: SiteId) {
        self.leader.staff.asked.retain(|_, (at, _)| cx.now < *at + REST);
        self.leader.staff.asked.insert(site, (cx.now, None));
        let enlist = Keeping::Enlist(self.commission.clone().into(), Size(self.books.size));
        cx.send(site, MaGateMessage::Keeping(self.job, enlist));
    }

    pub(super) fn enlisted(
        &mut self,
        cx: &mut Context,
        site: SiteId,
        answer: Result<Stamp, Unwilling>,
    ) {
        let staff = &mut self.leader.staff;
        let Some((_, refusal @ None)) = staff.asked.get_mut(&site) else { return };
        cx.ring_by(Alarm::Keeping(self.job), cx.now);
        let seat = match answer {
            Ok(since) => Seat { site, since },
            Err(unwilling) => {
                *refusal = Some(unwilling);
                return;
            }
        };
        staff.asked.remove(&site);
        let room = if self.replica.roster().is_empty() { KEEPERS } else { 1 };
        if !self.replica.roster().contains(&seat) {
            self.replica.teach(seat);
            if staff.recruits.len() < room {
                staff.recruits.insert(seat, self.replica.last().index);
                self.repeat(cx.store, seat);
            } else if !staff.recruits.contains_key(&seat) {
                self.dismiss(cx, seat);
            }
        }
    }

    /// The node that accepted the job gets its log for as long as the job is kept, member or not.
    fn mind_origin(&mut self, cx: &mut Context) {
        let origin = self.origin();
        let is_taught =
            |(seat, _): (Seat, u64)| seat.site == origin.site && !self.gone.contains(&seat);
        if origin.site == cx.me() || self.replica.followers().any(is_taught) {
            return;
        }
        if !self.gone.contains(&origin) {
            self.replica.teach(origin);
        } else if cx.is_up(origin.site) {
            if self.leader.staff.asked.get(&origin.site).is_none_or(|(at, _)| *at + REST <= cx.now)
            {
                self.ask(cx, origin.site);
            }
            cx.ring_within(Alarm::Keeping(self.job), REST);
        }
    }

    /// The member that it is most urgent to replace.
    fn most_lost(&mut self, cx: &mut Context) -> Option<Seat> {
        let (roster, staff) = (self.replica.roster(), &mut self.leader.staff);
        staff.silent.retain(|seat, _| roster.contains(seat) && !cx.is_up(seat.site));
        for &seat in roster.iter().filter(|seat| !cx.is_up(seat.site)) {
            staff.silent.entry(seat).or_insert(cx.now);
        }
        let grace = cx.settings.grace;
        let deadlines = staff.silent.values().map(|&since| since + grace);
        if let Some(next) = deadlines.filter(|&time| time > cx.now).min() {
            cx.ring_by(Alarm::Keeping(self.job), next);
        }
        let is_silent =
            |seat: &Seat| staff.silent.get(seat).is_some_and(|&it| it + grace <= cx.now);
        let harm = |seat: &Seat| {
            (self.gone.contains(seat), is_silent(seat), staff.troubles.contains_key(seat))
        };
        roster.iter().copied().max_by_key(harm).filter(|seat| harm(seat) != (false, false, false))
    }

    /// Sends a seat away that is no member.
    fn dismiss(&mut self, cx: &mut Context, seat: Seat) {
        let staff = &mut self.leader.staff;
        staff.recruits.remove(&seat);
        // Were it enlisted again at once, a late dismissal could cost the job a member.
        staff.asked.insert(seat.site, (cx.now, Some(Unwilling::Closed)));
        if seat.site != self.commission.charter.origin.site {
            staff.troubles.remove(&seat);
            self.replica.neglect(seat);
            self.tell(seat, Word::Dismiss);
        }
    }

    /// Answers a seat that is not sure whether the job has a home.
    pub(super) fn reassure(&mut self, cx: &mut Context, seat: Seat) {
        if seat.site == self.origin().site {
            self.replica.teach(seat);
        }
        if self.replica.followers().any(|(follower, _)| follower == seat) {
            self.repeat(cx.store, seat);
        } else if self.replica.can_change_roster() {
            self.dismiss(cx, seat);
        }
    }

    pub(super) fn troubled(&mut self, cx: &mut Context, seat: Seat, trouble: Option<String>) {
        let is_follower = self.replica.followers().any(|(follower, _)| follower == seat);
        let troubles = &mut self.leader.staff.troubles;
        let is_news = match trouble.filter(|_| is_follower) {
            Some(why) => troubles.insert(seat, why.chars().take(300).collect()).is_none(),
            None => troubles.remove(&seat).is_some(),
        };
        if is_news {
            cx.ring_by(Alarm::Keeping(self.job), cx.now);
        }
    }
}
