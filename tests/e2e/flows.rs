//! Steps and jobs that wait for one another, site checks, and retries.

use std::fs;

use serde_json::json;

use crate::harness::{Lab, eventually};

#[test]
fn files_pass_from_site_to_site_and_a_follower_does_not_wait_for_the_whole_sweep() {
    let lab = Lab::new();
    let [home, _sites @ ..] = &lab.community([0, 2, 1]);
    let slow = lab.gated("true");
    lab.write(
        "job.toml",
        format!(
            r#"
        [steps.make]
        site = "n1"
        for_each.word = ["slow", "quick"]
        script = 'mkdir d; echo $word > d/w; [ $word = quick ] || {{ {slow}; }}'
        outputs = ["d"]
        [steps.shout]
        site = "n2"
        follows = "make"
        command = ["tr", "a-z", "A-Z"]
        stdin = "make/d/w"
        stdout = "{{{{word}}}}.txt"
        [steps.join]
        after = "shout"
        script = "cat shout/*/*.txt""#
        ),
    );
    let job = home.submit(&["job.toml"]);
    eventually("the quick one is through", || {
        home.json(&["tasks", &job])[3]["state"] == "succeeded"
    });
    assert!(home.run(&["explain", &job]).ok().contains("step `join` waits for step `shout`"));
    lab.open_gate();
    assert_eq!(home.run(&["logs", &job, "--step", "join", "--follow"]).ok(), "SLOW\nQUICK\n");
    home.run(&["fetch", &job, "--to", "back"]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/back/shout/1/quick.txt")).unwrap(), "QUICK\n");
}

#[test]
fn the_skeletons_nest_and_their_logs_can_be_followed_as_they_grow() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([1, 2]);
    lab.write("n", "1\n2\n3\n");
    lab.write(
        "job.toml",
        r#"
        [steps.all]
        inputs = ["n"]
        for_each.factor = [1, 10]
        farm.pipe = ["scale", "twice", "both", "judge"]
        [steps.scale]
        split.script = "mkdir parts; split -l 1 n parts/"
        map = { script = 'echo $(($(cat $part) * factor)) > n', outputs = ["n"] }
        merge = { script = "cat parts/*/n > n", outputs = ["n"] }
        [steps.twice]
        for = 2
        do = { script = 'echo $round >> n', outputs = ["n"] }
        [steps.both]
        fork = ["least", "most"]
        [steps.least]
        script = "sort -n n | head -n 1 > n.new"
        outputs = ["n.new"]
        [steps.most]
        script = "sort -n n | tail -n 1 > n.new"
        outputs = ["n.new"]
        [steps.judge]
        if.script = '[ $(cat most/n.new) -gt 9 ]'
        then = { script = 'echo wide $(cat */n.new)', stdout = "verdict" }
        else = { script = 'echo narrow $(cat */n.new)', stdout = "verdict" }"#,
    );
    let job = home.submit(&["job.toml"]);
    let mut printed =
        Vec::from_iter(home.run(&["logs", &job, "--follow"]).ok().lines().map(str::to_owned));
    printed.sort();
    assert_eq!(printed, ["narrow 1 3", "wide 1 30"]);
    assert_eq!(home.run(&["logs", &job, "--step", "judge"]).ok().lines().count(), 2);
    home.run(&["fetch", &job, "--to", "."]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/all/1/verdict")).unwrap(), "wide 1 30\n");
    assert_eq!(
        fs::read_to_string(lab.path("work/all.steps/1/twice/2/do/n")).unwrap(),
        "10\n20\n30\n1\n2\n"
    );
}

#[test]
fn a_control_step_can_write_the_table_of_the_next_sweep() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 2]);
    let run = |table: &str| {
        lab.write("job.toml", format!(r#"
            steps.plan = {{ command = ["printf", '{table}'], stdout = "next.csv" }}
            steps.try = {{ after = "plan", for_each.row.csv = "plan/next.csv", script = 'echo $((a * b))' }}"#));
        home.run(&["submit", "--wait", "job.toml"])
    };
    run(r"a,b\n2,3\n4,5\n").ok();
    assert_eq!(home.run(&["logs", "last", "--step", "try"]).ok(), "6\n20\n");
    run(r"a,b\n2\n").says(1, &["task 1 (try) failed: plan/next.csv:2:1: this row has 1 of"]);
}

#[test]
fn retry_at_any_node_reruns_only_what_failed_or_was_skipped() {
    let lab = Lab::new();
    let [home, other] = &lab.community([0, 2]);
    let board = lab.path("board");
    lab.write("job.toml", format!(r#"
        env.BOARD = {board:?}
        [steps.a]
        array = "1-3"
        script = 'echo a$SMARTGRID_TASK >> $BOARD/ran; [ $SMARTGRID_TASK != 2 ] || [ -e $BOARD/gate ]'
        [steps.b]
        after = "a"
        script = 'echo b >> $BOARD/ran'"#));
    let job = home.submit(&["job.toml"]);
    home.run(&["wait", &job]).says(
        1,
        &[
            "task 1 (a/2) at n1 exited with code 1",
            "task 3 (b) was skipped: step `a` did not succeed",
        ],
    );
    assert_eq!(home.json(&["tasks", &job])[3]["state"], "skipped");

    lab.open_gate();
    assert_eq!(other.run(&["retry", &job, "--wait"]).ok(), format!("{job}\n"));
    assert_eq!(lab.board("ran")[3..], ["a2", "b"]);
    home.run(&["retry", &job]).says(0, &["nothing to retry"]);
    assert_eq!(home.json(&["status", &job])["tasks"]["succeeded"], 4);
}

#[test]
fn a_job_starts_after_one_of_another_site_and_is_skipped_if_that_fails() {
    let lab = Lab::new();
    let [one, two] = &lab.community([2, 2]);
    let [good, bad] =
        ["true", "false"].map(|then| one.submit(&["--", "sh", "-c", &lab.gated(then)]));
    let [runs, skipped] = [&good, &bad].map(|first| two.submit(&["--after", first, "--", "true"]));
    assert!(two.run(&["explain", &runs]).ok().contains(&format!("it waits for job {good}")));
    two.run(&["retry", &runs]).refuses(2, &["has not ended"]);
    lab.open_gate();
    two.wait(&runs);
    two.run(&["wait", &skipped]).says(1, &[&format!("was skipped: job {bad} failed")]);
    two.run(&["submit", "--after", &format!("{good}9"), "--", "true"])
        .refuses(2, &["there is no job"]);
}

#[test]
fn tasks_go_only_where_the_site_check_passed_and_it_runs_once_at_each() {
    let lab = Lab::new();
    let [home, _sites @ ..] = &lab.community([1, 2, 2]);
    let board = lab.path("board");
    let check = |site: &str| {
        format!(
            "echo $SMARTGRID_JOB $SMARTGRID_SITE >> {}/checked; echo no licence >&2; [ $SMARTGRID_SITE = {site} ]",
            board.display()
        )
    };
    let job =
        home.submit(&["--wait", "--array", "1-30", "--site-check", &check("n2"), "--", "true"]);
    assert_eq!(home.sites_of(&job), ["n2"; 30]);
    let mut checked = lab.board("checked");
    checked.sort();
    assert!(
        checked.windows(2).all(|pair| pair[0] != pair[1]) && checked.contains(&format!("{job} n2"))
    );

    let job = home.submit(&["--site-check", &check("none"), "--", "true"]);
    eventually("all have failed it", || {
        home.json(&["explain", &job])["waits"][0]["unsatisfiable"] == json!(true)
    });
    assert!(
        home.run(&["explain", &job])
            .ok()
            .contains("failed the site check, which exited with code 1: no licence")
    );
}

#[test]
fn a_link_among_the_outputs_hands_nothing_from_outside_to_the_next_step() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    lab.write(
        "job.toml",
        r#"
        steps.a = { script = "mkdir d; ln -s /etc/passwd d/link", outputs = ["d"] }
        steps.b = { after = "a", when = "always", script = "find . -type f -o -type l" }"#,
    );
    home.run(&["submit", "--wait", "job.toml"])
        .says(1, &["d/link leads through a symbolic link out"]);
    assert_eq!(home.run(&["logs", "last", "--step", "b"]).ok(), "");
    assert_eq!(home.json(&["tasks", "last"])[1]["state"], "succeeded");
}

#[test]
fn check_prints_the_plan_without_a_node() {
    let lab = Lab::new();
    lab.write("in/a.txt", "");
    lab.write("job.toml", r#"
        steps.count = { for_each.book.files = "in/*.txt", for_each.n = [1, 2], command = ["wc", "{{book}}"] }
        steps.again = { after = "count", for = 3, do.script = "true" }"#);
    let plan = lab.run(&["check", "job.toml"]).ok();
    for line in [
        "tasks   5",
        "count × 2: wc {{book}}",
        "for each book (1) × n (2)",
        "again: for 3 rounds",
        "  do: script true",
    ] {
        assert!(plan.contains(line), "{line:?} is not in:\n{plan}");
    }
    let checked = || {
        serde_json::from_str::<serde_json::Value>(&lab.run(&["check", "job.toml", "--json"]).ok())
            .unwrap()
    };
    assert_eq!((&checked()["arguments"], &checked()["tasks"]), (&json!(["in/a.txt"]), &json!(5)));
    fs::remove_file(lab.path("work/in/a.txt")).unwrap();
    assert_eq!(
        (&checked()["tasks"], checked()["warnings"].as_array().unwrap().len()),
        (&json!(null), 1)
    );
}

#[test]
fn a_program_that_is_named_like_its_step_travels_and_an_earlier_runs_result_does_not() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    lab.write("measure", "#!/bin/sh\ncat \"$1\"\n");
    lab.write("simulate/trace", "stale\n");
    lab.write(
        "job.toml",
        r#"
        steps.simulate = { command = ["echo", "fresh"], stdout = "trace" }
        steps.measure = { after = "simulate", command = ["./measure", "simulate/trace"], stdout = "figure" }
        steps.report = { after = "measure", command = ["cat", "measure/figure"] }
        "#,
    );
    let submitted = home.run(&["submit", "--wait", "job.toml"]);
    submitted.says(0, &["sending measure along"]);
    assert!(!submitted.stderr.contains("simulate/trace"), "{}", submitted.stderr);
    assert_eq!(home.run(&["logs", "last", "--step", "report"]).ok(), "fresh\n");
}
