//! Real files from other projects, which lie beside the repository.

use std::fs;
use std::path::{Path, PathBuf};

use smartgrid_fuzzy::RuleBase;

fn samples(extension: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/fcl");
    let entries = fs::read_dir(&folder).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    assert!(!paths.is_empty());
    paths
}

fn read(path: &Path) -> (String, RuleBase) {
    let text = fs::read_to_string(path.with_extension("fcl")).unwrap();
    let rules = RuleBase::parse(&text).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    (text, rules)
}

/// The width of the last `RANGE`, which in these files is the only output's.
fn output_range(text: &str) -> f64 {
    let range = text.rsplit_once("RANGE := (").unwrap().1.split_once(')').unwrap().0;
    let (low, high) = range.split_once(" .. ").unwrap();
    high.parse::<f64>().unwrap() - low.parse::<f64>().unwrap()
}

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn every_real_rule_base_is_read_and_gives_values() {
    for path in samples("fcl") {
        let (_, rules) = read(&path);
        assert!(rules.evaluate(|_| Some(0.5)).iter().all(|(_, value)| value.is_some()), "{path:?}");
    }
}

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn results_match_fuzzylites_tables_within_half_a_percent_of_the_range() {
    for path in samples("fld") {
        let (text, rules) = read(&path);
        let table = fs::read_to_string(&path).unwrap();
        let mut rows = table.lines().map(|row| row.split(' ').collect::<Vec<_>>());
        let names = rows.next().unwrap();
        let errors = rows.map(|row| {
            let cell = |name: &str| row[names.iter().position(|&it| it == name)?].parse().ok();
            let [(output, actual)] = rules.evaluate(cell)[..] else { panic!("several outputs") };
            let expected = cell(output).filter(|value: &f64| !value.is_nan());
            assert_eq!(actual.is_some(), expected.is_some(), "{path:?}: {row:?}");
            actual.zip(expected).map_or(0.0, |(actual, expected)| (actual - expected).abs())
        });
        let percent = errors.reduce(f64::max).unwrap() / output_range(&text) * 100.0;
        eprintln!("{}: at most {percent:.4}% of the range", path.display());
        assert!(percent <= 0.5);
    }
}
