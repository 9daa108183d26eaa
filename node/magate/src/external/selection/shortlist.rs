//! From the sites that can run a queue's tasks to those that are asked, in order.

use std::cmp::Reverse;

use smartgrid_proto::{Needs, SiteId, Strategy, Time};

use super::Method;
use super::appraisal::{Appraisal, Entrant, Reservation, appraise};
use super::experience::{Experience, JobRecords};
use super::strategies::{self, Contender};
use crate::context::Context;
use crate::external::Candidate;

/// While its first attempt is under way, an untried site ranks just below a sound one.
const ON_TRIAL: f64 = 0.8;
/// A site with no free core loses this share of its fitness.
const LOAD_PENALTY: f64 = 0.05;

/// What a queue wants of its sites, by its first job.
pub(crate) struct Demand<'a> {
    pub(crate) needs: &'a Needs,
    pub(crate) method: Method,
    pub(crate) waiting: u64,
    /// Since when tasks have waited in it.
    pub(crate) since: Time,
    /// Whether a task that fails runs again.
    pub(crate) has_retries: bool,
}

/// How many tasks a site may be granted before it is appraised again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GrantLimit {
    Any,
    /// It is untried or weak, and other sites can take the rest.
    Trial(u64),
    /// It is held back, so it gets no task that could not afford to fail there.
    Probe(u64),
}

impl GrantLimit {
    pub(crate) fn most(self) -> u64 {
        match self {
            Self::Any => u64::MAX,
            Self::Trial(most) | Self::Probe(most) => most,
        }
    }

    pub(crate) fn spend(&mut self, tasks: u64) {
        if let Self::Trial(most) | Self::Probe(most) = self {
            *most -= tasks;
        }
    }
}

/// A site that may be asked.
#[derive(Debug)]
pub(crate) struct Pick {
    pub(crate) candidate: Candidate,
    pub(crate) limit: GrantLimit,
}

#[derive(Debug, Default)]
pub(crate) struct Shortlist {
    pub(crate) picks: Vec<Pick>,
    /// The sites that get nothing for now, and when that changes for the first of them.
    pub(crate) held_back: Vec<SiteId>,
    pub(crate) until: Option<Time>,
    /// Whether a probe could go to any site.
    pub(crate) has_weak_site: bool,
}

/// Takes the candidates in the matchmaker's order, which stands wherever nothing tells them apart.
pub(crate) fn shortlist(
    cx: &mut Context,
    (experience, job): (&Experience, &mut JobRecords),
    demand: &Demand,
    candidates: Vec<Candidate>,
) -> Shortlist {
    let entrants = Vec::from_iter(
        candidates.iter().map(|it| Entrant { advert: &it.advert, has_room: it.room > 0 }),
    );
    let policy = &cx.settings.policy.selection;
    let appraisals =
        appraise((policy, demand.method), (experience, job), (cx.me(), demand.needs), &entrants);
    let patience_ends = demand.since + policy.patience;
    let sorted = |of: fn(&Appraisal) -> Option<f64>| {
        let mut all = Vec::from_iter(appraisals.iter().filter_map(of));
        all.sort_by(f64::total_cmp);
        all
    };
    let (ranks, scores) = (sorted(|it| it.rank), sorted(|it| it.score));
    let sites = Vec::from_iter(candidates.into_iter().zip(appraisals));
    let places = places(cx, job, demand, &sites);
    let probe = probe(cx.now, (experience, job), demand, &sites);
    let with_room = sites.iter().filter(|(it, by)| it.room > 0 && by.reservation.is_none()).count();
    let trial = demand.waiting.div_ceil(with_room.max(1) as u64);
    let learns = demand.method.strategy != Strategy::Trs;

    let mut list = Shortlist::default();
    let mut picks = Vec::new();
    for ((mut candidate, appraisal), place) in sites.into_iter().zip(places) {
        let Appraisal { record, reservation, adequacy, rank, score, is_weak, .. } = appraisal;
        let outranked = [(rank, &ranks), (score, &scores)]
            .map(|(own, all)| own.map(|own| all.partition_point(|&other| other < own)));
        let (site, has_room) = (candidate.advert.site(), candidate.room > 0);
        let is_doubted = is_weak || (learns && record.has_just_failed());
        let is_spread = learns && !record.is_tried() && !candidate.is_preferred;
        let (limit, changes) = match reservation {
            Some(Reservation::Failing) => {
                let unused = record.allowance(cx.now).saturating_sub(job.history(site).in_flight);
                (GrantLimit::Probe(unused), record.rests_until())
            }
            Some(_) if cx.now < patience_ends => (GrantLimit::Probe(0), Some(patience_ends)),
            _ if is_spread && trial < demand.waiting.min(candidate.room.into()) => {
                (GrantLimit::Trial(trial), None)
            }
            _ => (GrantLimit::Any, None),
        };
        let limit = match limit {
            _ if probe != Some(site) => limit,
            GrantLimit::Probe(_) => GrantLimit::Probe(1),
            _ => GrantLimit::Trial(1),
        };
        list.has_weak_site |= is_weak || reservation == Some(Reservation::Failing);
        if limit.most() == 0 {
            list.held_back.push(site);
            list.until = changes.filter(|&it| it > cx.now).into_iter().chain(list.until).min();
            continue;
        }
        candidate.is_preferred &= !is_doubted && reservation.is_none();
        let turn = (
            (probe != Some(site), reservation.is_some(), Reverse(outranked), Reverse(adequacy)),
            (!candidate.is_preferred, !has_room, is_doubted),
            // The matchmaker's order stands among the preferred, and among the busy.
            if has_room && !candidate.is_preferred { place } else { 0 },
        );
        picks.push((turn, Pick { candidate, limit }));
    }
    picks.sort_by_key(|&(turn, _)| turn);
    list.picks = picks.into_iter().map(|(_, pick)| pick).collect();
    list
}

