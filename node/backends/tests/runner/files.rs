//! Inputs, outputs and scratch.

use std::fs;

use smartgrid_backends::Event;
use smartgrid_proto::{Action, Ending, FileEntry, FileKind, Outcome, Work};

use crate::site::*;

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    let as_root = crate::trials![
        a_root_daemon_stores_no_file_that_is_not_the_task_s_own,
        scratch_that_another_user_made_first_is_refused,
        scratch_that_the_user_cannot_reach_is_refused,
    ];
    let mut all = crate::trials![
        inputs_arrive_as_copies_with_their_directories_and_modes,
        an_input_that_is_not_in_the_store_is_the_site_s_fault,
        outputs_come_back_with_their_directories_and_modes,
        a_failed_task_returns_the_outputs_that_it_made,
        an_output_that_cannot_travel_is_named,
        a_task_s_files_wait_out_of_the_way_of_its_helper_s_next_task,
        forgetting_an_attempt_frees_its_files,
        scratch_is_never_a_directory_with_other_files_or_a_link,
        scratch_that_is_deleted_is_made_again_and_one_that_is_blocked_is_a_fault,
    ];
    all.extend(as_root.into_iter().map(|trial| trial.with_ignored_flag(true)));
    all
}

fn leaving(outputs: &[&str], script: &str) -> Action {
    Action { outputs: outputs.iter().map(|path| path.parse().unwrap()).collect(), ..sh(script) }
}

fn listing(site: &Site, outcome: &Outcome) -> Vec<String> {
    let describe = |FileEntry { path, kind, .. }: &FileEntry| match *kind {
        FileKind::Directory => format!("{path}/"),
        FileKind::Tree(tree) => format!("{path}/ with {}", tree.entries),
        FileKind::File { blob, executable } => {
            let content = String::from_utf8(site.read(outcome, blob)).unwrap();
            format!("{path}{}={}", if executable { "*" } else { "" }, content.trim())
        }
    };
    outcome.outputs.iter().map(describe).collect()
}

async fn inputs_arrive_as_copies_with_their_directories_and_modes() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let script = "#!/bin/sh\nfind . | sort; test -x a/b/data || cat a/b/data; echo no >a/b/data";
    let inputs = vec![
        site.input("run", script, true),
        site.input("a/b/data", "original", false),
        FileEntry::new("empty".parse().unwrap(), FileKind::Directory),
    ];
    for _ in 0..2 {
        let outcome =
            daemon.run(Work { inputs: inputs.clone(), action: command("run", &[]) }).await;
        assert_eq!(outcome.ending, Ending::Exited(0));
        assert_eq!(text(&outcome.stdout), ".\n./a\n./a/b\n./a/b/data\n./empty\n./run\noriginal");
    }
}

async fn an_input_that_is_not_in_the_store_is_the_site_s_fault() {
    let (site, elsewhere) = (Site::new(), Site::new());
    let step = Work { inputs: vec![elsewhere.input("data", "far", false)], action: sh("true") };
    let ending = site.attach().await.run(step).await.ending;
    assert!(matches!(&ending, Ending::StartFault(cause) if cause.contains("data")), "{ending}");
}

async fn outputs_come_back_with_their_directories_and_modes() {
    let site = Site::new();
    let script = "mkdir -p out/empty deep/er; echo a >out/a; chmod +x out/a; echo b >deep/er/b; \
                  ln -s ../deep/er/b out/link; touch undeclared";
    let outcome = site.attach().await.run(leaving(&["out", "deep/er/b", "out/a"], script)).await;
    assert_eq!(outcome.ending, Ending::Exited(0));
    let expected = ["deep/er/b=b", "out/", "out/a*=a", "out/empty/", "out/link=b"];
    assert_eq!(listing(&site, &outcome), expected);
}

async fn a_failed_task_returns_the_outputs_that_it_made() {
    let site = Site::new();
    let outcome = site.attach().await.run(leaving(&["a", "b"], "echo half >b; exit 3")).await;
    assert_eq!(listing(&site, &outcome), ["b=half"]);
    assert_eq!(outcome.ending, Ending::Exited(3));
}

async fn an_output_that_cannot_travel_is_named() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let outside = site.shared("");
    fs::write(site.shared("file"), "outside").unwrap();
    for (output, script, complaint) in [
        ("out", "true", "out is missing"),
        ("out", &format!("ln -s {outside}file out"), "out leads through a symbolic link"),
        ("out/file", &format!("ln -s {outside} out"), "out/file leads through a symbolic link"),
        ("out", "mkdir out; ln -s . out/loop", "out/loop is a symbolic link to a directory"),
        ("out", "mkfifo out", "out is neither a file nor a directory"),
        ("out", "touch out; chmod 0 out", "out cannot be read"),
        ("out", "mkdir out; touch out/$(printf '\\377')", "not UTF-8"),
        ("*", "seq 10001 | xargs touch", "more than 10000 outputs"),
        ("**/*.txt", "mkdir .d; touch a.csv .b.txt .d/c.txt", "matches no file"),
    ] {
        let outcome = daemon.run(leaving(&[output], script)).await;
        let ending = &outcome.ending;
        assert!(matches!(ending, Ending::BadOutput(it) if it.contains(complaint)), "{ending}");
        assert_eq!(outcome.objects().count(), 0, "{script}");
    }
}

