//! A node that outlasts the login: a user's service, or else a process in a session of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, io};

use rustix::process::{Pid, Signal, kill_process};
use smartgrid_api::Finding;
use smartgrid_cli::Failure;
use smartgrid_datastore::NodeDir;
use smartgrid_proto::SiteName;
use tokio::net::UnixStream;
use tokio::time::sleep;

use super::{PATIENCE, POLL, failed};
use crate::daemon::Lock;

/// As `/tmp` is often memory.
pub(super) const SCRATCH: &str = "/var/tmp";
const UNIT: &str = include_str!("../../../deploy/smartgrid.user.service");

/// Where a deployed node has its program.
pub(super) fn program(dir: &NodeDir) -> PathBuf {
    dir.path().join("bin/smartgrid")
}

pub(super) struct Service {
    dir: NodeDir,
    /// It has the site's name, as hosts may share the directory of units.
    unit: String,
}

fn succeeds(program: &str, arguments: &[&str]) -> bool {
    let ran = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    ran.is_ok_and(|it| it.status.success())
}

impl Service {
    pub(super) fn of(dir: &NodeDir, site: &SiteName) -> Self {
        Self { dir: dir.clone(), unit: format!("smartgrid-{site}.service") }
    }

    fn systemctl(&self, verb: &str) -> bool {
        succeeds("systemctl", &["--user", verb, &self.unit])
    }

    fn unit_file(&self) -> PathBuf {
        env::home_dir().unwrap_or_default().join(".config/systemd/user").join(&self.unit)
    }

    fn log(&self) -> PathBuf {
        self.dir.path().join("log")
    }

    pub(super) fn start(&self) -> Result<(), Failure> {
        // Without lingering, a user's services end with their last login.
        let has_systemd = succeeds("systemctl", &["--user", "show-environment"])
            && succeeds("loginctl", &["--no-ask-password", "enable-linger"]);
        let started = if has_systemd { self.start_unit() } else { self.detach() };
        started.map_err(|error| failed(format!("cannot start its node: {error}")))
    }

    fn start_unit(&self) -> io::Result<()> {
        let quoted =
            |path: &std::path::Path| format!("{path:?}").replace('%', "%%").replace('$', "$$");
        let command = format!("{} --dir {}", quoted(&program(&self.dir)), quoted(self.dir.path()));
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let (_, unit) = UNIT.split_once("[Unit]").expect("it has that section");
        let unit = unit.replace("%h/.cargo/bin/smartgrid", &command);
        fs::create_dir_all(self.unit_file().parent().expect("it is in a directory"))?;
        fs::write(self.unit_file(), format!("[Unit]\nConditionHost={host}{unit}"))?;
        match self.systemctl("enable") && self.systemctl("start") {
            true => Ok(()),
            false => Err(io::Error::other(format!("see `systemctl --user status {}`", self.unit))),
        }
    }

    fn detach(&self) -> io::Result<()> {
        let log = File::options().create(true).append(true).open(self.log())?;
        let mut node = Command::new("setsid");
        node.arg(program(&self.dir)).arg("--dir").arg(self.dir.path()).arg("start");
        node.env("TMPDIR", SCRATCH).current_dir("/").stdin(Stdio::null());
        node.stdout(log.try_clone()?).stderr(log).spawn().map(drop)
    }

    /// Its tasks run on.
    pub(super) async fn stop(&self) -> Result<(), Failure> {
        self.systemctl("stop");
        let began = Instant::now();
        while Lock::is_held(&self.dir) {
            if began.elapsed() > PATIENCE {
                return Err(failed("its node does not stop").hint(self.where_it_logs()));
            }
            self.process().await.map(|node| kill_process(node, Signal::TERM));
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn process(&self) -> Option<Pid> {
        let path = self.dir.api_socket().ok()?;
        let socket = UnixStream::connect(&path).await.ok()?;
        Pid::from_raw(socket.peer_cred().ok()?.pid()?)
    }

    pub(super) fn uninstall(&self) {
        self.systemctl("disable");
        fs::remove_file(self.unit_file()).ok();
        succeeds("systemctl", &["--user", "daemon-reload"]);
    }

    pub(super) fn where_it_logs(&self) -> String {
        match self.systemctl("is-enabled") {
            true => format!("see `journalctl --user --unit {}` there", self.unit),
            false => format!("see {} there", self.log().display()),
        }
    }

    pub(super) fn shortcoming(&self) -> Option<Finding> {
        (!self.systemctl("is-active")).then(|| {
            let message = "its node will not come back after a reboot, as systemd keeps no service for you there";
            Finding::warning("service", message, "deploy it again then")
        })
    }
}
