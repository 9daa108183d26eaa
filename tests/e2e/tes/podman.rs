//! Tasks in real Podman, at other sites than their home.

use std::process::Command;

use serde_json::{Value, json};

use super::grid::{Grid, Minio};
use super::{allow_storage, assert_logged, each, read, sh, url};
use crate::api::http::Caller;
use crate::containers::Podman;
use crate::files::in_repository;
use crate::harness::{Ran, eventually};

#[test]
#[ignore = "needs root, Podman and py-tes"]
fn py_tes_creates_awaits_lists_and_cancels_tasks_that_run_at_another_site() {
    let podman = Podman::new();
    let Podman { lab, node: site, island, .. } = &podman;
    let flags = ["--join", &site.invite(&[]), "--cores", "0", "--http", "127.0.0.1:0"];
    let mut home = lab.init("home", &flags);
    allow_storage(lab, &home);
    home.start();
    home.until_it_sees(2);

    let (Caller { url, token }, entrance) = (Caller::user(&home, "ada"), island.entrance());
    let mut client = Command::new(&entrance[0]);
    client.args(&entrance[1..]).arg("python3").arg(in_repository("tests/python/tes_client.py"));
    client.current_dir(lab.path("work")).env("no_proxy", "*");
    Ran::of(client.env("TES_URL", url).env("TES_TOKEN", token)).ok();
    podman.until_nothing_is_left();
}

/// A task as Nextflow's `nf-ga4gh` plugin makes it, by that plugin's source.
fn as_nextflow_would(grid: &Grid, work: &str, script: &str, outputs: &[&str]) -> String {
    let (lab, work) = (&grid.podman.lab, format!("out/{work}"));
    lab.write(&format!("{work}/.command.sh"), script);
    let run = "sh -ue .command.sh >.command.out 2>.command.err; code=$?
               cat .command.err; printf $code >.exitcode; exit $code";
    lab.write(&format!("{work}/.command.run"), run);
    let file = |name: &str| json!({ "path": format!("/work/{name}"), "url": lab.path("work").join(&work).join(name), "type": "FILE" });
    let output = |name: &&str| match name.contains(['*', '?']) {
        true => {
            json!({ "path": format!("/work/{name}"), "path_prefix": "/work", "url": lab.path("work").join(&work), "type": "FILE" })
        }
        false => file(name),
    };
    let outputs =
        [&[".command.out", ".command.err", ".command.log", ".exitcode"], outputs].concat();
    let command = "bash /work/.command.run 2>&1 | tee /work/.command.log";
    grid.ada.create(json!({
        "name": "align (1)",
        "inputs": [file(".command.sh"), file(".command.run")],
        "outputs": Value::from_iter(outputs.iter().map(output)),
        "resources": { "cpu_cores": 1 },
        "executors": [{ "image": "localhost/gnu", "command": ["bash", "-o", "pipefail", "-c", command], "workdir": "/work" }],
    }))
}

#[test]
#[ignore = "needs root, Podman and MinIO"]
fn tasks_shaped_as_nextflow_s_get_what_other_servers_give_them() {
    let grid = Grid::new();
    let lab = &grid.podman.lab;
    grid.podman.import("localhost/gnu", &["/bin/bash", "/bin/tar"], &[]);
    let script = "mkdir res /scratch; echo x > res/x.txt; mkdir -p deep/er; echo y > deep/er/y.txt
                  /bin/tar -cf /scratch/a.tar --owner=1234 --group=1234 res; /bin/tar -xf /scratch/a.tar -C /scratch
                  touch a.bam a.bai a.sam one.log; ln -s /bin/sh shell";
    let outputs = ["res/x.txt", "*.{bam,bai}", "**.txt", "{one,two}.log", "optional.vcf"];
    let log = grid.ada.ends(&as_nextflow_would(&grid, "1", script, &outputs), "COMPLETE");
    for name in ["res/x.txt", "deep/er/y.txt", "a.bam", "a.bai", "one.log", ".command.log"] {
        assert!(read(lab, &format!("out/1/{name}")).is_some(), "{name}: {log:#}");
    }
    assert_eq!([read(lab, "out/1/a.sam"), read(lab, "out/1/shell")], [None, None]);
    assert_logged(&log, "the output /work/optional.vcf was not made");

    let failed = as_nextflow_would(&grid, "2", "echo no reads >&2; exit 7", &["*.bam", "res"]);
    assert_eq!(each(&grid.ada.ends(&failed, "EXECUTOR_ERROR")["logs"], "exit_code"), json!([7]));
    let left = ["out/2/.command.log", "out/2/.exitcode"].map(|name| read(lab, name).unwrap());
    assert_eq!(left, ["no reads\n", "7"]);

    lab.write("out/kept", "good");
    let outputs = ["kept", "empty"]
        .map(|it| json!({ "path": format!("/{it}"), "url": url(lab, &format!("out/{it}")) }));
    let task = json!({ "outputs": outputs, "executors": [sh(": > /empty; exit 1")] });
    grid.ada.ends(&grid.ada.create(task), "EXECUTOR_ERROR");
    assert_eq!(["out/kept", "out/empty"].map(|name| read(lab, name).unwrap()), ["good", ""]);
}

#[test]
#[ignore = "needs root, Podman and MinIO"]
fn a_task_reaches_what_its_site_lets_guests_reach_unless_it_declines() {
    let grid = Grid::new();
    let reach = |site: &str, parameters: Value| {
        let script =
            format!("wget -qO- {}/minio/health/live 2>&1 && echo reached", Minio::endpoint());
        let mut executor = sh(&script);
        (executor["stdout"], executor["ignore_error"]) = ("/said".into(), true.into());
        let id = grid.ada.create(json!({
            "resources": { "zones": [site], "backend_parameters": parameters },
            "outputs": [{ "path": "/said", "url": url(&grid.podman.lab, "out/said") }],
            "executors": [executor],
        }));
        grid.ada.ends(&id, "COMPLETE");
        read(&grid.podman.lab, "out/said").unwrap()
    };
    assert_eq!(reach("n1", json!({})), "reached\n");
    assert!(reach("n0", json!({})).contains("Connection refused"));
    assert!(reach("n1", json!({ "network": "false" })).contains("Network is unreachable"));

    grid.second.configure("\nnetwork = true", "\nnetwork = false");
    eventually("it runs without", || reach("n1", json!({})).contains("Network is unreachable"));

    let own =
        ["run", "--image", "localhost/tiny", "--network", "--site", "n0", "--", "wget", "-qO-"];
    let address = format!("{}/minio/health/live", Minio::endpoint());
    grid.podman.node.run(&[&own[..], &[&address]].concat()).ok();
}
