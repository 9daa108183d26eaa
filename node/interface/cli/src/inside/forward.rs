//! `forward`: brings a port of a running task to this machine's loopback.

use std::net::Ipv4Addr;
use std::num::NonZeroU16;
use std::str::FromStr;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::json;
use smartgrid_api::{ForwardRequest, TaskView};
use smartgrid_proto::{JobId, TaskIndex};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use super::RunningTask;
use crate::client::OutageRetry;
use crate::{Client, Failure, JobRef, Result, note, print, print_json, warn};

/// How often it looks whether the task has ended.
const POLL: std::time::Duration = std::time::Duration::from_secs(1);

/// `[LOCAL:]PORT`.
#[derive(Debug, Clone, Copy)]
pub struct Ports {
    local: u16,
    remote: NonZeroU16,
}

impl FromStr for Ports {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (local, remote) = text.split_once(':').unwrap_or((text, text));
        let ports = local.parse().ok().zip(remote.parse().ok());
        ports
            .map(|(local, remote)| Self { local, remote })
            .ok_or("expected a port such as 6006, or LOCAL:PORT such as 8000:6006")
    }
}

/// Goes on until the task has ended, and follows it from site to site.
pub(crate) async fn forward(
    client: &Client,
    which: RunningTask,
    ports: Ports,
    json: bool,
) -> Result<()> {
    let (job, task) = which.find(client).await?;
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, ports.local)).await.map_err(|cause| {
            Failure::bad_input(format!("cannot listen on port {}: {cause}", ports.local))
                .hint(format!("name another, or 0 for any, as in 0:{}", ports.remote))
        })?;
    // Port 0 only asks whether the task can be entered, as its server may not have started yet.
    client.enter(job, "/forward", &ForwardRequest { task, port: 0 }).await?;
    let address = listener.local_addr().map_err(Failure::bad_input)?;
    if json { print_json(&json!({ "address": address })) } else { print(address) }?;
    note(format!(
        "that leads to port {} of task {task} of job {job}; Ctrl-C ends this",
        ports.remote
    ));
    let request = ForwardRequest { task, port: ports.remote.get() };
    let serve = async |mut connection: TcpStream| {
        _ = connection.set_nodelay(true);
        match client.enter(job, "/forward", &request).await {
            Ok(mut port) => _ = copy_bidirectional(&mut connection, &mut port).await,
            Err(failure) => warn(failure),
        }
    };
    let (mut connections, mut ended) =
        (FuturesUnordered::new(), std::pin::pin!(until_ended(client, job, task)));
    loop {
        tokio::select! {
            accepted = listener.accept() => connections.push(serve(accepted.map_err(Failure::bad_input)?.0)),
            Some(()) = connections.next() => {}
            ended = &mut ended => return ended.map(|()| note(format!("task {task} has ended"))),
        }
    }
}

async fn until_ended(client: &Client, job: JobId, task: TaskIndex) -> Result<()> {
    let (route, mut retry) = (format!("/tasks?from={task}&limit=1"), OutageRetry::default());
    loop {
        match client.get_job::<Vec<TaskView>>(JobRef::Id(job), &route).await {
            Ok(tasks) if tasks.iter().all(|task| task.state.has_ended()) => return Ok(()),
            Ok(_) => retry = OutageRetry::default(),
            Err(failure) => retry.pause_or_fail(failure).await?,
        }
        tokio::time::sleep(POLL).await;
    }
}
