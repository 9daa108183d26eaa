//! A site in a temporary directory, and a daemon attached to it.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use smartgrid_backends::{Confinement, Event, Local, Settings, stop_runner};
use smartgrid_datastore::{FileStore, NodeDir};
use smartgrid_proto::*;
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) const HOME: HomeTag = HomeTag([7; 5]);

/// Only a test that fails waits this long, even on an emulated machine.
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) struct Site {
    pub settings: Settings,
    pub files: FileStore,
    /// Whether its runner uses cgroups, if it is granted any.
    pub cgroups: bool,
    base: tempfile::TempDir,
}

pub(crate) fn settings_under(base: &Path) -> Settings {
    Settings {
        // Too long for the address of a socket.
        dir: NodeDir::new(&base.join("node".repeat(30))).unwrap(),
        site: "lab".parse().unwrap(),
        scratch: base.join("scratch"),
        user: "nobody".into(),
        readable: Vec::new(),
        writable: vec![base.join("shared")],
        gpus: Vec::new(),
        kill_grace: Span::from_secs(600),
        max_processes: 4096,
        max_output: Size(100 << 30),
        memory: Size(8 << 30),
        max_landlock_abi: None,
        guest_networks: Default::default(),
        hidden: Vec::new(),
        profiles: Default::default(),
        allocation: None,
    }
}

/// `tests/without-namespaces` runs the tests the other way.
pub(crate) fn has_namespaces() -> bool {
    Confinement::probe_for("nobody", None).has_namespaces()
}

pub(crate) fn with_namespaces(trials: Vec<Trial>) -> impl Iterator<Item = Trial> {
    trials.into_iter().map(|trial| trial.with_ignored_flag(!has_namespaces()))
}

/// Adds the words that run one test to a command, and asserts that the test passes.
pub(crate) fn run_again(command: &mut std::process::Command, test: &str) {
    command.arg(std::env::current_exe().unwrap()).args(["--include-ignored", "--exact", test]);
    let ran = command.output().unwrap();
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(ran.status.success() && said.contains("1 passed"), "{said}");
}

pub(crate) fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

impl Site {
    pub(crate) fn new() -> Self {
        let base = tempfile::tempdir().unwrap();
        let settings = settings_under(base.path());
        let files = FileStore::open(&settings.dir.files()).unwrap();
        chmod(settings.dir.path(), 0o700);
        chmod(base.path(), 0o1777);
        let site = Self { settings, files, cgroups: true, base };
        site.directory("shared");
        site
    }

    pub(crate) fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut site = Self::new();
        change(&mut site.settings);
        site
    }

    pub(crate) fn base(&self) -> &Path {
        self.base.path()
    }

    /// A directory that only confinement can keep a task out of.
    pub(crate) fn directory(&self, name: &str) -> PathBuf {
        let path = self.base().join(name);
        fs::create_dir_all(&path).unwrap();
        chmod(&path, 0o777);
        path
    }

    /// A path that both the test and its tasks can write.
    pub(crate) fn shared(&self, name: &str) -> String {
        self.base().join("shared").join(name).display().to_string()
    }

    pub(crate) fn input(
        &self,
        path: &str,
        content: impl AsRef<[u8]>,
        executable: bool,
    ) -> FileEntry {
        let blob = self.files.add(HOME, content.as_ref()).unwrap();
        FileEntry::new(path.parse().unwrap(), FileKind::File { blob, executable })
    }

    /// A tree of executable files, with no directory in it.
    pub(crate) fn tree(&self, home: HomeTag, files: &[(&str, &str)]) -> Tree {
        let found = FoundEntries::from_iter(files.iter().map(|&(path, content)| {
            let size = Size(content.len() as u64);
            let kind = FoundKind::File { origin: content, size, executable: true };
            (path.parse().unwrap(), FoundEntry { kind, modified: Some(FileTime(1 << 60)) })
        }));
        let open = |content: &&str| {
            let file = tempfile::tempfile()?;
            file.write_all_at(content.as_bytes(), 0).map(|()| file)
        };
        self.files.add_tree(home, &found, open).unwrap()
    }

    /// The directories of the data and software that are laid out, or being so.
    pub(crate) fn laid_out(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.settings.scratch.join("shared")).into_iter().flatten();
        let items = entries.flatten().filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
        items.map(|it| it.path().join("files")).collect()
    }

    pub(crate) fn read(&self, outcome: &Outcome, blob: Blob) -> Vec<u8> {
        if let Some(bytes) = outcome.attached.get(blob) {
            return bytes.into();
        }
        let mut bytes = Vec::new();
        self.files.read(HOME, blob, 0).unwrap().read_to_end(&mut bytes).unwrap();
        bytes
    }

    /// The id out here of a running process that a task knows by this one.
    pub(crate) fn host_pid(&self, pid: &str) -> String {
        let is_it = |outer: &String| {
            let read =
                |name| fs::read_to_string(format!("/proc/{outer}/{name}")).unwrap_or_default();
            let is_named =
                |line: &str| line.starts_with("NSpid:") && line.ends_with(&format!("\t{pid}"));
            let base = self.base().file_name().unwrap().to_str().unwrap();
            read("status").lines().any(is_named)
                && (outer == pid || read("mountinfo").contains(base))
        };
        let all =
            fs::read_dir("/proc").unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
        all.filter(is_it).max_by_key(|outer| outer != pid).expect("it runs")
    }

    /// The working directory, as seen from here, in which a task has left a file of this name.
    pub(crate) fn work_with(&self, name: &str) -> PathBuf {
        let slots = fs::read_dir(&self.settings.scratch).unwrap();
        slots
            .map(|slot| slot.unwrap().path().join("work"))
            .find(|it| it.join(name).exists())
            .unwrap()
    }

    pub(crate) async fn attach(&self) -> Daemon {
        let (settings, files) = (self.settings.clone(), self.files.clone());
        if self.cgroups {
            Daemon::attach(settings, files).await
        } else {
            Daemon::new(Local::attach_without_cgroups(settings, files).await.unwrap()).await
        }
    }

    pub(crate) async fn refusal(&self) -> String {
        Local::attach(self.settings.clone(), self.files.clone()).await.unwrap_err().to_string()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let stopped = stop_runner(&self.settings.dir);
        assert!(stopped.is_ok() || std::thread::panicking(), "{stopped:?}");
    }
}

