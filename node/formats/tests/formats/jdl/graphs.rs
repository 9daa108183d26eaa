//! Collections and DAGs.

use smartgrid_formats::Draft;

use super::{tasks, with_node};
use crate::{accepted, refused, words};

const NODE: &str = "[\nExecutable = \"/bin/true\"; OutputSandbox = out;\nColour = 1;\n]";

fn dag(rest: &str) -> String {
    let node = "[description = [Executable = x; OutputSandbox = out]]";
    format!("Type = \"dag\"; Nodes = [c = {node}; b = {node}; a = {node}];\n{rest}")
}

/// `name<parent,parent` for each step.
fn edges(draft: &Draft) -> Vec<String> {
    let line = |step: &smartgrid_proto::Step| {
        format!(
            "{}<{}",
            step.name,
            Vec::from_iter(step.after.iter().map(|it| it.as_str())).join(",")
        )
    };
    draft.job.steps.iter().map(line).collect()
}

#[test]
fn either_side_of_a_dependency_may_be_a_list() {
    assert_eq!(edges(&accepted(dag("Dependencies = {{{a, B}, c}};"))), ["c<a,b", "b<", "a<"]);
    assert_eq!(edges(&accepted(dag("Dependencies = {a, {b, c}};"))), ["c<a", "b<a", "a<"]);
    refused(dag("Dependencies = {{a, d}};"), "job:2:21: unknown node `d`");
    refused(dag("Dependencies = {{a, b, c}};"), "must be a pair");
    refused(dag("Dependencies = {{a, b}, {b, a}};"), "job:1:");
}

#[test]
fn a_node_waits_for_one_whose_output_it_names() {
    let job = |reference: &str| {
        format!(
            "Nodes = [a = [file = \"node.jdl\"]; b = [Executable = x; InputSandbox = {reference}]];"
        )
    };
    let draft = with_node(&job("root.nodes.a.description.OutputSandbox[0]"), NODE).unwrap();
    assert_eq!(edges(&draft), ["a<", "b<a"]);
    assert!(draft.sent[1].inputs.is_empty());
    let error = with_node(&job("root.nodes.a.description.OutputSandbox[1]"), NODE).unwrap_err();
    assert!(error.message.contains("names nothing"));
}

#[test]
fn a_node_inherits_what_it_does_not_set() {
    let draft = accepted(
        r#"Type = "Collection"; Rank = 1; InputSandbox = {a}; DefaultNodeRetryCount = 2;
        Nodes = {[Executable = x], [Executable = y; Rank = 2; RetryCount = 0; InputSandbox = {}]};"#,
    );
    let seen = tasks(&draft).into_iter().zip(&draft.sent);
    let seen =
        seen.map(|(it, sent)| (it.needs.rank.unwrap().to_string(), it.retries, sent.inputs.len()));
    assert_eq!(Vec::from_iter(seen), [("1".into(), 2, 1), ("2".into(), 0, 0)]);
}

#[test]
fn nodes_inherit_the_outputs_and_retries_of_their_dag() {
    let draft = accepted(
        r#"Type = "DAG"; OutputSandbox = {out}; RetryCount = 3;
        Nodes = [
            a = [description = [Executable = x]];
            b = [description = [Executable = y; OutputSandbox = {own}; RetryCount = 1;
                InputSandbox = root.nodes.a.description.OutputSandbox[0]]];
        ];"#,
    );
    let seen = tasks(&draft).into_iter().map(|it| format!("{} {}", it.outputs[0], it.retries));
    assert_eq!(Vec::from_iter(seen), ["out 3", "own 1"]);
    assert_eq!(edges(&draft), ["a<", "b<a"]);
    assert_eq!(draft.warnings, []);
}

#[test]
fn steps_have_plain_and_distinct_names() {
    let node = |name| format!("[Executable = x; NodeName = \"{name}\"]");
    let job =
        format!("Nodes = {{{}, {}, {}, [Executable = x]}};", node("a.b"), node("a b"), node("_"));
    assert_eq!(edges(&accepted(job)), ["a_b<", "a_b_1<", "node_<", "Node_3<"]);
}

#[test]
fn a_remark_on_a_nodes_file_is_placed_in_it_once() {
    let job = "Nodes = {[File = \"node.jdl\"], [File = \"node.jdl\"]};";
    let warnings = words(&with_node(job, NODE).unwrap().warnings);
    assert!(warnings.starts_with("node.jdl:3:1: Colour") && warnings.lines().count() == 1);
    for (node, expected) in [
        ("Executable = \"a\"\nRank = 1;", "node.jdl:2:1: expected `;`"),
        ("Executable = a;\nCpuNumber = x;", "node.jdl:2:13: CpuNumber must be"),
        (job, "node.jdl:1:1: a node cannot have nodes"),
    ] {
        let found = with_node(job, node).unwrap_err().one_line("job");
        assert!(found.starts_with(expected), "{found}");
    }
    refused(job, "job:1:18: cannot read node.jdl");
}
