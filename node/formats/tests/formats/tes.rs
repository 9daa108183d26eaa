//! Tasks of GA4GH's Task Execution Service.

use std::{fs, path::Path};

use serde_json::{Value, json};
use smartgrid_formats::tes::Task;
use smartgrid_formats::{Draft, Format, convert};
use smartgrid_proto::{Action, Blob, Body, FileEntry, FileKind, Hash, Point, Size, Span};

use crate::{Beside, accepted, action, inputs, refused, warned};

/// A task with these fields, and one executor unless they have their own.
fn task(mut fields: Value) -> String {
    let one = json!([{ "image": "tiny", "command": ["true"] }]);
    fields.as_object_mut().unwrap().entry("executors").or_insert(one);
    serde_json::to_string_pretty(&fields).unwrap()
}

fn with_executor(mut fields: Value) -> String {
    for (key, value) in [("image", json!("tiny")), ("command", json!(["true"]))] {
        fields.as_object_mut().unwrap().entry(key).or_insert(value);
    }
    task(json!({ "executors": [fields] }))
}

fn joined(paths: impl IntoIterator<Item: ToString>) -> String {
    Vec::from_iter(paths.into_iter().map(|path| path.to_string())).join(" ")
}

fn mounts(action: &Action) -> String {
    joined(&action.layout.as_ref().unwrap().mounts)
}

fn stages(draft: &Draft) -> Vec<&Action> {
    draft.job.steps.iter().filter_map(|step| step.action()).collect()
}

fn full() -> String {
    task(json!({
        "name": "full",
        "inputs": [
            { "path": "/etc/tool.conf", "content": "a = {{b}}\r\n", "url": "s3://ignored/x" },
            { "path": "/vol/in", "url": "file:///srv/a%20b" },
            { "path": "/ref", "url": "https://lab.example/ref", "type": "FILE" },
        ],
        "volumes": ["/vol/"],
        "outputs": [
            { "path": "/out/report", "url": "/srv/report" },
            { "path": "/vol/parts/*.txt", "path_prefix": "/vol/", "url": "/srv/parts" },
            { "path": "/log/0", "url": "/srv/log" },
            { "path": "/top", "url": "/srv/top" },
        ],
        "executors": [
            { "image": "one", "command": ["a", "{{b}}"], "stdout": "/log/0", "ignore_error": true },
            { "image": "two", "command": ["b"], "stdin": "/log/0", "workdir": "/vol", "env": { "A": "$b" } },
        ],
    }))
}

#[test]
fn executors_are_a_pipe_that_hands_on_what_they_share() {
    let draft = accepted(full());
    assert_eq!((draft.format, draft.job.name.as_deref()), (Format::Tes, Some("full")));
    assert!(
        matches!(&draft.job.steps[0].body, Body::Pipe(all) if joined(all) == "executor-0 executor-1")
    );
    assert_eq!(inputs(&draft), ["https://lab.example/ref -> ref", "/srv/a b -> vol/in"]);
    assert_eq!(joined(draft.sent[0].texts.keys()), "etc/tool.conf top");
    warned(&draft, "smartgrid fetch");

    let [first, second] = stages(&draft)[..] else { panic!("two executors") };
    assert_eq!(mounts(first), "/etc/tool.conf /out /ref /top /vol");
    assert_eq!(joined(first.all_outputs()), "etc/tool.conf out ref top vol log/0");
    assert_eq!(mounts(second), "/etc/tool.conf /log/0 /out /ref /top /vol");
    assert_eq!(joined(second.all_outputs()), "log/0 out/report top vol/parts");
    assert_eq!([first.ignore_error, second.ignore_error], [true, false]);
    assert_eq!(joined([first, second].iter().flat_map(|it| &it.needs.image)), "one two");
    assert_eq!(Point::default().action(first).unwrap().arguments, ["{{b}}"]);
}

#[test]
fn a_task_converts_to_a_job_file_that_says_the_same() {
    let stdin = task(json!({
        "inputs": [{ "path": "/in", "content": "x" }],
        "executors": [{ "image": "tiny", "command": ["/bin/sh", "-c", "cat"], "stdin": "/in" }],
    }));
    for text in [full(), task(json!({})), stdin] {
        let (toml, draft) = convert(text.as_bytes(), &Beside).unwrap();
        let again = accepted(toml);
        assert_eq!((again.job, again.sent), (draft.job, draft.sent));
    }
}

