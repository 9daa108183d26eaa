//! Bringing a job's files to its node: they are hashed here, and only what the node lacks is sent.

mod download;
mod hash_cache;
mod hashing;
mod progress;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, SeekFrom};
use std::pin::Pin;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_api::{MAX_PAGE, MissingFile};
use smartgrid_proto::{Blob, Job, Size};
use smartgrid_staging::{LocalFolder, LocalOrigin, Staging};
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt};
use tokio::sync::oneshot;
use tokio_util::io::InspectReader;

use self::download::download;
use self::hashing::{Hasher, Source, read_pack};
use self::progress::Progress;
use super::software::Software;
use crate::client::OutageRetry;
use crate::{Client, Failure, Result};

/// How many files are uploaded at once, as each waits for the node's disk.
const PARALLEL_UPLOADS: usize = 8;

/// Stands for what a URL would give.
pub(super) const NOT_DOWNLOADED: Blob =
    Blob { hash: smartgrid_proto::Hash([0; 32]), size: Size(0) };

/// Puts the files' entries into the job, and sends nothing.
pub(super) fn hash_local_files(job: &mut Job, staging: &Staging<LocalFolder>) -> Result<()> {
    let urls =
        staging.origins().filter_map(LocalOrigin::url).map(|url| (url.into(), NOT_DOWNLOADED));
    let mut hasher =
        Hasher::new(urls.collect(), Progress::new("read", staging.summary().total.size));
    staging.fill(&mut job.steps, |part| hasher.hash(part))
}

/// Puts the files into the node's file store, and their entries into the job.
pub(super) async fn upload_files(
    client: &Client,
    mut job: Job,
    mut staging: Staging<LocalFolder>,
    software: Software,
) -> Result<Job> {
    let fetch = async |url: &str| {
        Ok::<_, Failure>((url.to_owned(), client.upload(File::from(download(url).await?)).await?))
    };
    let urls = staging.origins().filter_map(LocalOrigin::url);
    let urls = stream::iter(BTreeSet::from_iter(urls));
    let downloads = urls.map(fetch).buffer_unordered(PARALLEL_UPLOADS).try_collect().await?;

    if staging.is_empty() && software.is_empty() {
        return Ok(job);
    }
    let hash = move || {
        let bundles = software.add_to(&mut job, &mut staging)?;
        let mut hasher =
            Hasher::new(downloads, Progress::new("read", staging.summary().total.size));
        staging.fill(&mut job.steps, |part| hasher.hash(part))?;
        Ok::<_, Failure>((job, hasher.finish(), bundles))
    };
    let (done, hashed) = oneshot::channel();
    // Not one of the runtime's threads, for which an interrupted command would wait at its end.
    std::thread::spawn(move || _ = done.send(hash()));
    let (job, sources, _bundles) = hashed.await.map_err(Failure::bad_input)??;

    let mut retry = OutageRetry::default();
    let mut left = Vec::from_iter(sources.keys().copied());
    while let Err(failure) = send_missing(client, &sources, &mut left, &mut retry).await {
        let hint = "run the command again; it goes on where it has stopped";
        retry
            .pause_or_fail(failure)
            .await
            .map_err(|it| if it.is_unanswered() { it.hint(hint) } else { it })?;
    }
    Ok(job)
}

/// Sends what the node lacks of the blobs that are `left`, and leaves only those that it lacked.
async fn send_missing(
    client: &Client,
    sources: &BTreeMap<Blob, Source>,
    left: &mut Vec<Blob>,
    retry: &mut OutageRetry,
) -> Result<()> {
    let mut missing = Vec::new();
    for some in left.chunks(MAX_PAGE) {
        missing.extend(client.missing_files(some.to_vec()).await?);
    }
    missing.retain(|it| sources.contains_key(&it.blob) && it.offset <= it.blob.size.0);
    if missing.len() < left.len() {
        *retry = OutageRetry::default();
    }
    *left = missing.iter().map(|it| it.blob).collect();
    let bytes = missing.iter().map(|it| it.blob.size.0 - it.offset).sum();
    let progress = Arc::new(Progress::new("sent", Size(bytes)));
    let send = async |MissingFile { blob, offset }: MissingFile| {
        let (source, progress) = (&sources[&blob], Arc::clone(&progress));
        let content = open(source, offset).await?.take(blob.size.0 - offset);
        let content = InspectReader::new(content, move |read| progress.add(read.len() as u64));
        match client.upload_rest(blob, offset, content).await? {
            stored if stored == blob => Ok(()),
            _ => Err(source.changed()),
        }
    };
    stream::iter(missing).map(send).buffer_unordered(PARALLEL_UPLOADS).try_collect().await
}

async fn open(source: &Source, offset: u64) -> Result<Pin<Box<dyn AsyncRead + Send>>> {
    let mut bytes = Cursor::new(match source {
        Source::Bytes(bytes) => bytes.clone(),
        Source::Pack(files) => read_pack(files)?,
        Source::File(path) => {
            let opened = async {
                let mut file = File::open(path).await?;
                file.seek(SeekFrom::Start(offset)).await.map(|_| file)
            };
            let unreadable = |error: io::Error| Failure::file("read the input", path, error);
            return Ok(Box::pin(opened.await.map_err(unreadable)?));
        }
    });
    bytes.set_position(offset);
    Ok(Box::pin(bytes))
}