pub(crate) struct Daemon {
    pub local: Local,
    pub inventory: Inventory,
    events: UnboundedReceiver<Event>,
    launches: u64,
}

impl Daemon {
    pub(crate) async fn attach(settings: Settings, files: FileStore) -> Self {
        Self::new(Local::attach(settings, files).await.unwrap()).await
    }

    async fn new((local, mut events): (Local, UnboundedReceiver<Event>)) -> Self {
        let Some(Event::Attached(inventory)) = events.recv().await else { panic!("no inventory") };
        Self { local, inventory, events, launches: 0 }
    }

    pub(crate) async fn event(&mut self) -> Event {
        tokio::time::timeout(PATIENCE, self.events.recv()).await.expect("no event came").unwrap()
    }

    pub(crate) async fn outcome(&mut self, of: AttemptId) -> Outcome {
        match self.event().await {
            Event::Ended { attempt, outcome } if attempt == of => outcome,
            other => panic!("expected the end of {of}, but: {other:?}"),
        }
    }

    /// Launches the next task of job 1, unless `change` says otherwise.
    pub(crate) fn start_with(
        &mut self,
        work: impl Into<Work>,
        change: impl FnOnce(&mut Launch),
    ) -> AttemptId {
        self.launches += 1;
        let attempt = AttemptId {
            job: JobId { home: HOME, number: 1 },
            attempt: Attempt { task: TaskIndex(self.launches), number: 1 },
        };
        let mut launch = Launch {
            attempt,
            lane: attempt,
            number: self.launches,
            work: work.into().into(),
            slot: Slot { cores: 1, ..Slot::default() },
            max_time: None,
            resume: None,
            is_guest: false,
        };
        change(&mut launch);
        self.local.launch(launch.clone());
        launch.attempt
    }

    pub(crate) fn start(&mut self, work: impl Into<Work>) -> AttemptId {
        self.start_with(work, |_| {})
    }

    pub(crate) async fn run_with(
        &mut self,
        work: impl Into<Work>,
        change: impl FnOnce(&mut Launch),
    ) -> Outcome {
        let attempt = self.start_with(work, change);
        let outcome = self.outcome(attempt).await;
        self.local.forget(attempt);
        outcome
    }

    pub(crate) async fn run(&mut self, work: impl Into<Work>) -> Outcome {
        self.run_with(work, |_| {}).await
    }

    /// The output of a script that must succeed.
    pub(crate) async fn sh(&mut self, script: &str) -> String {
        let outcome = self.run(sh(script)).await;
        assert!(outcome.ending.is_success(), "{script}: {}", text(&outcome.stderr));
        text(&outcome.stdout)
    }

    /// The ids out here of the processes that a running task's first line names.
    pub(crate) async fn pids(&self, site: &Site, attempt: AttemptId) -> Vec<String> {
        self.first_line(attempt).await.iter().map(|pid| site.host_pid(pid)).collect()
    }

    /// The words of the first line that a running task prints.
    pub(crate) async fn first_line(&self, attempt: AttemptId) -> Vec<String> {
        let peek = async || self.local.peek(attempt, Stream::Stdout, 0).await.unwrap();
        until(async || peek().await.contains(&b'\n')).await;
        let output = String::from_utf8(peek().await).unwrap();
        output.lines().next().unwrap().split(' ').map(String::from).collect()
    }
}

pub(crate) fn command(executable: &str, arguments: &[&str]) -> Action {
    let arguments = arguments.iter().map(|word| word.to_string()).collect();
    Action { executable: executable.into(), arguments, ..Action::default() }
}

pub(crate) fn sh(script: &str) -> Action {
    command("sh", &["-c", script])
}

pub(crate) fn text(log: &Content) -> String {
    let Content::Inline(bytes) = log else { panic!("the log is not inline") };
    String::from_utf8_lossy(bytes).into_owned()
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// The state and the parent of a process.
fn status(pid: &str) -> Option<(String, String)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit(')').next()?.split_whitespace().map(String::from);
    fields.next().zip(fields.next())
}

pub(crate) fn is_alive(pid: &str) -> bool {
    status(pid).is_some_and(|(state, _)| state != "Z")
}

pub(crate) fn parent_of(pid: &str) -> String {
    status(pid).unwrap().1
}

pub(crate) fn signal(pid: &str, signal: nix::sys::signal::Signal) {
    let pid = pid.parse().unwrap();
    assert!(pid > 1);
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal).unwrap();
}

/// Whether a program has said that something is closed to it, or is not there for it.
pub(crate) fn is_refusal(said: &str) -> bool {
    ["denied", "not permitted", "Read-only", "No such", "nonexistent"]
        .iter()
        .any(|it| said.contains(it))
}
