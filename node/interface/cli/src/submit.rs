//! `submit`, and sending a job with its files.

use std::collections::BTreeMap;
use std::io::Cursor;

use data_encoding::HEXLOWER;
use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_api::{SubmitRequest, Submitted};
use smartgrid_proto::{Blob, Job};
use smartgrid_staging::{Beside, Origin, Staging};
use smartgrid_transport::random;

use crate::client::Patience;
use crate::download::download;
use crate::draft::Ready;
use crate::stdin::{Source, Stdin};
use crate::{Client, Failure, act, user, warn};

/// So many files are uploaded at once, as each waits for the node's disk.
const PARALLEL: usize = 8;

pub(crate) async fn submit(
    client: &Client,
    ready: Ready,
    stdin: Source,
    wait: bool,
    json: bool,
) -> Result<(), Failure> {
    let (job, stdin) = upload(client, ready, stdin).await?;
    act::acknowledge(client, &send(client, stdin.give_to(job)?).await?, wait, json).await
}

/// Gives the node all that a job names.
pub(crate) async fn upload(
    client: &Client,
    Ready { mut job, staging, after }: Ready,
    stdin: Source,
) -> Result<(Job, Stdin), Failure> {
    client.node().await?;
    for other in after {
        job.after.push(client.status(other).await?.id);
    }
    upload_inputs(client, &staging, &mut job).await?;
    let stdin = stdin.upload(client, &mut job).await?;
    Ok((job, stdin))
}

pub(crate) async fn send(client: &Client, job: Job) -> Result<Submitted, Failure> {
    let owner = user::key().map(|key| key.public());
    let owner = owner.inspect_err(|cause| {
        warn(format!("you have no key, so only this node can show or cancel the job: {cause}"))
    });
    let request = SubmitRequest {
        job,
        owner: owner.ok(),
        idempotency_key: Some(HEXLOWER.encode(&random::<16>())),
    };

    let mut patience = Patience::default();
    let submitted = loop {
        let borne = match client.submit(&request).await {
            Ok(submitted) => break submitted,
            Err(failure) => patience.bear(failure).await,
        };
        let doubt =
            "the job may have been accepted; look with `smartgrid jobs` when the node is back";
        borne.map_err(
            |failure| if failure.is_unanswered() { failure.hint(doubt) } else { failure },
        )?;
    };
    submitted.warnings.iter().for_each(warn);
    Ok(submitted)
}

/// Puts the files into the node's file store, and their entries into the job.
async fn upload_inputs(
    client: &Client,
    staging: &Staging<Beside>,
    job: &mut Job,
) -> Result<(), Failure> {
    let upload = async |origin: &Origin| {
        let file = match origin {
            Origin::Path(path) => tokio::fs::File::open(path)
                .await
                .map_err(|error| Failure::file("read the input", path, error))?,
            Origin::Url(url) => download(url).await?.into(),
            Origin::Text(text) => {
                let blob = client.upload(Cursor::new(text.to_string())).await?;
                return Ok((origin.clone(), blob));
            }
        };
        Ok::<_, Failure>((origin.clone(), client.upload(file).await?))
    };
    let uploads = stream::iter(staging.origins()).map(upload).buffer_unordered(PARALLEL);
    let blobs: BTreeMap<Origin, Blob> = uploads.try_collect().await?;
    staging.fill(&mut job.steps, |origin| blobs[origin]);
    Ok(())
}
