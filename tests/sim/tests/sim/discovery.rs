//! `discovery`.

use crate::{json, number};

#[test]
fn one_site_among_more_than_a_cache_holds_is_found_with_few_messages() {
    let found = json("discovery --nodes 160 --matching 0.001 --queries 80 --cold-queries 8");
    assert_eq!(found["matching_sites"], 1);
    assert!(found["hit_rate"] == 1.0 && found["cold"]["hit_rate"] == 1.0, "{found}");
    // Even a hit in the seeker's own cache costs a probe and its answer.
    assert!((2.0..=6.0).contains(&number(&found["mean_messages"])), "{found}");
}

#[test]
fn a_query_that_nothing_answers_is_a_miss() {
    let found = json("discovery --nodes 4 --matching 0.25 --queries 2 --cold-queries 1 --loss 1");
    assert!(found["hit_rate"] == 0.0 && found["cold"]["hit_rate"] == 0.0, "{found}");
}
