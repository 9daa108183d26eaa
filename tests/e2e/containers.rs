//! Tasks with an image: in real rootless Podman, in real Apptainer, and
//! through a stand-in that records what Docker would be told.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Lab, Node, Ran, eventually};
use crate::island::Island;

const IMAGE: &str = "localhost/tiny";
const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"];

/// A node with these lines under `[containers]`, whose tasks may read `data`.
fn node_with(lab: &Lab, lines: &str) -> Node {
    let data = lab.path("data, \"quoted\"");
    fs::create_dir(&data).unwrap();
    fs::set_permissions(&data, Permissions::from_mode(0o777)).unwrap();
    fs::write(data.join("set"), "readable\n").unwrap();
    let mut node = lab.init("n0", &["--cores", "2", "--readable", data.to_str().unwrap()]);
    node.configure(
        "\n[containers]\n",
        &format!("\n[containers]\nimages = ['localhost/*']\n{lines}\n"),
    );
    node.configure("# kill_grace = \"5s\"", &format!("scratch = {:?}", lab.path("tmp/scratch")));
    node.start();
    node
}

fn sh(node: &Node, flags: &[&str], script: &str) -> Ran {
    node.run(&[&["run", "--image", IMAGE], flags, &["--", "sh", "-c", script]].concat())
}

/// The files of an image: a static BusyBox.
pub(crate) fn busybox(root: PathBuf) -> PathBuf {
    for directory in ["bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"] {
        fs::create_dir_all(root.join(directory)).unwrap();
    }
    fs::copy("/bin/busybox", root.join("bin/busybox")).unwrap();
    for name in Ran::of(Command::new("/bin/busybox").arg("--list")).ok().lines() {
        symlink("busybox", root.join("bin").join(name)).ok();
    }
    root
}

/// A site whose Podman has the image.
pub(crate) struct Podman {
    pub(crate) node: Node,
    pub(crate) lab: Lab,
    /// The words that call Podman as the node's tasks do.
    words: Vec<String>,
    /// The lines under `[containers]` with which a site does.
    pub(crate) settings: String,
    pub(crate) island: Island,
}

impl Podman {
    pub(crate) fn new() -> Self {
        let island = Island::new();
        Self::at(island.lab.clone(), "tmp/scratch-containers", island)
    }

    fn of_an_ordinary_user() -> Self {
        let island = Island::new();
        let copy = island.lab.path("smartgrid");
        fs::copy(env!("CARGO_BIN_EXE_smartgrid"), &copy).unwrap();
        let instead = format!("exec {copy:?} \"$@\"");
        let words = AS_NOBODY.into_iter().chain(["sh", "-c", &instead]);
        let wrapper = island.entrance().into_iter().chain(words.map(Into::into)).collect();
        Ran::of(Command::new("chown").arg("nobody").arg(island.lab.path(""))).ok();
        Self::at(island.lab.through(wrapper), "home", island)
    }

    fn at(lab: Lab, home: &str, island: Island) -> Self {
        // Podman's cleanup fails where the path of its state is much longer than this.
        let (home, state, archive) = (lab.path(home), lab.path("run"), lab.path("tiny.tar"));
        let mut make = Command::new("install");
        Ran::of(make.args(["-d", "-m700", "-onobody", "-g65534"]).args([&home, &state])).ok();
        let state = format!("XDG_RUNTIME_DIR={}", state.display());
        let root = busybox(lab.path("root"));
        Ran::of(Command::new("tar").arg("-cf").arg(&archive).arg("-C").arg(root).arg(".")).ok();

        let mut words = island.entrance();
        words.extend(
            AS_NOBODY.into_iter().chain(["env", "-i", "PATH=/usr/bin:/bin"]).map(Into::into),
        );
        words.extend([format!("HOME={}", home.display()), state.clone(), "podman".into()]);
        call(&words, &["import", archive.to_str().unwrap(), IMAGE]).ok();
        call(&words, &["system", "migrate"]).ok();
        let command = format!("command = ['env', 'HOME={}', {state:?}, 'podman']", home.display());
        let settings = format!("runtime = 'podman'\n{command}\noptions = ['--pull=never']");
        Self { node: node_with(&lab, &settings), lab, words, settings, island }
    }

