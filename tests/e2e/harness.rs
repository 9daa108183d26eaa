//! Nodes in a temporary directory, and the commands that drive them.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use smartgrid_datastore::NodeDir;
use tempfile::TempDir;

/// Far longer than anything takes, so that only a hang runs into it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) fn eventually(what: &str, holds: impl FnMut() -> bool) {
    within(PATIENCE, what, holds);
}

#[track_caller]
pub(crate) fn within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while !holds() {
        assert!(Instant::now() < deadline, "not within {limit:?}: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// An address that no other test uses: the host comes from our process id, and the port lies
/// below those that the kernel hands out.
fn fresh_address() -> String {
    static PORT: AtomicU16 = AtomicU16::new(20_000);
    let [_, a, b, c] = process::id().to_be_bytes();
    format!("127.{}.{b}.{c}:{}", a + 64, PORT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn signal(process: &Child, signal: Signal) {
    kill_process(Pid::from_child(process), signal).unwrap();
}

/// One user's machine: a home, a working directory, and a directory that tasks may write to.
#[derive(Clone)]
pub(crate) struct Lab(
    Arc<TempDir>,
    /// The words that go before each command.
    Vec<String>,
    /// The binary.
    &'static str,
);

impl Lab {
    pub(crate) fn new() -> Self {
        let directory = tempfile::Builder::new().prefix("smartgrid-e2e-").tempdir().unwrap();
        let lab = Self(Arc::new(directory), Vec::new(), env!("CARGO_BIN_EXE_smartgrid"));
        // Under root, tasks run as another user, who must reach their scratch and the board.
        for (name, mode) in
            [("", 0o755), ("home", 0o755), ("work", 0o755), ("tmp", 0o777), ("board", 0o777)]
        {
            fs::create_dir_all(lab.path(name)).unwrap();
            fs::set_permissions(lab.path(name), Permissions::from_mode(mode)).unwrap();
        }
        lab
    }

    /// The same lab, with its commands run through another, such as one that enters a namespace.
    pub(crate) fn through(&self, wrapper: Vec<String>) -> Self {
        Self(self.0.clone(), wrapper, self.2)
    }

    /// The same lab, with the binary of the first release.
    pub(crate) fn of_release(&self) -> Self {
        let binary = concat!(env!("CARGO_TARGET_TMPDIR"), "/release-1");
        assert!(Path::new(binary).exists(), "run tests/golden/build-release first");
        Self(self.0.clone(), self.1.clone(), binary)
    }

    /// As [`Lab::through`], but keeps the words that go before each command.
    pub(crate) fn and_through<const N: usize>(&self, wrapper: [&str; N]) -> Self {
        self.through(self.1.iter().cloned().chain(wrapper.map(str::to_owned)).collect())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file in the working directory.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path("work").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// The lines that tasks have written to a file on the board.
    pub(crate) fn board(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path("board").join(name))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// A script that writes its task's name to `started` on the board, and waits for the gate.
    pub(crate) fn gated(&self, then: &str) -> String {
        self.gated_at_pace(0.05, then)
    }

    /// As [`Self::gated`], with so many seconds between looks. Each look starts a process.
    pub(crate) fn gated_at_pace(&self, pause: f64, then: &str) -> String {
        let board = self.path("board");
        let board = board.display();
        format!(
            "echo $SMARTGRID_JOB.$SMARTGRID_TASK >> {board}/started; until [ -e {board}/gate ]; do sleep {pause}; done; {then}"
        )
    }

    pub(crate) fn open_gate(&self) {
        fs::write(self.path("board/gate"), "").unwrap();
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut words = self.1.iter().map(String::as_str).chain([self.2]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command.args(arguments).current_dir(self.path("work")).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Founds a community, and starts its node.
    pub(crate) fn found(&self, name: &str, flags: &[&str]) -> Node {
        let mut node = self.init(name, flags);
        node.start();
        node
    }

    /// A node whose directory is yet to be made.
    pub(crate) fn vacant(&self, name: &str) -> Node {
        Node { lab: self.clone(), name: name.into(), address: fresh_address(), daemon: None }
    }

    pub(crate) fn init(&self, name: &str, flags: &[&str]) -> Node {
        let node = self.vacant(name);
        let listen =
            if flags.contains(&"--listen") { &[][..] } else { &["--listen", &node.address] };
        let board = self.path("board");
        let common =
            ["init", "--name", name, "--writable", board.to_str().unwrap(), "--allow-unconfined"];
        node.run(&[&common, listen, flags].concat()).ok();
        node
    }

    /// A founder and further nodes with these cores, named `n0` and up, that all know each other.
    pub(crate) fn community<const N: usize>(&self, cores: [u32; N]) -> [Node; N] {
        let mut nodes = vec![self.found("n0", &["--cores", &cores[0].to_string()])];
        for (number, cores) in cores.iter().enumerate().skip(1) {
            nodes.push(nodes[0].admit(&format!("n{number}"), &["--cores", &cores.to_string()]));
        }
        nodes.iter().for_each(|node| node.until_it_sees(N));
        nodes.try_into().ok().unwrap()
    }

    /// The `/proc` directories of the processes that were started here, tasks and runners included.
    pub(crate) fn process_directories(&self) -> Vec<PathBuf> {
        let here = self.0.path().to_str().unwrap();
        let name = self.0.path().file_name().unwrap().to_str().unwrap();
        let is_ours = |process: &Path| {
            let environment = fs::read(process.join("environ")).unwrap_or_default();
            let mut files = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
            let mounts = fs::read_to_string(process.join("mountinfo")).unwrap_or_default();
            let is_task = |mount: &str| mount.contains(name) && mount.contains(" /smartgrid");
            String::from_utf8_lossy(&environment).contains(here)
                || mounts.lines().any(is_task)
                || files.any(|file| {
                    fs::read_link(file.path()).is_ok_and(|target| target.starts_with(here))
                })
        };
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let is_other = |path: &PathBuf| {
            path.file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .parse()
                .is_ok_and(|id: u32| id != process::id())
        };
        // Only root can look into a runner. Others know it by its parent, while that lives.
        let is_our_child = |process: &Path| {
            let status = fs::read_to_string(process.join("status")).unwrap_or_default();
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:\t"));
            let parent = parent.map(|id| Path::new("/proc").join(id));
            parent.is_some_and(|parent| is_other(&parent) && is_ours(&parent))
        };
        all.filter(is_other).filter(|process| is_ours(process) || is_our_child(process)).collect()
    }

    /// Their command lines.
    pub(crate) fn processes(&self) -> Vec<String> {
        let line = |process: &PathBuf| {
            fs::read_to_string(process.join("cmdline")).unwrap_or_default().replace('\0', " ")
        };
        self.process_directories().iter().map(line).collect()
    }
}

pub(crate) struct Node {
    lab: Lab,
    pub(crate) name: String,
    pub(crate) address: String,
    daemon: Option<Child>,
}

impl Node {
    pub(crate) fn dir(&self) -> PathBuf {
        self.lab.path(&self.name)
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.lab.command(arguments);
        command.env("SMARTGRID_DIR", self.dir());
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat()).ok()).unwrap()
    }

    /// Submits, and returns the job's id.
    #[track_caller]
    pub(crate) fn submit(&self, arguments: &[&str]) -> String {
        self.run(&[&["submit"], arguments].concat()).ok().trim_end().to_owned()
    }

    #[track_caller]
    pub(crate) fn wait(&self, job: &str) {
        self.run(&["wait", job, "--timeout", "90s"]).ok();
    }

    /// Where each of a job's tasks ran.
    pub(crate) fn sites_of(&self, job: &str) -> Vec<String> {
        let tasks = self.json(&["tasks", job]);
        tasks
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["site"].as_str().unwrap_or("-").to_owned())
            .collect()
    }

    /// The names of the sites that it knows to be up.
    pub(crate) fn sees(&self) -> Vec<String> {
        let sites = self.json(&["sites"]);
        let up = sites.as_array().unwrap().iter().filter(|site| site["state"] == "up");
        up.map(|site| site["name"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) fn until_it_sees(&self, count: usize) {
        eventually(&format!("{} sees {count} sites", self.name), || self.sees().len() == count);
    }

    pub(crate) fn invite(&self, flags: &[&str]) -> String {
        self.run(&[&["invite"], flags].concat()).ok().trim_end().to_owned()
    }

    /// Invites a new node, and starts it.
    pub(crate) fn admit(&self, name: &str, flags: &[&str]) -> Node {
        self.lab.found(name, &[&["--join", &self.invite(&[])], flags].concat())
    }

    /// Replaces some text of its settings.
    pub(crate) fn configure(&self, old: &str, new: &str) {
        let path = self.dir().join("smartgrid.toml");
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "the settings do not hold {old:?}");
        fs::write(path, text.replace(old, new)).unwrap();
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.dir().with_extension("log")).unwrap_or_default()
    }

    pub(crate) fn start(&mut self) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.dir().with_extension("log"))
            .unwrap();
        let mut command = self.command(&["start", "--lifeline", "--log-level", crate::LOG_LEVEL]);
        let mut daemon = command.stdin(Stdio::piped()).stderr(log).spawn().unwrap();
        eventually("the node answers", || {
            assert_eq!(daemon.try_wait().unwrap(), None, "the node has exited");
            self.run(&["sites"]).code == Some(0)
        });
        self.daemon = Some(daemon);
    }

    /// Its next start is on this other host.
    pub(crate) fn move_to(&mut self, lab: &Lab) {
        self.lab = lab.clone();
    }

    pub(crate) fn daemon(&mut self) -> &mut Child {
        self.daemon.as_mut().expect("it runs")
    }

    /// Ends the daemon with a signal, and returns its exit code.
    pub(crate) fn stop(&mut self, with: Signal) -> Option<i32> {
        let mut daemon = self.daemon.take().expect("it runs");
        signal(&daemon, with);
        // Waiting would close the lifeline, and so give the node a second reason to stop.
        let _lifeline = daemon.stdin.take();
        daemon.wait().unwrap().code()
    }

    /// Ends everything, and has the machine forget the node, as a reboot does.
    pub(crate) fn reboot(&mut self) {
        self.power_off();
        let Ok(dir) = self.dir().metadata() else { return };
        let Ok(key) = smartgrid_transport::read_key(&self.dir().join("node.key")) else { return };
        let (user, site) = (dir.uid(), smartgrid_proto::SiteId(key.public()).tag());
        std::fs::remove_file(format!("/dev/shm/smartgrid-{user}-{site}-{}", dir.ino())).ok();
    }

    /// Ends the daemon, the runner and every task.
    pub(crate) fn power_off(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.kill().unwrap();
            daemon.wait().unwrap();
        }
        if self.dir().exists() {
            smartgrid_backends::stop_runner(&NodeDir::new(&self.dir()).unwrap()).unwrap();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the log of {} ----\n{}", self.name, self.log());
        }
        self.reboot();
        assert!(std::thread::panicking() || !self.log().contains("panicked"), "{}", self.log());
    }
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let process::Output { status, stdout, stderr } = command.output().unwrap();
        Self { code: status.code(), stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() }
    }

    /// Its standard output, however it ended.
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Its standard output, given that it succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        String::from_utf8(self.stdout).unwrap()
    }

    /// Asserts that it succeeded, and printed each of these things.
    #[track_caller]
    pub(crate) fn prints(self, things: &[&str]) {
        let printed = self.ok();
        things.iter().for_each(|it| assert!(printed.contains(it), "{it:?} is not in:\n{printed}"));
    }

    /// Asserts its exit code, and that it said each of these things on standard error.
    #[track_caller]
    pub(crate) fn says(&self, code: i32, things: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for thing in things {
            assert!(self.stderr.contains(thing), "{thing:?} is not in:\n{}", self.stderr);
        }
    }

    /// As [`Ran::says`], and that this was its one error and all its output.
    #[track_caller]
    pub(crate) fn refuses(&self, code: i32, things: &[&str]) {
        self.says(code, things);
        assert_eq!(
            self.stderr.lines().filter(|line| line.starts_with("error")).count(),
            1,
            "{}",
            self.stderr
        );
        assert_eq!(String::from_utf8_lossy(&self.stdout), "");
    }
}
