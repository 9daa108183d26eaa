//! What every back end must do. Each site has two cores.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster;
use crate::harness::{Lab, Node, Ran, eventually};

pub(super) struct Site {
    node: Node,
    lab: Lab,
    system: Option<&'static str>,
}

impl Site {
    pub(super) fn local() -> Self {
        let lab = Lab::new();
        Self { node: lab.found("site", &["--cores", "2"]), lab, system: None }
    }

    /// It may hold more cores than its cluster has, so that its batch jobs queue.
    pub(super) fn on(system: &'static str) -> Self {
        let lab = cluster::lab();
        let mut node = cluster::site(&lab, "site", system, &["--cores", "4"]);
        node.start();
        Self { node, lab, system: Some(system) }
    }

    fn task(&self, job: &str) -> Value {
        self.node.json(&["tasks", job])[0].clone()
    }

    fn until_started(&self, count: usize) {
        eventually("tasks have started", || self.lab.board("started").len() == count);
    }

    fn until_it_has_batch_jobs(&self, count: usize) {
        if let Some(system) = self.system {
            eventually(&format!("{system} has {count} jobs"), || cluster::jobs_in(system) == count);
        }
    }
}

pub(super) fn each_ending_is_reported_as_it_was(site: Site) {
    let cases = [
        (&["--", "true"][..], "succeeded", json!(0), json!(null)),
        (&["--", "sh", "-c", "exit 3"], "failed", json!(3), json!("exited with code 3")),
        (
            &["--", "sh", "-c", "kill -SEGV $$"],
            "failed",
            json!(null),
            json!("was ended by signal 11"),
        ),
        (
            &["--", "sh", "-c", "kill -KILL $$"],
            "failed",
            json!(null),
            json!("was ended by signal 9"),
        ),
        (
            &["--time", "1s", "--", "sleep", "600"],
            "failed",
            json!(null),
            json!("ran past its time limit of 1s"),
        ),
    ];
    let jobs = cases.each_ref().map(|case| site.node.submit(case.0));
    for (job, (_, state, code, reason)) in jobs.iter().zip(cases) {
        site.node.run(&["wait", job, "--timeout", "90s"]);
        let task = site.task(job);
        let found = ["state", "exit_code", "reason", "attempts"].map(|field| task[field].clone());
        assert_eq!(found, [json!(state), code, reason, json!(1)]);
    }
    site.until_it_has_batch_jobs(0);
}

pub(super) fn a_task_has_its_files_and_no_others_and_its_output_shows_while_it_runs(site: Site) {
    let (content, odd) = ("many words\n".repeat(50_000), "'; touch x\n#SBATCH -c 9\n$(id) %j");
    site.lab.write("in put.txt", &content);
    let secrets = format!(
        "cat {}/token || ls {}/*-spool",
        site.node.dir().display(),
        site.lab.path("tmp").display()
    );
    let script =
        format!("printf '%s\\n' \"$0\"; {}", site.lab.gated(&format!("cp in* out; ! ({secrets})")));
    let job = site.node.submit(&[
        "--name",
        "a'b \"c\"",
        "--input",
        "in put.txt",
        "--output",
        "out",
        "--",
        "sh",
        "-c",
        &script,
        odd,
    ]);
    eventually("its output shows", || site.node.run(&["logs", &job]).ok().trim_end() == odd);
    site.lab.open_gate();
    site.node.wait(&job);
    site.node.run(&["fetch", &job, "--to", "fetched"]).ok();
    assert!(fs::read_to_string(site.lab.path("work/fetched/out")).unwrap() == content);
}

pub(super) fn a_job_is_cancelled_while_it_is_queued_and_while_it_runs(site: Site) {
    let wide = ["--cores", "2", "--", "sh", "-c", &site.lab.gated("true")];
    let running = site.node.submit(&wide);
    site.until_started(1);
    let queued = site.node.submit(&wide);
    site.until_it_has_batch_jobs(2);
    assert_eq!(site.task(&queued)["state"], "waiting");

    for (job, batch_jobs) in [(&queued, 1), (&running, 0)] {
        site.node.run(&["cancel", job]).ok();
        assert_eq!(site.node.run(&["wait", job, "--timeout", "90s"]).code, Some(1));
        assert_eq!(site.task(job)["state"], "cancelled");
        site.until_it_has_batch_jobs(batch_jobs);
    }
    site.until_started(1);
    assert!(site.lab.processes().iter().all(|it| !it.contains("board/gate")));
}