    /// Makes an image of BusyBox, these programs and libraries of the host's, and these variables.
    pub(crate) fn import(&self, image: &str, files: &[&str], variables: &[&str]) {
        let (root, archive) = (busybox(self.lab.path("other")), self.lab.path("other.tar"));
        let script = r#"for file in "$@" $(ldd "$@" | grep -o '/[^ ]* (' | tr -d '('); do
            cp -L --remove-destination --parents "$file" .; done; tar -cf ../other.tar ."#;
        Ran::of(Command::new("sh").args(["-ec", script, "sh"]).args(files).current_dir(root)).ok();
        let changes = Vec::from_iter(variables.iter().map(|it| format!("--change=ENV {it}")));
        let words = ["import"].into_iter().chain(changes.iter().map(String::as_str));
        call(&self.words, &Vec::from_iter(words.chain([archive.to_str().unwrap(), image]))).ok();
    }

    /// Starts a task that waits for the gate.
    fn start(&self, flags: &[&str]) -> String {
        let (before, script) = (self.lab.board("started").len(), self.lab.gated(""));
        let job =
            self.node.submit(&[&["--image", IMAGE], flags, &["--", "sh", "-c", &script]].concat());
        eventually("it runs", || self.lab.board("started").len() > before);
        job
    }

    pub(crate) fn until_nothing_is_left(&self) {
        eventually("no process is left", || {
            !self.lab.processes().iter().any(|it| it.contains("board/gate"))
        });
        eventually("no container is left", || {
            let listed = call(&self.words, &["ps", "--all", "--quiet"]);
            listed.code == Some(0) && listed.stdout.is_empty()
        });
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        self.node.power_off();
        // This ends the process that holds Podman's namespaces.
        call(&self.words, &["system", "migrate"]);
    }
}

fn call(words: &[String], arguments: &[&str]) -> Ran {
    Ran::of(Command::new(&words[0]).args(&words[1..]).args(arguments).current_dir("/"))
}

fn sees_the_world_of_a_plain_task(lab: &Lab, node: &Node) {
    lab.write("in", "input\n");
    let script = r#"
        cat in "$DATA/set"; echo output > out; touch "$HOME/a" "$TMPDIR/a"
        for d in /tmp /var/tmp /dev/shm; do head -c 70000000 /dev/zero > $d/big || echo $d is small; done
        cp /bin/busybox /tmp/true; /tmp/true || echo /tmp runs nothing
        touch "$DATA/new" 2>/dev/null || echo read-only
        [ "$PWD" = "$SMARTGRID_SCRATCH" ] && echo "$SMARTGRID_SITE"
        [ -e /usr/bin/perl ] || echo image
        grep -E 'CapEff|NoNewPrivs' /proc/self/status; readlink /proc/self/ns/net"#;
    let data = format!("DATA={}", lab.path("data, \"quoted\"").display());
    let flags = ["--image", IMAGE, "--input", "in", "--output", "out", "--env", &data];
    let job = node.submit(&[&flags[..], &["--", "sh", "-c", script]].concat());
    node.wait(&job);
    let printed = node.run(&["logs", &job]).ok();
    let (world, network) = printed.split_once("net:").unwrap();
    let privileges = "CapEff:\t0000000000000000\nNoNewPrivs:\t1\n";
    assert_eq!(world, format!("input\nreadable\nread-only\nn0\nimage\n{privileges}"));
    assert!(
        !node.run(&["run", "--network", "readlink", "/proc/self/ns/net"]).ok().contains(network)
    );

    let fetched = lab.path("tmp/fetched");
    node.run(&["fetch", &job, "--to", fetched.to_str().unwrap()]).ok();
    assert_eq!(fs::read_to_string(fetched.join("out")).unwrap(), "output\n");

    lab.write(
        "stdin.toml",
        format!("command = ['cat']\nimage = '{IMAGE}'\ninputs = ['in']\nstdin = 'in'"),
    );
    let job = node.submit(&["stdin.toml"]);
    node.wait(&job);
    assert_eq!(node.run(&["logs", &job]).ok(), "input\n");
}

