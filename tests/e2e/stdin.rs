//! What a task reads from its standard input.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::process::{Child, Stdio};

use crate::harness::{Lab, Node, Ran};

fn piped(node: &Node, arguments: &[&str]) -> Child {
    let mut command = node.command(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn fed(node: &Node, arguments: &[&str], input: &str) -> String {
    let mut child = piped(node, arguments);
    // A command that leaves it unread may have gone already.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn run_passes_a_pipe_on_unless_it_is_told_not_to_or_has_another_use_for_it() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    let lines = "line\n".repeat(100_000);
    assert_eq!(fed(home, &["run", "--", "wc", "-l"], &lines), "100000\n");
    assert_eq!(fed(home, &["run", "--array", "1-2", "--", "cat"], "a\n"), "a\na\n");
    assert_eq!(fed(home, &["run", "--no-stdin", "--", "wc", "-l"], &lines), "0\n");
    assert_eq!(fed(home, &["run", "--each-line", "-", "--", "wc", "-l"], "a\nb\n"), "0\n0\n");
    assert_eq!(fed(home, &["run", "--", "wc", "-l"], ""), "0\n");
}

#[test]
fn run_passes_the_rest_of_a_file_on_and_leaves_its_position() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let mut file = File::open(lab.write("list", "read\nunread\n")).unwrap();
    file.seek(SeekFrom::Start(5)).unwrap();
    let ran = Ran::of(home.command(&["run", "--", "cat"]).stdin(file.try_clone().unwrap()));
    assert_eq!((ran.ok().as_str(), file.stream_position().unwrap()), ("unread\n", 5));
}

#[test]
fn submit_sends_a_standard_input_only_if_it_is_named() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    lab.write("data", "from a file\n");
    for (option, read) in
        [(&["--stdin", "data"][..], "from a file\n"), (&["--stdin", "-"], "piped\n"), (&[], "")]
    {
        let job = fed(home, &[&["submit", "--wait"], option, &["--", "cat"]].concat(), "piped\n");
        assert_eq!(home.run(&["logs", job.trim()]).ok(), read);
    }
    home.run(&["run", "--stdin", "gone", "--", "cat"]).refuses(2, &["cannot read gone"]);
    lab.write("flow.toml", "steps.a.command = ['cat']\nsteps.b.command = ['cat']");
    home.run(&["submit", "--stdin", "data", "flow.toml"]).refuses(2, &["a job of one command"]);
}

#[test]
fn a_pipe_that_stays_open_and_silent_does_not_hang_a_command_that_never_reads_it() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    let mut child = piped(home, &["run", "--", "echo", "done"]);
    let _open = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(0), &b"done\n"[..], &b""[..])
    );
}

#[test]
fn a_command_that_reads_a_slow_pipe_gets_all_of_it_and_prints_nothing_twice() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    let mut child = piped(home, &["run", "--", "sh", "-c", "echo header; wc -l"]);
    let (mut stdin, mut stdout) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    stdin.write_all(b"early\n").unwrap();
    let mut printed = String::new();
    stdout.read_line(&mut printed).unwrap();
    stdin.write_all(b"late\n").unwrap();
    drop(stdin);
    stdout.read_to_string(&mut printed).unwrap();
    assert_eq!((child.wait().unwrap().code(), printed.as_str()), (Some(0), "header\n2\n"));
}
