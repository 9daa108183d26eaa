//! Inputs that are laid out once, and shared read-only.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use libtest_mimic::Trial;
use smartgrid_backends::Retention;
use smartgrid_proto::*;

use crate::site::*;
use crate::{probe, profiles};

const NOTHING: Retention = Retention { cap: Size(0), keep: Duration::ZERO };

pub(crate) fn all() -> Vec<Trial> {
    let mut all = crate::trials![
        tasks_of_one_home_share_one_copy_of_their_data,
        data_lies_among_a_task_s_own_files_and_is_no_output,
        no_task_changes_data_for_others,
        a_task_that_moves_its_data_away_does_not_take_it_from_the_next,
        a_task_sees_no_data_but_its_own,
        data_does_not_count_against_the_disk_limit,
        data_with_texts_to_replace_is_a_copy,
        many_paths_of_data_arrive,
        data_that_is_not_in_the_store_is_the_site_s_fault,
        data_is_pruned_only_when_no_task_uses_it_even_after_a_restart,
        a_rank_finds_its_data,
    ];
    all.extend(with_namespaces(crate::trials![data_looks_like_a_directory_of_the_task_s_own]));
    all
}

fn paths(paths: &[&str]) -> Vec<RelPath> {
    paths.iter().map(|path| path.parse().unwrap()).collect()
}

/// With the directory `ref/genome` and the file `index` as data.
pub(crate) fn reading(site: &Site, script: &str) -> Work {
    let tree = FileKind::Tree(site.tree(HOME, &[("a", "A"), ("b", "B")]));
    let inputs =
        vec![FileEntry::new("ref/genome".parse().unwrap(), tree), site.input("index", "I", false)];
    Work { action: Action { data: paths(&["ref/genome", "index"]), ..sh(script) }, inputs }
}

pub(crate) fn said(outcome: &Outcome) -> String {
    assert!(outcome.ending.is_success(), "{}: {}", outcome.ending, text(&outcome.stderr));
    text(&outcome.stdout)
}

async fn tasks_of_one_home_share_one_copy_of_their_data() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let work = reading(&site, "cat ref/genome/a index; stat -Lc ' %i' ref/genome/a index");
    let first = said(&daemon.run(work.clone()).await);
    assert!(first.starts_with("AI "), "{first}");
    assert_eq!(said(&daemon.run_with(work.clone(), |it| it.attempt.job.number = 2).await), first);

    let other = HomeTag([8; 5]);
    let borrowed = daemon.run_with(work, |it| it.attempt.job.home = other).await.ending;
    assert!(matches!(borrowed, Ending::StartFault(_)), "{borrowed}");
}

async fn data_lies_among_a_task_s_own_files_and_is_no_output() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let script =
        "stat -c '%i %w' . >&2; echo * ref/*; cat index - ref/genome/b; touch ref/new.x new.x";
    let mut work = reading(&site, script);
    work.inputs.push(site.input("ref/notes", "", false));
    work.action.project = Some(site.tree(HOME, &[("index", "the project's"), ("main", "")]));
    work.action.stdin = "index".parse().ok();
    let mut slots = Vec::new();
    for round in 0..8 {
        work.action.outputs = paths(if round % 2 == 0 { &["ref", "*"] } else { &[] });
        let outcome = daemon.run(work.clone()).await;
        assert_eq!(said(&outcome), "index main ref ref/genome ref/notes\nIIB");
        let outputs = Vec::from_iter(outcome.outputs.iter().map(|it| it.path.as_str()));
        assert_eq!(outputs.contains(&"new.x"), round % 2 == 0);
        assert!(!outputs.iter().any(|it| it.contains("genome") || *it == "index"), "{outputs:?}");
        slots.push(text(&outcome.stderr));
    }
    slots.dedup();
    assert!(slots.len() < 4, "its helper is not kept: {slots:?}");
}

async fn data_looks_like_a_directory_of_the_task_s_own() {
    let site = Site::new();
    let script = "set -e; find ref -type f | sort; stat -c %F ref/genome index; cp -r ref copy; \
                  echo >copy/genome/a; tar c ref | tar t | wc -l; stat -c %Y ref/genome/a";
    assert_eq!(
        said(&site.attach().await.run(reading(&site, script)).await),
        "ref/genome/a\nref/genome/b\ndirectory\nregular file\n4\n1152921504\n"
    );
}

