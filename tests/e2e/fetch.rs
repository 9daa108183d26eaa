//! Fetching into a directory that holds other files already.

use std::fs;
use std::path::Path;

use crate::harness::{Lab, Node};

/// Each file below a directory, with its first line.
fn listing(lab: &Lab, directory: &str) -> Vec<String> {
    fn walk(path: &Path, name: &str, into: &mut Vec<String>) {
        match fs::read_dir(path) {
            Ok(entries) => entries.map(Result::unwrap).for_each(|entry| {
                let own = entry.file_name().into_string().unwrap();
                if !own.starts_with('.') {
                    walk(&entry.path(), &format!("{name}/{own}"), into);
                }
            }),
            Err(_) if name.ends_with(".csv") => into.push(name[1..].into()),
            Err(_) => {
                into.push(format!("{} {}", &name[1..], fs::read_to_string(path).unwrap().trim()))
            }
        }
    }
    let mut files = Vec::new();
    walk(&lab.path("work").join(directory), "", &mut files);
    files.sort();
    files
}

fn ended(home: &Node, options: &[&str], script: &str) -> String {
    let job = home.submit(&[options, &["--", "sh", "-c", script]].concat());
    home.run(&["wait", &job]);
    job
}

#[test]
fn no_file_of_another_job_or_of_a_failed_task_passes_for_a_result() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let first = ended(home, &["--array", "1-3", "--output", "out"], "echo first > out");
    let script = format!(
        "echo second > out; [ $SMARTGRID_TASK = 1 -o -e {}/gate ]",
        lab.path("board").display()
    );
    let second = ended(home, &["--array", "1-2", "--output", "out"], &script);
    home.run(&["fetch", &first, "--to", "res"]).says(0, &[]);
    lab.write("res/notes", "mine");
    home.run(&["fetch", &second, "--to", "res"])
        .says(0, &["1 failed", "res/_failed", "res/_earlier/1"]);
    let earlier = [
        "_earlier/1/1/out first",
        "_earlier/1/2/out first",
        "_earlier/1/3/out first",
        "_earlier/1/results.csv",
    ];
    let rest = ["_failed/2/out second", "notes mine", "results.csv"];
    assert_eq!(listing(&lab, "res"), [&["1/out second"][..], &earlier, &rest].concat());
    assert!(!lab.path("work/res/3").exists());

    // What the same job gave before is simply replaced.
    lab.open_gate();
    home.run(&["retry", &second, "--wait"]).ok();
    assert_eq!(home.run(&["fetch", &second, "--to", "res"]).stderr, "");
    assert_eq!(
        listing(&lab, "res"),
        [&["1/out second", "2/out second"][..], &earlier, &rest[1..]].concat()
    );
}

#[test]
fn none_of_the_users_files_is_destroyed_unasked() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let job = ended(home, &["--output", "out"], "echo new > out");
    lab.write("res/out", "mine");
    home.run(&["fetch", &job, "--to", "res"]).says(0, &["moved 1"]);
    lab.write("res/out", "edited");
    home.run(&["fetch", &job, "--to", "res"]).says(0, &["moved 1"]);
    let all = ["_earlier/1/out mine", "_earlier/2/out edited", "out new"];
    assert_eq!(listing(&lab, "res"), all);
    lab.write("res/out", "unwanted");
    home.run(&["fetch", &job, "--to", "res", "--overwrite"]).ok();
    assert_eq!(listing(&lab, "res"), all);

    let failed = ended(home, &["--output", "out"], "echo half > out; false");
    home.run(&["fetch", &failed, "--to", "res"]).says(0, &["failed"]);
    assert_eq!(listing(&lab, "res")[2..], ["_earlier/3/out new", "_failed/out half"]);

    let sweep = ended(home, &["--array", "1-2"], "true");
    let table = lab.write("res/results.csv", "mine");
    home.run(&["fetch", &sweep, "--to", "res"]).refuses(2, &["results.csv", "--overwrite"]);
    assert_eq!(fs::read_to_string(table).unwrap(), "mine");
}

#[test]
fn an_output_directory_holds_only_the_latest_jobs_files() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for (output, script) in [
        ("model", "echo 1 > model"),
        ("d", "mkdir d; echo 1 > d/a"),
        ("d", "mkdir d; echo 2 > d/b"),
    ] {
        home.run(&["fetch", &ended(home, &["--output", output], script), "--to", "res"]).ok();
    }
    assert_eq!(listing(&lab, "res"), ["_earlier/1/d/a 1", "d/b 2", "model 1"]);

    // Here `d` only leads to the output.
    let job = ended(home, &["--output", "d/c"], "mkdir d; echo 3 > d/c");
    home.run(&["fetch", &job, "--to", "res", "--overwrite"]).ok();
    assert_eq!(listing(&lab, "res")[1..3], ["d/b 2", "d/c 3"]);
    lab.write("res/d/b", "edited");
    let job = ended(home, &["--output", "d"], "mkdir d; echo 4 > d/e");
    home.run(&["fetch", &job, "--to", "res", "--overwrite"]).ok();
    assert_eq!(listing(&lab, "res")[1..], ["_earlier/2/d/b edited", "d/e 4", "model 1"]);
    let failed = ended(home, &["--output", "model"], "false");
    home.run(&["fetch", &failed, "--to", "res"]).says(0, &["moved 1"]);
    assert_eq!(listing(&lab, "res")[2..], ["_earlier/3/model 1", "d/e 4"]);
}

#[test]
fn a_job_without_files_is_explained_by_its_own_cause() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for (options, script, cause) in [
        (&[][..], "true", "named no --output"),
        (&["--output", "d"], "mkdir d", "directories with no files"),
        (&["--output", "d"], "true", "results are missing"),
    ] {
        let fetched = home.run(&["fetch", &ended(home, options, script), "--to", "res"]);
        fetched.says(0, &[cause]);
        assert_eq!(fetched.stderr.contains("--output"), options.is_empty());
    }
}
