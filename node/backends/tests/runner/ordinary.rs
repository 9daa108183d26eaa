//! A task finds an ordinary Linux: with namespaces all of it, and without them what can be had.

use std::fs;

use libtest_mimic::Trial;

use crate::leftovers::{only_file, with_output};
use crate::probe;
use crate::site::*;

pub(crate) fn all() -> Vec<Trial> {
    let mut all = crate::trials![
        a_server_and_a_client_meet_on_loopback,
        a_task_has_terminals_and_temporary_files_and_a_user,
        tmpdir_is_short_wherever_scratch_is,
        an_output_can_be_renamed_from_tmpdir_or_linked_by_its_full_path,
        a_timer_makes_no_connection_fail,
        a_signal_interrupts_a_connection_that_waits,
        a_script_is_no_command_line_and_runs_as_one_would,
        nested_grants_and_a_grant_of_everything_leave_the_task_its_own,
        a_writable_dev_shm_is_the_host_s,
        a_directory_is_found_by_the_name_under_which_it_was_granted,
    ];
    all.extend(with_namespaces(crate::trials![
        each_task_has_empty_temporary_directories_and_leaves_nothing,
        emptying_tmp_spares_what_is_granted_below_it,
        two_tasks_can_listen_on_one_port,
        a_task_s_processes_exchange_datagrams,
        tasks_do_not_all_start_with_one_process_id,
    ]));
    let here = Trial::test("this_machine_gives_namespaces", || {
        assert!(has_namespaces());
        Ok(())
    });
    all.push(here.with_ignored_flag(true));
    all
}

async fn a_server_and_a_client_meet_on_loopback() {
    let site = Site::new();
    assert_eq!(probe::ask(&site, &["own-server", "127.0.0.1:0"]).await, "ok");
    assert_eq!(probe::ask(&site, &["own-server", "0.0.0.0:0"]).await, "ok");
}

async fn a_task_has_terminals_and_temporary_files_and_a_user() {
    let site = Site::new();
    for action in ["terminal", "tmpfile"] {
        assert_eq!(probe::ask(&site, &[action, ""]).await, "ok", "{action}");
    }
    let mut daemon = site.attach().await;
    daemon.sh(r#"[ -n "$USER" ] && [ "$USER" = "$LOGNAME" ]"#).await;
    if has_namespaces() {
        let site = Site::with(|it| it.user = "61234".into());
        let script = r#"[ "$(id -un) ~$HOME" = "$USER ~$(getent passwd $(id -u) | cut -d: -f6)" ] && id -gn"#;
        site.attach().await.sh(script).await;
    }
}

async fn tmpdir_is_short_wherever_scratch_is() {
    let mut site = Site::new();
    site.settings.scratch = site.directory(&"deep".repeat(30)).join("scratch");
    let mut daemon = site.attach().await;
    let tmp = daemon.sh("touch $TMPDIR/a && printf %s $TMPDIR").await;
    assert!(tmp.len() <= 48, "{tmp}");
    let work = probe::work(&site, "own-socket", "$TMPDIR/socket");
    assert_eq!(probe::answer(&mut daemon, work).await, "ok");

    drop(daemon);
    let link = std::path::Path::new(&tmp).ancestors().nth(2).filter(|_| !has_namespaces());
    until(async || link.is_none_or(|it| !it.is_symlink())).await;
}

async fn an_output_can_be_renamed_from_tmpdir_or_linked_by_its_full_path() {
    let site = Site::new();
    let script =
        r#"echo made >$TMPDIR/a; perl -e 'rename "$ENV{TMPDIR}/a", "a"'; ln -s $PWD/a out"#;
    let outcome = site.attach().await.run(with_output("out", script)).await;
    assert_eq!(only_file(&site, &outcome), "made\n");
}

async fn a_timer_makes_no_connection_fail() {
    assert_eq!(probe::ask(&Site::new(), &["connect-under-timer", "3000"]).await, "ok");
}

async fn a_signal_interrupts_a_connection_that_waits() {
    assert_eq!(probe::ask(&Site::new(), &["connect-until-alarm", ""]).await, "EINTR");
}

async fn a_script_is_no_command_line_and_runs_as_one_would() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let shell = "# hush\necho \"$0 $1 ${SMARTGRID_SCRIPT-gone}\"; grep -c hush /proc/$$/cmdline; false; echo not";
    let perl = "#!/usr/bin/perl\nopen my $f, '/proc/self/cmdline'; print \"@ARGV \", <$f> =~ /hush/ + 0; exit 3";
    for (action, printed, code) in [
        (command("sh", &["-c", shell, "zero", "one"]), "zero one gone\n0\nnot\n", 0),
        (
            command("env", &["A=1", "bash", "-eo", "pipefail", "-c", shell, "0", "1"]),
            "0 1 gone\n0\n",
            1,
        ),
        (command("bash", &["-ce", shell, "0", "1"]), "0 1 gone\n0\n", 1),
        (command("bash", &["-n", "-c", "if then fi"]), "", 2),
        (command("perl", &["-e", perl, "one"]), "one 0", 3),
    ] {
        let outcome = daemon.run(action).await;
        assert_eq!((&*text(&outcome.stdout), outcome.ending.exit_code()), (printed, Some(code)));
    }
}