async fn no_task_changes_data_for_others() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    said(&daemon.run(reading(&site, "true")).await);
    let genome = site.laid_out().into_iter().map(|it| it.join("ref/genome")).find(|it| it.exists());
    let genome = genome.unwrap();
    let changed = || {
        let all = [genome.join("a"), genome.clone(), genome.join("..")];
        all.map(|path| fs::metadata(path).map(|it| (it.ctime(), it.ctime_nsec())).unwrap())
    };
    let before = changed();
    let attacks = "for d in ref/genome $0; do echo >>$d/a; echo >$d/a.fai; chmod 0 $d/a $d/. $d/..; \
                   touch -c $d/a; ln $d/a link; echo >>link; mv $d/a $d/c; mv $d/a .; rm $d/a; done";
    for is_guest in [false, true] {
        let with_data = reading(&site, attacks);
        for mut work in [with_data, sh(attacks).into()] {
            work.action.arguments[1].insert_str(0, "exec 2>/dev/null; ");
            work.action.arguments.push(genome.display().to_string());
            daemon.run_with(work, |it| it.is_guest = is_guest).await;
        }
        for action in ["truncate", "open-truncating", "set-attribute"] {
            let (mut work, data) = (probe::work(&site, action, "ref/genome/a"), reading(&site, ""));
            work.inputs.extend(data.inputs);
            work.action.data = data.action.data;
            assert_ne!(said(&daemon.run_with(work, |it| it.is_guest = is_guest).await), "ok");
        }
        assert_eq!(changed(), before, "{is_guest}");
    }
    let refusal = text(&daemon.run(reading(&site, "touch ref/genome/a.fai")).await.stderr);
    assert!(refusal.contains("Read-only") || refusal.contains("denied"), "{refusal}");
}

async fn a_task_that_moves_its_data_away_does_not_take_it_from_the_next() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    for wreck in [
        "mv ref old",
        "mv ref old; mkdir -p ref/genome",
        "rm -f index; echo x >index",
        "rm -rf ./*",
    ] {
        daemon.run(reading(&site, wreck)).await;
        assert_eq!(
            said(&daemon.run(reading(&site, "cat ref/genome/a index; ls")).await),
            "AIindex\nref\n"
        );
    }
}

async fn a_task_sees_no_data_but_its_own() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    said(&daemon.run(reading(&site, "true")).await);
    let index = site.laid_out().into_iter().map(|it| it.join("index")).find(|it| it.exists());
    let mut work = reading(&site, &format!("cat index {:?}", index.unwrap()));
    work.inputs.pop();
    let outcome = daemon.run(work).await;
    assert!(text(&outcome.stdout).is_empty() && is_refusal(&text(&outcome.stderr)), "{outcome:?}");
}

async fn data_does_not_count_against_the_disk_limit() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let inputs = ["d/big", "big"].map(|path| site.input(path, vec![1; 4 << 20], false));
    let over = Ending::OverLimit(Limit::Disk(Size(1 << 20)));
    for (script, ending) in [("cmp big d/big", Ending::Exited(0)), ("cat big >copy", over)] {
        let mut action = Action { data: paths(&["d", "big"]), ..sh(script) };
        action.needs.disk = Size(1 << 20);
        assert_eq!(daemon.run(Work { action, inputs: inputs.to_vec() }).await.ending, ending);
    }
}

async fn data_with_texts_to_replace_is_a_copy() {
    let site = Site::new();
    let mut work = reading(&site, "cat index");
    let file = "index".parse().unwrap();
    work.action.replacements.push(Replacement { file, token: "I".into(), value: "own".into() });
    assert_eq!(said(&site.attach().await.run(work).await), "own");
}

async fn many_paths_of_data_arrive() {
    let site = Site::new();
    let inputs = Vec::from_iter((10..40).map(|it| site.input(&format!("d/{it}"), "x", false)));
    let data = inputs.iter().map(|it| it.path.clone()).collect();
    let work = Work { action: Action { data, ..sh("cat d/*") }, inputs };
    assert_eq!(said(&site.attach().await.run(work).await), "x".repeat(30));
}

async fn data_that_is_not_in_the_store_is_the_site_s_fault() {
    let (site, elsewhere) = (Site::new(), Site::new());
    let mut daemon = site.attach().await;
    let ending = daemon.run(reading(&elsewhere, "true")).await.ending;
    assert!(
        matches!(&ending, Ending::StartFault(it) if it.contains("lay out its data")),
        "{ending}"
    );
    until(async || site.laid_out().is_empty()).await;
    said(&daemon.run(reading(&site, "true")).await);
}

async fn data_is_pruned_only_when_no_task_uses_it_even_after_a_restart() {
    let site = Site::new();
    let (mut daemon, gate) = (site.attach().await, site.shared("gate"));
    let script = format!("echo; until test -e {gate}; do sleep 0.05; done; cat ref/genome/a index");
    let attempt = daemon.start(reading(&site, &script));
    daemon.first_line(attempt).await;
    let action = Action { data: paths(&["idle"]), ..sh("true") };
    said(&daemon.run(Work { action, inputs: vec![site.input("idle", "", false)] }).await);
    assert_eq!(site.laid_out().len(), 3);

    drop(daemon);
    let mut daemon = site.attach().await;
    let prune_to = async |daemon: &Daemon, count| {
        until(async || {
            daemon.local.prune(NOTHING);
            site.laid_out().len() <= count
        })
        .await;
    };
    prune_to(&daemon, 2).await;
    fs::write(gate, "").unwrap();
    assert_eq!(said(&daemon.outcome(attempt).await), "\nAI");
    daemon.local.forget(attempt);
    prune_to(&daemon, 0).await;
    assert_eq!(said(&daemon.run(reading(&site, "cat index")).await), "I");
}

async fn a_rank_finds_its_data() {
    let site = profiles::spanning("");
    let mut work = reading(&site, "cat ref/genome/a index; ! echo >>index");
    work.action = profiles::parallel(work.action);
    assert_eq!(said(&site.attach().await.run(work).await), "AI");
}
