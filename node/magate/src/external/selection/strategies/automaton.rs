//! The cellular automaton. Each site is a cell; those that are down are left out beforehand.

use fastrand::Rng;

use super::Contender;

/// The fewest cells in a subnetwork.
const SMALLEST: usize = 3;
/// How many of a subnetwork's least loaded cells live.
const SURVIVORS: usize = 2;
/// A cell with this share of its cores taken dies, unless all its neighbours are dead.
const OVERLOADED: f64 = 0.9;

/// The fitter half of the living cells, and a scout.
pub(super) fn solution(all: &[Contender], random: &mut Rng) -> Vec<usize> {
    let mut living = Vec::new();
    for mut cells in subnetworks(all) {
        cells.sort_by(|&a, &b| all[a].busy.total_cmp(&all[b].busy).then(a.cmp(&b)));
        let alive = cells.iter().take(SURVIVORS).filter(|&&it| all[it].busy < OVERLOADED).count();
        living.extend(cells.into_iter().take(alive.max(1)));
    }
    living.sort_by(|&a, &b| all[b].fitness.total_cmp(&all[a].fitness));
    living.truncate(living.len().div_ceil(2));
    let is_scout = |it: &usize| !all[*it].is_explored && !living.contains(it);
    let scout = random.choice(Vec::from_iter((0..all.len()).filter(is_scout)));
    living.extend(scout);
    living
}

/// The cells by their location. Where a location has too few, it shares a subnetwork.
fn subnetworks(all: &[Contender]) -> Vec<Vec<usize>> {
    let mut cells = Vec::from_iter(0..all.len());
    cells.sort_by_key(|&it| (all[it].location, all[it].site));
    let mut subnetworks: Vec<Vec<usize>> = Vec::new();
    let are_neighbours =
        |&a: &usize, &b: &usize| all[a].location.is_some_and(|it| all[b].location == Some(it));
    for location in cells.chunk_by(are_neighbours) {
        match subnetworks.last_mut() {
            Some(last) if last.len() < SMALLEST => last.extend(location),
            _ => subnetworks.push(location.to_vec()),
        }
    }
    if let [.., before, last] = &mut subnetworks[..]
        && last.len() < SMALLEST
    {
        before.append(last);
    }
    subnetworks
}
