//! `logs`: each task's standard output and error go to ours, byte for byte.

use std::io;

use smartgrid_proto::TaskIndex;
use tokio::io::AsyncReadExt;

use super::client::broken;
use super::output::write_bytes;
use super::{Client, Failure, JobRef, note};
use crate::api::LogFrame;

pub(super) async fn print_logs(
    client: &Client,
    job: JobRef,
    task: Option<TaskIndex>,
    follow: bool,
) -> Result<(), Failure> {
    let print = |kind: LogFrame, bytes: &[u8]| match kind {
        LogFrame::Stdout => write_bytes(io::stdout(), bytes),
        LogFrame::Stderr => write_bytes(io::stderr(), bytes),
        LogFrame::Note => {
            note(String::from_utf8_lossy(bytes));
            Ok(())
        }
    };
    read_logs(client, job, task, follow, print).await
}

/// Hands each piece of a job's logs, or of one task's, to `take`.
pub async fn read_logs(
    client: &Client,
    job: JobRef,
    task: Option<TaskIndex>,
    follow: bool,
    mut take: impl FnMut(LogFrame, &[u8]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let task = task.map(|task| format!("&task={task}")).unwrap_or_default();
    let mut frames = client.stream(job, &format!("/logs?follow={follow}{task}")).await?;
    let (mut kind, mut bytes) = ([0], Vec::new());
    while frames.read(&mut kind).await.map_err(broken)? > 0 {
        let length = frames.read_u32().await.map_err(broken)?;
        bytes.clear();
        (&mut frames).take(length.into()).read_to_end(&mut bytes).await.map_err(broken)?;
        // A newer node may send kinds that this command does not know.
        let known = [LogFrame::Stdout, LogFrame::Stderr, LogFrame::Note];
        if let Some(kind) = known.into_iter().find(|&known| known as u8 == kind[0]) {
            take(kind, &bytes)?;
        }
    }
    Ok(())
}
