//! What scripts read from a running node and its commands is still there.

use std::fs;

use serde_json::Value;
use smartgrid_golden::assert_still_offered;

use crate::api::http::{Caller, serving};
use crate::harness::{Lab, Node};

#[test]
fn every_released_metric_is_still_there_with_its_labels() {
    let home = serving(&Lab::new(), 1);
    let page = Caller::operator(&home).get("//metrics").text;
    let mut metrics = Vec::new();
    for line in page.lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            metrics.push(name_and_type.to_owned());
        } else if let Some((name, rest)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            let labels = rest.split_once('}').unwrap().0.split(',');
            metrics.extend(labels.map(|label| match label.split_once('=').unwrap().0 {
                open @ ("site" | "id" | "version" | "le") => format!("{name}{{{open}}}"),
                _ => format!("{name}{{{label}}}"),
            }));
        }
    }
    assert_still_offered("metrics", metrics);
}

#[test]
fn every_released_variable_is_still_in_a_tasks_environment() {
    let [home] = Lab::new().community([1]);
    let environment = home.run(&["run", "--", "env"]).ok();
    let names = environment.lines().map(|line| line.split_once('=').unwrap().0.to_owned());
    // Which variables hide the GPUs depends on the machine.
    assert_still_offered("variables", names.filter(|name| !name.contains("DEVICE")));
}

#[test]
fn every_released_job_file_is_still_read() {
    let lab = Lab::new();
    let files = fs::read_dir(smartgrid_golden::path("surface/jobs")).unwrap();
    let paths = files.map(|file| file.unwrap().path().display().to_string());
    let mut plans = Vec::new();
    for path in paths.filter(|path| path.ends_with(".toml")) {
        let plan: Value = serde_json::from_str(&lab.run(&["check", &path, "--json"]).ok()).unwrap();
        for step in plan["steps"].as_array().unwrap() {
            let [name, kind, points] = ["name", "kind", "points"].map(|field| &step[field]);
            plans.push(format!("{} has {name}: {kind}, {points} points", plan["name"]));
        }
    }
    assert_still_offered("plans", plans);
}

#[test]
fn every_released_field_is_still_in_a_commands_json() {
    let lab = Lab::new();
    lab.write(
        "job.toml",
        "name = 'a'\nscript = 'cp job.toml out'\ninputs = 'job.toml'\noutputs = 'out'",
    );
    lab.write("job.jdl", "Executable = \"/bin/true\";");
    lab.write("ant.rhai", "const N = 1; fn visit(state) { report(1); }");
    lab.write("policy.rhai", include_str!("../../../examples/policies/cheapest.rhai"));
    let (mut node, mut fields) = (lab.vacant("alpha"), Vec::new());
    let mut note = |node: &Node, name: &str, rest: &str| {
        let words =
            Vec::from_iter(name.split(' ').chain(rest.split_whitespace()).chain(["--json"]));
        let answer = serde_json::from_slice(&node.run(&words).stdout).expect(name);
        list_fields(&format!("{name} $"), &answer, &mut fields);
    };

    let options = "--name alpha --cores 1 --listen none --http 127.0.0.1:0 --allow-unconfined";
    note(&node, "init", options);
    node.configure("listen = \"none\"", &format!("listen = {:?}", node.address));
    node.start();
    for (name, rest) in [
        ("check", "job.toml"),
        ("convert", "job.jdl"),
        ("submit", "job.toml"),
        ("wait", "last"),
        ("status", "last"),
        ("jobs", ""),
        ("tasks", "last"),
        ("explain", "last"),
        ("fetch", "last --to out"),
        ("submit", "job.toml --cores 99"),
        ("cancel", "last"),
        ("retry", "last"),
        ("sites", ""),
        ("invite", ""),
        ("invite --list", ""),
        ("token create", "alice"),
        ("token list", ""),
        ("web", ""),
        ("doctor", ""),
        ("drain", ""),
        ("ant check", "ant.rhai"),
        ("ant release", "ant.rhai"),
        ("policy check", "policy.rhai"),
        ("backup", "node.tar"),
    ] {
        note(&node, name, rest);
    }
    node.power_off();
    note(&node, "restore", "node.tar");
    // Only a store that has lost commits is salvaged.
    fs::write(node.dir().join("store.commits"), 1_000_000_u64.to_be_bytes()).unwrap();
    note(&node, "restore --salvage", "");
    assert_still_offered("fields", fields);
}

/// Fields that are there or not, or have these keys or others, as the machine has it.
const OF_THE_MACHINE: [&str; 5] = ["labels", "features", "advice", "peak_memory_bytes", "cpu_s"];

fn list_fields(at: &str, value: &Value, fields: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|it| list_fields(&format!("{at}[]"), it, fields))
        }
        Value::Object(members) => {
            for (name, member) in members.iter().filter(|it| !OF_THE_MACHINE.contains(&&**it.0)) {
                fields.push(format!("{at}.{name}"));
                list_fields(&format!("{at}.{name}"), member, fields);
            }
        }
        _ => {}
    }
}
