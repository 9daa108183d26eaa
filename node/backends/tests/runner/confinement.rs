//! What a task is kept from, under each Landlock that the kernel can stand in for.
//!
//! Every file, socket and process that a task tries to reach here is the test's own.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use libtest_mimic::Trial;
use smartgrid_backends::Confinement;
use smartgrid_proto::codec;

use crate::probe;
use crate::site::*;

/// Runs each test with Landlock capped at each of its ABIs, and ignores it where this kernel
/// cannot do what it needs: a gap with these words says so.
macro_rules! capped {
    ($($test:ident: $abis:expr, $gap:expr;)*) => {
        [$(Vec::from($abis.map(|abi: u8| {
            let site = move || Site::with(|it| it.max_landlock_abi = Some(abi));
            let gaps = Confinement::probe(&site().settings).gaps();
            Trial::test(format!("{}::landlock_{abi}", stringify!($test)), move || {
                crate::block_on($test(site()));
                Ok(())
            })
            .with_ignored_flag(gaps.iter().any(|gap| gap.advice.contains($gap) || gap.open.contains($gap)))
        }))),*]
    };
}

const FILE_RULES: &str = "Landlock (Linux 5.13)";
const FILTER: &str = "seccomp filters";

pub(crate) fn all() -> Vec<Trial> {
    let capped = capped! {
        ordinary_programs_work: [0, 1, 3, 6, 9], FILTER;
        only_granted_files_can_be_reached: [1, 3, 6], FILE_RULES;
        a_readable_file_cannot_be_truncated: [1, 2, 3], FILE_RULES;
        the_node_and_other_jobs_stay_hidden_under_a_granted_directory: [1, 6], FILE_RULES;
        the_network_is_for_tasks_that_ask: [0, 6], FILTER;
        the_host_s_unix_sockets_are_out_of_reach: [0, 3, 6, 9], FILTER;
        a_task_can_have_unix_sockets_of_its_own: [0, 6, 9], "named ones";
        the_runner_and_the_daemon_cannot_be_signalled: [0, 3, 6], FILTER;
        another_job_cannot_be_signalled: [6], "signal other jobs";
        another_job_s_memory_cannot_be_read: [0, 1], FILTER;
    };
    let mut all = crate::trials![the_runner_answers_neither_a_task_nor_a_caller_without_the_key];
    all.extend(capped.into_iter().flatten());
    all
}

async fn is_refused(daemon: &mut Daemon, script: &str) -> bool {
    let outcome = daemon.run(sh(script)).await;
    !outcome.ending.is_success() && is_refusal(&text(&outcome.stderr))
}

/// The id and the directory of a running task of job 2.
async fn another_job(site: &Site, daemon: &mut Daemon) -> [String; 2] {
    let script = "echo private >file; echo $$; exec sleep 600";
    let attempt = daemon.start_with(sh(script), |launch| launch.attempt.job.number = 2);
    [daemon.pids(site, attempt).await.remove(0), site.work_with("file").display().to_string()]
}

async fn ordinary_programs_work(site: Site) {
    let script = "set -e; sleep 600 & kill $!; wait $! || echo $?; \
                  timeout 0.01 sleep 600 || echo $?; \
                  file=$(mktemp); echo long >$file; echo 6 7 >$file; mv $file here; \
                  awk '{ print $1 * $2 }' here; ulimit -n 64; id -un >/dev/null 2>&1 || true; \
                  file=$(mktemp /dev/shm/smartgrid-XXXXXXXX); rm $file";
    assert_eq!(site.attach().await.sh(script).await, "143\n124\n42\n");
}

async fn only_granted_files_can_be_reached(mut site: Site) {
    let [readable, closed] = ["readable", "closed"].map(|name| {
        let tool = site.directory(name).join("tool");
        fs::write(&tool, "#!/bin/sh\necho works").unwrap();
        chmod(&tool, 0o777);
        tool.display().to_string()
    });
    site.settings.readable.push(site.directory("readable"));
    let mut daemon = site.attach().await;

    assert_eq!(daemon.sh(&format!("{readable}; touch {}", site.shared("new"))).await, "works\n");
    for script in [format!("cat {closed}"), format!("rm {readable}"), format!("echo >>{readable}")]
    {
        assert!(is_refused(&mut daemon, &script).await, "{script}");
    }
    let ending = daemon.run(command(&closed, &[])).await.ending;
    assert!(ending.to_string().contains("`readable`"), "{ending}");
}

async fn a_readable_file_cannot_be_truncated(mut site: Site) {
    let file = site.directory("readable").join("file");
    fs::write(&file, "whole").unwrap();
    chmod(&file, 0o666);
    site.settings.readable.push(file.clone());
    let mut daemon = site.attach().await;
    for action in ["truncate", "open-truncating"] {
        let work = probe::work(&site, action, file.to_str().unwrap());
        assert_ne!(probe::answer(&mut daemon, work).await, "ok");
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "whole");
}

