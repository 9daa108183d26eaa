//! What a batch system can do to a site, shown with Slurm.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;

use rustix::process::Signal;

use super::beside;
use crate::cluster::{self, admin, jobs_in};
use crate::harness::{Lab, Node, eventually};
use crate::operating::problems;

const NOBODY: u32 = 65534;

pub(super) fn started(lab: &Lab, settings: &[(&str, &str)]) -> Node {
    let mut node = cluster::site(lab, "site", "slurm", &[]);
    settings.iter().for_each(|(old, new)| node.configure(old, new));
    node.start();
    node
}

fn spool(lab: &Lab) -> PathBuf {
    let mut all = fs::read_dir(lab.path("tmp")).unwrap().map(|entry| entry.unwrap().path());
    all.find(|path| path.join("id").exists()).unwrap()
}

/// Puts a script in the place of one of Slurm's commands, which it can call as `real`.
pub(super) fn wrap(command: &str, script: &str) {
    let path = PathBuf::from(std::env::var("CLUSTER").unwrap()).join("bin").join(command);
    let (real, new) = (path.with_extension("real"), path.with_extension("new"));
    if !real.exists() {
        fs::hard_link(&path, &real).unwrap();
    }
    fs::write(&new, format!("#!/bin/sh\nreal() {{ {real:?} \"$@\"; }}\n{script}\n")).unwrap();
    fs::set_permissions(&new, Permissions::from_mode(0o755)).unwrap();
    fs::rename(new, path).unwrap();
}

pub(super) fn until_explained(node: &Node, job: &str, words: &str) {
    eventually(words, || node.run(&["explain", job]).ok().contains(words));
}

