//! Pulls over real connections on loopback, from a holder that each test scripts.

mod peers;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use futures::FutureExt;
use futures::future::join_all;
use smartgrid_proto::Keypair;
use tempfile::TempDir;
use tokio::join;

use super::*;
use crate::Event;
use crate::tests::{Member, pair};

/// A node that wants one file.
struct Puller {
    node: Member,
    from: SiteId,
    directory: TempDir,
    files: FileStore,
    blob: Blob,
}

struct Holder {
    node: Member,
    bytes: Vec<u8>,
}

async fn sites() -> (Puller, Holder) {
    let ([node, holder], directory) = (pair().await, tempfile::tempdir().unwrap());
    let bytes: Vec<u8> = (0..1_500_000_u32).map(|at| (at % 251) as u8).collect();
    let (files, blob) = (FileStore::open(directory.path()).unwrap(), Blob::of(&bytes));
    (Puller { node, from: holder.id, directory, files, blob }, Holder { node: holder, bytes })
}

impl Puller {
    async fn pull(&self, number: u64) -> Result<(), PullError> {
        self.pull_from(self.from, number, self.blob).await
    }

    async fn pull_from(&self, from: SiteId, number: u64, blob: Blob) -> Result<(), PullError> {
        let job = JobId { home: self.from.tag(), number };
        self.node.network.pull(&self.files, (from, job), vec![blob.into(); 2], Cargo::Inputs).await
    }

    fn stored(&self) -> PathBuf {
        self.directory.path().join(self.from.tag().to_string()).join(self.blob.hash.to_string())
    }

    fn has_it(&self) -> bool {
        fs::read(self.stored()).is_ok_and(|bytes| Blob::of(&bytes) == self.blob)
    }
}

impl Holder {
    async fn asked(&mut self) -> PullRequest {
        let Event::Pull(request) = self.node.next().await else { panic!("not a pull") };
        request
    }

    /// Answers with the file up to `end`, and returns the offset that was asked for.
    async fn send(&self, request: PullRequest, end: usize) -> u64 {
        let offset = request.pull.offset;
        let rest = self.bytes.len() as u64 - offset;
        request.grant(rest, &self.bytes[offset as usize..end]).await.unwrap();
        offset
    }

    async fn serve_until(&mut self, end: usize) -> u64 {
        let request = self.asked().await;
        self.send(request, end).await
    }

    async fn serve(&mut self) -> u64 {
        self.serve_until(self.bytes.len()).await
    }
}

#[tokio::test]
async fn a_pull_resumes_at_the_byte_where_it_was_cut() {
    let (puller, mut holder) = sites().await;
    let serve = async { [holder.serve_until(600_000).await, holder.serve().await] };
    let (pulled, offsets) = join!(puller.pull(1), serve);

    assert!(pulled.is_ok() && puller.has_it());
    assert_eq!(offsets, [0, 600_000]);
}

#[tokio::test]
async fn a_later_pull_goes_on_where_a_failed_one_stopped() {
    let (puller, mut holder) = sites().await;
    let break_off = async {
        holder.serve_until(600_000).await;
        holder.asked().await.refuse().await.unwrap();
    };
    assert!(join!(puller.pull(1), break_off).0.is_err());

    assert!(matches!(join!(puller.pull(2), holder.serve()), (Ok(()), 600_000)));
    assert!(puller.has_it());
}

#[tokio::test]
async fn a_resumed_file_with_the_wrong_hash_starts_over() {
    let (puller, mut holder) = sites().await;
    puller.files.resume(puller.from.tag(), "", puller.blob).unwrap().write_all(&[0; 1000]).unwrap();
    let serve = async { [holder.serve().await, holder.serve().await] };

    assert!(matches!(join!(puller.pull(1), serve), (Ok(()), [1000, 0])));
    assert!(puller.has_it());
}

#[tokio::test]
async fn wrong_bytes_are_asked_for_anew_only_once_and_neither_stored_nor_kept() {
    let (puller, mut holder) = sites().await;
    puller
        .files
        .resume(puller.from.tag(), "", puller.blob)
        .unwrap()
        .write_all(&holder.bytes[..1000])
        .unwrap();
    holder.bytes[2000] ^= 1;
    let serve = async { [holder.serve().await, holder.serve().await] };

    assert!(matches!(join!(puller.pull(1), serve), (Err(PullError::Unavailable), [1000, 0])));
    assert!(!puller.stored().exists());
    assert_eq!(
        puller.files.resume(puller.from.tag(), "", puller.blob).unwrap().blob().size,
        Size(0)
    );
}

