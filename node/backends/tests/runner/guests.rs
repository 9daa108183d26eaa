//! A guest harms nobody. Every file, socket and process that it tries to reach is the test's own.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use libtest_mimic::Trial;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use smartgrid_proto::{Ending, Launch, Limit, Size};

use crate::probe;
use crate::site::*;

pub(crate) fn all() -> Vec<Trial> {
    let mut all = crate::trials![
        a_guest_cannot_change_the_attributes_of_its_user_s_files,
        a_guest_can_change_those_of_its_own,
        a_guest_s_long_log_is_kept,
        a_guest_is_held_to_its_cores_at_the_lowest_priority,
        short_tasks_that_each_end_their_helper_yield_to_the_owner_s_programs,
        the_host_s_loopback_is_for_guests_only_as_listed,
        a_guest_has_a_loopback_of_its_own_beside_the_network,
        a_guest_makes_no_user_namespace,
        tasks_that_state_no_memory_stay_within_the_site_s_and_a_guest_goes_first,
    ];
    all.extend(with_namespaces(crate::trials![a_guest_sees_only_its_own_processes]));
    all
}

fn as_guest(launch: &mut Launch) {
    launch.is_guest = true;
}

async fn a_guest_cannot_change_the_attributes_of_its_user_s_files() {
    // The first task makes them, so that they are its user's.
    let mut site = Site::new();
    let [readable, closed] = ["readable", "closed"].map(|name| site.directory(name).join("file"));
    site.settings.writable.extend(["readable", "closed"].map(|name| site.directory(name)));
    site.attach().await.sh(&format!("touch {readable:?} {closed:?}")).await;
    site.settings.writable.truncate(1);
    site.settings.readable.push(site.directory("readable"));

    let mut daemon = site.attach().await;
    let changed = |file| fs::metadata(file).map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
    for file in [&readable, &closed] {
        let before = changed(file);
        for script in [
            format!("chmod 777 {file:?}"),
            format!("touch -c -d 2001-01-01 {file:?}"),
            format!("chgrp $(id -g) {file:?}"),
            format!("ln -s {file:?} link; chmod 777 link"),
            format!("perl -e 'open my $f, q({}); chmod 0777, $f'", file.display()),
        ] {
            daemon.run_with(sh(&script), as_guest).await;
            assert_eq!(changed(file), before, "{script}");
        }
        let work = probe::work(&site, "set-attribute", file.to_str().unwrap());
        assert_ne!(text(&daemon.run_with(work, as_guest).await.stdout), "ok");
    }
}

async fn a_guest_can_change_those_of_its_own() {
    let site = Site::with(|it| it.readable.push("/usr".into()));
    let script = format!(
        "set -e; touch /dev/null; for d in . $TMPDIR {}; do cd $d; mkdir d; echo >d/f; chmod 751 /dev/fd/3 3<d/f; ln -s /etc d/l; \
         touch -h -d @1000000000.5 d/f d/l; chgrp -h $(id -g) d/f d/l; cp -a d e; tar cf t e; rm -r e; \
         tar xpf t; stat -c '%a %Y' e/f e/l; done",
        site.shared("")
    );
    let outcome = site.attach().await.run_with(sh(&script), as_guest).await;
    assert_eq!(text(&outcome.stderr), "");
    assert_eq!(text(&outcome.stdout), "751 1000000000\n777 1000000000\n".repeat(3));
}

async fn a_guest_s_long_log_is_kept() {
    let site = Site::new();
    let outcome = site.attach().await.run_with(sh("head -c 5000 /dev/zero"), as_guest).await;
    assert_eq!(outcome.ending, Ending::Exited(0));
    assert_eq!(site.read(&outcome, outcome.stdout.blob().unwrap()), [0; 5000]);
}

async fn a_guest_is_held_to_its_cores_at_the_lowest_priority() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let cpus = "grep Cpus_allowed_list /proc/self/status | cut -f2";
    let script = format!(
        "echo $$ $(taskset -c 0-63 {cpus}) $(nice -n -19 nice 2>/dev/null); exec sleep 600"
    );
    let mut taken = Vec::new();
    for _ in 0..2 {
        let attempt = daemon.start_with(sh(&script), as_guest);
        let [_, cpu, priority] = daemon.first_line(attempt).await.try_into().unwrap();
        assert_eq!(priority, "19");
        taken.push(cpu.parse::<u32>().expect("it has one CPU"));
    }
    let several = std::thread::available_parallelism().unwrap().get() > 1;
    assert_eq!(taken[0] != taken[1], several);

    let attempt = daemon.start_with(sh("setsid sh -c 'echo $$; exec sleep 600' & wait"), as_guest);
    let pid = site.host_pid(&daemon.first_line(attempt).await[0]);
    let helper = parent_of(&parent_of(&pid)).parse().unwrap();
    let of_helper = rustix::process::getpriority_process(rustix::process::Pid::from_raw(helper));
    assert_eq!(of_helper, rustix::process::nice(0));
    let session = || fs::read_to_string(format!("/proc/{pid}/autogroup"));
    until(async || session().map_or(true, |it| it.ends_with("nice 19\n"))).await;

    let own = daemon.sh(&format!("echo $({cpus}) $(nice)")).await;
    assert_eq!(own.contains(['-', ',']), several);
    assert_eq!(
        own.split_whitespace().last(),
        Some(&*rustix::process::nice(0).unwrap().to_string())
    );
}