fn sees_its_files_where_it_mounts_them(lab: &Lab, node: &Node) {
    let job = format!(
        r#"
        image = "{IMAGE}"
        script = 'cat /etc/tool.conf > out; pwd; echo "$HOME"; touch ~/a /tmp/a; ls /tmp'
        inputs = [{{ text = "setting", to = "etc/tool.conf" }}]
        mounts = ["/etc/tool.conf", "/data", "/tmp"]
        workdir = "/data/run"
        outputs = ["data/run/out"]"#
    );
    lab.write("mounts.toml", job);
    let job = node.submit(&["mounts.toml"]);
    node.wait(&job);
    assert_eq!(node.run(&["logs", &job]).ok(), "/data/run\n/.smartgrid/home\na\n");
    node.run(&["fetch", &job, "--to", "mounted"]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/mounted/data/run/out")).unwrap(), "setting");

    let writer = |script: &str| {
        lab.write("layer.toml", format!("image = '{IMAGE}'\nscript = '{script}'\nworkdir = '/'"));
        node.run(&["submit", "--wait", "--disk", "10M", "layer.toml"])
    };
    for _ in 0..2 {
        writer("mkdir /scratch && echo mine > /scratch/mine").ok();
    }
    for then in ["", "; sleep 600"] {
        writer(&format!("head -c 20000000 /dev/zero > /big{then}")).says(1, &["limit of 10M"]);
    }

    lab.write("astray.toml", format!("image = '{IMAGE}'\nscript = 'true'\nworkdir = '/absent'"));
    node.run(&["submit", "--wait", "astray.toml"]).says(1, &["do not fit the image"]);

    fs::create_dir_all(lab.path("work/linked")).unwrap();
    // It travels as a link because it leads nowhere here.
    _ = std::os::unix::fs::symlink("/nowhere", lab.path("work/linked/x"));
    lab.write(
        "linked.toml",
        format!("image = '{IMAGE}'\nscript = 'true'\nproject = 'linked'\nmounts = ['/x']"),
    );
    node.run(&["submit", "--wait", "linked.toml"]).says(1, &["/x leads through a symbolic link"]);
}

fn is_not_steered_by_the_job(node: &Node) {
    let values = [
        ("CONTAINERS_CONF", "/no/such"),
        ("APPTAINER_BIND", "/usr"),
        ("LD_PRELOAD", "/no/such.so"),
        ("LINES_OF", "a\nINJECTED=b\r"),
        ("QUOTED", " \"$(echo a)\", 'b' #c\\ "),
    ];
    let flags = values.map(|(name, value)| format!("--env={name}={value}"));
    let names = values.map(|(name, _)| format!("\"${name}\"")).join(" ");
    let script = format!("printf '[%s]' {names} $INJECTED; ! [ -e /usr/bin/perl ]");
    // Apptainer has its own idea of the second.
    let script = script.replace("\"$APPTAINER_BIND\"", "/usr");
    let ran = sh(node, &flags.each_ref().map(String::as_str), &script);
    assert_eq!(ran.stderr, "");
    assert_eq!(ran.ok(), values.map(|(_, value)| format!("[{value}]")).concat());
    sh(node, &["--env", "A B=c"], "true").says(126, &["cannot have the variable"]);
}

fn tells_the_task_s_failures_from_the_runtime_s(node: &Node) {
    for code in [3, 125, 255] {
        let ran = sh(node, &[], &format!("exit {code}"));
        assert!(ran.code == Some(code) && !ran.stderr.contains("image"), "{ran:?}");
    }
    node.run(&["run", "--image", "localhost/absent", "true"]).says(127, &["is not at this site"]);
    node.run(&["run", "--image", IMAGE, "no-such"]).says(127, &["in the image"]);
}

#[test]
#[ignore = "needs root and Podman"]
fn a_container_is_the_world_of_a_plain_task() {
    let Podman { lab, node, .. } = &Podman::new();
    node.run(&["doctor"]).prints(&["podman, for localhost/*"]);
    sees_the_world_of_a_plain_task(lab, node);
}

#[test]
#[ignore = "needs root and Podman"]
fn a_job_lays_out_its_container() {
    let Podman { lab, node, .. } = &Podman::new();
    sees_its_files_where_it_mounts_them(lab, node);
}

#[test]
#[ignore = "needs root and Podman"]
fn an_ordinary_user_s_node_runs_containers() {
    let Podman { lab, node, .. } = &Podman::of_an_ordinary_user();
    sees_the_world_of_a_plain_task(lab, node);
}

#[test]
#[ignore = "needs root and Podman"]
fn a_job_s_variables_reach_its_task_and_not_the_runtime() {
    is_not_steered_by_the_job(&Podman::new().node);
}

#[test]
#[ignore = "needs root and Podman"]
fn a_missing_image_is_not_an_exit_code() {
    tells_the_task_s_failures_from_the_runtime_s(&Podman::new().node);
}

#[test]
#[ignore = "needs root and Podman"]
fn what_outlives_a_container_s_program_finishes_or_is_killed() {
    let podman = Podman::new();
    leftovers_finish_or_are_killed(&podman.lab, &podman.node, &["--image", IMAGE]);
    podman.until_nothing_is_left();
}

#[test]
#[ignore = "needs root and Podman"]
fn a_container_s_task_has_its_grace_and_unbuffered_python() {
    let Podman { lab, node, .. } = &Podman::new();
    let script = format!("trap 'echo saved $PYTHONUNBUFFERED; exit' TERM; {}", lab.gated(""));
    let job = node.submit(&["--image", IMAGE, "--", "sh", "-c", &script]);
    eventually("it runs", || lab.board("started").len() == 1);
    node.run(&["cancel", &job]).ok();
    eventually("it has saved", || node.run(&["logs", &job]).ok() == "saved 1\n");
}

/// Holds for each way to launch a task, which these flags choose.
pub(crate) fn leftovers_finish_or_are_killed(lab: &Lab, node: &Node, flags: &[&str]) {
    let run = |script: &str| {
        let file = lab.write("task.sh", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(file, Permissions::from_mode(0o755)).unwrap();
        node.run(&[&["run", "--output", "out"], flags, &["--", "./task.sh"]].concat())
    };
    let late = "(while kill -0 $$; do sleep 0.1; done; sleep 1; echo late) >out 2>&- &";
    let ran = run(late);
    assert!(ran.code == Some(0) && !ran.stderr.contains("killed"), "{ran:?}");
    node.run(&["fetch", "last", "--to", "late"]).ok();
    assert_eq!(fs::read_to_string(lab.path("work/late/out")).unwrap(), "late\n");

    run("touch out; tail -f /dev/null & exit 0").says(0, &["(tail) were still running"]);
    run("tail -f /dev/null >out &").says(1, &["its output out may be cut short"]);
}

#[test]
#[ignore = "needs root and Podman"]
fn a_sweep_s_containers_run_side_by_side() {
    let podman = Podman::new();
    podman.node.wait(&podman.node.submit(&["--image", IMAGE, "--array", "1-8", "--", "true"]));
    podman.until_nothing_is_left();
}

#[test]
#[ignore = "needs root and Podman"]
fn a_cancellation_or_a_limit_leaves_no_container() {
    let podman = Podman::new();
    podman.node.run(&["cancel", &podman.start(&[])]).ok();
    podman.until_nothing_is_left();
    sh(&podman.node, &["--time", "2s"], &podman.lab.gated("")).says(1, &["time limit"]);
    let ran = sh(&podman.node, &["--memory", "16M"], "tail /dev/zero");
    assert!(ran.stderr.contains("memory limit of 16M"), "{ran:?}");
    podman.until_nothing_is_left();
}

#[test]
#[ignore = "needs root and Podman"]
fn a_dead_helper_or_runner_leaves_no_container() {
    let podman = Podman::new();
    for victim in ["sg-helper\n", "sg-runner\n"] {
        podman.start(&["--at-most-once"]);
        for process in podman.lab.process_directories() {
            if fs::read_to_string(process.join("comm")).is_ok_and(|name| name == victim) {
                let id = process.file_name().unwrap().to_str().unwrap().parse().unwrap();
                kill_process(Pid::from_raw(id).unwrap(), Signal::KILL).ok();
            }
        }
        podman.until_nothing_is_left();
        sh(&podman.node, &[], "true").ok();
    }
}

#[test]
#[ignore = "needs root and Apptainer"]
fn apptainer_does_as_podman_does() {
    let Island { lab, .. } = &Island::new();
    busybox(lab.path("images/localhost/tiny.sif"));
    let (command, images) = ("/opt/smartgrid-conda/bin/apptainer", lab.path("images"));
    let lines =
        format!("runtime = 'apptainer'\ncommand = [{command:?}]\nsif_directory = {images:?}");
    let node = &node_with(lab, &lines);
    sees_the_world_of_a_plain_task(lab, node);
    sees_its_files_where_it_mounts_them(lab, node);
    is_not_steered_by_the_job(node);
    tells_the_task_s_failures_from_the_runtime_s(node);
    leftovers_finish_or_are_killed(lab, node, &["--image", IMAGE]);
    sh(node, &["--time", "2s"], &lab.gated("")).says(1, &["time limit"]);
    assert!(!lab.processes().iter().any(|it| it.contains("board/gate")));
}

/// A node whose Docker writes each call to the board, and then runs this script.
fn with_a_stand_in(lab: &Lab, then: &str) -> Node {
    let script = format!("echo \"$* ${{SECRET-}}\" >> {:?}\n{then}", lab.path("board/calls"));
    let script = lab.write("docker", script);
    node_with(
        lab,
        &format!("runtime = 'docker'\ncommand = ['sh', {script:?}]\noptions = ['--own']"),
    )
}

#[test]
fn docker_is_told_the_limits_and_then_to_remove_the_container() {
    let lab = Lab::new();
    let node = with_a_stand_in(&lab, "");
    sh(&node, &["--memory", "1G", "--env", "SECRET=hush"], "--privileged").ok();
    let calls = lab.board("calls");
    let run = calls.iter().find(|call| call.starts_with("run --own ")).unwrap();
    for option in ["--network=none", "--cap-drop=all", "--memory=1073741824", "--pids-limit=4097"] {
        assert!(run.contains(option), "{run}");
    }
    let (options, command) = run.split_once(" localhost/tiny ").unwrap();
    assert!(
        !options.contains("--privileged") && command.ends_with(" sh -c --privileged "),
        "{run}"
    );
    assert!(!run.contains("hush"), "{run}");
    let name = run.split(' ').find_map(|word| word.strip_prefix("--name=")).unwrap();
    assert!(calls.contains(&format!("rm --force --volumes {name} ")), "{calls:?}");
}

#[test]
fn a_guest_s_container_gets_the_network_only_where_guests_may_reach_everything() {
    let lab = Lab::new();
    let mut site = with_a_stand_in(&lab, "");
    let home = site.admit("home", &["--cores", "0"]);
    let job = home.submit(&["--image", IMAGE, "--network", "--", "true"]);
    eventually("it is refused", || {
        home.run(&["explain", &job]).text().contains("public addresses")
    });

    site.configure("# guest_networks = [\"10.1.2.0/24\"]", "guest_networks = ['0.0.0.0/0']");
    site.power_off();
    site.start();
    home.wait(&job);
    assert!(
        lab.board("calls").iter().any(|it| it.contains("--cpus=1") && !it.contains("--network"))
    );
}

#[test]
fn doctor_names_a_runtime_that_does_not_work() {
    let ran = with_a_stand_in(&Lab::new(), "echo no engine >&2; exit 1").run(&["doctor"]);
    assert_eq!(ran.code, Some(1));
    assert!(String::from_utf8_lossy(&ran.stdout).contains("fails: no engine"));
}

#[test]
fn a_site_is_a_candidate_only_for_the_images_that_it_lists() {
    let (plain, listing) = (Lab::new().found("n0", &[]), with_a_stand_in(&Lab::new(), ""));
    for (node, says) in [(plain, "runs no containers"), (listing, "does not allow the image")] {
        let job = node.submit(&["--image", "lab.example/tool", "--", "true"]);
        node.run(&["explain", &job]).prints(&[says]);
    }
}

#[test]
#[ignore = "needs root and Podman"]
fn a_container_is_entered_and_goes_on_from_its_checkpoint() {
    let podman = Podman::new();
    let (node, lab) = (&podman.node, &podman.lab);
    let script = "cat state && exit; echo saved > state; httpd -p 6006; echo > ready; sleep 600";
    let job = node.submit(&[
        "--image",
        IMAGE,
        "--checkpoint",
        "state",
        "--checkpoint-every",
        "1s",
        "--",
        "sh",
        "-c",
        script,
    ]);
    eventually("it is entered", || {
        node.run(&["exec", &job, "--", "busybox", "ls", "ready"]).code == Some(0)
    });
    let forward = crate::inside::Forward::start(node.command(&["forward", &job, "0:6006"]));
    let words = [podman.island.entrance(), vec!["/bin/busybox".into()]].concat();
    assert_eq!(
        call(&words, &["wget", "-qO-", &format!("http://{}/state", forward.1)]).ok(),
        "saved\n"
    );
    eventually("it is saved", || node.json(&["tasks", &job])[0]["checkpoint_s"].is_number());
    node.run(&["cancel", &job]).ok();
    node.run(&["retry", &job, "--wait"]).ok();
    assert_eq!(node.run(&["logs", &job]).ok(), "saved\n");
    assert!(!lab.processes().iter().any(|it| it.contains("httpd")));
}

#[test]
#[ignore = "needs root and Podman"]
fn a_result_from_an_image_s_tag_is_not_reused() {
    let podman = Podman::new();
    podman.node.submit(&["--wait", "--image", IMAGE, "--", "true"]);
    podman.node.run(&["rerun", "last", "--wait"]).says(0, &["tag may have moved"]);
    assert_eq!(podman.node.json(&["tasks", "last"])[0]["reused"], false);
}
