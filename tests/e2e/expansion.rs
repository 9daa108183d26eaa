//! Small job files that would expand to gigabytes are refused within a cap on memory.

use crate::harness::Lab;

/// Checks a job file with at most 1 GiB of data, and expects it to be refused for its size.
#[track_caller]
fn refused(lab: &Lab, file: &str) {
    lab.write("job", file);
    let capped = lab.and_through(["/bin/sh", "-c", "ulimit -d 1048576; exec \"$@\"", "sh"]);
    capped.run(&["check", "job"]).refuses(2, &["expands past the limit"]);
}

fn times(count: usize, text: &str) -> String {
    (0..count).map(|number| text.replace('@', &number.to_string())).collect()
}

#[test]
fn what_toml_steps_share_counts_once_for_each() {
    let lab = Lab::new();
    let (steps, long) = (times(9000, "steps.s@.script = 'true'\n"), "x".repeat(100_000));
    refused(&lab, &(times(9, &format!("env.V@ = '{long}'\n")) + &steps));
    refused(&lab, &(times(5000, "env.V@ = ''\n") + &steps));
    refused(
        &lab,
        &format!("inputs = [{}]\n{steps}", times(9, &format!("{{ text = '{long}', to = '@' }},"))),
    );
}

#[test]
fn a_table_counts_each_time_that_it_is_read() {
    let lab = Lab::new();
    lab.write("list", times(40, &("x".repeat(100_000) + "\n")));
    refused(&lab, &times(9000, "steps.s@ = { script = 'true', for_each.x.lines = 'list' }\n"));
    refused(&lab, &(times(1000, "for_each.x@.lines = 'list'\n") + "script = 'true'"));
}

#[test]
fn a_directory_counts_once_for_each_step_that_is_sent_it() {
    let lab = Lab::new();
    let deep = vec!["d".repeat(200); 4].join("/");
    (0..500).for_each(|number| drop(lab.write(&format!("data/{deep}/{number}"), "")));
    refused(&lab, &format!("inputs = 'data'\n{}", times(9000, "steps.s@.script = 'true'\n")));
}

#[test]
fn what_jdl_nodes_inherit_counts_once_for_each() {
    let environment = times(9, &format!("\"V@={}\",", "x".repeat(100_000)));
    let nodes = times(9000, "[Executable = \"/bin/true\"],");
    refused(&Lab::new(), &format!("Environment = {{{environment}}};\nNodes = {{{nodes}}};"));
}

#[test]
fn what_tes_executors_hand_on_counts_once_for_each() {
    let volumes = times(900, &format!("\"/@{}\",", format!("/{}", "d".repeat(240)).repeat(4)));
    let executor = r#"{"image": "alpine", "command": ["true"]}"#;
    let executors = vec![executor; 100].join(",");
    refused(
        &Lab::new(),
        &format!(r#"{{"volumes": [{volumes} "/v"], "executors": [{executors}]}}"#),
    );
}

#[test]
fn what_a_jsdl_sweep_repeats_counts_once_for_each_step() {
    let file = format!(
        r#"<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"
            xmlns:p="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
            xmlns:s="http://schemas.ogf.org/jsdl/2009/03/sweep"
            xmlns:f="http://schemas.ogf.org/jsdl/2009/03/sweep/functions">
          <JobDescription><Application><p:POSIXApplication>
            <p:Executable>e</p:Executable>{}
          </p:POSIXApplication></Application></JobDescription>
          <s:Sweep><s:Assignment>
            <s:Parameter>//p:Executable</s:Parameter><f:LoopInteger start="1" end="9000"/>
          </s:Assignment></s:Sweep>
        </JobDefinition>"#,
        "<a/>".repeat(1500)
    );
    refused(&Lab::new(), &file);
}
