//! What a task finds, and what is kept of what it says.

use smartgrid_backends::Gpu;
use smartgrid_proto::{Action, Content, Ending, Size, Span, Stream, Work};

use crate::site::*;

pub(crate) fn all() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        the_environment_is_clean_and_the_site_s_part_cannot_be_overridden,
        a_task_inherits_no_signal_setting_or_descriptor_and_is_not_root,
        small_logs_are_inline_and_leave_the_store_alone,
        large_logs_are_byte_exact,
        reopening_a_stream_loses_nothing,
        merged_streams_keep_their_order,
        output_can_be_read_while_the_task_runs,
        a_job_s_next_task_reuses_its_slot_emptied_and_another_job_does_not,
        a_wrecked_directory_does_not_harm_the_next_task,
        usage_counts_children,
        many_tasks_at_once_each_end_once,
    ]
}

async fn the_environment_is_clean_and_the_site_s_part_cannot_be_overridden() {
    let site = Site::with(|it| it.gpus = [4, 5, 6].map(Gpu::numbered).into());
    let mut daemon = site.attach().await;
    let env = ["SMARTGRID_TASK", "CUDA_VISIBLE_DEVICES", "LANG", "OWN"];
    let env = env.map(|name| (name.into(), "mine".into())).into();
    let outcome = daemon
        .run_with(Action { env, ..command("env", &[]) }, |launch| {
            (launch.slot.cores, launch.slot.gpus) = (3, vec![0, 2]);
        })
        .await;

    let printed = text(&outcome.stdout);
    let is_detour =
        |line: &str| !has_namespaces() && (line.starts_with("JAVA_") || line.starts_with("UCX_"));
    let is_path = |line: &&str| {
        ["HOME=", "TMPDIR=", "PATH=", "SMARTGRID_SCRATCH=", "USER=", "LOGNAME="]
            .iter()
            .any(|it| line.starts_with(it))
    };
    let (paths, rest): (Vec<_>, Vec<_>) =
        printed.lines().filter(|it| !is_detour(it)).partition(is_path);
    assert_eq!(paths.len(), 6);
    assert_eq!(
        rest.join(" "),
        format!(
            "CUDA_VISIBLE_DEVICES=4,6 HIP_VISIBLE_DEVICES=0,1 LANG=mine OMP_NUM_THREADS=3 OWN=mine \
             PYTHONUNBUFFERED=1 ROCR_VISIBLE_DEVICES=4,6 SMARTGRID_CORES=3 SMARTGRID_JOB={HOME}-1 \
             SMARTGRID_SITE=lab SMARTGRID_TASK=1"
        )
    );
    assert_eq!(daemon.sh("echo \"[${CUDA_VISIBLE_DEVICES-unset}]\"").await, "[]\n");
}

async fn a_task_inherits_no_signal_setting_or_descriptor_and_is_not_root() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let masks = daemon.run(command("grep", &["-E", "^Sig(Blk|Ign)", "/proc/self/status"])).await;
    assert_eq!(text(&masks.stdout), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    assert_eq!(daemon.sh("ls /proc/$$/fd; cat").await, "0\n1\n2\n");
    assert_ne!(daemon.sh("id -u").await, "0\n");
}

async fn small_logs_are_inline_and_leave_the_store_alone() {
    let site = Site::new();
    let outcome = site.attach().await.run(sh("head -c 1024 /dev/zero; printf '\\377' >&2")).await;
    assert_eq!(outcome.stdout, Content::Inline(vec![0; 1024]));
    assert_eq!(outcome.stderr, Content::Inline(vec![255]));
    assert!(!site.settings.dir.files().join(HOME.to_string()).exists());
}

async fn large_logs_are_byte_exact() {
    let site = Site::new();
    let bytes: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    let step = Work {
        inputs: vec![site.input("data", &bytes, false)],
        action: Action { stdin: "data".parse().ok(), ..sh("cat; head -c 1025 data >&2") },
    };
    let outcome = site.attach().await.run(step).await;
    assert!(site.read(&outcome, outcome.stdout.blob().unwrap()) == bytes);
    assert_eq!(site.read(&outcome, outcome.stderr.blob().unwrap()), bytes[..1025]);
}

