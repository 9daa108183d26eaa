//! Tests that change the host's mounts. Each runs again in a user and a mount namespace of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use libtest_mimic::Trial;
use smartgrid_proto::{Action, Ending, Limit, Size, Work};

use crate::data::said;
use crate::site::*;
use crate::software::{bundle, using};

/// Names the test's directory, once the test is in its namespaces.
const PLACE: &str = "SMARTGRID_TEST_PLACE";

pub(crate) fn all() -> Vec<Trial> {
    let trials = crate::trials![
        a_task_is_stopped_before_the_disk_is_full_wherever_it_hides_its_files,
        an_installer_is_stopped_before_the_disk_is_full,
        data_that_no_task_uses_makes_room_for_other_data,
        a_guest_keeps_its_name_server_when_the_host_replaces_its_own,
    ];
    with_namespaces(trials).collect()
}

/// Runs `setup` in an empty directory, and then the named test again. Only that run gets the
/// directory.
fn isolated(test: &str, setup: &str) -> Option<PathBuf> {
    if let Some(place) = env::var_os(PLACE) {
        return Some(place.into());
    }
    let place = tempfile::tempdir().unwrap();
    let script = format!(r#"{setup}; exec setpriv --inh-caps=-all --ambient-caps=-all -- "$@""#);
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-user=1000", "--map-group=1000", "--keep-caps", "--mount"]);
    command.args(["sh", "-ec", &script, "sh"]).env(PLACE, place.path()).current_dir(&place);
    run_again(&mut command, test);
    None
}

fn on_a_small_disk(test: &str) -> Option<Site> {
    let place = isolated(test, "mkdir disk; mount -t tmpfs -o size=64M tmpfs disk")?;
    Some(Site::with(|it| it.scratch = place.join("disk/scratch")))
}

async fn a_task_is_stopped_before_the_disk_is_full_wherever_it_hides_its_files() {
    let test = "a_task_is_stopped_before_the_disk_is_full_wherever_it_hides_its_files";
    let Some(site) = on_a_small_disk(test) else { return };
    let mut daemon = site.attach().await;
    // Each leaves some room, and less than the task may.
    for (stated, size) in [(0, "40M"), (1 << 30, "60M")] {
        let script =
            format!("mkdir d; exec 3>d/f; chmod 0 d; head -c {size} /dev/zero >&3; sleep 20");
        let mut action = sh(&script);
        action.needs.disk = Size(stated);
        let ending = daemon.run(action).await.ending;
        let Ending::OverLimit(Limit::FreeSpace(written)) = ending else { panic!("{ending}") };
        assert!(written > Size(20 << 20), "{ending}");
    }
}

async fn an_installer_is_stopped_before_the_disk_is_full() {
    let Some(site) = on_a_small_disk("an_installer_is_stopped_before_the_disk_is_full") else {
        return;
    };
    let software = bundle(&site, HOME, "head -c 60M /dev/zero >$1/big; sleep 20", "");
    let ending = site.attach().await.run(using(software, "true")).await.ending;
    assert!(ending.to_string().contains("scratch space that its site can spare"), "{ending}");
}

async fn data_that_no_task_uses_makes_room_for_other_data() {
    let Some(site) = on_a_small_disk("data_that_no_task_uses_makes_room_for_other_data") else {
        return;
    };
    let mut daemon = site.attach().await;
    let helpers = || {
        fs::read_dir(&site.settings.scratch)
            .unwrap()
            .flatten()
            .filter(|it| it.path().join("work").exists())
            .count()
    };
    for byte in [1, 2] {
        let action = Action { data: vec!["big".parse().unwrap()], ..sh("wc -c <big") };
        let work = Work { action, inputs: vec![site.input("big", vec![byte; 40 << 20], false)] };
        assert_eq!(said(&daemon.run(work).await), "41943040\n");
        until(async || helpers() == 0).await;
    }
}

async fn a_guest_keeps_its_name_server_when_the_host_replaces_its_own() {
    let test = "a_guest_keeps_its_name_server_when_the_host_replaces_its_own";
    let setup = "mkdir etc; cp /etc/passwd /etc/group etc; ln -s passwd etc/link; \
                 echo nameserver 127.0.0.53 >etc/resolv.conf; mount --bind etc /etc";
    let Some(place) = isolated(test, setup) else { return };
    let site = Site::new();
    let mut daemon = site.attach().await;
    let gate = site.shared("gate");
    let mut action = sh(&format!(
        "cat /etc/resolv.conf; until test -e {gate}; do sleep 0.05; done; cat /etc/resolv.conf; \
         cmp /etc/link /etc/passwd && ! touch /etc/resolv.conf /etc/new"
    ));
    action.needs.network = true;
    let attempt = daemon.start_with(action, |launch| launch.is_guest = true);
    let before = daemon.first_line(attempt).await.join(" ") + "\n";

    let etc = |name| Path::new(&place).join("etc").join(name);
    fs::write(etc("next"), "nameserver 127.0.0.53\n").unwrap();
    fs::rename(etc("next"), etc("resolv.conf")).unwrap();
    fs::write(gate, "").unwrap();
    let outcome = daemon.outcome(attempt).await;
    assert_eq!((text(&outcome.stdout), outcome.ending), (before.repeat(2), Ending::Exited(0)));
}
