//! Everyday sweeps, their tables, and fetching a part of their files.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::harness::{Lab, Ran};

#[test]
fn a_sweep_s_metrics_come_as_a_sorted_table_in_which_text_stays_text() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    lab.write(
        "train.sh",
        r#"
        case $rate in
            bad) echo 'loss: 1' ;;
            *) printf '{"loss": %s, "note": "=1+1\\u001b", "rate": "007"}' $rate ;;
        esac > m.json"#,
    );
    let options = ["--for-each", "rate=10,NaN,9,bad,0.5", "--metrics", "m.json"];
    let job = home.submit(&[&options[..], &["--wait", "--", "sh", "train.sh"]].concat());

    let rates = |order: &[&str]| {
        let rows = home.json(&[&["results", &job], order].concat());
        json!(Vec::from_iter(rows.as_array().unwrap().iter().map(|it| &it["values"]["rate"])))
    };
    assert_eq!(rates(&["--sort", "loss"]), json!(["0.5", "9", "10", "NaN", "bad"]));
    assert_eq!(rates(&["--sort", "loss", "--reverse"]), json!(["10", "9", "0.5", "NaN", "bad"]));
    let first: &Value = &home.json(&["results", &job])[0];
    assert_eq!(first["metrics"], json!({ "loss": 10, "note": "=1+1\u{1b}", "rate": "007" }));
    let table = home.run(&["results", &job]);
    table.says(0, &["task 3: m.json is no JSON object"]);
    table.prints(&["metric.rate", "=1+1\u{fffd}"]);
    home.run(&["results", &job, "--sort", "los"]).says(2, &["no task has a los", "loss"]);

    home.run(&["fetch", &job, "--to", "out", "--sort", "loss"]).ok();
    let table = fs::read_to_string(lab.path("work/out/results.csv")).unwrap();
    assert!(table.starts_with("index,step,directory,rate,loss,note,metric.rate,state,"), "{table}");
    assert!(table.lines().nth(1).unwrap().contains(",4,0.5,0.5,'=1+1"), "{table}");
}

#[test]
fn a_file_of_commands_runs_in_the_shell_with_the_user_s_variable() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    lab.write("todo", "\u{feff}# First\r\necho \"$WORD\" | tr a b\r\n\r\necho '{{x}}'; exit 3\r\n");
    let mut submit = home.command(&["submit", "--wait", "--commands", "todo", "--env", "WORD"]);
    Ran::of(&mut submit).refuses(2, &["--env WORD"]);
    Ran::of(submit.env("WORD", "a {{task}}")).says(1, &["1 failed"]);
    assert_eq!(home.run(&["logs", "last"]).ok(), "b {{tbsk}}\n{{x}}\n");
    let failed = home.json(&["tasks", "last", "--state", "failed,lost"]);
    assert_eq!((failed.as_array().unwrap().len(), &failed[0]["exit_code"]), (1, &json!(3)));
    home.run(&["jobs"]).prints(&["todo"]);
    let count = |since| home.json(&["jobs", "--since", since]).as_array().unwrap().len();
    assert_eq!(["1h", "2020-01-31", "2999-01-01T09:30"].map(count), [1, 1, 0]);
    home.run(&["jobs", "--since", "yesterday"]).refuses(2, &["2h"]);
    assert_eq!(home.json(&["rm", "last"])["unconfirmed"], json!([]));
}

#[test]
fn fetch_takes_a_part_skips_what_it_has_and_goes_on_with_what_was_cut_off() {
    let lab = Lab::new();
    let [home, other] = &lab.community([1, 0]);
    let script = "echo said $x; seq 20000 > big";
    let job = home.submit(&[
        "--wait",
        "--for-each",
        "x=a/b,..",
        "--output",
        "big",
        "--",
        "sh",
        "-c",
        script,
    ]);
    let fetch = |options: &[&str]| {
        other.run(&[&["fetch", &job, "--by", "x", "--to"], options].concat()).ok()
    };
    let listed = fetch(&["out", "--task", "0", "--logs"]);
    assert_eq!(
        listed,
        "out/_logs/a_b/stderr\nout/_logs/a_b/stdout\nout/a_b/big\nout/results.csv\n"
    );
    let path = |name: &str| lab.path("work").join(name);
    let (big, inode) =
        (fs::read(path("out/a_b/big")).unwrap(), |name| path(name).metadata().unwrap().ino());
    let before = inode("out/a_b/big");

    // The home could not send a byte of it now.
    let hash = smartgrid_proto::Hash::of(&big).to_string();
    let stored = home.dir().join("files").join(job.split('-').next().unwrap()).join(&hash);
    fs::rename(&stored, lab.path("aside")).unwrap();
    fetch(&["out"]);
    assert_eq!(fs::read(path("out/x=../big")).unwrap(), big);
    assert!(inode("out/a_b/big") == before && inode("out/x=../big") != before);
    assert_eq!(fs::read_to_string(path("out/_logs/a_b/stdout")).unwrap(), "said a/b\n");
    fs::rename(lab.path("aside"), &stored).unwrap();

    // Only a fetch that goes on from the start that is here can notice that it is wrong.
    let partial = format!("cut/.smartgrid-partial/{hash}");
    lab.write(&partial, "wrong");
    other.run(&["fetch", &job, "--to", "cut"]).refuses(2, &["not arrived as it was sent", "again"]);
    lab.write(&partial, &big[..50_000]);
    fetch(&["cut"]);
    assert_eq!(fs::read(path("cut/a_b/big")).unwrap(), big);
    assert!(!path(&partial).exists());
}

#[test]
fn a_log_never_takes_the_place_of_an_output() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let script = "mkdir _logs; echo mine > _logs/stdout";
    home.submit(&["--wait", "--output", "_logs", "--", "sh", "-c", script]);
    home.run(&["fetch", "last", "--to", "out", "--logs"]).refuses(2, &["an output and a log"]);
    home.run(&["fetch", "last", "--to", "out"]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/out/_logs/stdout")).unwrap(), "mine\n");
}
