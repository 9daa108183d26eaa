//! Software that a bundle's script installs once for a site.

use std::fs;

use libtest_mimic::Trial;
use nix::sys::signal::Signal;
use smartgrid_backends::Event;
use smartgrid_proto::*;

use crate::data::said;
use crate::profiles;
use crate::site::*;

pub(crate) fn all() -> Vec<Trial> {
    crate::trials![
        tasks_wait_for_one_install_which_is_not_charged_to_them,
        the_software_s_variables_lie_between_the_defaults_and_the_job_s,
        an_installer_is_confined_like_its_job_s_tasks,
        each_home_has_its_own_install,
        a_failed_install_is_quoted_and_not_repeated,
        a_bad_file_of_variables_fails_the_install,
        an_install_ends_with_the_last_task_that_waits_for_it,
        an_install_that_is_cut_short_never_counts,
        a_rank_finds_its_software,
    ]
}

/// Leaves the program `tool`, which knows its prefix as conda's do.
const INSTALL: &str = r#"mkdir $1/bin; cp payload $1; echo "cat $1/payload" >$1/bin/tool; chmod +x $1/bin/tool
    printf '%s\0' PATH=$1/bin PREFIX=$1 LANG=C OWN=software SMARTGRID_SITE=x >$1/smartgrid.env"#;

/// Its script notes each run, and then does `before`, the install, and `after`.
pub(crate) fn bundle(site: &Site, home: HomeTag, before: &str, after: &str) -> Tree {
    let runs = site.shared("runs");
    let script = format!("#!/bin/sh\nset -e\necho $$ >>{runs}\n{before}\n{INSTALL}\n{after}\n");
    site.tree(home, &[("install", &script), ("payload", "works")])
}

/// One that waits for [`open_gate`] when it has installed all.
pub(crate) fn gated(site: &Site) -> Tree {
    bundle(site, HOME, "", &format!("until test -e {}; do sleep 0.05; done", site.shared("gate")))
}

pub(crate) fn open_gate(site: &Site) {
    fs::write(site.shared("gate"), "").unwrap();
}

/// The process id of each installer so far.
pub(crate) fn runs(site: &Site) -> Vec<String> {
    fs::read_to_string(site.shared("runs")).unwrap_or_default().lines().map(Into::into).collect()
}

pub(crate) fn using(software: Tree, script: &str) -> Action {
    Action { software: Some(software), ..sh(script) }
}

async fn next_outcome(daemon: &mut Daemon) -> Outcome {
    let Event::Ended { attempt, outcome } = daemon.event().await else { panic!("no end") };
    daemon.local.forget(attempt);
    outcome
}

async fn tasks_wait_for_one_install_which_is_not_charged_to_them() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let (action, limit) = (using(gated(&site), "tool"), Some(Span::from_secs(3)));
    let [cancelled, ..] =
        [(); 3].map(|()| daemon.start_with(action.clone(), |it| it.max_time = limit));
    until(async || !runs(&site).is_empty()).await;
    daemon.local.cancel(cancelled);
    assert_eq!(daemon.outcome(cancelled).await.ending, Ending::Cancelled);
    let clock = daemon.run_with(sh("sleep 600"), |it| it.max_time = limit).await;
    assert!(matches!(clock.ending, Ending::TimedOut(_)));

    open_gate(&site);
    for _ in 0..2 {
        assert_eq!(said(&next_outcome(&mut daemon).await), "works");
    }
    assert_eq!(said(&daemon.run_with(action, |it| it.attempt.job.number = 2).await), "works");
    assert_eq!(runs(&site).len(), 1);
}

async fn the_software_s_variables_lie_between_the_defaults_and_the_job_s() {
    let site = Site::new();
    let script = "echo ${PATH#$PREFIX} $LANG $OWN $SMARTGRID_SITE; ls -A; ! touch $PREFIX/new && ! chmod 0 $PREFIX/bin";
    let mut action = using(bundle(&site, HOME, "", ""), script);
    action.env = [("PATH".into(), "/usr/bin:/bin".into()), ("OWN".into(), "job".into())].into();
    assert_eq!(said(&site.attach().await.run(action).await), "/bin:/usr/bin:/bin C job lab\n");
}

