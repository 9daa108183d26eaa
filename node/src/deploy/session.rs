//! One login to a host, in which the agent runs.

use std::process::Stdio;

use smartgrid_cli::{Failure, note};
use smartgrid_proto::Certificate;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use super::{AGENT, Answer, Order, failed};

/// A login shell may print anything before this line.
const READY: &str = "smartgrid-ready";

pub(super) struct Session {
    host: String,
    ssh: Child,
    orders: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    complaints: Lines<BufReader<ChildStderr>>,
    /// What `ssh` and the shell have said. What the agent says is shown at once instead.
    said: Option<Vec<String>>,
}

impl Session {
    /// Also returns the site that the agent has found there.
    pub(super) async fn open(
        host: &str,
        terminal: &Mutex<()>,
    ) -> Result<(Self, Option<Certificate>), Failure> {
        let mut program = tokio::fs::File::open("/proc/self/exe").await.map_err(failed)?;
        let length = program.metadata().await.map_err(failed)?.len();
        // Every login shell takes this quoting, csh and fish too.
        let script = format!(
            "sh -c 'echo; echo {READY}; f=$(mktemp /var/tmp/smartgrid.XXXXXX) || exit; \
             head -c {length} >$f && chmod 700 $f && $f {AGENT}; s=$?; rm -f $f; exit $s'"
        );
        let turn = terminal.lock().await;
        let mut ssh = Command::new("ssh");
        ssh.args([
            "-T",
            "-o",
            "ConnectTimeout=15",
            "-o",
            "ServerAliveInterval=15",
            "--",
            host,
            &script,
        ]);
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut ssh = ssh.spawn().map_err(|error| failed(format!("cannot run ssh: {error}")))?;
        let mut session = Self {
            host: host.into(),
            orders: ssh.stdin.take().expect("it is piped"),
            answers: BufReader::new(ssh.stdout.take().expect("it is piped")).lines(),
            complaints: BufReader::new(ssh.stderr.take().expect("it is piped")).lines(),
            said: Some(Vec::new()),
            ssh,
        };
        while session.line().await.map_err(|it| it.hint(format!("`ssh {host}` must work")))?
            != READY
        {}
        drop(turn);

        // If that fails, the shell has said why.
        tokio::io::copy(&mut program, &mut session.orders).await.ok();
        let unfit = "this program must be able to run there, from /var/tmp: with the same kind of CPU, and a C library as new";
        let first = session.line().await.map_err(|it| it.hint(unfit))?;
        session.said = None;
        match read(&first)? {
            Answer::Found(site) => Ok((session, site)),
            _ => Err(failed("its answer is out of turn")),
        }
    }

    pub(super) async fn order(&mut self, order: &Order) -> Result<Answer, Failure> {
        let line = serde_json::to_string(order).map_err(failed)? + "\n";
        self.orders.write_all(line.as_bytes()).await.map_err(failed)?;
        read(&self.line().await?)
    }

    /// Waits for the shell there to clean up.
    pub(super) async fn close(self) {
        let Self { mut ssh, orders, .. } = self;
        drop(orders);
        ssh.wait().await.ok();
    }

    async fn line(&mut self) -> Result<String, Failure> {
        loop {
            tokio::select! {
                Ok(Some(line)) = self.answers.next_line() => return Ok(line),
                Ok(Some(line)) = self.complaints.next_line() => match &mut self.said {
                    Some(said) => said.push(line),
                    None => note(format!("{}: {line}", self.host)),
                },
                else => break,
            }
        }
        let last = self.said.iter().flatten().rfind(|line| !line.trim().is_empty());
        Err(failed(last.map_or("the connection has ended", |it| it.trim())))
    }
}

fn read(line: &str) -> Result<Answer, Failure> {
    match serde_json::from_str(line).map_err(failed)? {
        Answer::Failed { message, hint: Some(hint) } => Err(failed(message).hint(hint)),
        Answer::Failed { message, hint: None } => Err(failed(message)),
        answer => Ok(answer),
    }
}