#[tokio::test]
async fn many_pulls_of_one_file_move_it_once_and_leave_the_sites_turns_to_other_files() {
    let (puller, mut holder) = sites().await;
    let crowd = join_all((0..1000).map(|at| puller.pull(at % 3)));
    let serve = async {
        let shared = holder.asked().await;
        let other = async { holder.asked().await.grant(5, &b"other"[..]).await.unwrap() };
        join!(puller.pull_from(puller.from, 1, Blob::of(b"other")), other).0.unwrap();
        holder.send(shared, holder.bytes.len()).await;
    };
    let (pulled, ()) = join!(crowd, serve);

    assert!(pulled.iter().all(Result::is_ok) && puller.has_it());
    assert!(holder.node.events.try_recv().is_err());
    assert!(puller.node.network.0.pulls.waiters.is_empty());
}

#[tokio::test]
async fn a_transfer_outlives_the_caller_that_began_it() {
    let (puller, mut holder) = sites().await;
    let request = tokio::select! {
        _ = puller.pull(1) => panic!("nothing has been sent"),
        request = holder.asked() => request,
    };
    let (pulled, _) = join!(puller.pull(2), holder.send(request, holder.bytes.len()));
    assert!(pulled.is_ok() && puller.has_it());
}

#[tokio::test]
async fn a_transfer_that_nobody_waits_for_stops_and_can_be_resumed() {
    let (puller, mut holder) = sites().await;
    let request = tokio::select! {
        _ = puller.pull(1) => panic!("nothing has been sent"),
        request = holder.asked() => request,
    };
    let (length, bytes) = (holder.bytes.len() as u64, holder.bytes.clone());
    tokio::spawn(async move { request.grant(length, &bytes[..]).await });
    while !puller.node.network.0.pulls.waiters.is_empty() {
        tokio::task::yield_now().await;
    }
    assert!(!puller.has_it());
    assert!(matches!(join!(puller.pull(2), holder.serve()), (Ok(()), PIECE)));
}

#[tokio::test]
async fn a_refusal_for_one_job_does_not_fail_another() {
    let (puller, mut holder) = sites().await;
    let serve = async {
        loop {
            let request = holder.asked().await;
            match request.pull.source {
                Source::File { job, .. } if job.number == 1 => request.refuse().await.unwrap(),
                _ => break holder.send(request, holder.bytes.len()).await,
            }
        }
    };
    let (pulled, _) = join!(join_all([1, 1, 2].map(|job| puller.pull(job))), serve);
    assert!(matches!(pulled[..], [Err(_), Err(_), Ok(())]), "{pulled:?}");
}

#[tokio::test(start_paused = true)]
async fn those_who_wait_for_one_file_sit_out_an_outage_together() {
    let (puller, _holder) = sites().await;
    let unknown = SiteId(Keypair::from_seed([9; 32]).public());
    let fail = async |callers| {
        let began = tokio::time::Instant::now();
        let pulled = join_all((0..callers).map(|job| puller.pull_from(unknown, job, puller.blob)));
        assert!(pulled.await.iter().all(|it| matches!(it, Err(PullError::Unreachable(_)))));
        began.elapsed()
    };
    // The clock is virtual.
    assert!(fail(20).await < 2 * fail(1).await);
}

#[tokio::test]
async fn a_cached_file_is_hashed_once_for_each_job() {
    let (puller, mut holder) = sites().await;
    join!(puller.pull(1), holder.serve()).0.unwrap();
    puller.pull(2).await.unwrap();

    // Only hashing it can tell.
    fs::write(puller.stored(), vec![0; holder.bytes.len()]).unwrap();
    for job in [1, 2] {
        assert!(matches!(puller.pull(job).now_or_never(), Some(Ok(()))));
    }
    join!(puller.pull(3), holder.serve()).0.unwrap();
    assert!(puller.has_it());
}

#[tokio::test]
async fn a_file_that_has_vanished_is_fetched_again() {
    let (puller, mut holder) = sites().await;
    for _ in 0..2 {
        join!(puller.pull(1), holder.serve()).0.unwrap();
        fs::remove_file(puller.stored()).unwrap();
    }
}
