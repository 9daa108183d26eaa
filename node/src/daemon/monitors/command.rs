//! One run of a monitor's command, which takes a bounded time and leaves no process behind.

use std::io;
use std::path::Path;
use std::process::Stdio;

use smartgrid_proto::Span;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::config::Monitor;

/// Of its standard output, and again of its standard error.
const MAX_OUTPUT: u64 = 64 << 10;

/// What it prints, or why it has failed.
pub(super) async fn output(monitor: &Monitor, dir: &Path) -> Result<Vec<u8>, String> {
    let late = |_| format!("it did not end within {}", Span::from(monitor.timeout));
    let ran = timeout(monitor.timeout, run(monitor, dir)).await.map_err(late)?;
    ran.map_err(|cause| cause.to_string())
}

async fn run(Monitor { program, arguments, .. }: &Monitor, dir: &Path) -> io::Result<Vec<u8>> {
    let is_misspelt = !program.contains('/') && dir.join(program).is_file();
    let hint = if is_misspelt { format!("; the node's own is ./{program}") } else { String::new() };
    let unstartable = |cause| io::Error::other(format!("cannot run {program}: {cause}{hint}"));
    let (warden, group) = warden().map_err(unstartable)?;
    let mut child =
        Command::new(if program.contains('/') { dir.join(program) } else { program.into() })
            .args(arguments)
            .current_dir(dir)
            .process_group(group)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(unstartable)?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    // What it has left in the background would hold the pipes open.
    let end = async { child.wait().await.inspect(|_| drop(warden)) };
    let (printed, complaint, status) = tokio::try_join!(printed(stdout), printed(stderr), end)?;
    if status.success() {
        return Ok(printed);
    }
    let complaint = String::from_utf8_lossy(&complaint);
    let said = complaint.lines().rfind(|line| !line.trim().is_empty());
    let said = said
        .map(|line| format!(": {:.200}", line.trim().replace(char::is_control, " ")))
        .unwrap_or_default();
    Err(io::Error::other(format!("it ended with {status}{said}")))
}

/// The leader of a new process group, which kills the group once its standard input closes: when
/// it is dropped, and also when the node is killed.
fn warden() -> io::Result<(Child, i32)> {
    let warden = Command::new("/bin/sh")
        .args(["-c", "trap '' HUP INT TERM; read -r line; kill -s KILL 0"])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let group = warden.id().expect("it has not been waited for");
    Ok((warden, group as i32))
}

async fn printed(pipe: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match pipe.take(MAX_OUTPUT + 1).read_to_end(&mut bytes).await? as u64 {
        ..=MAX_OUTPUT => Ok(bytes),
        _ => Err(io::Error::other(format!("it prints more than {} KiB", MAX_OUTPUT >> 10))),
    }
}
