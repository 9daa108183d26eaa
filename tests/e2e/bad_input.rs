//! Mistakes get one clear message and the right exit status, and change nothing.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::Lab;

#[test]
fn a_broken_job_is_refused_with_its_cause_and_nothing_is_submitted() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    for (content, causes) in [
        ("command = [\"true\"]\nmemroy = \"1G\"\n", &["job:2:1", "memroy", "memory"][..]),
        ("command = [\"true\"\n", &["job:1:"]),
        ("command = [\"true\"]\ntime = \"soon\"\n", &["job:2:", "soon"]),
        ("<JobDefinition>\n<a></b>", &["job:2:"]),
        ("", &["empty"]),
    ] {
        lab.write("job", content);
        home.run(&["submit", "job"]).refuses(2, causes);
        home.run(&["check", "job"]).refuses(2, causes);
    }
    for (arguments, cause) in [
        (&["missing.toml"][..], "cannot read the job file missing.toml"),
        (&["echo", "hello"], "smartgrid submit -- echo hello"),
        (&[], "either one job file"),
        (&["--input", "gone.csv", "--", "true"], "cannot read the input gone.csv"),
        (&["--output", "../out", "--", "true"], "inside the task's directory"),
        (&["--memory", "lots", "--", "true"], "200M"),
        (&["--cores", "0", "--", "true"], "at least one core"),
        (&["--array", "1-99999999999", "--", "true"], "the limit is 10000000"),
        (&["--require", "gpu", "--", "true"], "KEY=VALUE"),
        (&["--input", ".", "--", "true"], "use --project ."),
        (&["--env", "SMARTGRID_TASK=3", "--", "true"], "set by the site"),
        (&["--", "job.toml"], "is a job file"),
        (&["--", "./missing.sh"], "the program ./missing.sh"),
    ] {
        home.run(&[&["submit"], arguments].concat()).refuses(2, &[cause]);
    }
    assert_eq!(home.json(&["jobs"]), json!([]));
}

#[test]
fn check_only_warns_of_a_missing_input() {
    let lab = Lab::new();
    lab.write("job.toml", "command = [\"cat\", \"a\"]\ninputs = [\"a\"]\n");
    lab.run(&["check", "job.toml"]).says(0, &["warning: cannot read the input a"]);
}

#[test]
fn a_program_that_no_site_has_fails_its_task_as_a_shell_would() {
    let lab = Lab::new();
    let [home, _site] = &lab.community([0, 1]);
    home.run(&["run", "--", "no-such-program"])
        .says(127, &["at n1 could not start", "no-such-program", "--input"]);
    home.run(&["run", "--", "echo hi | wc"]).says(127, &["one program's name", "sh -c"]);
}

#[test]
fn a_misspelt_site_is_named() {
    let lab = Lab::new();
    let [home] = &lab.community([1]);
    home.run(&["submit", "--site", "no", "--", "true"]).says(0, &["none is called no;"]);
    let submitted = home.run(&["submit", "--site", "no", "--site", "n0", "--", "true"]);
    assert_eq!(submitted.stderr, "");
}

#[test]
fn a_command_that_people_expect_is_answered_with_the_way_to_do_it() {
    let lab = Lab::new();
    lab.run(&["stop"]).refuses(2, &["SIGTERM", "smartgrid cancel"]);
    lab.run(&["join", "INVITE"]).refuses(2, &["init --name NAME --join"]);
    lab.run(&["sumbit"]).refuses(2, &["similar", "submit"]);
}

#[test]
fn no_such_job_and_an_unreachable_home_are_different_answers() {
    let lab = Lab::new();
    let [home, other] = &lab.community([0, 0]);
    home.run(&["status", "last"]).refuses(2, &["no job has been submitted"]);
    let never = home.submit(&["--", "true"]) + "0";
    other.run(&["status", &never]).refuses(2, &["there is no job"]);
    other.run(&["status", "00000000-1"]).refuses(3, &["cannot be reached"]);
    other.run(&["status", "17"]).refuses(2, &["is not a job id"]);
}

#[test]
fn a_node_that_is_not_running_or_does_not_exist_is_named() {
    let lab = Lab::new();
    lab.run(&["sites"])
        .refuses(3, &["there is no node in", ".local/share/smartgrid", "smartgrid init"]);
    let [mut home] = lab.community([0]);
    let invite = home.invite(&[]);
    home.stop(Signal::KILL);
    home.run(&["submit", "--", "true"]).refuses(3, &["is not running", "smartgrid start"]);
    lab.run(&["init", "--name", "late", "--join", &invite])
        .refuses(3, &["cannot reach the inviter", &home.address, "refused", "`advertise`"]);
}

#[test]
fn a_directory_and_a_port_serve_one_node_only() {
    let lab = Lab::new();
    let [home] = &lab.community([0]);
    home.run(&["start"]).refuses(2, &["already running"]);
    home.run(&["init", "--name", "again"]).refuses(2, &["holds a node already"]);
    home.run(&["init", "--name", "again", "--join", &home.invite(&[])])
        .refuses(2, &["move its directory away", "still good"]);
    lab.init("twin", &["--listen", &home.address])
        .run(&["start"])
        .refuses(2, &[&home.address, "in use", "`listen`"]);
    assert_eq!(home.sees(), ["n0"]);
}

#[test]
fn broken_settings_are_refused_with_their_line() {
    let lab = Lab::new();
    let node = lab.init("node", &[]);
    for (content, causes) in [
        ("[resources]\ncoers = 2\n", &["smartgrid.toml:2:1", "coers", "cores"][..]),
        ("[resources]\ncores = -1\n", &["smartgrid.toml:2:9"]),
        ("[network]\nlisten = \"7411\"\n", &["smartgrid.toml:2:", "HOST:PORT"]),
        ("[tasks]\nreadable = [\"data\"]\n", &["smartgrid.toml:2:", "absolute"]),
        ("[log]\nformat = \"jsno\"\n", &["smartgrid.toml:2:", "json"]),
    ] {
        fs::write(node.dir().join("smartgrid.toml"), content).unwrap();
        node.run(&["start"]).refuses(2, causes);
    }
}

#[test]
fn a_broken_invite_or_name_makes_no_node() {
    let lab = Lab::new();
    let [founder] = &lab.community([0]);
    let invite = founder.invite(&[]);
    let init = |flags: &[&str]| lab.run(&[&["--dir", "new", "init"], flags].concat());
    init(&["--name", "a", "--join", "hello"]).refuses(2, &["is not an invite"]);
    init(&["--name", "a", "--join", &invite[..invite.len() - 3]]).refuses(2, &["cut short"]);
    init(&["--name", "my lab"]).refuses(2, &["is not a site name"]);
    init(&["--name", "a", "--readable", "nowhere"]).refuses(2, &["nowhere"]);
    assert!(!lab.path("work/new").exists());
}

#[test]
fn a_directory_too_long_for_a_socket_address_works() {
    let lab = Lab::new();
    let mut node = lab.init("short", &["--cores", "1"]);
    let long = "long".repeat(50);
    fs::rename(node.dir(), lab.path(&long)).unwrap();
    node.name = long;
    node.start();
    assert_eq!(node.run(&["run", "--", "echo", "fine"]).ok(), "fine\n");
}
