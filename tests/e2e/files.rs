//! Job files, and the files that travel with a job.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::json;

use crate::harness::Lab;

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Runs a JSDL job that greets, and one that saves the date, at another site.
fn greet_and_tell_the_date(directory: &str, files: [&str; 2]) {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    let [hello, date] = files.map(|file| {
        let job = home.submit(&[in_repository(directory).join(file).to_str().unwrap(), "--wait"]);
        assert_eq!(home.sites_of(&job), ["n1"]);
        job
    });
    assert_eq!(home.run(&["logs", &hello]).ok(), "hello world\n");
    home.run(&["fetch", &date, "--to", "back"]).ok();
    let fetched = |name: &str| fs::read_to_string(lab.path("work/back").join(name)).unwrap();
    assert_eq!(fetched("stdout.txt").matches(':').count(), 2, "a time of day");
    assert_eq!(
        (fetched("stdout.txt"), fetched("stderr.txt")),
        (home.run(&["logs", &date]).ok(), String::new())
    );
}

#[test]
fn jsdl_jobs_submitted_at_a_node_without_cores_run_elsewhere_and_their_output_comes_back() {
    greet_and_tell_the_date("tests/e2e/fixtures", ["hello.jsdl", "date.jsdl"]);
}

#[test]
#[ignore = "needs the files in ../shared/samples"]
fn real_jsdl_jobs_run_elsewhere_and_their_output_comes_back() {
    let files = ["gridsam-helloworld.jsdl", "jsaga-date.jsdl"];
    greet_and_tell_the_date("../shared/samples/jsdl", files);
}

#[test]
fn a_job_that_requires_a_label_runs_at_the_last_node_with_its_files_and_a_third_node_reports_it() {
    let lab = Lab::new();
    let [home, third, _, _] = &lab.community([1, 1, 1, 1]);
    let _last = home.admit("last", &["--cores", "1", "--label", "microscope=cryo"]);
    lab.write("in.txt", "b\nc\na\n");
    let files = ["--input", "in.txt", "--output", "out.txt"];
    let job = home.submit(
        &[&files[..], &["--require", "microscope=cryo", "--", "sh", "-c", "sort in.txt > out.txt"]]
            .concat(),
    );

    third.wait(&job);
    let status = third.json(&["status", &job]);
    assert_eq!(
        (&status["id"], &status["state"], &status["tasks"]["succeeded"]),
        (&json!(job), &json!("succeeded"), &json!(1))
    );
    assert_eq!(third.sites_of(&job), ["last"]);
    for node in [home, third] {
        node.run(&["fetch", &job, "--to", &node.name]).ok();
        assert_eq!(
            fs::read_to_string(lab.path("work").join(&node.name).join("out.txt")).unwrap(),
            "a\nb\nc\n"
        );
    }
}

#[test]
fn a_script_and_the_file_that_it_names_just_work_at_another_site() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    lab.write("my-script.sh", "#!/bin/sh\necho \"$SMARTGRID_SITE $(cat \"$1\") $2\"\n");
    lab.write("data/a b.txt", "content");
    let ran = home.run(&["run", "--", "./my-script.sh", "data/a b.txt", "$(not run)"]);
    ran.says(0, &["sending my-script.sh", "sending data/a b.txt"]);
    assert_eq!(ran.ok(), "n1 content $(not run)\n");
}

#[test]
fn directories_and_executable_bits_travel_both_ways() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    let tool = lab.write("kit/bin/tool", "#!/bin/sh\ncp -R kit copy\n");
    fs::set_permissions(tool, Permissions::from_mode(0o755)).unwrap();
    let long_name = format!("kit/{}/empty file", "d".repeat(200));
    lab.write(&long_name, "");
    fs::create_dir(lab.path("work/kit/hollow")).unwrap();
    home.run(&["run", "--input", "kit", "--output", "copy", "--", "sh", "-c", "kit/bin/tool"]).ok();
    assert!(lab.path("work/copy/hollow").is_dir());

    home.run(&["fetch", "last", "--to", "back"]).ok();
    let found =
        |name: &str| fs::metadata(lab.path("work/back").join(name.replace("kit", "copy"))).unwrap();
    assert_ne!(found("kit/bin/tool").permissions().mode() & 0o100, 0);
    assert_eq!((found(&long_name).permissions().mode() & 0o111, found(&long_name).len()), (0, 0));
    assert!(found("kit/hollow").is_dir());
}

#[test]
fn output_is_byte_exact_at_any_size() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    for size in [0, 1, 1024, 1025, 3_000_001] {
        let bytes: Vec<u8> = (0..size).map(|at: usize| (at * 7 + at / 256) as u8).collect();
        lab.write("bytes", &bytes);
        let ran = home.run(&[
            "run",
            "--input",
            "bytes",
            "--",
            "sh",
            "-c",
            "cat bytes; printf 'e\\r\\033' >&2",
        ]);
        assert!(ran.stdout == bytes && ran.stderr == "e\r\x1b", "{size} bytes: {}", ran.stderr);
        assert!(home.run(&["logs", "last"]).stdout == bytes, "{size} bytes");
    }
}

