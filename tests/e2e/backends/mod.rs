//! One suite for every back end, and what only batch systems do.

mod images;
mod parallel;
mod queues;
mod sample_sheet;
mod slurm;
mod suite;

use crate::cluster;

/// Runs the calling test beside real batch systems.
pub(crate) fn beside(systems: &[&str], test: impl FnOnce()) {
    let thread = std::thread::current();
    match cluster::rerun(systems, &["--exact", "--include-ignored", thread.name().unwrap()]) {
        Some(printed) => assert!(printed.contains("1 passed"), "{printed}"),
        None => test(),
    }
}

macro_rules! suite {
    ($module:ident, $run:expr $(, #[$attribute:meta])?) => {
        mod $module {
            use super::*;

            suite!(@each $run, [$($attribute)?],
                each_ending_is_reported_as_it_was
                a_task_has_its_files_and_no_others_and_its_output_shows_while_it_runs
                a_job_is_cancelled_while_it_is_queued_and_while_it_runs
                what_outlives_a_task_s_program_finishes_its_output
                tasks_outlive_their_node_and_run_once
                tasks_outlive_what_controls_them
            );
        }
    };
    (@each $run:expr, $attributes:tt, $($test:ident)*) => {
        $(suite!(@one $run, $attributes, $test);)*
    };
    (@one $run:expr, [$($attribute:meta)?], $test:ident) => {
        #[test]
        $(#[$attribute])?
        fn $test() {
            $run(suite::$test);
        }
    };
}

fn on(system: &'static str) -> impl Fn(fn(suite::Site)) {
    move |test| beside(&[system], || test(suite::Site::on(system)))
}

suite!(on_this_machine, |test: fn(suite::Site)| test(suite::Site::local()));
suite!(on_slurm, on("slurm"), #[ignore = "needs root and Slurm"]);
suite!(on_gridengine, on("gridengine"), #[ignore = "needs root and Grid Engine"]);
suite!(on_htcondor, on("htcondor"), #[ignore = "needs root and HTCondor"]);

#[test]
#[ignore = "needs Python"]
fn python_s_lines_show_while_it_runs_on_this_machine() {
    suite::python_s_lines_show_while_it_runs(suite::Site::local());
}

#[test]
#[ignore = "needs root, Slurm and Python"]
fn python_s_lines_show_while_it_runs_on_slurm() {
    on("slurm")(suite::python_s_lines_show_while_it_runs);
}

#[test]
#[ignore = "needs root, Slurm and Grid Engine"]
fn one_sweep_spans_slurm_grid_engine_and_a_plain_machine() {
    beside(&["slurm", "gridengine"], || {
        let lab = cluster::lab();
        let home = lab.found("plain", &["--cores", "1"]);
        let _clusters = ["slurm", "gridengine"].map(|system| {
            let mut node = cluster::site(&lab, system, system, &["--join", &home.invite(&[])]);
            node.start();
            node
        });
        home.until_it_sees(3);
        let job = home.submit(&["--array", "1-20", "--", "sh", "-c", &lab.gated("true")]);
        crate::harness::eventually("every slot is taken", || lab.board("started").len() == 5);
        lab.open_gate();
        home.wait(&job);
        let sites = std::collections::BTreeSet::from_iter(home.sites_of(&job));
        assert_eq!(Vec::from_iter(sites), ["gridengine", "plain", "slurm"]);
    });
}