pub(super) fn what_outlives_a_task_s_program_finishes_its_output(site: Site) {
    let script = "seq 300000 | tee >(gzip -9 > n.gz) >/dev/null";
    let job = site.node.submit(&["--array", "1-4", "--output", "n.gz", "--", "bash", "-c", script]);
    site.node.wait(&job);
    site.node.run(&["fetch", &job, "--to", "fetched"]).ok();
    assert_eq!(unpacked(&site.lab, "fetched", "n.gz").lines().count(), 4 * 300_000);
}

/// The text of all the gzip files of this name below a directory, each of which must be whole.
pub(super) fn unpacked(lab: &Lab, directory: &str, name: &str) -> String {
    let mut find = Command::new("find");
    find.arg(lab.path("work").join(directory))
        .args(["-name", name, "-exec", "gzip", "-dc", "{}", "+"]);
    Ran::of(&mut find).ok()
}

pub(super) fn python_s_lines_show_while_it_runs(site: Site) {
    let job =
        site.node.submit(&["--", "python3", "-c", "import time; print('begun'); time.sleep(600)"]);
    eventually("its line shows", || site.node.run(&["logs", &job]).ok() == "begun\n");
    site.node.run(&["cancel", &job]).ok();
    let script = "import sys; print(sys.stdout.write_through)";
    let buffered =
        site.node.run(&["run", "--env", "PYTHONUNBUFFERED=", "--", "python3", "-c", script]);
    assert_eq!(buffered.ok(), "False\n");
    site.until_it_has_batch_jobs(0);
}

pub(super) fn tasks_outlive_their_node_and_run_once(mut site: Site) {
    let script =
        site.lab.gated(&format!("seq 2000; echo >> {}", site.lab.path("board/ended").display()));
    let job = site.node.submit(&["--array", "1-6", "--at-most-once", "--", "sh", "-c", &script]);
    site.until_started(2);
    site.node.stop(Signal::KILL);
    site.node.start();
    assert_eq!(site.node.json(&["status", &job])["tasks"]["running"], 2);

    site.node.stop(Signal::KILL);
    site.lab.open_gate();
    eventually("they end without their node", || site.lab.board("ended").len() == 2);
    site.node.start();
    site.node.wait(&job);
    assert_eq!(site.node.run(&["logs", &job]).ok().lines().count(), 6 * 2000);
    site.until_started(6);
    site.until_it_has_batch_jobs(0);
}

/// On its own machine, the node is its tasks' controller.
pub(super) fn tasks_outlive_what_controls_them(mut site: Site) {
    let running = site.node.submit(&["--at-most-once", "--", "sh", "-c", &site.lab.gated("true")]);
    site.until_started(1);
    let control =
        |verb: &str, system: &str| cluster::admin(&format!("$CLUSTER/controller {verb} {system}"));
    match site.system {
        Some(system) => drop(control("stop", system)),
        None => crate::harness::signal(site.node.daemon(), Signal::STOP),
    }
    let later = site.system.map(|_| {
        let job = site.node.submit(&["--cores", "2", "--", "true"]);
        eventually("the outage is told", || {
            site.node.run(&["explain", &job]).ok().contains("does not answer")
        });
        assert_eq!(site.task(&running)["state"], "running");
        job
    });
    site.lab.open_gate();
    match site.system {
        Some(system) => {
            site.node.wait(&running);
            control("start", system);
        }
        None => crate::harness::signal(site.node.daemon(), Signal::CONT),
    }
    later.iter().chain([&running]).for_each(|job| site.node.wait(job));
    site.until_started(1);
    site.until_it_has_batch_jobs(0);
}
