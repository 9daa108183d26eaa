//! The demo's nodes: separate processes in one temporary directory.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use clap::Parser;
use smartgrid_api::{InviteRequest, SiteState, SiteView};
use smartgrid_cli::{Client, Exit, Failure, note};
use smartgrid_datastore::NodeDir;
use smartgrid_proto::{SiteName, Span};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::jobs::LABEL;
use crate::init;

const LOOPBACK: &str = "127.0.0.1:0";
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

pub(super) struct Community {
    root: TempDir,
    nodes: Vec<Node>,
}

pub(super) struct Node {
    pub(super) name: SiteName,
    pub(super) dir: NodeDir,
    pub(super) client: Client,
    process: Child,
}

fn failed(error: impl Display) -> Failure {
    Failure::new(Exit::Failed, format!("the demo cannot go on: {error}"))
}

impl Community {
    pub(super) fn new() -> Result<Self, Failure> {
        let root = tempfile::Builder::new().prefix("smartgrid-demo-").tempdir().map_err(failed)?;
        Ok(Self { root, nodes: Vec::new() })
    }

    pub(super) fn path(&self) -> &Path {
        self.root.path()
    }

    fn log(&self, name: &SiteName) -> PathBuf {
        self.path().join(format!("{name}.log"))
    }

    /// The founder, at which the jobs are submitted, and which serves the web page.
    pub(super) fn first(&self) -> &Node {
        &self.nodes[0]
    }

    /// Starts the nodes, and waits until the first knows them all. Unless it is alone, the first
    /// has no cores, so that every job has to travel.
    pub(super) async fn start_nodes(&mut self, sites: u8) -> Result<(), Failure> {
        for number in 0..sites {
            let name = if number == 0 { "laptop".to_owned() } else { format!("lab-{number}") };
            let cores = if number == 0 && sites > 1 { 0 } else { 2 };
            self.add(&name, cores, number + 1 == sites).await?;
        }
        let deadline = Instant::now() + TIMEOUT;
        let is_up = |site: &SiteView| site.state == SiteState::Up;
        while self.first().client.sites().await?.into_iter().filter(is_up).count() < sites.into() {
            if Instant::now() > deadline {
                return Err(failed("the nodes have not found each other"));
            }
            sleep(POLL).await;
        }
        let log = fs::read_to_string(self.log(&self.nodes[self.nodes.len() - 1].name));
        if log.is_ok_and(|log| log.contains(crate::daemon::UNCONFINED)) {
            note(
                "This kernel cannot confine tasks. The demo's sites take each other's work all the same.",
            );
        }
        Ok(())
    }

    async fn add(&mut self, name: &str, cores: u32, is_labelled: bool) -> Result<(), Failure> {
        let mut words =
            vec!["init".to_owned(), format!("--name={name}"), format!("--cores={cores}")];
        words.extend([format!("--listen={LOOPBACK}"), "--allow-unconfined".into()]);
        words.extend(is_labelled.then(|| format!("--label={}={}", LABEL.0, LABEL.1)));
        if let Some(founder) = self.nodes.first() {
            let request = InviteRequest {
                uses: 1,
                expires: Span::from(TIMEOUT),
                delegate: false,
                group: None,
            };
            words.push(format!("--join={}", founder.client.invite(&request).await?.invite));
        } else {
            words.push(format!("--http={LOOPBACK}"));
        }
        let options = init::Options::try_parse_from(words).map_err(failed)?;
        let dir = NodeDir::new(&self.root.path().join(name)).map_err(failed)?;
        let name = init::create(&dir, options).await?.certificate().name.clone();
        let log = self.log(&name);
        let (client, process) = (Client::new(dir.clone())?, start(&dir, &log).map_err(failed)?);
        self.nodes.push(Node { name, dir, client, process });
        self.nodes.last_mut().expect("it was just added").until_running(&log).await
    }

    /// Stops every node, runner and task, and removes their files.
    pub(super) async fn stop(mut self) -> Result<(), Failure> {
        // The daemons go first, or they would replace their runners.
        for node in &mut self.nodes {
            node.process.kill().await.map_err(failed)?;
        }
        for node in &self.nodes {
            smartgrid_backends::stop_runner(&node.dir).map_err(failed)?;
        }
        self.root.close().map_err(failed)
    }
}

impl Node {
    async fn until_running(&mut self, log: &Path) -> Result<(), Failure> {
        let deadline = Instant::now() + TIMEOUT;
        while self.client.node().await.is_err() {
            if self.process.try_wait().map_err(failed)?.is_some() || Instant::now() > deadline {
                let said = fs::read_to_string(log).unwrap_or_default();
                let (name, said) = (&self.name, said.trim_end());
                return Err(failed(format!("node {name} did not start:\n{said}")));
            }
            sleep(POLL).await;
        }
        Ok(())
    }
}

/// The node is in a process group of its own, so that Ctrl-C reaches only the demo, and it stops
/// when its standard input closes, so that it does not outlive even a demo that is killed.
fn start(dir: &NodeDir, log: &Path) -> io::Result<Child> {
    Command::new(env::current_exe()?)
        .arg("--dir")
        .arg(dir.path())
        .args(["start", "--lifeline"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(File::create(log)?)
        .process_group(0)
        .spawn()
}
