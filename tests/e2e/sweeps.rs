//! Sweeps: their values, their limits, and how they are shown.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::harness::Lab;

const ODD: [&str; 5] = ["two  words", "\"it's\"", "$(touch x) `id` *", "=1+1", "{{line}} é"];

#[test]
fn an_array_has_lists_and_steps_and_its_values_name_its_tasks() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    let job = home.submit(&["--wait", "--array", "3,10-30:10", "--", "echo", "n={{task}}"]);
    assert_eq!(home.run(&["logs", &job]).ok(), "n=3\nn=10\nn=20\nn=30\n");
    assert_eq!(home.run(&["logs", &job, "--task", "20"]).ok(), "n=20\n");
    home.run(&["logs", &job, "--task", "21"]).refuses(2, &["has no task 21"]);
    assert_eq!(home.run(&["run", "--", "echo", "{{task}}"]).ok(), "{{task}}\n");
}

#[test]
fn odd_lines_reach_their_tasks_as_text_and_stay_text_in_the_table() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    lab.write("lines.txt", format!("\u{feff}{}", ODD.join("\r\n\r\n")));
    let script = r#"printf '%s|%s\n' "$1" "$line" | tee out"#;
    let options = ["run", "--each-line", "lines.txt", "--output", "out", "--"];
    let printed = home.run(&[&options[..], &["sh", "-c", script, "sh", "{{line}}"]].concat()).ok();
    assert_eq!(printed, ODD.map(|line| format!("{line}|{line}\n")).concat());

    home.run(&["fetch", "last", "--to", "back"]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/back/3/out")).unwrap(), "=1+1|=1+1\n");
    let table = fs::read_to_string(lab.path("work/back/results.csv")).unwrap();
    let rows = Vec::from_iter(table.lines());
    assert!(rows[0].starts_with(
        "index,step,directory,line,state,site,exit_code,signal,attempts,started,wall_s"
    ));
    assert!(rows[2].starts_with(r#"1,main,1,"""it's""",succeeded,n1,0,,1,20"#), "{table}");
    assert!(rows[4].starts_with("3,main,3,'=1+1,"), "{table}");
    home.run(&[&options[..], &["sh", "-c", "echo {{line}}"]].concat())
        .refuses(2, &["as code", "\"$line\""]);
}

#[test]
fn each_row_of_a_table_is_sent_only_its_own_file() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    lab.write("job/runs.csv", "sample;dose\nrat a;1\nrat b;2\n");
    lab.write("job/data/rat a.txt", "A");
    lab.write("job/data/rat b.txt", "B");
    lab.write(
        "job/job.toml",
        r#"
        for_each.row = { csv = "runs.csv" }
        for_each.seed = [7, 8]
        inputs = ["data/{{sample}}.txt"]
        script = 'echo $(cat data/*) $dose $seed'"#,
    );
    let job = home.submit(&["--wait", "job/job.toml"]);
    assert_eq!(home.run(&["logs", &job]).ok(), "A 1 7\nA 1 8\nB 2 7\nB 2 8\n");
    assert_eq!(
        home.json(&["tasks", &job])[2]["values"],
        json!({ "sample": "rat b", "dose": "2", "seed": "7" })
    );

    lab.write("runs/a/in", "of a");
    lab.write(
        "job/out.toml",
        "for_each.f = ['a', 'gone']\ninputs = '../runs/{{f}}/in'\nscript = 'true'",
    );
    home.run(&["submit", "job/out.toml"]).refuses(2, &["runs/gone/in"]);

    lab.write("names.txt", "job/data/rat b.txt\njob/data/rat a.txt\n");
    assert_eq!(home.run(&["run", "--each-line", "names.txt", "--", "cat", "{{line}}"]).ok(), "BA");
    lab.write("cat.toml", "command = ['cat', '{{line}}']");
    let job = home.submit(&["--wait", "--each-line", "names.txt", "cat.toml"]);
    assert_eq!(home.run(&["logs", &job]).ok(), "BA");
}

#[test]
fn a_bad_sweep_or_flow_is_refused_and_nothing_is_stored() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    lab.write("good.txt", "content");
    lab.write("blank.txt", "\n \n");
    for (keys, expected) in [
        ("for_each.f = { files = 'none/*.txt' }", "job.toml:4:24: no file matches none/*.txt"),
        ("for_each.f = ['good', 'gone']\nstdin = '{{f}}.txt'", "gone.txt"),
        ("for_each.f = { lines = 'blank.txt' }", "blank.txt: the file lists no values"),
        ("array = '1-20000002:2'", "the limit is 10000000"),
        ("after = 'b'\n[steps.b]\nafter = 'a'\nscript = 'true'", "a -> b -> a"),
        ("after = 'c'", "unknown step `c`"),
        ("env.A = '{{nope}}'", "unknown placeholder {{nope}}"),
    ] {
        lab.write(
            "job.toml",
            format!("inputs = 'good.txt'\n[steps.a]\ncommand = ['true']\n{keys}"),
        );
        home.run(&["submit", "job.toml"]).refuses(2, &[expected]);
    }
    home.run(&["submit", "--array", "1-2", "--", "echo", "{{taks}}"])
        .refuses(2, &["did you mean {{task}}?"]);
    assert_eq!(home.json(&["jobs"]), json!([]));
    let stored = smartgrid_proto::Hash::of(b"content").to_string();
    let caches = fs::read_dir(home.dir().join("files")).unwrap();
    assert!(caches.flatten().all(|cache| !cache.path().join(&stored).exists()));
}

#[test]
fn failures_are_summed_up_by_cause_and_enough_of_them_stop_a_sweep() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    let script = "case $SMARTGRID_TASK in 1) touch out;; 2|4|5) exit 7;; esac";
    let options =
        ["--array", "1-1000", "--max-failures", "4", "--max-running", "1", "--output", "out"];
    home.run(&[&["submit", "--wait"], &options[..], &["--", "sh", "-c", script]].concat()).says(
        1,
        &[
            "failed: 1 succeeded, 4 failed, 995 skipped",
            "3 like this: task 2 at n0 exited with code 7",
            "task 3 at n0 exited with code 0, but its output out is missing",
            "995 like this: task 6 was skipped: step `main` stopped after 4 failures",
        ],
    );
}

#[test]
fn a_wait_shows_its_progress_in_plain_lines() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    let script = format!("[ $SMARTGRID_TASK -le 6 ] || {{ {}; }}", lab.gated("true"));
    let job = home.submit(&["--array", "1-9", "--", "sh", "-c", &script]);
    let mut waiter = home.command(&["wait", &job]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(waiter.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(
        lines.any(|line| line.starts_with("6/9 done, 2 running") && line.ends_with("; n1 6 (+2)"))
    );
    lab.open_gate();
    let last = lines.last().unwrap();
    assert!(
        last.starts_with("9/9 done, ") && last.contains(" tasks/") && last.ends_with("; n1 9"),
        "{last}"
    );
    assert!(waiter.wait().unwrap().success());
}

#[test]
fn a_percent_sign_caps_an_arrays_running_tasks() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    // A second task under way would fail too, and not be skipped.
    home.run(&["submit", "--wait", "--array", "1-5%1", "--max-failures", "1", "--", "false"])
        .says(1, &["1 failed, 4 skipped"]);
}