#[test]
fn output_can_be_followed_live_from_a_third_site() {
    let lab = Lab::new();
    let [home, _site, third] = &lab.community([0, 1, 0]);
    let job = home.submit(&["--", "sh", "-c", &format!("echo early; {}", lab.gated("echo late"))]);
    let mut follower =
        third.command(&["logs", &job, "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);

    assert_eq!(lines.next().unwrap(), "early");
    assert_eq!(home.run(&["logs", &job]).ok(), "early\n");
    lab.open_gate();
    assert_eq!(lines.collect::<Vec<_>>(), ["late"]);
    assert!(follower.wait().unwrap().success());
}

#[test]
fn the_examples_check_without_a_node_and_give_their_answers() {
    let lab = Lab::new();
    let example = |name: &str| in_repository("examples").join(name).to_str().unwrap().to_owned();
    let checked = lab.run(&["check", &example("hello.toml"), "--json"]).ok();
    let checked: serde_json::Value = serde_json::from_str(&checked).unwrap();
    assert_eq!(
        (&checked["format"], &checked["tasks"], &checked["warnings"]),
        (&json!("toml"), &json!(1), &json!([]))
    );

    let [home, _site] = &lab.community([0, 2]);
    for (name, answer) in [
        ("hello.toml", "Hello from n1\n"),
        ("hello.jsdl", "Hello from JSDL\n"),
        ("squares.toml", "1\n4\n9\n16\n25\n"),
    ] {
        assert_eq!(home.run(&["logs", &home.submit(&[&example(name)]), "--follow"]).ok(), answer);
    }
}

#[test]
fn an_old_output_is_sent_only_if_it_is_named_as_an_input() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for old in ["out.txt", "work/out.txt", "1.txt"] {
        lab.write(old, "old");
    }
    let run = |words: &str| home.run(&Vec::from_iter(["run"].into_iter().chain(words.split(' '))));
    for words in [
        "--output out.txt -- true out.txt",
        "--output out.txt -- true --to=./out.txt",
        "--output work -- true work/out.txt",
        "--output work/out.txt -- true work",
        "--output work/out.txt --input work -- true",
        "--array 1-1 --output {{task}}.txt -- true {{task}}.txt",
    ] {
        run(words).says(1, &["not sending", "is missing"]);
    }
    for keys in [
        "for_each.d.files = 'wor?'\noutputs = '{{d}}/out.txt'",
        "for_each.d = ['work']\ninputs = { from = '{{d}}', to = 'in' }\noutputs = 'in/out.txt'",
    ] {
        lab.write("job.toml", format!("script = 'true'\n{keys}"));
        home.run(&["submit", "--wait", "job.toml"]).says(1, &["not sending", "is missing"]);
    }
    assert_eq!(run("--output out.txt --input out.txt -- cat out.txt").ok(), "old");
    lab.write(
        "job.toml",
        "inputs = ['work', 'work/out.txt']\noutputs = 'work/out.txt'\nscript = 'cat work/*'",
    );
    assert_eq!(home.run(&["logs", &home.submit(&["--wait", "job.toml"])]).ok(), "old");
}

#[test]
fn a_directory_or_an_options_file_travels_unasked_up_to_a_size() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for file in ["data/a.csv", "data/b.csv", "d.yaml", "unnamed"] {
        lab.write(file, "");
    }
    std::os::unix::fs::symlink(".", lab.path("work/here")).unwrap();
    let list = |options: &[&str], arguments: &[&str]| {
        let script = ["--", "sh", "-c", "echo $(find . -type f | sort)", "sh"];
        home.run(&[&["run"], options, &script, arguments].concat())
    };
    let ran = list(&[], &["data", "--file=d.yaml", ".", "./", "here"]);
    ran.says(0, &["sending data/ along", "sending d.yaml along"]);
    assert_eq!(ran.ok(), "./d.yaml ./data/a.csv ./data/b.csv\n");
    let some = list(&["--input", "data/a.csv"], &["data"]);
    some.says(0, &["only those files of data/"]);
    assert_eq!(some.ok(), "./data/a.csv\n");
    let absolute = lab.path("work/data").display().to_string();
    for outside in [&absolute, "../work/data", "."] {
        list(&[], &[outside]).says(0, &[&format!("not sending {outside},")]);
    }
    let (file, option) = (format!("{absolute}/a.csv"), format!("--in={absolute}"));
    let named = home.run(&["run", "--input", &absolute, "--", "echo", &absolute, &file, &option]);
    assert_eq!(
        (named.stderr.clone(), named.ok()),
        (String::new(), "data data/a.csv --in=data\n".into())
    );
    lab.write("names", "data\n");
    assert_eq!(
        list(&["--each-line", "names"], &["--in={{line}}"]).ok(),
        "./data/a.csv ./data/b.csv\n"
    );

    fs::File::create(lab.path("work/data/big")).unwrap().set_len(101 << 20).unwrap();
    list(&[], &["data"]).refuses(2, &["only up to 100M", "--input data"]);
}