async fn a_task_s_files_wait_out_of_the_way_of_its_helper_s_next_task() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let script = "set -e; test -z \"$(ls -A)\"; stat -c '%i %w' . >&2; seq 1000; mkdir d; \
                  echo $SMARTGRID_TASK >d/f; chmod 500 d; ln -s $PWD/d/f out";
    let log = String::from_iter((1..=1000).map(|number| format!("{number}\n")));
    let (mut slots, mut held) = (Vec::new(), Vec::new());
    // A helper is let go if the next task is slow to come.
    while !slots.windows(2).any(|pair: &[String]| pair[0] == pair[1]) {
        assert!(slots.len() < 20, "each task has had a new helper");
        let attempt = daemon.start(leaving(&["out"], script));
        slots.push(text(&daemon.outcome(attempt).await.stderr));
        held.push(attempt);
    }
    assert_eq!(daemon.sh("ls -A; echo short").await, "short\n");

    drop(daemon);
    let mut daemon = site.attach().await;
    for attempt in held {
        // They are stored side by side, so they come in any order.
        let Event::Ended { attempt: ended, outcome } = daemon.event().await else { panic!() };
        assert_eq!(listing(&site, &outcome), [format!("out={}", ended.attempt.task)]);
        assert_eq!(
            site.read(&outcome, outcome.stdout.blob().unwrap()),
            log.as_bytes(),
            "{attempt}"
        );
    }
}

async fn forgetting_an_attempt_frees_its_files() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let attempt = daemon.start(leaving(&["out"], "head -c 99999 /dev/zero > out"));
    daemon.outcome(attempt).await;
    let path = site.work_with("out");
    daemon.local.forget(attempt);
    until(async || !fs::exists(&path).unwrap()).await;
}

async fn scratch_is_never_a_directory_with_other_files_or_a_link() {
    let site = Site::new();
    let thesis = site.directory("scratch").join("thesis");
    fs::write(&thesis, "years of work").unwrap();
    assert!(site.refusal().await.contains("it holds other files"));
    assert!(thesis.exists());

    let site = Site::new();
    std::os::unix::fs::symlink(site.directory("other"), &site.settings.scratch).unwrap();
    assert!(site.refusal().await.contains("it is a symbolic link"));
}

async fn scratch_that_is_deleted_is_made_again_and_one_that_is_blocked_is_a_fault() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    // The runner mends scratch whenever it starts a helper, so it may get there first.
    let mut moves = 0;
    let mut take_away = || {
        moves += 1;
        fs::rename(&site.settings.scratch, site.base().join(format!("gone-{moves}"))).unwrap();
    };
    until(async || {
        take_away();
        fs::write(&site.settings.scratch, "in the way").is_ok()
    })
    .await;
    let ending = daemon.run(sh("true")).await.ending;
    assert!(matches!(&ending, Ending::StartFault(cause) if cause.contains("scratch")), "{ending}");

    fs::remove_file(&site.settings.scratch).unwrap();
    daemon.sh("touch file").await;
}

async fn a_root_daemon_stores_no_file_that_is_not_the_task_s_own() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let attempt =
        daemon.start(leaving(&["out"], "touch here; echo; until test -e out; do sleep 0.01; done"));
    daemon.first_line(attempt).await;
    // As the task itself could, on a kernel that does not protect hard links.
    fs::write(site.settings.dir.node_key(), "secret").unwrap();
    fs::hard_link(site.settings.dir.node_key(), site.work_with("here").join("out")).unwrap();

    let outcome = daemon.outcome(attempt).await;
    assert!(matches!(outcome.ending, Ending::BadOutput(_)), "{outcome:?}");
    assert_eq!(outcome.outputs, []);
}

async fn scratch_that_another_user_made_first_is_refused() {
    let site = Site::new();
    std::os::unix::fs::chown(site.directory("scratch"), Some(61234), None).unwrap();
    assert!(site.refusal().await.contains("it belongs to another user"));
}

async fn scratch_that_the_user_cannot_reach_is_refused() {
    let site = Site::with(|it| it.scratch = it.dir.path().join("scratch"));
    assert!(site.refusal().await.contains("cannot enter a directory above it"));
}