async fn an_installer_is_confined_like_its_job_s_tasks() {
    let site = Site::new();
    let outside = site.directory("outside").join("file");
    let after = format!(
        "echo $(nice) ${{SECRET-unset}} >$1/payload; touch {outside:?} $1/../record || echo refused >>$1/payload"
    );
    let mut action = using(bundle(&site, HOME, "", &after), "tool");
    action.env.insert("SECRET".into(), "job's".into());
    let outcome = site.attach().await.run_with(action, |it| it.is_guest = true).await;
    assert_eq!(said(&outcome), "19 unset\nrefused\n");
    assert!(!outside.exists());
}

async fn each_home_has_its_own_install() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let ours = said(&daemon.run(using(bundle(&site, HOME, "", ""), "printf $PREFIX")).await);
    let other = HomeTag([8; 5]);
    let action = using(bundle(&site, other, "", ""), &format!("tool; ! cat {ours}/payload"));
    assert_eq!(said(&daemon.run_with(action, |it| it.attempt.job.home = other).await), "works");
    assert_eq!(runs(&site).len(), 2);
}

async fn a_failed_install_is_quoted_and_not_repeated() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let action = using(bundle(&site, HOME, "", "seq 2000; echo no wheel fits >&2; exit 3"), "tool");
    for wave in [3, 1] {
        (0..wave).for_each(|_| _ = daemon.start(action.clone()));
        for _ in 0..wave {
            let ending = next_outcome(&mut daemon).await.ending;
            let Ending::StartFault(cause) = ending else { panic!("{ending}") };
            assert!(cause.ends_with("2000 no wheel fits") && cause.len() < 800, "{cause}");
        }
    }
    assert_eq!((runs(&site).len(), site.laid_out().len()), (1, 0));
}

async fn a_bad_file_of_variables_fails_the_install() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    fs::write(site.shared("other"), "A=b\0").unwrap();
    let link = format!("ln -s {} $f", site.shared("other"));
    for spoil in ["", &link, "mkfifo $f", "echo word >$f", "(echo A=; seq 20000) >$f"] {
        let after = format!("f=$1/smartgrid.env; rm $f; {spoil}");
        let ending = daemon.run(using(bundle(&site, HOME, "", &after), "true")).await.ending;
        assert!(ending.to_string().contains("left no usable smartgrid.env"), "{spoil}: {ending}");
    }
}

async fn an_install_ends_with_the_last_task_that_waits_for_it() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let attempt = daemon.start(using(gated(&site), "tool"));
    until(async || !runs(&site).is_empty()).await;
    let installer = site.host_pid(&runs(&site)[0]);
    daemon.local.cancel(attempt);
    assert_eq!(daemon.outcome(attempt).await.ending, Ending::Cancelled);
    until(async || !is_alive(&installer) && site.laid_out().is_empty()).await;
    open_gate(&site);
    assert_eq!(said(&daemon.run(using(gated(&site), "tool")).await), "works");
}

async fn an_install_that_is_cut_short_never_counts() {
    for victim in ["daemon", "runner", "installer"] {
        let site = Site::new();
        let mut daemon = site.attach().await;
        let attempt = daemon.start(using(gated(&site), "tool"));
        until(async || site.laid_out().iter().any(|it| it.join("smartgrid.env").exists())).await;
        let installer = site.host_pid(&runs(&site)[0]);
        match victim {
            "daemon" => {
                drop(daemon);
                daemon = site.attach().await;
                assert_eq!(daemon.inventory.attempts, []);
            }
            "runner" => {
                signal(&parent_of(&parent_of(&installer)), Signal::SIGKILL);
                assert!(matches!(daemon.event().await, Event::Attached(_)));
            }
            _ => {
                signal(&installer, Signal::SIGKILL);
                assert!(matches!(daemon.outcome(attempt).await.ending, Ending::StartFault(_)));
            }
        }
        until(async || !is_alive(&installer)).await;
        open_gate(&site);
        assert_eq!(said(&daemon.run(using(gated(&site), "tool")).await), "works", "{victim}");
        assert_eq!(runs(&site).len(), 2, "{victim}");
    }
}

async fn a_rank_finds_its_software() {
    let site = profiles::spanning("");
    let action = profiles::parallel(using(bundle(&site, HOME, "", ""), "tool"));
    assert_eq!(said(&site.attach().await.run(action).await), "works");
}
