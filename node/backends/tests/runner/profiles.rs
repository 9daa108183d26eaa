//! What the runner does with an image or with processes, whatever a site's advert says. The
//! launcher here is a script; real runtimes and launchers are tested end to end.

use std::fs;

use libtest_mimic::Trial;
use smartgrid_backends::{Allocation, Containers, Mpi, Runtime};
use smartgrid_proto::{Action, Ending};

use crate::leftovers::{OUTLIVE, only_file, with_output};
use crate::site::{Site, chmod, command, sh, text};

pub(crate) fn all() -> Vec<Trial> {
    crate::trials![
        a_site_refuses_an_image_that_it_does_not_list,
        a_runtime_gets_only_listed_variables_of_a_batch_job,
        a_launcher_that_spans_machines_has_nothing_of_the_job_s,
        a_rank_is_confined_although_its_launcher_is_not,
        a_rank_s_leftovers_finish_or_else_fail_its_task,
    ]
}

async fn a_site_refuses_an_image_that_it_does_not_list() {
    let site = Site::with(|settings| {
        settings.profiles.containers = Some(Containers {
            runtime: Runtime::Docker,
            images: vec!["allowed".into()],
            command: vec!["true".into()],
            options: Vec::new(),
            sif_directory: None,
        });
    });
    let mut action = sh("true");
    action.needs.image = "other".parse().ok();
    let refusal = Ending::StartFault("the site does not allow the image other".into());
    assert_eq!(site.attach().await.run(action).await.ending, refusal);
}

async fn a_runtime_gets_only_listed_variables_of_a_batch_job() {
    let variables = [
        ("APPTAINER_BIND", "/home"),
        ("SINGULARITY_BINDPATH", "/home"),
        ("APPTAINER_CACHEDIR", "/cache"),
    ];
    let site = Site::with(|settings| {
        let environment = variables.map(|(name, value)| (name.into(), value.into())).into();
        settings.allocation =
            Some(Allocation { machines: 1, environment, program: "/unused".into() });
        settings.profiles.containers = Some(Containers {
            runtime: Runtime::Apptainer,
            images: vec!["allowed".into()],
            command: ["sh", "-c", "env | grep -E '^(APPTAINER|SINGULARITY)_'"]
                .map(Into::into)
                .into(),
            options: Vec::new(),
            sif_directory: None,
        });
    });
    let mut action = command("true", &[]);
    action.needs.image = "allowed".parse().ok();
    assert_eq!(text(&site.attach().await.run(action).await.stdout), "APPTAINER_CACHEDIR=/cache\n");
}

/// In a batch job of two machines, with a launcher that runs this script and then one rank.
pub(crate) fn spanning(script: &str) -> Site {
    let mut site = Site::new();
    let modules = site.directory("modules");
    let (launcher, program) = (modules.join("launch"), modules.join("shim"));
    fs::write(modules.join("script"), format!("{script}\nshift; PMI_RANK=0 exec \"$@\"")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", launcher).unwrap();
    let this = std::env::current_exe().unwrap();
    assert!(std::process::Command::new("cp").arg(this).arg(&program).status().unwrap().success());
    chmod(&program, 0o755);

    let path = format!("{}:/usr/bin:/bin", modules.display());
    let environment = [("PATH".into(), path), ("TOKEN".into(), "operator's".into())].into();
    site.settings.allocation = Some(Allocation { machines: 2, environment, program });
    let script = modules.join("script").display().to_string();
    let words = vec!["launch".into(), script, "{processes}/{machines}".into()];
    site.settings.profiles.mpi =
        Some(Mpi { launcher: None, spanning_launcher: words.try_into().ok() });
    site
}

pub(crate) fn parallel(mut action: Action) -> Action {
    action.needs.processes = Some(4);
    action.env.insert("OWN".into(), "job's".into());
    action
}

async fn a_launcher_that_spans_machines_has_nothing_of_the_job_s() {
    let site = spanning(r#"echo "$1 $# $TOKEN ${OWN-unset} ${PWD##*/}""#);
    let outcome = site.attach().await.run(parallel(command("echo", &[":", "-x"]))).await;
    assert_eq!(text(&outcome.stdout), "4/2 4 operator's unset private\n: -x\n");
}

async fn a_rank_is_confined_although_its_launcher_is_not() {
    let site = spanning("touch written || exit");
    let outside = site.directory("outside").join("written");
    let script =
        format!("echo $PMI_RANK $OWN ${{TOKEN-unset}} ${{PWD##*/}}; touch {outside:?} || exit 3");
    let outcome = site.attach().await.run(parallel(sh(&script))).await;
    assert_eq!(text(&outcome.stdout), "0 job's unset work\n");
    assert_eq!(outcome.ending, Ending::Exited(3));
}

async fn a_rank_s_leftovers_finish_or_else_fail_its_task() {
    let site = spanning("");
    let mut daemon = site.attach().await;
    let outcome =
        daemon.run(parallel(with_output("out", &format!("({OUTLIVE}; echo late) >out &")))).await;
    assert_eq!((&outcome.ending, &*only_file(&site, &outcome)), (&Ending::Exited(0), "late\n"));
    let outcome = daemon.run(parallel(with_output("out", "sleep 600 >out &"))).await;
    assert_eq!(outcome.ending, Ending::Exited(1));
    assert!(text(&outcome.stderr).contains("out may be cut short"));
}
