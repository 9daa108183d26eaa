//! The strategies. Each chooses some of the suitable sites; should those not suffice, the others
//! follow by their fitness.

mod automaton;
mod neighbourhood;
mod scatter;

use fastrand::Rng;
use smartgrid_proto::{SiteId, Strategy};

pub(super) use self::neighbourhood::NeighbourhoodSearch;
pub use self::scatter::Sets;
use crate::external::arrival;

/// A suitable site, as a strategy sees it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Contender<'a> {
    pub(super) site: SiteId,
    /// Its label `location`.
    pub(super) location: Option<&'a str>,
    /// With a penalty for its load.
    pub(super) fitness: f64,
    /// The share of its cores that are taken.
    pub(super) busy: f64,
    /// How many attempts the job has granted it.
    pub(super) uses: u64,
    pub(super) is_explored: bool,
}

/// The contenders' indices, the first choice first. Equals keep their order.
pub(super) fn order(
    strategy: Strategy,
    all: &[Contender],
    sets: Sets,
    search: &mut NeighbourhoodSearch,
    random: &mut Rng,
) -> Vec<usize> {
    let mut ranking = Vec::from_iter(0..all.len());
    if strategy != Strategy::Trs {
        ranking.sort_by(|&a, &b| all[b].fitness.total_cmp(&all[a].fitness));
    }
    let mut chosen = match strategy {
        Strategy::Trs => return ranking,
        Strategy::Attachment => return attachment(all, random),
        Strategy::Scatter => scatter::reference_set(all, &ranking, sets, random),
        Strategy::Neighbourhood => search.step(all, &ranking, random),
        Strategy::Automaton => automaton::solution(all, random),
    };
    // The matchmaker has drawn their order, so that homes do not all rush one site.
    chosen.sort_unstable();
    ranking.retain(|it| chosen.binary_search(it).is_err());
    [chosen, ranking].concat()
}

/// Preferential attachment: a draw, weighted by fitness and by how often a site has been used.
fn attachment(all: &[Contender], random: &mut Rng) -> Vec<usize> {
    let most = all.iter().map(|it| it.uses).max().unwrap_or(0);
    let efficiency = |it: &Contender| it.fitness * (it.uses + 1) as f64 / (most + 1) as f64;
    let mut drawn = Vec::from_iter(all.iter().map(|it| arrival(efficiency(it), random)).zip(0..));
    drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
    drawn.into_iter().map(|(_, index)| index).collect()
}

/// The mean fitness of the explored sites, which tells the efficient from the inefficient.
fn threshold(all: &[Contender]) -> f64 {
    mean(all.iter().filter(|it| it.is_explored).map(|it| it.fitness))
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), it| (sum + it, count + 1));
    sum / f64::from(count.max(1))
}

#[cfg(test)]
mod tests;
