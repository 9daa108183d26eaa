//! Data and software on real Slurm, and data in real Podman. Both need root, and run in network
//! namespaces of their own.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use libtest_mimic::Trial;
use smartgrid_backends::{Backend, Batch, BatchSettings, Containers, Event, Runtime};
use smartgrid_proto::*;

use crate::data::{reading, said};
use crate::site::*;
use crate::software::{gated, open_gate, runs};

const ON_ISLAND: &str = "SMARTGRID_TEST_ISLAND";

pub(crate) fn all() -> Vec<Trial> {
    let all = crate::trials![
        allocations_share_one_copy_of_data_and_one_install_on_slurm,
        data_is_a_read_only_directory_in_podman,
    ];
    all.into_iter().map(|trial| trial.with_ignored_flag(true)).collect()
}

async fn allocations_share_one_copy_of_data_and_one_install_on_slurm() {
    if env::var_os("CLUSTER").is_none() {
        let mut with =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clusters/with"));
        with.args(["slurm", "--", "sh", "-c", r#"exec env $(cat "$CLUSTER/env") "$@""#, "sh"]);
        return run_again(&mut with, "allocations_share_one_copy_of_data_and_one_install_on_slurm");
    }
    let site = Site::new();
    let settings = BatchSettings {
        system: "slurm".parse().unwrap(),
        queues: vec![smartgrid_backends::Queue::default()],
        site: HOME,
        shared: site.directory("cluster"),
        scratch: Some(site.directory("machine")),
        poll: Duration::from_secs(1),
        timeout: Duration::from_secs(60),
        bundle: Duration::from_secs(600),
        allow_unconfined: false,
        cores: None,
        memory: None,
        gpus: None,
    };
    let spool = settings.shared.join(settings.spool_name());
    let (batch, mut events) =
        Batch::attach(site.settings.clone(), settings, site.files.clone()).await.unwrap();
    let mut work =
        reading(&site, "tool; cat index; stat -Lc %i ref/genome/a; ! touch index $PREFIX");
    work.action.software = Some(gated(&site));

    let (backend, mut said_by_all) = (Backend::Batch(batch.clone()), Vec::new());
    for numbers in [&[1, 2][..], &[3]] {
        for &number in numbers {
            let shape = Shape { machines: 1, processes: 1, cores: 1, ..Shape::default() };
            batch.acquire(AllocationId(number), shape);
        }
        let mut running = 0;
        while said_by_all.len() < numbers[numbers.len() - 1] as usize {
            match tokio::time::timeout(Duration::from_secs(300), events.recv())
                .await
                .unwrap()
                .unwrap()
            {
                Event::Allocation(id, AllocationNews::Up) => {
                    let attempt = Attempt { task: TaskIndex(0), number: 1 };
                    let attempt = AttemptId { job: JobId { home: HOME, number: id.0 }, attempt };
                    backend.launch(Launch {
                        attempt,
                        lane: attempt,
                        number: 0,
                        work: work.clone().into(),
                        slot: Slot { cores: 1, allocation: Some(id), ..Slot::default() },
                        max_time: None,
                        resume: None,
                        is_guest: true,
                    });
                    running += 1;
                    if running == 2 {
                        until(async || !runs(&site).is_empty()).await;
                        open_gate(&site);
                    }
                }
                Event::Allocation(_, AllocationNews::Refused(why)) => panic!("{why}"),
                Event::Ended { attempt, outcome } => {
                    said_by_all.push(said(&outcome));
                    backend.forget(attempt);
                    batch.release(AllocationId(attempt.job.number));
                }
                _ => {}
            }
        }
    }
    said_by_all.dedup();
    assert!(said_by_all.len() == 1 && said_by_all[0].starts_with("worksI"), "{said_by_all:?}");
    assert_eq!(runs(&site).len(), 1);
    let entries = fs::read_dir(spool.join("shared")).unwrap().flatten();
    assert_eq!(entries.filter(|it| it.file_type().unwrap().is_dir()).count(), 3);
}

async fn data_is_a_read_only_directory_in_podman() {
    if env::var_os(ON_ISLAND).is_none() {
        let mut island = Command::new("unshare");
        return run_again(
            island.arg("--net").env(ON_ISLAND, ""),
            "data_is_a_read_only_directory_in_podman",
        );
    }
    let mut site = Site::new();
    let script = r#"install -d -m700 -onobody -g65534 scratch-containers run; mkdir -p root/bin
        cp /bin/busybox root/bin; for it in sh cat find stat touch; do ln -s busybox root/bin/$it; done
        tar -cf tiny.tar -C root ."#;
    let mut shell = Command::new("sh");
    assert!(shell.args(["-ec", script]).current_dir(site.base()).status().unwrap().success());
    let state = format!("XDG_RUNTIME_DIR={}/run", site.base().display());
    let home = format!("HOME={}/scratch-containers", site.base().display());
    let base = site.base().to_owned();
    let podman = |words: &[&str]| {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=nobody", "--regid=65534", "--clear-groups", "env", "-i"]);
        command.args(["PATH=/usr/bin:/bin", &home, &state, "podman"]).args(words);
        assert!(command.current_dir(&base).output().unwrap().status.success());
    };
    podman(&["import", "tiny.tar", "localhost/tiny"]);
    podman(&["system", "migrate"]);
    site.settings.profiles.containers = Some(Containers {
        runtime: Runtime::Podman,
        images: vec!["localhost/*".into()],
        command: vec!["env".into(), state.clone(), "podman".into()],
        options: vec!["--pull=never".into()],
        sif_directory: None,
    });
    let script = "find ref -name a; stat -c %F ref/genome; cat index -; touch ref/own && ! touch ref/genome/new && ! touch index";
    let mut work = reading(&site, script);
    work.action.needs.image = "localhost/tiny".parse().ok();
    work.inputs.push(site.input("in", "!", false));
    work.action.data.push("in".parse().unwrap());
    work.action.stdin = "in".parse().ok();
    let mut daemon = site.attach().await;
    let outcomes = [daemon.run(work.clone()).await, daemon.run(work).await];
    // This ends the process that keeps its namespaces.
    podman(&["system", "migrate"]);
    outcomes.iter().for_each(|it| assert_eq!(said(it), "ref/genome/a\ndirectory\nI!"));
}
