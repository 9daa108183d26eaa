//! Measuring the sites that can run a job's tasks against each other.

use smartgrid_proto::{Advert, Needs, Signed, SiteId, Strategy, Weights};
use smartgrid_script::Learned;

use super::experience::{Experience, JobRecords};
use super::record::Record;
use super::{Method, SelectionPolicy};

/// How far below the best a site's adequacy may be before it is second choice.
const ADEQUACY_MARGIN: u8 = 15;
/// A site is also second choice if even its successes leave its fitness below this share of the
/// best.
const SLOW: f64 = 0.7;
/// Below this share of the best fitness, a site loses its privileges and is due for probes.
const WEAK: f64 = 0.8;

/// Why a site gets no work although it could run it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reservation {
    /// It fails tasks that others do not. It gets one now and then, and more as those succeed.
    Failing,
    /// It is much slower than others, and gets tasks only once they have waited long.
    Slow,
    /// Others suit the application much better, and it gets tasks only once they have waited long.
    Inadequate,
}

/// How a site compares with the others that can run some tasks.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Appraisal {
    /// What the job and its home have learned about it.
    pub record: Record,
    /// From 0 to 1, by the job's weights.
    pub fitness: f64,
    /// From 0 to 100, if the job describes how it behaves.
    pub adequacy: Option<u8>,
    /// What the job's own `rank` makes of it.
    pub rank: Option<f64>,
    /// What the home's ranking script makes of it, unless that has failed.
    pub score: Option<f64>,
    /// Why it is held back.
    pub reservation: Option<Reservation>,
    pub(super) is_weak: bool,
}

/// A site to be appraised.
pub(crate) struct Entrant<'a> {
    pub(crate) advert: &'a Signed<Advert>,
    pub(crate) has_room: bool,
}

/// Appraises each site. One is held back only in favour of another, so never all are.
pub(crate) fn appraise(
    (policy, method): (&SelectionPolicy, Method),
    (experience, job): (&Experience, &JobRecords),
    (home, needs): (SiteId, &Needs),
    entrants: &[Entrant],
) -> Vec<Appraisal> {
    let measure = |Entrant { advert, .. }: &Entrant| {
        let record = experience.as_seen_by(job, advert.site());
        let (fitness, adequacy) = (record.fitness(method.weights), policy.adequacy(needs, advert));
        let rank = needs.rank.as_ref().and_then(|rank| rank.rank(advert));
        Appraisal { record, fitness, adequacy, rank, ..Appraisal::default() }
    };
    let mut all: Vec<Appraisal> = entrants.iter().map(measure).collect();
    if let Some(script) = &policy.script {
        let sites = entrants.iter().zip(&all).map(|(Entrant { advert, .. }, it)| {
            let (attempts, is_home) = (it.record.attempts, advert.site() == home);
            (*advert, Learned { fitness: it.fitness, attempts, is_home })
        });
        let scores = script.consult(|it| it.scores(needs, sites)).unwrap_or_default();
        all.iter_mut().zip(scores).for_each(|(site, score)| site.score = Some(score));
    }

    let only_free = method.free_slots && entrants.iter().any(|it| it.has_room);
    let rivals = entrants.iter().zip(&all).filter(|(it, _)| it.has_room || !only_free);
    let learns = method.strategy != Strategy::Trs;
    let bar = Bar::set_by(rivals.map(|(_, &it)| it).collect(), method.weights, learns);
    all.iter_mut().for_each(|site| bar.apply(site));
    all
}

/// The best that the sites have to offer. Each figure is from those that pass the one before.
struct Bar {
    weights: Weights,
    has_sound_site: bool,
    adequacy: u8,
    promise: f64,
    fitness: f64,
}

impl Bar {
    fn set_by(mut rivals: Vec<Appraisal>, weights: Weights, learns: bool) -> Self {
        let has_sound_site = learns && rivals.iter().any(|it| !it.record.is_failing());
        rivals.retain(|it| !(has_sound_site && it.record.is_failing()));
        let adequacy = rivals.iter().filter_map(|it| it.adequacy).max().unwrap_or(0);
        rivals.retain(|it| learns && it.record.is_tried() && !falls_short(it, adequacy));
        let best = |of: &dyn Fn(&Appraisal) -> f64| rivals.iter().map(of).fold(0.0, f64::max);
        let (promise, fitness) = (best(&|it| it.record.promise(weights)), best(&|it| it.fitness));
        Self { weights, has_sound_site, adequacy, promise, fitness }
    }

    fn apply(&self, site: &mut Appraisal) {
        site.is_weak = site.fitness < WEAK * self.fitness;
        site.reservation = if self.has_sound_site && site.record.is_failing() {
            Some(Reservation::Failing)
        } else if falls_short(site, self.adequacy) {
            Some(Reservation::Inadequate)
        } else {
            (site.record.promise(self.weights) < SLOW * self.promise).then_some(Reservation::Slow)
        };
    }
}

fn falls_short(site: &Appraisal, best: u8) -> bool {
    site.adequacy.is_some_and(|adequacy| adequacy + ADEQUACY_MARGIN < best)
}