#[test]
#[ignore = "needs root and Slurm"]
fn needs_and_settings_reach_slurm_and_short_tasks_share_its_jobs() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let prologue = format!(
            "prologue = 'echo $SLURM_JOB_ID >> {}'",
            lab.path("board/batch-jobs").display()
        );
        let node = started(
            &lab,
            &[
                ("# prologue =", &format!("{prologue} #")),
                ("# directives =", "directives = ['--comment=mine'] #"),
            ],
        );
        let site = &node.json(&["sites"])[0];
        assert!(site["cores"] == 2 && site["free_cores"] == 2, "{site}");
        node.run(&["submit", "--cores", "3", "--", "true"]).says(0, &["has 2 cores"]);

        node.wait(&node.submit(&["--array", "1-300", "--", "true"]));
        assert!(lab.board("batch-jobs").len() <= 2);

        let job = node.submit(&[
            "--cores",
            "2",
            "--memory",
            "300M",
            "--time",
            "1h",
            "--",
            "sh",
            "-c",
            &lab.gated("true"),
        ]);
        eventually("it runs", || lab.board("started").len() == 1);
        assert_eq!(
            admin("squeue -h -t running -o '%C %m %l %k %u'").trim(),
            "2 300M 1:06:00 mine nobody"
        );
        lab.open_gate();
        node.wait(&job);
        let spool = spool(&lab);
        eventually("nothing is left", || {
            jobs_in("slurm") == 0 && fs::read_dir(&spool).unwrap().count() == 4
        });
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn preemption_a_failed_machine_and_a_cancellation_are_told_apart_and_cost_no_task() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let node = started(&lab, &[]);
        let job = node.submit(&["--cores", "2", "--", "sh", "-c", &lab.gated("true")]);
        let mishaps = [
            ("sbatch -p urgent -c 2 -o /dev/null --wrap 'sleep 1'", "was pre-empted"),
            ("scancel -u nobody", "was cancelled by someone else"),
            (
                "n=$(sinfo -h -o %n); scontrol update nodename=$n state=down reason=test; scontrol update nodename=$n state=resume",
                "lost a machine",
            ),
        ];
        for (attempt, (mishap, words)) in (1..).zip(mishaps) {
            eventually("it runs", || lab.board("started").len() == attempt);
            admin(mishap);
            until_explained(&node, &job, words);
        }
        lab.open_gate();
        node.wait(&job);
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_task_in_a_batch_job_is_measured_fetched_and_evicted_but_not_entered() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let site = started(&lab, &[]);
        let home = site.admit("home", &["--cores", "0"]);
        let script = "cat state && exit; echo early > state; trap 'echo late > state; exit' TERM; sleep 600 & wait";
        let job = home.submit(&["--checkpoint", "state", "--", "sh", "-c", script]);
        crate::lending::until_it_runs_at(&home, &job, "site");
        eventually("it is measured", || site.json(&["top"])[0]["memory_bytes"].as_u64() > Some(0));
        home.run(&["fetch", &job, "--to", "now"]).prints(&["now/_running/state"]);
        home.run(&["exec", &job, "--", "true"]).refuses(2, &["runs in a batch job"]);
        home.run(&["forward", &job, "0:80"]).refuses(2, &["runs in a batch job"]);
        site.run(&["evict", "--for", "1s"]).says(0, &["1 task(s) evicted"]);
        home.wait(&job);
        assert_eq!(home.run(&["logs", &job]).ok(), "late\n");
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_task_behind_a_full_cluster_goes_to_a_site_that_can_start_it() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        admin("sbatch -c 2 -o /dev/null --wrap 'sleep 600'");
        eventually("the cluster is full", || admin("squeue -h -t running").lines().count() == 1);
        let home = started(&lab, &[]);
        assert_eq!(home.json(&["sites"])[0]["free_cores"], 0);
        let job = home.submit(&["--", "true"]);
        eventually("a batch job is queued", || jobs_in("slurm") == 2);

        let _other = home.admit("other", &["--cores", "1"]);
        home.wait(&job);
        assert_eq!(home.sites_of(&job), ["other"]);
        eventually("it is withdrawn", || jobs_in("slurm") == 1);
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_submission_that_times_out_is_found_by_its_tag() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let calls = lab.path("board/sbatch");
        wrap("sbatch", &format!("echo >> {}; real \"$@\" > /dev/null; sleep 600", calls.display()));
        let node = started(&lab, &[(r#"# timeout = "60s""#, r#"timeout = "2s""#)]);
        let job = node.submit(&["--", "sh", "-c", &lab.gated("true")]);
        eventually("the batch client has recovered", || node.log().contains("answers again"));
        lab.open_gate();
        node.wait(&job);
        assert_eq!((lab.board("sbatch").len(), lab.board("started").len()), (1, 1));
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_operators_mistake_is_explained() {
    beside(&["slurm"], || {
        let mistakes = [
            ("# directives =", "directives = ['--gres=fpga:9'] #", "Invalid generic resource"),
            ("# prologue =", "prologue = 'modul load gcc' #", "modul: command not found"),
            ("# queue =", "queue = 'nope' #", "nope"),
        ];
        for (old, new, words) in mistakes {
            let node = started(&cluster::lab(), &[(old, new)]);
            until_explained(&node, &node.submit(&["--", "true"]), words);
            let doctor = node.run(&["doctor"]);
            assert!(
                doctor.code == Some(1) && String::from_utf8_lossy(&doctor.stdout).contains(words),
                "{doctor:?}"
            );
        }
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_node_of_an_ordinary_user_confines_its_tasks_on_the_compute_machine() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let copy = lab.path("smartgrid");
        fs::copy(env!("CARGO_BIN_EXE_smartgrid"), &copy).unwrap();
        ["", "home"].iter().for_each(|it| chown(lab.path(it), Some(NOBODY), Some(NOBODY)).unwrap());
        let as_nobody = format!(
            "shift; exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {} \"$@\"",
            copy.display()
        );
        let lab = lab.and_through(["sh", "-c", &as_nobody, "sh"]);
        let node = started(&lab, &[]);
        let script = format!(
            "id -un; cat {}/token; ls {}/*-spool; sbatch --wrap true",
            node.dir().display(),
            lab.path("tmp").display()
        );
        let ran = node.run(&["run", "--", "sh", "-c", &script]);
        assert!(ran.code != Some(0) && ran.stdout == b"nobody\n", "{ran:?}");
        node.run(&["doctor"]).prints(&["slurm, with its spool", "lends 2 cores"]);
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_purged_spool_is_mended_and_is_no_proof_that_a_task_never_ran() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let mut node = started(&lab, &[]);
        let purge = |files: &str| admin(&format!("rm -r {}/{files}", spool(&lab).display()));
        // Another job of the same user, with a name that spoils the list.
        admin(
            "setpriv --reuid nobody sbatch -H -D / -o /dev/null -J \"$(printf 'a\\nb|c')\" --wrap true",
        );
        purge("program-*");
        let job = node.submit(&["--at-most-once", "--", "sh", "-c", &lab.gated("true")]);
        eventually("it runs", || lab.board("started").len() == 1);
        node.stop(Signal::KILL);
        purge("berth-*/orders");
        node.start();
        node.run(&["wait", &job, "--timeout", "90s"]);
        assert_eq!(node.json(&["tasks", &job])[0]["state"], "lost");
        eventually("its allocation is cancelled", || admin("squeue -h -t running").is_empty());
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_result_waits_for_room_in_the_spool() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let shared = lab.path("shared").display().to_string();
        let size = fs::metadata(env!("CARGO_BIN_EXE_smartgrid")).unwrap().len() + (8 << 20);
        admin(&format!("mkdir {shared} && mount -t tmpfs -o size={size} shared {shared}"));
        let node =
            started(&lab, &[(r#"# shared = "/work/smartgrid""#, &format!("shared = '{shared}'"))]);
        let job = node.submit(&["--at-most-once", "--", "sh", "-c", &lab.gated("seq 100000")]);
        eventually("it runs", || lab.board("started").len() == 1);
        admin(&format!("cat /dev/zero > {shared}/filler; true"));
        lab.open_gate();
        eventually("its pilot has tried", || {
            !admin(&format!("find {shared} -name '{job}.*'")).is_empty()
        });
        admin(&format!("rm {shared}/filler"));
        node.wait(&job);
        assert_eq!(node.run(&["logs", &job]).ok().lines().count(), 100_000);
        drop(node);
        admin(&format!("umount -l {shared}"));
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_unreadable_line_stops_neither_its_own_task_nor_the_site() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let node = started(&lab, &[]);
        let job = node.submit(&["--at-most-once", "--", "sh", "-c", &lab.gated("true")]);
        eventually("it runs", || lab.board("started").len() == 1);
        wrap("squeue", "echo Welcome; real \"$@\" | sed 's/^1|/one|/'");
        eventually("the node has seen that for long", || {
            node.log().matches("entry cannot be read").count() > 5
        });
        assert!(problems(&node).contains("listed in an unknown form: one|RUNNING"));
        node.wait(&node.submit(&["--", "true"]));
        lab.open_gate();
        node.wait(&job);
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn doctor_tries_the_list_at_an_idle_site_and_at_a_stopped_one() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let mut node = started(&lab, &[]);
        node.run(&["doctor"]).ok();
        wrap("squeue", "case $* in *exit_code*) echo Out of order ;; *) real \"$@\" ;; esac");
        let words = "its jobs cannot be listed: squeue printed something unexpected: Out of order";
        assert!(problems(&node).contains(words));
        node.stop(Signal::TERM);
        assert!(problems(&node).contains(words));
    });
}