#[test]
fn resources_become_needs_in_either_spelling() {
    let parameters =
        json!({ "GPUs": "2", "network": "True", "time": "1h", "retries": "3", "VmSize": "L" });
    let draft = accepted(task(json!({ "resources": {
        "cpuCores": 4.0, "ramGb": 0.5, "disk_gb": 2, "zones": ["lab"], "preemptible": null,
        "backend_parameters": parameters,
    }})));
    let Action { needs, retries, .. } = action(&draft);
    assert_eq!((needs.cores, needs.memory, needs.disk), (4, Size(512 << 20), Size(2 << 30)));
    assert_eq!((needs.gpus, needs.network, needs.time), (2, true, Some(Span::from_secs(3600))));
    assert_eq!((joined(needs.sites), retries), ("lab".into(), 3));
    warned(&draft, "`VmSize` is not supported, and is ignored");
}

#[test]
fn what_a_client_leaves_empty_or_a_service_adds_is_ignored() {
    let bare = accepted(task(json!({})));
    let padded = task(json!({
        "id": "x", "state": "COMPLETE", "logs": [], "name": "", "inputs": null, "tags": null,
        "resources": { "cpu_cores": 0 },
        "executors": [{ "image": "tiny", "command": ["true"], "workdir": "", "stdout": "/dev/null", "env": null }],
    }));
    assert_eq!(accepted(padded), bare);
}

