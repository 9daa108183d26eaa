//! What is accepted, what is remarked on, and what is refused.

use std::{fs, path::Path};

use smartgrid_proto::Plan;

use super::*;
use crate::{read_job, refused, warned};

fn calls(id: &str, attributes: &str) -> String {
    activity(id, &format!("<Implementation><SubFlow {attributes}/></Implementation>"))
}

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn every_process_of_every_real_package_has_a_plan() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/xpdl");
    let entries = Vec::from_iter(fs::read_dir(&folder).unwrap());
    assert!(!entries.is_empty());
    for entry in entries {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap();
        assert_ne!(accepted(&text).unsupported, []);
        let (head, tail) = text.split_at(text.rfind("</").unwrap());
        for process in text.split("WorkflowProcess ").skip(1) {
            let id = process.split("Id=\"").nth(1).unwrap().split('"').next().unwrap();
            match read_job([head, &settings(&[("process", id)]), tail].concat().as_bytes()) {
                Ok(draft) => drop(Plan::new(draft.job).unwrap()),
                Err(error) => assert!(error.message.contains("nothing to run"), "{id}: {error}"),
            }
        }
    }
}

#[test]
fn prefixes_comments_and_padding_change_nothing() {
    let clean = workflow(&[logs("a"), logs("b")], "a>b n > 0");
    let prefixed = clean.replace('<', "<x:").replace("<x:/", "</x:").replace("xmlns", "xmlns:x");
    let padded = clean.replace("Id='", "Id=' ").replace("n > 0", "\n n <!-- c -->> 0 ");
    for variant in [prefixed, padded, format!("\n<!-- c --><?xml version='1.0'?>{clean}")] {
        assert_eq!(accepted(variant), accepted(&clean));
    }
}

#[test]
fn an_activity_overrides_its_application_and_that_its_process() {
    let bound =
        settings(&[("command", "./fit"), ("inputs", "fit 'a b'"), ("cores", "2"), ("time", "1m")]);
    let application =
        format!("<Applications><Application Id='fit'>{bound}</Application></Applications>");
    let uses = "<Implementation><Task><TaskApplication Id='fit'/></Task></Implementation>";
    let fit = activity("a", &(settings(&[("cores", "4")]) + uses));
    let defaults = settings(&[("time", "1h"), ("site", "here")]);
    let all = [fit, logs("b"), logs("c")];
    let draft =
        accepted(package(&application, &process("main", &defaults, &all, "a>b n; a>c else")));
    let needs = &draft.job.steps[1].action().unwrap().needs;
    assert_eq!((needs.cores, needs.time), (4, "1m".parse().ok()));
    assert_eq!(draft.sent[1].inputs.len(), 2);
    let mut actions = draft.job.steps.iter().filter_map(|step| step.action());
    assert!(actions.all(|action| action.needs.sites.contains("here")));
}

#[test]
fn the_first_process_that_none_calls_runs_unless_another_is_named() {
    let [sub, other] = ["sub", "other"].map(|id| process(id, "", &[logs("a")], ""));
    let all = [sub, process("main", "", &[calls("a", "Id='sub'")], ""), other].concat();
    warned(&accepted(package("", &all)), "only the process `main` runs");
    let named = |id| package(&settings(&[("process", id)]), &all);
    assert_eq!(accepted(named("other")).job.name.unwrap(), "other");
    refused(named("otter"), "did you mean `other`?");
}

#[test]
fn what_cannot_run_is_shown_and_named() {
    let task = |inside| format!("<Implementation><Task>{inside}</Task></Implementation>");
    for (activity, expected) in [
        (activity("a", &task("<TaskUser/>")), "job:3:1: `a` cannot run: it is a human task"),
        (activity("a", &task("<TaskApplication Id='x'/>")), "does not define `x`"),
        (activity("a", "<Implementation><No/></Implementation>"), "bound to no command"),
        (activity("a", "<Event><IntermediateEvent Trigger='Timer'/></Event>"), "kind Timer"),
        (with(logs("a"), "<Deadline/>"), "<Deadline>"),
        (calls("a", "Id='main'"), "it calls `main` recursively"),
        (calls("a", "Id='x' PackageRef='far'"), "outside package `far`"),
        (calls("a", "Id='x' Execution='ASYNCHR'"), "does not wait"),
    ] {
        cannot_run(&workflow(&[activity], ""), expected);
    }
}

#[test]
fn an_event_on_a_boundary_is_not_taken_for_a_start() {
    let event = activity("e", "<Event><IntermediateEvent Trigger='Error' Target='a'/></Event>");
    let draft = accepted(workflow(&[logs("a"), event, logs("z")], "a>z; e>z"));
    assert_eq!(
        words(&draft.unsupported),
        "job:4:1: `e` cannot run: it is an event (Error) that interrupts an activity ()\n"
    );
}

#[test]
fn what_changes_a_job_s_meaning_is_honoured_or_refused() {
    let more = |inside: &str| workflow(&[with(logs("a"), inside)], "");
    let draft = accepted(more(&settings(&[("requirements", "other.x > 1")])));
    let mut actions = draft.job.steps.iter().filter_map(|step| step.action());
    assert!(actions.any(|action| action.needs.requirements.is_some()));
    refused(more(&settings(&[("array", "1-3")])), "`array` has no place");
    cannot_run(&more("<Assignmets>n</Assignmets>"), "did you mean <Assignments>?");
}

#[test]
fn a_hint_draws_a_warning_and_a_drawing_none() {
    let more = |inside: &str| accepted(workflow(&[with(logs("a"), inside)], ""));
    warned(&more(&settings(&[("memroy", "1G")])), "did you mean `memory`?");
    warned(&more("<Priority>3</Priority>"), "<Priority> is ignored");
    assert_eq!(more(&(settings(&[("XOffset", "1")]) + "<Icon>i</Icon>")).warnings, []);
}

#[test]
fn a_faulty_file_is_refused_at_the_fault() {
    let bound = |pairs| workflow(&[activity("a", &settings(pairs))], "");
    refused(package("", ""), "nothing to run");
    refused(workflow(&[gateway("a", "XOR")], ""), "nothing to run");
    refused(workflow(&[logs("a"), logs("a")], ""), "job:4:1: two activities have the Id `a`");
    refused(workflow(&[logs("a")], "a>b"), "there is no activity `b`");
    refused(bound(&[("command", "ls | wc")]), "job:3:38: `command`: no shell reads it");
    refused(bound(&[("command", "ls {{x}}")]), "`x` is no data field");
    refused(bound(&[("command", "ls"), ("memory", "much")]), "`memory`");
    refused(bound(&[("command", "ls"), ("outputs", "workflow")]), "is taken");
}

#[test]
fn a_workflow_past_a_limit_is_refused() {
    let chain = |length: usize, width: usize| {
        let link = |at: usize| {
            let callee = format!("Id='p{}'", at + 1);
            let all = Vec::from_iter((0..width).map(|id| calls(&id.to_string(), &callee)));
            process(&format!("p{at}"), "", &all, "")
        };
        package("", &String::from_iter((0..length).map(link)))
    };
    refused(chain(10, 10), "limit of 1000 activities");
    refused(chain(100, 1), "limit of 16 subflows");
    let many = with(logs("a"), "<Loop><LoopMultiInstance MI_Condition='99999'/></Loop>");
    refused(workflow(&[many], ""), "limit of 10000 instances");
}
