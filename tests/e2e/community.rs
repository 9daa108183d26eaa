//! Joining, finding each other, and sharing work.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{Lab, Node, eventually, within};

#[test]
fn five_nodes_that_join_as_a_chain_all_know_each_other_within_five_seconds() {
    let lab = Lab::new();
    let mut chain = vec![lab.found("n0", &["--cores", "0"])];
    for number in 1..5 {
        let before = &chain[number - 1];
        let flags = [
            "--join",
            &before.invite(&["--delegate"]),
            "--bootstrap",
            &before.address,
            "--cores",
            "0",
        ];
        chain.push(lab.found(&format!("n{number}"), &flags));
    }
    let all_know_all = || chain.iter().all(|node| node.sees() == ["n0", "n1", "n2", "n3", "n4"]);
    within(Duration::from_secs(5), "each knows them all", all_know_all);
}

#[test]
fn forty_jobs_submitted_at_one_of_four_nodes_spread_over_all_four() {
    let lab = Lab::new();
    let nodes = lab.community([2, 2, 2, 2]);
    let jobs: Vec<String> = (0..40).map(|_| nodes[0].submit(&["--", "sleep", "1"])).collect();
    jobs.iter().for_each(|job| nodes[0].wait(job));

    let sites: BTreeSet<String> = jobs.iter().flat_map(|job| nodes[0].sites_of(job)).collect();
    assert_eq!(Vec::from_iter(sites), ["n0", "n1", "n2", "n3"]);
}

#[test]
fn every_slot_is_filled_and_none_twice() {
    let lab = Lab::new();
    let [home, ..] = &lab.community([1, 2, 3]);
    let job = home.submit(&["--array", "1-20", "--", "sh", "-c", &lab.gated("true")]);
    eventually("six tasks run", || home.json(&["status", &job])["tasks"]["running"] == 6);
    eventually("the sites are in line", || {
        home.run(&["explain", &job]).ok().matches("is busy; the job is in line").count() == 3
    });

    let mut placed = home.sites_of(&job);
    assert_eq!(placed.split_off(6), ["-"; 14]);
    placed.sort();
    assert_eq!(placed, ["n0", "n1", "n1", "n2", "n2", "n2"]);
    lab.open_gate();
    home.wait(&job);
}

#[test]
fn without_the_founder_the_rest_run_jobs_restart_and_find_each_other() {
    let lab = Lab::new();
    let [mut founder, mut home, mut site] = lab.community([1, 0, 1]);
    assert_eq!(founder.stop(Signal::TERM), Some(0));
    std::fs::remove_dir_all(founder.dir()).unwrap();
    let ran_at = |home: &Node| home.run(&["run", "--", "printenv", "SMARTGRID_SITE"]).ok();
    home.until_it_sees(2);
    assert_eq!(ran_at(&home), "n2\n");

    // The founder was the only bootstrap peer that each was given.
    site.configure(&format!(", \"{}\"", home.address), "");
    home.stop(Signal::KILL);
    site.stop(Signal::KILL);
    site.start();
    home.start();
    home.until_it_sees(2);
    assert_eq!(ran_at(&home), "n2\n");
}

#[test]
fn a_job_that_no_site_can_run_is_flagged_at_once_and_runs_when_one_joins() {
    let lab = Lab::new();
    let [home, _small] = &lab.community([0, 1]);
    let submitted = home.run(&["submit", "--cores", "3", "--", "printenv", "SMARTGRID_CORES"]);
    submitted.says(
        0,
        &[
            "no known site can run this job",
            "n0 has no cores",
            "n1 has 1 core, and the task needs 3",
        ],
    );
    let explanation = home.json(&["explain", "last"]);
    assert_eq!(
        (
            &explanation["waits"][0]["unsatisfiable"],
            explanation["waits"][0]["sites"].as_array().unwrap().len()
        ),
        (&true.into(), 2)
    );
    home.run(&["wait", "last", "--timeout", "50ms"]).says(4, &["has not ended: 1 waiting"]);

    let _large = home.admit("large", &["--cores", "3"]);
    assert_eq!(home.run(&["logs", "last", "--follow"]).ok(), "3\n");
}

#[test]
fn nodes_that_only_dial_out_exchange_a_job_through_a_router() {
    let lab = Lab::new();
    let router = lab.found("router", &["--cores", "0"]);
    let home = router.admit("home", &["--listen", "none", "--cores", "0"]);
    let _site = router.admit("site", &["--listen", "none", "--cores", "1"]);
    home.until_it_sees(3);
    lab.write("data", vec![7; 3 << 20]);
    assert_eq!(home.run(&["run", "--", "wc", "-c", "data"]).ok(), "3145728 data\n");
}

#[test]
fn an_executor_that_is_no_interface_runs_jobs_but_takes_none() {
    let lab = Lab::new();
    let home = lab.found("home", &["--cores", "0"]);
    let mut site = lab.init("site", &["--join", &home.invite(&[]), "--cores", "1"]);
    site.configure("# interface = true", "interface = false");
    site.configure("# router = true", "router = false");
    site.start();

    site.run(&["submit", "--", "true"]).refuses(2, &["takes no submissions"]);
    home.run(&["run", "--", "true"]).ok();
}

#[test]
fn the_log_can_be_json_and_names_the_job_and_the_peer() {
    let lab = Lab::new();
    let mut home = lab.init("home", &["--cores", "0"]);
    home.configure("# format = \"text\"", "format = \"json\"");
    home.start();
    let _site = home.admit("site", &["--cores", "1"]);
    let job = home.submit(&["--wait", "--", "true"]);

    eventually("the log has caught up", || home.log().contains("job ended"));
    let lines: Vec<serde_json::Value> =
        home.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let granted = lines.iter().find(|line| line["message"] == "granted").unwrap();
    assert_eq!(granted["job"], job);
    assert_eq!(granted["peer"], home.json(&["tasks", &job])[0]["site_id"].as_str().unwrap()[..8]);
}
