//! Parallel tasks on one machine, through its real `mpirun`.

use std::process::Command;

use crate::harness::{Lab, Node, Ran, eventually};
use crate::island::Island;

fn node_with(lab: &Lab, old: &str, new: &str) -> Node {
    let mut node = lab.init("n0", &["--cores", "4"]);
    node.configure(old, new);
    node.start();
    node
}

pub(crate) fn build_allreduce(lab: &Lab) {
    let source = lab.write("allreduce.c", include_str!("fixtures/allreduce.c"));
    Ran::of(Command::new("mpicc").arg(&source).arg("-o").arg(source.with_extension(""))).ok();
}

/// Runs the program on three ranks.
fn allreduce(lab: &Lab, node: &Node, arguments: &[&str]) -> Ran {
    build_allreduce(lab);
    let run = ["run", "--processes", "3", "--input", "allreduce", "--", "allreduce"];
    node.run(&[&run, arguments].concat())
}

#[test]
#[ignore = "needs root and MPI"]
fn ranks_add_up_with_landlock_and_without() {
    for setting in ["", "max_landlock_abi = 1", "max_landlock_abi = 0"] {
        let Island { lab, .. } = &Island::new();
        let node = node_with(lab, "# max_landlock_abi = 1", setting);
        node.run(&["doctor"]).prints(&["mpirun"]);
        let ran = allreduce(lab, &node, &[]);
        assert_eq!(ran.stderr, "", "{setting}");
        assert_eq!(ran.ok(), "3 ranks add up to 6\n");
    }
}

#[test]
#[ignore = "needs root and MPI"]
fn a_rank_that_fails_ends_the_others_and_gives_the_task_its_code() {
    let Island { lab, .. } = &Island::new();
    let [node] = &lab.community([4]);
    allreduce(lab, node, &["3"]).says(3, &[]);
    node.run(&["run", "--processes", "2", "--", "no-such"]).says(127, &["among its inputs"]);
}

#[test]
#[ignore = "needs root and MPI"]
fn the_launcher_reads_none_of_the_job_s_words() {
    let Island { lab, .. } = &Island::new();
    let [node] = &lab.community([4]);
    let words = ["printf", "[%s]", ":", "-n", "3", "", "--help", "$HOME 'a\nb\""];
    let ran = node.run(&[&["run", "--processes", "1", "--"], &words[..]].concat());
    assert_eq!(ran.ok(), "[:][-n][3][][--help][$HOME 'a\nb\"]");
}

#[test]
#[ignore = "needs root and MPI"]
fn ranks_share_out_the_cores_and_are_confined() {
    let Island { lab, .. } = &Island::new();
    let [node] = &lab.community([4]);
    let script = format!("touch {:?} || echo $OMP_NUM_THREADS", lab.path("tmp/outside"));
    let ran = node.run(&["run", "--processes", "2", "--cores", "4", "--", "sh", "-c", &script]);
    ran.says(0, &["cannot touch"]);
    assert_eq!(ran.ok(), "2\n2\n");
}

#[test]
#[ignore = "needs root and MPI"]
fn cancelling_ends_every_rank() {
    let Island { lab, .. } = &Island::new();
    let [node] = &lab.community([4]);
    let job = node.submit(&["--processes", "3", "--", "sh", "-c", &lab.gated("")]);
    eventually("all ranks run", || lab.board("started").len() == 3);
    node.run(&["cancel", &job]).ok();
    eventually("none is left", || !lab.processes().iter().any(|it| it.contains("board/gate")));
}

#[test]
#[ignore = "needs root and MPI"]
fn what_outlives_a_rank_finishes_or_is_killed() {
    let Island { lab, .. } = &Island::new();
    let [node] = &lab.community([4]);
    crate::containers::leftovers_finish_or_are_killed(lab, node, &["--processes", "2"]);
}

#[test]
fn a_site_that_turns_off_mpi_or_the_network_is_no_candidate() {
    for (old, new, reason) in [
        ("# enabled = true", "enabled = false", "has no MPI launcher"),
        ("network = true", "network = false", "network"),
    ] {
        let node = node_with(&Lab::new(), old, new);
        let job = node.submit(&["--processes", "2", "--", "true"]);
        node.run(&["explain", &job]).prints(&[reason]);
    }
}

#[test]
fn doctor_names_a_launcher_that_is_missing() {
    let node = node_with(&Lab::new(), r#"# launcher = ["mpiexec""#, r#"launcher = ["no-such""#);
    let ran = node.run(&["doctor"]);
    assert_eq!(ran.code, Some(1));
    assert!(String::from_utf8_lossy(&ran.stdout).contains("there is no program no-such"));
}
