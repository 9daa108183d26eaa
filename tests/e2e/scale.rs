//! Fifty real nodes, held to what the simulator predicts for them.

#[path = "../sim/tests/sim/fifty.rs"]
mod fifty;

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::{Lab, Node, eventually};

/// Each site's neighbours, by name.
struct Overlay(BTreeMap<String, BTreeSet<String>>);

impl Overlay {
    fn of(nodes: &[Node]) -> Self {
        let neighbours = |node: &Node| {
            let sites = node.json(&["sites"]);
            let linked = sites.as_array().unwrap().iter().filter(|site| site["neighbour"] == true);
            linked.map(|site| site["name"].as_str().unwrap().to_owned()).collect()
        };
        Self(nodes.iter().map(|node| (node.name.clone(), neighbours(node))).collect())
    }

    fn is_as_simulated(&self) -> bool {
        let is_mutual =
            self.0.iter().all(|(a, others)| others.iter().all(|b| self.0[b].contains(a)));
        let degrees: BTreeSet<usize> = self.0.values().map(BTreeSet::len).collect();
        let edges = self.0.values().map(BTreeSet::len).sum::<usize>() / 2;
        let diameter = self.0.keys().try_fold(0, |most, site| Some(self.furthest(site)?.max(most)));
        eprintln!("degrees {degrees:?}, {edges} edges, diameter {diameter:?}, mutual: {is_mutual}");
        is_mutual
            && degrees.iter().all(|degree| fifty::DEGREE.contains(degree))
            && fifty::EDGES.contains(&edges)
            && diameter.is_some_and(|hops| fifty::DIAMETER.contains(&hops))
    }

    /// The hops within which a site reaches all others, if it does.
    fn furthest(&self, site: &String) -> Option<usize> {
        let mut reached = BTreeSet::from([site]);
        (1..self.0.len()).find(|_| {
            let next: Vec<_> = reached.iter().flat_map(|&site| &self.0[site]).collect();
            reached.extend(next);
            reached.len() == self.0.len()
        })
    }
}

#[test]
// Fifty daemons would upset the tests that time a community.
#[ignore = "heavy"]
fn fifty_nodes_form_the_overlay_that_the_simulator_predicts_and_share_a_burst_of_jobs() {
    let lab = Lab::new();
    let nodes = lab.community([1; fifty::NODES]);
    eventually("the overlay is as simulated", || Overlay::of(&nodes).is_as_simulated());

    // No job ends before the gate opens, so the first fifty must find all fifty slots.
    // At the usual pace, their looks alone would fill a slow machine.
    let script = lab.gated_at_pace(2.0, "true");
    let homes = nodes[..4].iter().cycle().take(2 * fifty::NODES);
    let jobs: Vec<_> =
        homes.map(|home| (home, home.submit(&["--", "sh", "-c", &script]))).collect();
    eventually("every slot is taken", || lab.board("started").len() >= fifty::NODES);
    lab.open_gate();
    jobs.iter().for_each(|(home, job)| home.wait(job));

    let sites: BTreeSet<String> = jobs.iter().flat_map(|(home, job)| home.sites_of(job)).collect();
    assert_eq!(sites.len(), fifty::NODES);
    assert_eq!(lab.board("started").len(), jobs.len());
}
