//! What all dialects do alike with settings and requests.

use std::process::Command;

use smartgrid_dialects::*;
use smartgrid_proto::Shape;

use crate::transcript::*;

#[test]
fn a_system_is_read_as_it_is_written() {
    for system in System::ALL {
        assert_eq!(system.to_string().parse(), Ok(system));
        assert_eq!(serde_json::to_string(&system).unwrap(), format!("\"{system}\""));
    }
}

#[test]
fn a_setting_that_would_be_read_as_two_is_refused() {
    for system in System::ALL {
        for options in [
            Options { queue: Some("a\nb".into()), ..options() },
            Options { account: Some("-a".into()), ..options() },
            Options { directives: vec!["a = b\nc".into()], ..options() },
            Options { directives: vec!["a = b \\".into()], ..options() },
            Options { user: "a\"b".into(), ..options() },
        ] {
            assert!(system.dialect(options.clone()).is_err(), "{system} {options:?}");
        }
    }
}

#[test]
fn a_flawed_request_never_reaches_the_system() {
    for system in System::ALL {
        for request in [
            Request { tag: "Sg 1".into(), ..small() },
            asking(Shape { machines: 0, ..small().shape }),
            asking(Shape { processes: 0, ..small().shape }),
            Request { directory: "/a\n#PBS -h".into(), ..small() },
            Request { command: Vec::new(), ..small() },
        ] {
            let mut shell = Scene::of(system, &[]);
            let outcome = dialect(system).submit(&mut shell, &request);
            assert!(matches!(outcome, Err(NotSubmitted::Refused(_))), "{system} {request:?}");
            assert_eq!(shell.calls, []);
        }
    }
}

/// Whether the script of a job succeeds in a directory with an odd name, and its log.
fn run(prologue: &str) -> (bool, String) {
    let scratch = tempfile::tempdir().unwrap();
    let directory = scratch.path().join("a b'c\"d%j$HOME,e\\f");
    std::fs::create_dir(&directory).unwrap();
    let command = ["sh", "-c", "test -f log && echo \"$GREETING $0\"", "it's $me"];
    let request = Request {
        directory: directory.to_str().unwrap().into(),
        command: command.map(String::from).into(),
        ..small()
    };
    let slurm = System::Slurm.dialect(Options { prologue: prologue.into(), ..options() }).unwrap();
    let mut shell = Scene::of(System::Slurm, &["submit"]);
    slurm.submit(&mut shell, &request).unwrap();
    let mut script = Command::new("sh");
    let status = script.args(["-c", &shell.calls[0].stdin]).env("HOME", scratch.path()).status();
    (status.unwrap().success(), std::fs::read_to_string(directory.join("log")).unwrap())
}

#[test]
fn the_command_runs_in_its_directory_with_what_the_prologue_exports() {
    let (succeeded, log) = run("cd / # it's elsewhere\nexport GREETING='hello'");
    assert!(succeeded && log.ends_with("hello it's $me\n"), "{log}");
}

#[test]
fn a_failing_line_of_the_prologue_fails_the_job() {
    for prologue in ["false\ntrue", "false && true", "if"] {
        let (succeeded, log) = run(prologue);
        assert!(!succeeded && !log.contains("$me"), "{prologue}: {log}");
    }
}