#[test]
fn a_bad_task_is_refused_with_the_field_at_fault() {
    let input = |input: Value| task(json!({ "inputs": [input] }));
    let output = |path: &str, prefix: &str| {
        task(json!({ "outputs": [{ "url": "/srv", "path": path, "path_prefix": prefix }] }))
    };
    let resources = |resources: Value| task(json!({ "resources": resources }));
    for (text, says) in [
        (r#"{"executors": [{"image": "a",}]}"#.into(), "job:1:30: trailing comma"),
        (
            r#"{"executors": [], "volume": []}"#.into(),
            "job:1:19: unknown field `volume` (did you mean `volumes`?",
        ),
        (format!("// mine\n{}", task(json!({}))), "job:1:1: JSON has no comments"),
        (resources(json!({ "cpu_cores": 0.5 })), "a whole number of cores"),
        (task(json!({ "executors": [] })), "from 1 to 100 `executors`"),
        (with_executor(json!({ "command": [] })), "executors[0].command: it is empty"),
        (with_executor(json!({ "command": "true" })), "executors[0].command: invalid type"),
        (task(json!({ "tags": { "a": 1 } })), "tags.a: invalid type: integer"),
        (with_executor(json!({ "image": "--privileged" })), "executors[0].image"),
        (with_executor(json!({ "workdir": "here" })), "executors[0].workdir"),
        (with_executor(json!({ "stdin": "/etc/passwd" })), "/etc/passwd is no input"),
        (with_executor(json!({ "env": { "SMARTGRID_SITE": "x" } })), "set by the site"),
        (input(json!({ "path": "/in" })), "inputs[0]: it needs a `url` or `content`"),
        (input(json!({ "path": "/a/../../in", "content": "" })), "inputs[0].path"),
        (input(json!({ "path": "/proc/1", "content": "" })), "nothing can be mounted"),
        (input(json!({ "path": "/in", "url": "file://in" })), "inputs[0].url"),
        (task(json!({ "volumes": ["/"] })), "volumes[0]: the root"),
        (output("/out/*", ""), "needs a `path_prefix`"),
        (output("/out/*", "/other"), "it must be /out/"),
        (output("/*", "/"), "below a directory"),
        (resources(json!({ "ram_gb": -1 })), "resources.ram_gb"),
        (resources(json!({ "backend_parameters": { "time": "5" } })), "a time with a unit"),
        (
            resources(
                json!({ "backend_parameters": { "A": "" }, "backend_parameters_strict": true }),
            ),
            "`A` is not supported",
        ),
    ] {
        refused(text, says);
    }
}

/// The URLs that an output gives these results, of which those that end in `/` are directories.
fn urls(output: Value, results: &[&str]) -> Result<String, String> {
    let task = Task::read(task(json!({ "outputs": [output] })).as_bytes()).unwrap();
    let delivery = task.lower().unwrap().outputs.remove(0);
    let file =
        FileKind::File { blob: Blob { hash: Hash::of(b""), size: Size(0) }, executable: false };
    let entry = |path: &&str| {
        let kind = if path.ends_with('/') { FileKind::Directory } else { file };
        FileEntry::new(path.parse().unwrap(), kind)
    };
    let results = Vec::from_iter(results.iter().map(entry));
    Ok(joined(delivery.select(&results)?.iter().map(|(_, below)| delivery.url(below.as_ref()))))
}

#[test]
fn results_go_below_their_output_s_url() {
    let results =
        ["out/", "out/a b.txt", "out/.c.txt", "out/d.txt/", "out/d.txt/e", "out/f/g.txt", "outer"];
    let wild = |path, prefix| {
        urls(json!({ "url": "file:///to/", "path": path, "path_prefix": prefix }), &results)
    };
    assert_eq!(
        wild("/out/*.txt", "/out").unwrap(),
        "file:///to/a%20b.txt file:///to/d.txt file:///to/d.txt/e"
    );
    assert_eq!(wild("/out/[e-f]/**", "/").unwrap(), "file:///to/out/f/g.txt");
    assert_eq!(wild("/out/*.csv", "/out/").unwrap(), "");
    let plain = |path| urls(json!({ "url": "/to", "path": path }), &results);
    assert_eq!(plain("/out/d.txt").unwrap(), "/to /to/e");
    assert_eq!(urls(json!({ "url": "/to/", "path": "/outer" }), &results).unwrap(), "/to/outer");
    assert_eq!(plain("/out/a").unwrap(), "");
}

#[test]
fn braces_and_double_stars_match_as_engines_mean_them() {
    let results = ["w/a.bai", "w/a.bam", "w/a.txt", "w/b[1]", "w/d/e/f.txt", "w/{x}"];
    let wild = |path| urls(json!({ "url": "/to", "path": path, "path_prefix": "/w" }), &results);
    assert_eq!(wild("/w/*.{bam,bai}").unwrap(), "/to/a.bai /to/a.bam");
    assert_eq!(wild("/w/{a.{b*m,c},d/*/*}").unwrap(), "/to/a.bam /to/d/e/f.txt");
    assert_eq!(wild("/w/**.txt").unwrap(), "/to/a.txt /to/d/e/f.txt");
    assert_eq!(wild("/w/d**").unwrap(), "/to/d/e/f.txt");
    let named =
        |name: &str, url: &str| urls(json!({ "url": url, "path": format!("/w/{name}") }), &results);
    assert_eq!(named("a.{bam,bai}", "/to/a.{bam,bai}").unwrap(), "/to/a.bai /to/a.bam");
    for (name, url) in [("b[1]", "/to/b[1]"), ("b[1]", "/other"), ("{x}", "/to/{x}")] {
        assert_eq!(named(name, url).unwrap(), url);
    }
    let many = format!("/w/{}", "{a,b}".repeat(40));
    refused(
        task(json!({ "outputs": [{ "url": "/", "path": many, "path_prefix": "/" }] })),
        "over 256",
    );
}

#[test]
fn a_prefix_cannot_turn_a_name_into_a_way_out() {
    let output = json!({ "url": "/to", "path": "/out/a*", "path_prefix": "/out/a" });
    assert!(urls(output, &["out/a../b"]).unwrap_err().contains("without a name"));
}

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn real_tasks_give_a_stage_for_each_executor() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples/tes");
    let files = fs::read_dir(&folder).unwrap();
    let files = files.map(|file| file.unwrap().path());
    let files = Vec::from_iter(files.filter(|path| path.extension() == Some("json".as_ref())));
    assert!(!files.is_empty());
    for path in files {
        eprintln!("{}", path.display());
        let bytes = fs::read(path).unwrap();
        let (_, draft) = convert(&bytes, &Beside).unwrap();
        let task: Value = serde_json::from_slice(&bytes).unwrap();
        let written = task["executors"].as_array().unwrap().iter().map(|it| it["command"].clone());
        let lowered = stages(&draft).into_iter().map(|it| json!(Vec::from_iter(it.words())));
        assert_eq!(Vec::from_iter(lowered), Vec::from_iter(written));
    }
}
