//! The example species, against the truth.

use crate::{json, run, text};

const EXAMPLES: &str = "../../examples/ants";

#[test]
fn the_census_reports_the_true_totals() {
    let found = json(&format!("ant {EXAMPLES}/census.rhai --nodes 150 --rounds 15"));
    let (total, truth) = (&found["total"], &found["community"]);
    assert_eq!(total["sites"], 150);
    assert_eq!([&total["free_cores"], &total["free_gpus"]], [&truth["cores"], &truth["gpus"]]);
    assert_eq!(found["mishaps"].as_array().unwrap().len(), 0);
}

#[test]
fn the_search_finds_every_site_with_the_software_and_gives_the_same_bytes_again() {
    let search = format!("ant {EXAMPLES}/find-software.rhai --nodes 30 --rounds 10");
    let found = json(&format!("{search} name=Python"));
    assert_eq!(found["total"]["sites"], found["community"]["with_python"]);
    assert_eq!(json(&format!("{search} name=cobol"))["reports"].as_array().unwrap().len(), 0);
    assert_eq!(text(&search), text(&search));
    assert_eq!(run(&format!("{search} nmae=python")).status.code(), Some(2));
}
