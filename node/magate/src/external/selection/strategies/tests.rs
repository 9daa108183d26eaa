use smartgrid_proto::Keypair;

use super::*;

const SETS: Sets = Sets { quality: 2, diversity: 1 };

fn contenders(sites: &[(f64, &'static str)]) -> Vec<Contender<'static>> {
    let contender = |(&(fitness, location), seed): (&(f64, &'static str), u8)| Contender {
        site: SiteId(Keypair::from_seed([seed; 32]).public()),
        location: Some(location),
        fitness,
        busy: 0.0,
        uses: 0,
        is_explored: true,
    };
    sites.iter().zip(0..).map(contender).collect()
}

fn ordered(strategy: Strategy, all: &[Contender], seed: u64) -> Vec<usize> {
    order(strategy, all, SETS, &mut NeighbourhoodSearch::default(), &mut Rng::with_seed(seed))
}

#[test]
fn every_strategy_lists_each_site_once() {
    let (mut random, mut search) = (Rng::with_seed(1), NeighbourhoodSearch::default());
    for count in 0..40 {
        let site = |_| (random.f64().max(0.2) - 0.2, ["a", "b", "c", "d"][random.usize(..4)]);
        let mut all = contenders(&Vec::from_iter((0..count).map(site)));
        all.iter_mut().for_each(|it| (it.busy, it.is_explored) = (random.f64(), random.bool()));
        for strategy in Strategy::ALL {
            let mut order = order(strategy, &all, SETS, &mut search, &mut random);
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(0..count), "{strategy}");
        }
    }
}

#[test]
fn scatter_search_adds_a_fit_site_from_another_location() {
    let all = contenders(&[(0.1, "c"), (0.9, "a"), (0.8, "a"), (0.95, "a"), (0.7, "b")]);
    (0..20).for_each(|seed| assert_eq!(ordered(Strategy::Scatter, &all, seed), [1, 3, 4, 2, 0]));
}

#[test]
fn preferential_attachment_favours_the_used_and_still_tries_the_unused() {
    let mut all = contenders(&[(0.9, "a"), (0.9, "a")]);
    all[1].uses = 8;
    let unused = (0..2000).filter(|&seed| ordered(Strategy::Attachment, &all, seed)[0] == 0);
    assert!((150..250).contains(&unused.count()));
}

#[test]
fn neighbourhood_search_swaps_out_the_sites_that_turn_bad() {
    let mut all = contenders(&[(0.9, "a"); 20]);
    let (mut search, mut random) = (NeighbourhoodSearch::default(), Rng::with_seed(1));
    let mut step = |all: &[Contender]| {
        order(Strategy::Neighbourhood, all, SETS, &mut search, &mut random)[..10].to_vec()
    };
    assert_eq!(step(&all), Vec::from_iter(0..10));
    all[..5].iter_mut().for_each(|it| it.fitness = 0.1);
    let bad: [usize; 4] = std::array::from_fn(|_| step(&all).iter().filter(|&&it| it < 5).count());
    assert_eq!(bad, [1, 0, 0, 0]);
}

#[test]
fn the_automaton_takes_the_fitter_half_of_the_least_loaded_and_a_scout() {
    let sites =
        [(0.99, "a"), (0.5, "a"), (0.8, "a"), (0.7, "b"), (0.6, "b"), (0.98, "b"), (0.4, "b")];
    let mut all = contenders(&sites);
    let loads = [0.5, 0.1, 0.2, 0.92, 0.95, 1.0, 1.0];
    all.iter_mut().zip(loads).for_each(|(it, busy)| it.busy = busy);
    all[6].is_explored = false;
    assert_eq!(ordered(Strategy::Automaton, &all, 1)[..3], [2, 3, 6]);
}