async fn a_directory_is_found_by_the_name_under_which_it_was_granted() {
    let mut site = Site::new();
    fs::write(site.directory("real/sets").join("file"), "data\n").unwrap();
    std::os::unix::fs::symlink("real", site.base().join("link")).unwrap();
    site.settings.readable.push(site.base().join("link/sets"));
    let script = format!("cd {:?} && cat link/sets/file real/sets/file", site.base());
    let mut daemon = site.attach().await;
    for _ in 0..2 {
        assert_eq!(daemon.sh(&script).await, "data\ndata\n");
    }
}

async fn nested_grants_and_a_grant_of_everything_leave_the_task_its_own() {
    let mut site = Site::new();
    let [outer, inner] = ["outer", "inner"].map(|name| site.directory(name));
    std::os::unix::fs::symlink(&outer, site.base().join("link")).unwrap();
    std::os::unix::fs::symlink(&inner, outer.join("link")).unwrap();
    site.settings.readable = vec!["/".into(), site.base().join("link")];
    site.settings.writable = vec![site.base().join("link/link")];
    let script = format!("cd {:?}; echo >link/link/new && ls inner", site.base());
    let mut daemon = site.attach().await;
    assert_eq!(daemon.sh(&script).await, "new\n");
    if has_namespaces() {
        // The way to the granted directories may lie in one of them.
        let listed = daemon.sh("ls -A /var/tmp; ls -A /tmp").await;
        assert!(listed.lines().all(|name| site.base().iter().any(|it| it == name)), "{listed}");
    }
}

async fn a_writable_dev_shm_is_the_host_s() {
    let site = Site::with(|it| it.writable.push("/dev/shm".into()));
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    let file = shared.path().with_extension("made");
    let mut daemon = site.attach().await;
    for _ in 0..2 {
        daemon.sh(&format!("echo >>{file:?}")).await;
    }
    let made = fs::read(&file).unwrap();
    fs::remove_file(file).unwrap();
    assert!(made.len() == 2 && shared.path().exists());
}

async fn each_task_has_empty_temporary_directories_and_leaves_nothing() {
    let site = Site::with(|it| it.writable.clear());
    let mut daemon = site.attach().await;
    let name = site.base().file_name().unwrap().to_str().unwrap();
    let script = format!(
        "for d in /tmp /var/tmp /dev/shm; do ls -A $d; cp /bin/true $d/{name}-true; $d/{name}-true; done; \
         tail -qn +2 /proc/sysvipc/*"
    );
    for leaves in ["", "", "ipcmk -M 4096", "ipcmk -S 1", "ipcmk -Q", ""] {
        assert_eq!(daemon.sh(&format!("set -e; {script}; >/dev/null {leaves}")).await, "");
    }
    for host_s in ["/tmp", "/var/tmp", "/dev/shm"] {
        assert!(!fs::exists(format!("{host_s}/{name}-true")).unwrap());
    }
}

async fn emptying_tmp_spares_what_is_granted_below_it() {
    let [direct, deep] = [(); 2].map(|()| tempfile::tempdir_in("/tmp").unwrap());
    let granted = [direct.path().into(), deep.path().join("a/b")];
    for directory in &granted {
        fs::create_dir_all(directory).unwrap();
        directory.ancestors().take_while(|it| *it != "/tmp").for_each(|it| chmod(it, 0o777));
    }
    let site = Site::with(|it| it.writable = granted.to_vec());
    let mut daemon = site.attach().await;
    let [one, other] = &granted;
    for _ in 0..3 {
        daemon
            .sh(&format!("echo >>{one:?}/kept; echo >>{other:?}/kept; ! touch {other:?}/../new"))
            .await;
    }
    assert_eq!(granted.map(|it| fs::read(it.join("kept")).unwrap().len()), [3, 3]);
}

async fn two_tasks_can_listen_on_one_port() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    for _ in 0..2 {
        let attempt = daemon.start(probe::work(&site, "listen", "127.0.0.1:8000"));
        assert_eq!(daemon.first_line(attempt).await, ["listening"]);
    }
}

async fn a_task_s_processes_exchange_datagrams() {
    assert_eq!(probe::ask(&Site::new(), &["own-datagrams", "/tmp/socket"]).await, "ok");
}

async fn tasks_do_not_all_start_with_one_process_id() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let mut ids = std::collections::BTreeSet::new();
    for job in 0..4 {
        ids.insert(text(
            &daemon.run_with(sh("echo $$"), |it| it.attempt.job.number = job).await.stdout,
        ));
    }
    assert!(ids.len() > 2, "{ids:?}");
}