async fn short_tasks_that_each_end_their_helper_yield_to_the_owner_s_programs() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let wanted = Arc::new(());
    let spin = |cpu| {
        let wanted = Arc::downgrade(&wanted);
        thread::spawn(move || {
            let mut only = CpuSet::new();
            only.set(cpu);
            sched_setaffinity(None, &only).unwrap();
            while wanted.strong_count() > 0 {}
            Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap()
        })
    };
    let cpus = sched_getaffinity(None).unwrap();
    let owner_s = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|it| cpus.is_set(*it)).map(spin));
    let mut guest = Duration::ZERO;
    for _ in 0..4 {
        let script = "timeout 0.2 sh -c 'while :; do :; done'; chmod 0 ~";
        guest += daemon.run_with(sh(script), as_guest).await.usage.cpu.duration();
    }
    drop(wanted);
    let owner: Duration = owner_s.into_iter().map(|it| it.join().unwrap()).sum();
    // The kernel's weights are 15 and 1,024, and the owner's is spread over all CPUs.
    let ratio = guest.div_duration_f64(owner);
    println!("the guest had {ratio:.3} times the CPU time of the owner's programs");
    assert!(ratio < 0.15, "{guest:?} against {owner:?}");
}

async fn the_host_s_loopback_is_for_guests_only_as_listed() {
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    udp.set_nonblocking(true).unwrap();
    let port = tcp.local_addr().unwrap().port();
    for (listed, expected) in
        [(None, "ECONNREFUSED"), (Some("127.0.0.1"), "ok"), (Some("0.0.0.0/0"), "ok")]
    {
        let ranges = Vec::from_iter(listed.map(String::from));
        let site = Site::with(|it| it.guest_networks = ranges.try_into().unwrap());
        let mut daemon = site.attach().await;
        let mut ask = async |action, address: String| {
            let mut work = probe::work(&site, action, &address);
            work.action.needs.network = true;
            text(&daemon.run_with(work, as_guest).await.stdout)
        };
        assert_eq!(ask("tcp", format!("127.0.0.1:{port}")).await, expected, "{listed:?}");
        if listed.is_none() {
            for address in ["0.0.0.0", "[::ffff:127.0.0.1]"] {
                assert_ne!(ask("tcp", format!("{address}:{port}")).await, "ok", "{address}");
            }
            assert_ne!(ask("fast-open", port.to_string()).await, "ok");
            ask("udp", udp.local_addr().unwrap().to_string()).await;
            assert!(udp.recv(&mut [0]).is_err());
        }
    }
}

async fn a_guest_has_a_loopback_of_its_own_beside_the_network() {
    let site = Site::new();
    let mut work = probe::work(&site, "own-server", "127.0.0.1:0");
    work.action.needs.network = true;
    assert_eq!(text(&site.attach().await.run_with(work, as_guest).await.stdout), "ok");
}

async fn a_guest_makes_no_user_namespace() {
    let site = Site::new();
    let outcome =
        site.attach().await.run_with(command("unshare", &["--user", "true"]), as_guest).await;
    assert!(text(&outcome.stderr).contains("not permitted"), "{outcome:?}");
}

async fn a_guest_sees_only_its_own_processes() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let other = daemon.start(sh("echo; exec sleep 600"));
    daemon.first_line(other).await;
    let script = "for p in /proc/[0-9]*; do read name <$p/comm; echo $name; done";
    assert_eq!(text(&daemon.run_with(sh(script), as_guest).await.stdout), "sg-helper\nsh\n");
}

async fn tasks_that_state_no_memory_stay_within_the_site_s_and_a_guest_goes_first() {
    const SITE: Size = Size(64 << 20);
    let site = Site::with(|it| it.memory = SITE);
    let mut daemon = site.attach().await;
    let hold = |mebibytes| {
        sh(&format!("dd if=/dev/zero bs={mebibytes}M count=1 | (head -c1; echo; sleep 600)"))
    };
    let guest = daemon.start_with(hold(26), as_guest);
    daemon.first_line(guest).await;
    let own = daemon.start(hold(44));
    assert_eq!(daemon.outcome(guest).await.ending, Ending::OverLimit(Limit::SharedMemory(SITE)));
    daemon.local.cancel(own);
    assert_eq!(daemon.outcome(own).await.ending, Ending::Cancelled);
}
