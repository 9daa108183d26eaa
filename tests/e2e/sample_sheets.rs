//! Sample sheets and lists of files, as people keep them.

use std::fs;

use serde_json::json;

use crate::harness::{Lab, Node};

/// Runs a job file, and returns what its tasks printed.
#[track_caller]
fn printed(lab: &Lab, home: &Node, job: &str) -> String {
    lab.write("job.toml", job);
    home.run(&["logs", &home.submit(&["--wait", "job.toml"])]).ok()
}

/// Writes files outside the working directory that hold their own paths, and gives their root.
fn data(lab: &Lab, paths: &[&str]) -> String {
    paths.iter().for_each(|path| drop(lab.write(&format!("../data/{path}"), format!("{path}\n"))));
    lab.path("data").display().to_string()
}

#[test]
fn a_sheet_with_remarks_absolute_paths_and_a_gap_runs_at_another_site() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    let root = data(&lab, &["a/r.fq", "a/r2.fq", "b/r.fq"]);
    lab.write("local/c.fq", "c\n");
    lab.write(
        "sheet.tsv",
        format!(
            "# run 7\n# by Jo\nSample\tFile\tMate\n\
             a\t{root}/a/r.fq\t{root}/a/r2.fq\nb\t{root}/b/r.fq\t\nc\tlocal/c.fq\t\n"
        ),
    );
    let job = r#"
        for_each.row = { csv = "sheet.tsv" }
        inputs = ["{{file}}", "{{mate}}"]
        outputs = ["{{file}}.copy"]
        command = ["sh", "-c", 'echo $sample $(cat "$0" $mate) $(find . -type f | wc -l); cp $0 $0.copy', "{{file}}"]"#;
    assert_eq!(printed(&lab, home, job), "a a/r.fq a/r2.fq 2\nb b/r.fq 1\nc c 1\n");
    home.run(&["fetch", "last", "--to", "out"]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/out/1/inputs/b/r.fq.copy")).unwrap(), "b/r.fq\n");
    assert_eq!(home.json(&["tasks", "last"])[1]["values"]["file"], json!("inputs/b/r.fq"));

    fs::remove_file(lab.path("data/b/r.fq")).unwrap();
    home.run(&["submit", "job.toml"])
        .refuses(2, &["sheet.tsv:5: row 2, column `file`: cannot read", "b/r.fq"]);
}

#[test]
fn listed_paths_from_anywhere_reach_their_tasks_without_a_clash() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    let root = data(&lab, &["a/x", "b/x"]);
    lab.write("inputs/x", "ours\n");
    lab.write("list", format!("# reads\n{root}/a/x\n../data/b/x\ninputs/x\n"));
    let options = ["--each-line", "list", "--input", "{{line}}"];
    let ran = home.run(&[&["run"], &options[..], &["--", "cat", "{{line}}", "inputs/x"]].concat());
    assert_eq!(ran.ok(), "a/x\nours\nb/x\nours\nours\nours\n");

    lab.write("jobs/cat.toml", "script = 'cat \"$line\"'");
    let job = home.submit(&[&options[..], &["--wait", "jobs/cat.toml"]].concat());
    assert_eq!(home.run(&["logs", &job]).ok(), "a/x\nb/x\nours\n");

    lab.write("list", "a\n#b\n");
    let echo = |rule: &[&str]| {
        home.run(&[&["run", "--each-line", "list"], rule, &["--", "echo", "{{line}}"]].concat())
    };
    echo(&[]).refuses(2, &["list:2:1", "--skip-row '#'"]);
    assert_eq!(echo(&["--skip-row", "#"]).ok(), "a\n");
    assert_eq!(echo(&["--keep-row", "#"]).ok(), "a\n#b\n");
}

#[test]
fn each_task_can_have_its_own_file_or_none_under_one_name() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    let root = data(&lab, &["x/f"]);
    lab.write("reads/a.txt", "A\n");
    lab.write("reads/b.txt", "B\n");
    lab.write("sheet.csv", format!("id,more,extra\na,{root}/x,b.txt\nb,../work/../data/x,\n"));
    let job = r#"
        for_each.row = { csv = "sheet.csv" }
        for_each.seed = [1, 2]
        inputs = [
            { from = "reads/{{id}}.txt", to = "in.txt" },
            { from = "{{more}}", to = "more" },
            "reads/{{extra}}",
        ]
        script = 'echo $(cat in.txt more/f) $(find . -type f | sort)'"#;
    let [a, b] = ["A x/f ./in.txt ./more/f ./reads/b.txt\n", "B x/f ./in.txt ./more/f\n"];
    assert_eq!(printed(&lab, home, job), [a, a, b, b].concat());
}

#[test]
fn a_table_that_a_step_writes_is_read_like_any() {
    let lab = Lab::new();
    let [home] = &lab.community([2]);
    let job = |rows: &str| {
        format!(
            r#"
            steps.list = {{ script = 'printf "{rows}" > t.csv', outputs = "t.csv" }}
            steps.use = {{ after = "list", for_each.row.csv = "list/t.csv", script = 'echo $id' }}"#
        )
    };
    assert_eq!(printed(&lab, home, &job(r"# remark\nID,n\nk1,1\n")), "k1\n");
    lab.write("job.toml", job(r"id,n\nk1,1\nTotal,1\n"));
    home.run(&["submit", "--wait", "job.toml"]).says(1, &["list/t.csv:3:1", "a total"]);
}

#[test]
fn a_column_named_path_is_a_value_and_no_search_path() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    lab.write("sheet.csv", "PATH,LD_PRELOAD\nhere,none.so\n");
    let job = |rest: &str| format!("for_each.row.csv = 'sheet.csv'\n{rest}");
    let environment = printed(&lab, home, &job("command = ['env', 'seen={{PATH}}']"));
    assert!(environment.contains("seen=here\n") && environment.contains("/usr/bin"));
    assert!(!environment.contains("LD_PRELOAD"), "{environment}");

    lab.write("job.toml", job("script = 'echo $PATH'"));
    home.run(&["submit", "job.toml"]).refuses(2, &["job.toml:2:", "env.NAME = \"{{PATH}}\""]);
    assert_eq!(printed(&lab, home, &job("env.dir = '{{PATH}}'\nscript = 'echo $dir'")), "here\n");
    lab.write("here", "");
    lab.write("job.toml", job("inputs = '{{PATH}}'\ncommand = ['true']"));
    home.run(&["check", "job.toml"]).says(0, &["no task gets the value `PATH`"]);
    lab.write("job.toml", "for_each.PYTHONPATH = ['a', 'b']\ncommand = ['true']");
    home.run(&["submit", "job.toml"]).refuses(2, &["no task gets the value `PYTHONPATH`"]);
}
