//! Clusters as they are run: with several queues, limits, and other people's jobs.

use rustix::process::Signal;

use super::beside;
use super::slurm::{started, until_explained, wrap};
use crate::cluster::{self, admin, jobs_in};
use crate::harness::{Lab, Node, eventually};

/// What Slurm says of the one job that runs while this task does.
fn seen_by_slurm(lab: &Lab, node: &Node, flags: &[&str], fields: &str) -> String {
    eventually("no allocation is left", || jobs_in("slurm") == 0);
    let before = lab.board("started").len();
    let job = node.submit(&[flags, &["--", "sh", "-c", &lab.gated("")]].concat());
    eventually("it runs", || lab.board("started").len() > before);
    let seen = admin(&format!("squeue -h -o '{fields}'"));
    node.run(&["cancel", &job]).ok();
    seen.trim().into()
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_task_goes_to_a_queue_that_it_fits_and_one_that_outlasts_it_to_a_longer_one() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        admin("scontrol create PartitionName=short Nodes=ALL MaxTime=1");
        let queues = "queues = [
            { queue = 'short', max_time = '10s', max_cores = 1, directives = ['--comment=quick'] },
            { queue = 'main', max_time = '1h' },
        ]";
        let node = &started(&lab, &[("# max_queued = 32", queues)]);
        assert_eq!(node.json(&["sites"])[0]["cores"], 2);
        let seen = |flags| seen_by_slurm(&lab, node, flags, "%P %k");
        assert_eq!(seen(&["--time", "7s"]), "short quick");
        assert_eq!(seen(&["--time", "5m"]), "main (null)");
        assert_eq!(seen(&["--time", "7s", "--cores", "2"]), "main (null)");
        assert_eq!(seen(&["--memory", "100M", "--at-most-once"]), "main (null)");

        let script = format!("echo >> {}; sleep 10; echo done", lab.path("board/tries").display());
        assert_eq!(node.run(&["run", "--", "sh", "-c", &script]).ok(), "done\n");
        assert_eq!(lab.board("tries").len(), 2);
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_task_without_a_time_fits_a_gap_and_one_that_cannot_says_why_it_waits() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        admin("scontrol update PartitionName=main MaxTime=7-0");
        admin(
            "scontrol create reservation StartTime=now+3hours Duration=60 Users=root Flags=maint Nodes=ALL",
        );
        let node = &started(&lab, &[]);
        assert_eq!(node.run(&["run", "--", "echo", "in time"]).ok(), "in time\n");
        let long = node.submit(&["--time", "1d", "--", "true"]);
        until_explained(node, &long, "its jobs are pending: ReqNodeNotAvail");
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_limits_of_the_association_and_the_qos_are_honoured() {
    beside(&["slurm-accounting"], || {
        let lab = cluster::lab();
        admin(
            "sacctmgr -i add qos long MaxWall=10:00:00 MaxTRES=cpu=1,mem=1G &&
             sacctmgr -i modify account lab set MaxWall=00:50:00 QOS=normal,long DefaultQOS=normal",
        );
        let queues = "queues = [{}, { directives = ['--qos=long'] }]";
        let node = &started(&lab, &[("# max_queued = 32", queues)]);
        let seen = |flags| seen_by_slurm(&lab, node, flags, "%q %l");
        assert_eq!(seen(&[]), "normal 50:00");
        assert_eq!(seen(&["--time", "2h"]), "long 2:06:00");
        for (flags, why) in [
            (&["--time", "2h", "--memory", "2G"], "no one queue allows"),
            (&["--time", "1d", "--cores", "1"], "lets a task run for 9h 54m"),
        ] {
            until_explained(node, &node.submit(&[&flags[..], &["--", "true"]].concat()), why);
        }
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn inherited_variables_send_no_job_out_of_sight() {
    beside(&["slurm"], || {
        let variables = ["env", "SBATCH_PARTITION=urgent", "SBATCH_ARRAY_INX=1-3", "SBATCH_WAIT=1"];
        let lab = cluster::lab().and_through(variables);
        wrap("sbatch", "env | grep -q ^SBATCH_ && exit 1; real \"$@\"");
        admin("scontrol update PartitionName=urgent MaxTime=30");
        let node = &started(&lab, &[]);
        assert_eq!(seen_by_slurm(&lab, node, &[], "%P %l"), "urgent 30:00");
    });
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_change_of_back_end_leaves_no_allocation_behind() {
    beside(&["slurm"], || {
        let lab = cluster::lab();
        let mut node = started(&lab, &[]);
        admin("scontrol update PartitionName=main State=DOWN");
        let job = node.submit(&["--", "echo", "here"]);
        eventually("it is queued", || jobs_in("slurm") == 1);
        node.stop(Signal::KILL);
        node.configure(r#"backend = "slurm""#, r#"backend = "local""#);
        node.start();
        node.wait(&job);
        assert_eq!(jobs_in("slurm"), 0);
        assert!(
            !lab.path("tmp").read_dir().unwrap().flatten().any(|it| it.path().join("id").exists())
        );
    });
}
