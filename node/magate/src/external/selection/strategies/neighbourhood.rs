//! Variable neighbourhood search.

use fastrand::Rng;
use smartgrid_proto::SiteId;

use super::{Contender, mean, threshold};

/// The sites in a solution.
const SIZE: usize = 10;
/// Each neighbourhood in turn: the share of a solution that is shaken, and the share of the
/// fittest other sites among which the local search looks.
const NEIGHBOURHOODS: [(f64, f64); 3] = [(0.2, 0.25), (0.4, 0.5), (0.6, 1.0)];

/// Where one job's search stands.
#[derive(Debug, Default)]
pub(crate) struct NeighbourhoodSearch {
    solution: Vec<SiteId>,
    neighbourhood: usize,
}

impl NeighbourhoodSearch {
    /// Shakes the solution, improves that locally, and moves there if it is better.
    pub(super) fn step(
        &mut self,
        all: &[Contender],
        ranking: &[usize],
        random: &mut Rng,
    ) -> Vec<usize> {
        let (mut solution, mut others): (Vec<usize>, Vec<usize>) =
            ranking.iter().partition(|&&it| self.solution.contains(&all[it].site));
        solution.extend(others.drain(..(SIZE - solution.len()).min(others.len())));

        let (shaken, searched) = NEIGHBOURHOODS[self.neighbourhood];
        let share = |share: f64, of: &[usize]| (share * of.len() as f64).ceil() as usize;
        let (threshold, mut trial) = (threshold(all), solution.clone());
        let inefficient = trial.iter_mut().rev().filter(|it| all[**it].fitness < threshold);
        for member in inefficient.take(share(shaken, &solution).min(others.len())) {
            let (drawn, nearby) =
                (random.usize(..others.len()), random.usize(..share(searched, &others)));
            *member = others.remove(drawn.min(nearby));
        }

        let fitness = |sites: &[usize]| mean(sites.iter().map(|&it| all[it].fitness));
        if fitness(&trial) > fitness(&solution) {
            (solution, self.neighbourhood) = (trial, 0);
        } else {
            self.neighbourhood = (self.neighbourhood + 1) % NEIGHBOURHOODS.len();
        }
        self.solution = solution.iter().map(|&it| all[it].site).collect();
        solution
    }
}