async fn the_node_and_other_jobs_stay_hidden_under_a_granted_directory(mut site: Site) {
    site.settings.writable = vec![site.base().into()];
    let (node, key) = (site.settings.dir.path(), site.settings.dir.node_key());
    fs::write(&key, "secret").unwrap();
    chmod(node, 0o777);
    let mut daemon = site.attach().await;
    let [_, theirs] = another_job(&site, &mut daemon).await;

    daemon.sh(&format!("touch {}", site.shared("new"))).await;
    for script in [
        format!("cat {key:?}"),
        format!("ls {node:?}"),
        format!("touch {node:?}/new"),
        format!("cat {theirs}/file"),
        format!("touch {theirs}/new"),
    ] {
        assert!(is_refused(&mut daemon, &script).await, "{script}");
    }
}

async fn the_network_is_for_tasks_that_ask(site: Site) {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
    let mut daemon = site.attach().await;
    for (action, address) in [("tcp", tcp.local_addr()), ("udp", udp.local_addr())] {
        let mut work = probe::work(&site, action, &address.unwrap().to_string());
        for network in [false, true] {
            work.action.needs.network = network;
            probe::answer(&mut daemon, work.clone()).await;
            let has_come =
                if action == "tcp" { tcp.accept().is_ok() } else { udp.recv(&mut [0]).is_ok() };
            assert_eq!(has_come, network, "{action}");
        }
    }
}

async fn the_host_s_unix_sockets_are_out_of_reach(mut site: Site) {
    let [stream, datagram] = ["stream", "datagram"].map(|name| site.directory("host").join(name));
    let _servers = (
        UnixListener::bind(&stream).unwrap(),
        UnixDatagram::bind(&datagram).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(stream.to_str().unwrap()).unwrap())
            .unwrap(),
    );
    chmod(&stream, 0o777);
    chmod(&datagram, 0o777);
    let seen = site.directory("readable").join("stream");
    fs::hard_link(&stream, &seen).unwrap();
    site.settings.readable.push(site.directory("readable"));
    let link = site.shared("link").into();
    std::os::unix::fs::symlink(&stream, &link).unwrap();

    let mut daemon = site.attach().await;
    for (action, path) in [
        ("unix", &stream),
        ("unix", &link),
        ("unix", &seen),
        ("abstract", &stream),
        ("datagram", &datagram),
    ] {
        let mut work = probe::work(&site, action, path.to_str().unwrap());
        work.action.needs.network = true;
        let answer = probe::answer(&mut daemon, work).await;
        assert!(["EACCES", "EPERM", "ENOENT"].contains(&&*answer), "{action}: {answer}");
    }
}

async fn a_task_can_have_unix_sockets_of_its_own(site: Site) {
    let mut daemon = site.attach().await;
    for path in ["relative", &site.shared("granted")] {
        assert_eq!(probe::answer(&mut daemon, probe::work(&site, "own-socket", path)).await, "ok");
    }
}

async fn the_runner_and_the_daemon_cannot_be_signalled(site: Site) {
    let mut daemon = site.attach().await;
    let [task, _] = another_job(&site, &mut daemon).await;
    for pid in [parent_of(&parent_of(&task)), std::process::id().to_string()] {
        assert!(is_refused(&mut daemon, &format!("kill -0 {pid}")).await);
    }
}

async fn another_job_cannot_be_signalled(site: Site) {
    let mut daemon = site.attach().await;
    let [task, _] = another_job(&site, &mut daemon).await;
    assert!(is_refused(&mut daemon, &format!("kill -0 {task}")).await);
}

async fn another_job_s_memory_cannot_be_read(site: Site) {
    let mut daemon = site.attach().await;
    let [task, _] = another_job(&site, &mut daemon).await;
    let answer = probe::answer(&mut daemon, probe::work(&site, "read-memory", &task)).await;
    assert_eq!(answer, if has_namespaces() { "ESRCH" } else { "EPERM" });
}

async fn the_runner_answers_neither_a_task_nor_a_caller_without_the_key() {
    // A link in a granted directory takes away every defence but the runner's own.
    let site = Site::with(|it| it.max_landlock_abi = Some(0));
    let mut daemon = site.attach().await;
    let socket = site.shared("socket");
    fs::hard_link(site.settings.dir.path().join("runner.sock"), &socket).unwrap();
    chmod(socket.as_ref(), 0o777);
    let record = fs::read(site.settings.dir.path().join("runner.lock")).unwrap();
    let (key, _): (u128, std::ffi::OsString) = codec::decode(&record).unwrap();

    let mut work = probe::work(&site, "greet-runner", &format!("{socket} {key}"));
    let answer = site.shared("answer");
    work.action
        .arguments
        .splice(..0, ["-c".into(), format!("echo; ./probe \"$@\" >{answer}"), "".into()]);
    work.action.executable = "sh".into();
    let attempt = daemon.start(work);
    daemon.first_line(attempt).await;
    drop(daemon);
    until(async || fs::metadata(&answer).is_ok_and(|it| it.len() > 0)).await;
    assert_ne!(fs::read_to_string(&answer).unwrap(), "ok");

    assert!(probe::greet(socket.as_ref(), key ^ 1).is_err());
    assert!(probe::greet(socket.as_ref(), key).is_ok());
}
