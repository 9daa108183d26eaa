//! `exec` and `forward`: a job's owner goes inside its running tasks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::harness::{Lab, Node, Ran, eventually};
use crate::lending::{task, until_it_runs_at};

/// Answers each connection to port 6006 with all that it has sent, once that has ended.
const ECHO: &str = r#"use IO::Socket::INET;
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:6006", Listen => 5) or die;
    open F, ">listening"; undef $/;
    while ($client = $server->accept) { $all = <$client>; print $client $all; close $client }"#;

/// A running `forward`, and the address that it has printed.
pub(crate) struct Forward(Child, pub(crate) String);

impl Forward {
    pub(crate) fn start(mut command: Command) -> Self {
        let (mut child, mut address) =
            (command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut address).unwrap();
        Self(child, address.trim().into())
    }
}

impl Drop for Forward {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn exec(node: &Node, job: &str, script: &str) -> Ran {
    node.run(&["exec", job, "--", "sh", "-c", script])
}

#[test]
fn commands_and_ports_are_reached_through_a_relay_and_another_node() {
    let lab = Lab::new();
    let router = lab.found("router", &["--cores", "0"]);
    let [home, site] = [("home", "0"), ("site", "1")]
        .map(|(name, cores)| router.admit(name, &["--cores", cores, "--listen", "none"]));
    let job = home.submit(&["--env", "WORD=ant", "--", "perl", "-e", ECHO]);
    until_it_runs_at(&home, &job, "site");
    eventually("it listens", || exec(&home, &job, "test -e listening").code == Some(0));
    eventually("it is measured", || task(&home, &job)["memory_bytes"].as_u64() > Some(0));

    let ran = exec(&router, &job, "echo $WORD; echo why >&2; exit 7");
    ran.says(7, &["why"]);
    assert_eq!(ran.text(), "ant\n");
    assert_eq!(exec(&home, &job, &format!("cat {:?}", site.dir().join("token"))).code, Some(1));
    home.run(&["exec", &job, "--", "no-such-program"]).refuses(2, &["no-such-program"]);
    let bytes = Vec::from_iter((0..3_000_000_u32).map(|it| (it % 251) as u8));
    let input = std::fs::File::open(lab.write("input", &bytes)).unwrap();
    assert!(Ran::of(router.command(&["exec", &job, "--", "cat"]).stdin(input)).stdout == bytes);

    let mut forward = Forward::start(router.command(&["forward", &job, "0:6006"]));
    assert!(forward.1.starts_with("127.0.0.1:"), "{}", forward.1);
    for _ in 0..2 {
        let (mut port, mut answer) = (TcpStream::connect(&forward.1).unwrap(), Vec::new());
        port.write_all(&bytes).and_then(|()| port.shutdown(std::net::Shutdown::Write)).unwrap();
        port.read_to_end(&mut answer).unwrap();
        assert!(answer == bytes);
    }

    site.configure("# exec = true\n# forward = true", "exec = false\nforward = false");
    eventually("it is off", || exec(&home, &job, "true").stderr.contains("has turned `exec` off"));
    home.run(&["forward", &job, "0:6006"]).refuses(2, &["has turned `forward` off"]);
    home.run(&["cancel", &job]).ok();
    assert!(forward.0.wait().unwrap().success());
    exec(&home, &job, "true").refuses(2, &["no task", "is running"]);
}

#[test]
fn a_shell_gets_a_terminal_and_goes_with_its_user() {
    let lab = Lab::new();
    let [node] = lab.community([1]);
    let job = node.submit(&["--", "sh", "-c", &lab.gated("true")]);
    until_it_runs_at(&node, &job, "n0");
    let line = format!(
        "stty rows 31 cols 97; {} --dir {:?} exec {job}",
        env!("CARGO_BIN_EXE_smartgrid"),
        node.dir()
    );
    let mut terminal = Command::new("script");
    let mut terminal = terminal
        .args(["-eqc", &line, "/dev/null"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keys = terminal.stdin.take().unwrap();
    keys.write_all(b"test -t 0 && stty size; exit 5\n").unwrap();
    let ended = terminal.wait_with_output().unwrap();
    let shown = String::from_utf8_lossy(&ended.stdout);
    assert!(shown.contains("31 97") && ended.status.code() == Some(5), "{shown}");

    let runs = || lab.processes().iter().any(|it| it.starts_with("sleep") && it.contains("4321"));
    let mut command = node.command(&["exec", &job, "--", "sleep", "4321"]).spawn().unwrap();
    eventually("it runs", runs);
    command.kill().and_then(|()| command.wait()).unwrap();
    eventually("it has gone", || !runs());
    assert_eq!(task(&node, &job)["state"], "running");
}

#[test]
fn only_a_job_s_owner_goes_inside_and_only_while_their_token_lasts() {
    let lab = Lab::new();
    let [home, site] = lab.community([0, 1]);
    let [ada, bob] = ["ada", "bob"].map(|name| home.json(&["token", "create", name]));
    let by = |node: &Node, user: &serde_json::Value, home_dir: &str, arguments: &[&str]| {
        let mut command = node.command(arguments);
        command
            .env("HOME", lab.path(home_dir))
            .envs(user["token"].as_str().map(|it| ("SMARTGRID_TOKEN", it)));
        command
    };
    let job = Ran::of(&mut by(&home, &ada, "ada", &["submit", "--", "sleep", "600"]))
        .ok()
        .trim()
        .to_owned();
    until_it_runs_at(&home, &job, "n1");
    let enter = ["exec", &job, "--", "true"];
    Ran::of(&mut by(&home, &ada, "ada", &enter)).ok();
    Ran::of(&mut by(&home, &bob, "bob", &enter)).refuses(2, &["no job"]);
    for operator in [&home, &site] {
        operator.run(&enter).refuses(2, &["only its owner may enter"]);
        operator.run(&["forward", &job, "0:80"]).refuses(2, &["only its owner may enter"]);
    }

    let script = format!("echo in >> {:?}; sleep 600", lab.path("board/inside"));
    let mut command = by(&home, &ada, "ada", &["exec", &job, "--", "sh", "-c", &script])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it runs", || lab.board("inside").len() == 1);
    home.run(&["token", "revoke", ada["id"].as_str().unwrap()]).ok();
    assert_eq!(command.wait().unwrap().code(), Some(3));
}
