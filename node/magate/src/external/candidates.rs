//! The known sites that could run some tasks, in the order in which to ask them.

use smartgrid_datastore::Store;
use smartgrid_datastore::meet::{Liveness, OwnAdvert, Sites};
use smartgrid_proto::{Advert, Load, Needs, Signed, SiteId};

use crate::context::Context;

/// A site that could run some tasks.
#[derive(Debug)]
pub(crate) struct Candidate {
    pub(crate) advert: Signed<Advert>,
    /// How many of them it could start now, as far as is known.
    pub(crate) room: u32,
    /// The share of its cores that are taken.
    pub(crate) busy: f64,
    /// Whether it is this site, or has large inputs of the first task.
    pub(crate) is_preferred: bool,
}

/// The live sites that lend and meet the hard requirements, and this one if it meets them.
pub(crate) fn capable_sites<'a>(
    store: &'a Store,
    needs: &'a Needs,
) -> impl Iterator<Item = &'a Signed<Advert>> {
    let live = store.rows::<Sites>().filter(|(_, site)| site.liveness == Liveness::Up);
    let own = store.row::<OwnAdvert>(&());
    let live = live.filter(move |(_, site)| {
        site.advert.capacity.not_lending.is_none() || own.is_some_and(|it| it.is_with(&site.advert))
    });
    let adverts = own.into_iter().chain(live.map(|(_, site)| &site.advert));
    adverts.filter(|advert| advert.check(needs).is_ok())
}

/// An exponential variate with this rate. Sorting by it is a weighted draw without replacement.
pub(crate) fn arrival(weight: f64, random: &mut fastrand::Rng) -> f64 {
    -(1.0 - random.f64()).ln() / weight.max(f64::MIN_POSITIVE)
}

/// The ordered candidate list: this site, then those that hold most of the large inputs, then
/// those with room, then the others. `knowledge` gives a site's load, and its bytes of the inputs.
///
/// Within each group the order is drawn, so that homes do not all rush one site: weighted by
/// its room, or else by the inverse of its bid.
pub(crate) fn candidates(
    cx: &mut Context,
    needs: &Needs,
    admits: impl Fn(SiteId) -> bool,
    knowledge: impl Fn(&Advert) -> (Load, u64),
) -> Vec<Candidate> {
    let (me, mut random) = (cx.me(), cx.random().fork());
    let draw = |advert: &Signed<Advert>| {
        let (load, bytes) = knowledge(advert);
        let room = load.room_for(needs);
        let (group, weight) = match room {
            _ if advert.site() == me => (0, 1.0),
            0 => (2, 1.0 / (load.wait.duration().as_secs_f64() + 0.001)),
            _ => (1, f64::from(room)),
        };
        let busy = 1.0 - f64::from(load.free_cores) / f64::from(advert.capacity.cores.max(1));
        let (busy, is_preferred) = (busy.max(0.0), group == 0 || bytes > 0);
        let candidate = Candidate { advert: advert.clone(), room, busy, is_preferred };
        ((group > 0, u64::MAX - bytes, group), arrival(weight, &mut random), candidate)
    };
    let admitted = capable_sites(cx.store, needs).filter(|advert| admits(advert.site()));
    let mut drawn: Vec<(_, f64, Candidate)> = admitted.map(draw).collect();
    drawn.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    drawn.into_iter().map(|(.., candidate)| candidate).collect()
}
