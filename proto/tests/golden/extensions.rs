//! How this release reads and passes on the records of a later one.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::codec::{self, Extensions, Record};
use smartgrid_proto::*;

use crate::samples;

/// A [`Point`] as a later release might declare it.
#[derive(Debug, Default, PartialEq)]
struct LaterPoint {
    number: u64,
    values: BTreeMap<String, String>,
    inputs: Vec<FileEntry>,
    colour: Option<String>,
    sizes: Vec<u32>,
    unknown: Extensions,
}

record!(LaterPoint { fixed: [number, values, inputs], optional: [sizes, colour] });

#[test]
fn an_unknown_extension_is_skipped_and_written_again() {
    let later = || LaterPoint {
        number: 7,
        colour: Some("red".into()),
        sizes: vec![1, 2],
        ..Default::default()
    };
    let bytes = codec::encode(&[later(), later()]);
    let mut ours: [Point; 2] = codec::decode(&bytes).unwrap();
    assert_eq!(codec::encode(&ours), bytes);

    ours[1].number += 1;
    let passed_on: [LaterPoint; 2] = codec::decode(&codec::encode(&ours)).unwrap();
    assert_eq!(passed_on, [later(), LaterPoint { number: 8, ..later() }]);
}

#[test]
fn an_extension_that_is_not_used_changes_no_byte() {
    let bytes = codec::encode(&Point { number: 7, ..Point::default() });
    let later = LaterPoint { number: 7, ..Default::default() };
    assert_eq!(codec::encode(&later), bytes);
    assert_eq!(codec::decode::<LaterPoint>(&bytes).unwrap(), later);
}

#[test]
fn an_extension_of_the_wrong_type_is_an_error() {
    let mut point = Point::default();
    point.unknown.put("colour", false, &9_u8);
    assert!(codec::decode::<LaterPoint>(&codec::encode(&point)).is_err());
}

#[test]
fn a_task_needs_the_required_extensions_of_its_action_and_a_home_those_of_the_whole_job() {
    let mut job = samples::job();
    job.unknown.put("of_job", true, &1);
    job.steps[0].unknown.put("of_step", true, &1);
    let action = job.steps[0].action_mut().unwrap();
    action.unknown.put("of_action", true, &1);
    action.unknown.put("harmless", false, &1);
    action.needs.unknown.put("of_needs", true, &1);

    let plan = Plan::resume(codec::decode(&codec::encode(&job)).unwrap()).unwrap();
    let needs = &plan.step(0).action().unwrap().needs;
    assert_eq!(
        Vec::from_iter(&needs.extensions),
        [
            "checkpoint",
            "data",
            "of_action",
            "of_needs",
            "open_stdin",
            "optional_outputs",
            "project",
            "software"
        ]
    );
    assert_eq!(
        Vec::from_iter(plan.job().required_extensions()),
        [
            "checkpoint",
            "data",
            "of_action",
            "of_job",
            "of_needs",
            "of_step",
            "open_stdin",
            "optional_outputs",
            "project",
            "software"
        ]
    );
}

#[test]
fn every_extension_is_set_in_a_sample() {
    fn assert_all_set<T: Record>(sample: &T) {
        let known = BTreeSet::from_iter(T::REQUIRED.iter().chain(T::OPTIONAL).copied());
        assert_eq!(BTreeSet::from_iter(sample.extensions().names()), known);
    }
    assert_all_set(&samples::job());
    assert_all_set(&samples::job().steps[0]);
    assert_all_set(&samples::action());
    assert_all_set(&samples::needs());
    assert_all_set(&samples::advert().capacity);
}
