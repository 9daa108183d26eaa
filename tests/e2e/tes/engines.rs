//! Real workflow engines, each with a scatter, a gather and a failure across two sites.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use super::grid::{ENGINES, Grid, KEYS, Minio, PROGRAMS};
use super::{read, url};
use crate::harness::Ran;

const WORKFLOW: &str = include_str!("../fixtures/tes/squares.wdl");
const IMAGE: &str = "localhost/bash";

/// A grid whose sites have the workflow's image.
fn with_workflow() -> Grid {
    let grid = Grid::new();
    grid.podman.import(IMAGE, &["/bin/bash"], &[]);
    grid.podman.lab.write("squares.wdl", WORKFLOW);
    grid
}

fn engine(grid: &Grid, program: &str) -> Command {
    let (mut command, lab) = (Command::new(program), &grid.podman.lab);
    command.current_dir(lab.path("work")).env_clear().env("HOME", lab.path("home"));
    command.env("PATH", format!("{ENGINES}/bin:/usr/bin:/bin"));
    command
}

#[track_caller]
fn assert_both_sites_ran_tasks(grid: &Grid) {
    let tasks = grid.ada.get("/tasks?view=BASIC").ok()["tasks"].clone();
    let site = |task: &serde_json::Value| task["logs"][0]["metadata"]["site"].to_string();
    let sites = BTreeSet::from_iter(tasks.as_array().unwrap().iter().map(site));
    assert_eq!(Vec::from_iter(sites), ["\"n0\"", "\"n1\""]);
}

/// What the engine prints of the workflow's outputs, without white space.
const OUTPUTS: [&str; 2] = [r#""squares.total":30"#, r#""squares.absent":[null,null,null,null]"#];

#[track_caller]
fn assert_outputs(printed: &str) {
    let printed = printed.replace(char::is_whitespace, "");
    OUTPUTS.iter().for_each(|output| assert!(printed.contains(output), "{printed}"));
}

#[test]
#[ignore = "needs root, Podman, MinIO and Sprocket"]
fn sprocket_scatters_gathers_and_reports_a_failure() {
    let grid = with_workflow();
    let (lab, caller) = (&grid.podman.lab, &grid.ada.0);
    let (inputs, outputs) = (url(lab, "out/inputs/"), url(lab, "out/outputs/"));
    let settings = format!(
        r#"
        [run.backends.default]
        type = "tes"
        url = "{}/v1/"
        insecure = true
        interval = 1
        auth = {{ type = "bearer", token = "{}" }}
        inputs = "{inputs}"
        outputs = "{outputs}""#,
        caller.url, caller.token
    );
    lab.write("sprocket.toml", settings);
    let run = |fails: bool| {
        // It fails to copy a file there that an earlier run has.
        fs::remove_dir_all(lab.path("work/out/inputs")).ok();
        fs::create_dir_all(lab.path("work/out/inputs/file")).unwrap();
        let mut sprocket = engine(&grid, &format!("{PROGRAMS}/sprocket"));
        Ran::of(sprocket.args(["run", "-e", "squares", "squares.wdl", &format!("fails={fails}")]))
    };
    assert_outputs(&run(false).ok());
    run(true).says(1, &["exit code 3", "the sum is wrong"]);
    assert_both_sites_ran_tasks(&grid);
}

#[test]
#[ignore = "needs root, Podman, MinIO and Cromwell"]
fn cromwell_scatters_gathers_and_reports_a_failure() {
    let grid = with_workflow();
    let (lab, caller) = (&grid.podman.lab, &grid.ada.0);
    let settings = format!(
        r#"
        include required(classpath("application"))
        docker.hash-lookup.enabled = false
        backend.default = TES
        backend.providers.TES {{
          actor-factory = "cromwell.backend.impl.tes.TesBackendLifecycleActorFactory"
          config {{
            endpoint = "{}/v1/tasks"
            bearer-token = "{}"
            root = {:?}
            dockerRoot = "/cromwell-executions"
            use_tes_11_preview_backend_parameters = true
            poll-backoff {{ min = "1 second", max = "2 seconds", multiplier = 1.1, randomization-factor = 0.5 }}
          }}
        }}"#,
        caller.url,
        caller.token,
        lab.path("work/out/cromwell")
    );
    lab.write("tes.conf", settings);
    let run = |fails: bool| {
        lab.write("inputs.json", format!(r#"{{"squares.fails": {fails}}}"#));
        let mut cromwell = engine(&grid, &format!("{ENGINES}/bin/cromwell"));
        let ran = Ran::of(cromwell.args([
            "-Dconfig.file=tes.conf",
            "run",
            "squares.wdl",
            "-i",
            "inputs.json",
        ]));
        assert_eq!(ran.code, Some(fails.into()), "{}", ran.text());
        ran.text()
    };
    assert_outputs(&run(false));
    let failed = run(true);
    assert!(failed.contains("return code 3") && failed.contains("the sum is wrong"), "{failed}");
    assert_both_sites_ran_tasks(&grid);
}

#[test]
#[ignore = "needs root, Podman, MinIO and Snakemake's TES plugin"]
fn snakemake_scatters_gathers_and_reports_a_failure_over_s3() {
    let grid = Grid::new().for_snakemake();
    let (lab, caller) = (&grid.podman.lab, &grid.ada.0);
    let libraries = ["libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"];
    let libraries = libraries.map(|it| format!("/lib/{}-linux-gnu/{it}", std::env::consts::ARCH));
    let files = Vec::from_iter(libraries.iter().map(String::as_str).chain(["/bin/bash"]));
    let (path, wheels) =
        (format!("PATH={ENGINES}/bin:/bin"), format!("PIP_FIND_LINKS={ENGINES}/wheels"));
    grid.podman.import(IMAGE, &files, &[&path, &wheels, "PIP_NO_INDEX=1"]);
    lab.write("Snakefile", include_str!("../fixtures/tes/Snakefile"));
    // The plugin prints this file when a task has failed.
    lab.write("funnel.log", "");

    let mut snakemake = engine(&grid, &format!("{ENGINES}/bin/snakemake"));
    snakemake.args(["--executor=tes", "--tes-url", &caller.url, "--container-image", IMAGE]);
    snakemake.args(["--default-storage-provider=s3", "--default-storage-prefix=s3://lab/ada"]);
    snakemake.args(["--storage-s3-endpoint-url", &Minio::endpoint(), "--jobs=4", "check"]);
    snakemake.env("SNAKEMAKE_TES_TOKEN", &caller.token).env("GITHUB_WORKSPACE", ".");
    snakemake
        .env("SNAKEMAKE_STORAGE_S3_ACCESS_KEY", KEYS[0])
        .env("AWS_EC2_METADATA_DISABLED", "true");
    snakemake.env("SNAKEMAKE_STORAGE_S3_SECRET_KEY", KEYS[1]);
    let ran = Ran::of(&mut snakemake);
    let logs = grid.ada.get("/tasks?view=FULL").ok();
    assert_eq!(grid.minio.get("ada/total").as_deref(), Some("30\n"), "{ran:?}\n{logs:#}");
    ran.says(1, &["Error in rule check"]);
    assert!(logs["tasks"][0].to_string().contains("the sum is wrong"));
    assert_eq!(read(lab, "total"), None);
    assert_both_sites_ran_tasks(&grid);
}