/// Each site's place by the job's strategy. Those that are held back come last.
fn places(
    cx: &mut Context,
    job: &mut JobRecords,
    demand: &Demand,
    sites: &[(Candidate, Appraisal)],
) -> Vec<usize> {
    let suits = |(it, by): &(Candidate, Appraisal)| {
        by.reservation.is_none() && (it.room > 0 || !demand.method.free_slots)
    };
    let (mut suitable, mut contenders) = (Vec::new(), Vec::new());
    for (index, (it, by)) in sites.iter().enumerate().filter(|(_, site)| suits(site)) {
        let (site, history) = (it.advert.site(), job.history(it.advert.site()));
        let is_on_trial = !by.record.is_tried() && history.in_flight > 0;
        let fitness = if is_on_trial { ON_TRIAL } else { by.fitness };
        suitable.push(index);
        contenders.push(Contender {
            site,
            location: it.advert.capacity.labels.get("location").map(String::as_str),
            fitness: fitness * (1.0 - LOAD_PENALTY * it.busy),
            busy: it.busy,
            uses: history.granted,
            is_explored: by.record.is_tried() || is_on_trial,
        });
    }
    let sets = cx.settings.policy.selection.sets;
    let order =
        strategies::order(demand.method.strategy, &contenders, sets, &mut job.search, cx.random());
    let mut places = vec![usize::MAX; sites.len()];
    order.into_iter().enumerate().for_each(|(place, it)| places[suitable[it]] = place);
    places
}

/// The weak site that is to get the next task, if it is time for a probe. A job without retries
/// would lose that task to a site that still fails, so it waits for the site's pause to end.
fn probe(
    now: Time,
    (experience, job): (&Experience, &JobRecords),
    demand: &Demand,
    sites: &[(Candidate, Appraisal)],
) -> Option<SiteId> {
    let is_due = |(it, by): &&(Candidate, Appraisal)| {
        let is_weak = match by.reservation {
            None => by.is_weak,
            Some(reservation) => reservation != Reservation::Inadequate,
        };
        is_weak
            && it.room > 0
            && job.history(it.advert.site()).in_flight == 0
            && (demand.has_retries || by.record.allowance(now) > 0)
    };
    let due = sites.iter().filter(|_| experience.is_probe_due()).filter(is_due);
    due.map(|(it, _)| it.advert.site()).min_by_key(|&site| (experience.last_used(site), site))
}
