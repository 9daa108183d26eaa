//! Real programs run as guests, with namespaces and without. `.ci/run` installs all but PyTorch.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Lab, Ran};
use crate::island::Island;
use crate::limits::has_namespaces;

const PYTHON: &str = "/opt/smartgrid-ci/bin/python";
const MPICH: &str = "/opt/smartgrid-conda/bin";
const TORCH: &str = "/opt/smartgrid-torch/bin/python";

/// The same lab, as a root node's and as that of an ordinary user who may make no namespace.
pub(crate) fn both_ways(test: impl Fn(&dyn Fn(&Lab) -> Lab, bool)) {
    let wrapper = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/without-namespaces");
    test(&Lab::clone, true);
    test(&|lab| lab.and_through([wrapper]), false);
}

/// Runs a command at another site, with this fixture as its input.
fn works(fixture: &str, command: &[&str]) {
    both_ways(|way, namespaces| {
        let island = Island::new();
        let lab = way(&island.lab);
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/e2e/fixtures/programs");
        lab.write(fixture, fs::read(source.join(fixture)).unwrap());
        let [home, site] = &lab.community([0, 2]);
        assert_eq!(has_namespaces(site), namespaces);
        let run = ["run", "--cores", "2", "--time", "5m", "--input", fixture, "--"];
        assert_eq!(home.run(&[&run, command].concat()).ok(), "works\n", "namespaces: {namespaces}");
    });
}

#[test]
#[ignore = "needs root and gcc"]
fn gcc_builds_a_program_that_uses_tmpfile_and_a_terminal() {
    works("temporary.c", &["sh", "-c", "gcc temporary.c && ./a.out"]);
}

#[test]
#[ignore = "needs root and Java"]
fn java_makes_temporary_files_and_sockets() {
    works("Temporary.java", &["java", "Temporary.java"]);
}

#[test]
#[ignore = "needs root and R"]
fn r_starts_a_cluster_of_workers() {
    works("cluster.R", &["Rscript", "cluster.R"]);
}

#[test]
#[ignore = "needs root and Dask"]
fn dask_starts_a_local_cluster() {
    works("local_cluster.py", &[PYTHON, "local_cluster.py"]);
}

#[test]
#[ignore = "needs root and PyTorch"]
fn pytorch_trains_with_loader_workers_in_two_processes() {
    works("train.py", &[TORCH, "train.py"]);
}

#[test]
#[ignore = "needs root and MPICH"]
fn mpich_adds_up_under_the_site_s_launcher_and_under_the_task_s_own() {
    both_ways(|way, namespaces| {
        let island = Island::new();
        let lab = way(&island.lab).and_through(["env", &format!("PATH={MPICH}:/usr/bin:/bin")]);
        let source = lab.write("allreduce.c", include_str!("fixtures/allreduce.c"));
        let mut build = Command::new(format!("{MPICH}/mpicc"));
        Ran::of(
            build
                .env("MPICH_CC", "gcc")
                .arg(format!("-Wl,-rpath,{MPICH}/../lib"))
                .arg(&source)
                .arg("-o")
                .arg(source.with_extension("")),
        )
        .ok();
        let [home, _site] = &lab.community([0, 3]);
        let own = format!("{MPICH}/mpirun");
        for command in [&["--processes", "3", "--"][..], &["--cores", "3", "--", &own, "-n", "3"]] {
            let run = [&["run", "--time", "2m", "--input", "allreduce"], command, &["./allreduce"]];
            assert_eq!(
                home.run(&run.concat()).ok(),
                "3 ranks add up to 6\n",
                "namespaces: {namespaces}"
            );
        }
    });
}

#[test]
#[ignore = "needs root, fish, zsh and Python"]
fn a_script_in_any_language_is_not_on_its_command_line() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for (interpreter, text) in [
        ("/usr/bin/env bash", "cat <<END\n$(cat /proc/$$/cmdline | tr -d '\\0')\nEND\nexit 3"),
        ("/usr/bin/zsh", "cat /proc/$$/cmdline\nexit 3"),
        ("/usr/bin/fish", "cat /proc/$fish_pid/cmdline\nexit 3"),
        ("/bin/tcsh", "if (1) then\ncat /proc/$$/cmdline\nendif\nexit 3\n"),
        (
            "/usr/bin/env python3",
            "import sys\ndef f(): sys.exit(3)\nprint(open('/proc/self/cmdline').read())\nf()",
        ),
        ("/usr/bin/ruby", "puts File.read('/proc/self/cmdline')\nexit 3"),
    ] {
        lab.write("job.toml", format!("script = '''\n#!{interpreter}\n# hush\n{text}'''"));
        let job = home.submit(&["job.toml"]);
        home.run(&["wait", &job]).says(1, &["code 3"]);
        let line = home.run(&["logs", &job]).text();
        assert!(
            line.contains("SMARTGRID_SCRIPT") && !line.contains("hush"),
            "{interpreter}: {line}"
        );
    }
}