async fn reopening_a_stream_loses_nothing() {
    let site = Site::new();
    let script = "echo a; echo b >/dev/stdout; echo c; echo x >&2; echo y >/dev/stderr";
    let outcome = site.attach().await.run(sh(script)).await;
    assert_eq!([&outcome.stdout, &outcome.stderr].map(text), ["a\nb\nc\n", "x\ny\n"]);
}

async fn merged_streams_keep_their_order() {
    let site = Site::new();
    let name = || "all.txt".parse().ok();
    let step = Action { stdout: name(), stderr: name(), ..sh("echo a; echo b >&2; echo c") };
    let outcome = site.attach().await.run(step).await;
    assert_eq!([&outcome.stdout, &outcome.stderr].map(text), ["a\nb\nc\n", ""]);
}

async fn output_can_be_read_while_the_task_runs() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    daemon.sh("echo the output of an earlier task").await;
    let attempt = daemon.start(sh("echo so far; exec sleep 600"));
    assert_eq!(daemon.first_line(attempt).await, ["so", "far"]);
    assert_eq!(daemon.local.peek(attempt, Stream::Stdout, 3).await.unwrap(), b"far\n");
    assert_eq!(daemon.local.peek(attempt, Stream::Stdout, u64::MAX).await.unwrap(), b"");
    assert_eq!(daemon.local.peek(attempt, Stream::Stderr, 0).await.unwrap(), b"");
    daemon.local.forget(attempt);
    assert_eq!(daemon.local.peek(attempt, Stream::Stdout, 0).await, None);
}

async fn a_job_s_next_task_reuses_its_slot_emptied_and_another_job_does_not() {
    let site = Site::with(|it| it.writable.clear());
    let mut daemon = site.attach().await;
    let script = "stat -c '%i %w' .; find . $HOME $TMPDIR -mindepth 1; mkdir -p a/b; touch a/b/c ~/d $TMPDIR/e";
    // A helper is let go if the next task is slow to come.
    until(async || daemon.sh(script).await == daemon.sh(script).await).await;
    let ours = daemon.sh(script).await;
    assert_eq!(ours.lines().count(), 1);
    let theirs = daemon.run_with(sh(script), |launch| launch.attempt.job.number = 2).await;
    assert_ne!(text(&theirs.stdout), ours);
}

async fn a_wrecked_directory_does_not_harm_the_next_task() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    for wreck in [
        "mkdir -p a/b && touch a/b/c && chmod 0 a/b a",
        "p=d; for i in 1 2 3 4 5 6 7 8 9 10 11 12; do p=$p/$p; done; mkdir -p $p",
        "touch a && chmod 0 . $HOME $TMPDIR",
        "chmod 0 ../.. .. || true",
    ] {
        daemon.sh(wreck).await;
        assert_eq!(daemon.sh("ls -A; touch a ~/b $TMPDIR/c").await, "", "after {wreck}");
    }
    drop(daemon);
    until(async || !site.settings.scratch.exists()).await;
}

async fn usage_counts_children() {
    let site = Site::new();
    let script = "dd if=/dev/zero of=/dev/null bs=64M count=4; true";
    let outcome = site.attach().await.run(sh(script)).await;
    assert!(outcome.usage.peak_memory >= Size(64 << 20), "{outcome:?}");
    assert!(outcome.usage.cpu > Span::default() && outcome.usage.wall > Span::default());
    assert!(outcome.usage.started.is_some());
}

async fn many_tasks_at_once_each_end_once() {
    let site = Site::new();
    let mut daemon = site.attach().await;
    let mut running: Vec<_> = (0..60)
        .map(|n| daemon.start_with(sh("exit $SMARTGRID_TASK"), |it| it.attempt.job.number = n % 20))
        .collect();
    while !running.is_empty() {
        let event = daemon.event().await;
        let smartgrid_backends::Event::Ended { attempt, outcome } = event else { panic!() };
        assert_eq!(outcome.ending, Ending::Exited(attempt.attempt.task.0 as i32));
        running.remove(running.iter().position(|it| *it == attempt).unwrap());
    }
}
