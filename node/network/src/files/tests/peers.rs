//! Pulls among nodes that serve from real stores: referrals, permits, proofs and trees.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smartgrid_proto::message::{Ask, Permit, Pull};
use smartgrid_proto::wire::{Protocol, PullAnswer};
use smartgrid_proto::{FoundEntry, FoundKind};

use super::*;
use crate::frame;
use crate::tests::{community, key};

struct Site {
    id: SiteId,
    network: Network,
    files: FileStore,
    directory: TempDir,
    /// Whether those who ask it count as parties to the job.
    trusts: Arc<AtomicBool>,
    asked: Arc<Mutex<Vec<(SiteId, Ask)>>>,
    serving: tokio::task::JoinHandle<()>,
}

/// The first is the home, whose key has the seed 1.
async fn sites<const N: usize>() -> [Site; N] {
    let sites = community::<N>().await.map(|Member { id, network, mut events, .. }| {
        let directory = tempfile::tempdir().unwrap();
        let files = FileStore::open(directory.path()).unwrap();
        let (trusts, asked) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(Vec::new())));
        let shared = (network.clone(), files.clone(), Arc::clone(&trusts), Arc::clone(&asked));
        let serving = tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                let Event::Pull(request) = event else { continue };
                let (network, files, trusts, asked) = shared.clone();
                lock(&asked).push((request.from, request.pull.ask.clone()));
                tokio::spawn(async move {
                    network.serve_file(&files, request, trusts.load(Relaxed)).await
                });
            }
        });
        Site { id, network, files, directory, trusts, asked, serving }
    });
    sites[0].trusts.store(true, Relaxed);
    sites
}

fn content(seed: u8) -> Vec<u8> {
    vec![seed; 100_000]
}

impl Site {
    fn job(&self, number: u64) -> JobId {
        JobId { home: self.id.tag(), number }
    }

    fn add(&self, home: &Site, seed: u8) -> Blob {
        self.files.add(home.id.tag(), &content(seed)[..]).unwrap()
    }

    async fn pull(
        &self,
        from: &Site,
        job: JobId,
        object: impl Into<Object>,
    ) -> Result<(), PullError> {
        self.network.pull(&self.files, (from.id, job), vec![object.into()], Cargo::Inputs).await
    }

    fn path(&self, home: &Site, blob: Blob) -> PathBuf {
        self.directory.path().join(home.id.tag().to_string()).join(blob.hash.to_string())
    }

    fn has_shown_a_permit_to(&self, other: &Site) -> bool {
        lock(&other.asked)
            .iter()
            .any(|(from, ask)| *from == self.id && matches!(ask, Ask::Permitted(_)))
    }

    async fn ask(&self, other: &Site, source: Source, ask: Ask) -> PullAnswer {
        let mut stream = self.network.open(other.id, Protocol::Files).await.unwrap();
        frame::write(&mut stream, &Pull { source, offset: 0, ask }).await.unwrap();
        frame::read(&mut stream, frame::MAX_OPENING).await.unwrap()
    }
}

#[tokio::test]
async fn a_second_site_gets_a_file_from_the_first() {
    let [home, first, second] = sites().await;
    let blob = home.add(&home, 1);
    first.pull(&home, home.job(1), blob).await.unwrap();
    // From here on the home's own bytes would be refused.
    fs::write(home.path(&home, blob), content(2)).unwrap();
    second.pull(&home, home.job(1), blob).await.unwrap();
    assert_eq!(fs::read(second.path(&home, blob)).unwrap(), content(1));
}

#[tokio::test]
async fn an_output_goes_on_from_the_site_that_made_it() {
    let [home, maker, next] = sites().await;
    let blob = maker.add(&home, 1);
    maker.trusts.store(true, Relaxed);
    home.pull(&maker, home.job(1), blob).await.unwrap();
    fs::write(home.path(&home, blob), content(2)).unwrap();
    next.pull(&home, home.job(1), blob).await.unwrap();
}

#[tokio::test]
async fn a_source_that_lies_has_lost_the_file_or_is_gone_costs_only_time() {
    let [home, liar, loser, gone, last] = sites().await;
    let blob = home.add(&home, 1);
    for site in [&liar, &loser, &gone] {
        site.pull(&home, home.job(1), blob).await.unwrap();
    }
    fs::write(liar.path(&home, blob), content(2)).unwrap();
    fs::remove_file(loser.path(&home, blob)).unwrap();
    gone.serving.abort();

    last.pull(&home, home.job(1), blob).await.unwrap();
    assert_eq!(fs::read(last.path(&home, blob)).unwrap(), content(1));
    assert!(last.has_shown_a_permit_to(&liar) && last.has_shown_a_permit_to(&loser));
}

#[tokio::test]
async fn a_site_gives_a_file_only_for_its_homes_permit_to_that_asker() {
    let [home, holder, asker] = sites().await;
    let [blob, other] = [1, 2].map(|seed| holder.add(&home, seed));
    let right = Permit { home: home.id, site: asker.id, blob };
    let source = Source::file(home.job(1), blob);
    for wrong in [
        Ask::Bytes,
        Ask::Proof(blob.hash),
        Ask::Permitted(key(3).sign(right.clone())),
        Ask::Permitted(key(3).sign(Permit { home: asker.id, ..right })),
        Ask::Permitted(key(1).sign(Permit { site: home.id, ..right })),
        Ask::Permitted(key(1).sign(Permit { blob: other, ..right })),
    ] {
        assert_eq!(
            asker.ask(&holder, source, wrong.clone()).await,
            PullAnswer::Refused,
            "{wrong:?}"
        );
    }
    let answer = asker.ask(&holder, source, Ask::Permitted(key(1).sign(right))).await;
    assert_eq!(answer, PullAnswer::Follows(blob.size.0));
}

#[tokio::test]
async fn a_site_cannot_claim_a_file_of_the_homes_by_its_hash() {
    let [home, site] = sites().await;
    let blob = home.add(&home, 1);
    site.trusts.store(true, Relaxed);
    assert!(matches!(home.pull(&site, home.job(1), blob).await, Err(PullError::Unavailable)));

    site.add(&home, 2);
    fs::rename(site.path(&home, Blob::of(&content(2))), site.path(&home, blob)).unwrap();
    assert!(matches!(home.pull(&site, home.job(1), blob).await, Err(PullError::Unavailable)));

    site.add(&home, 1);
    home.pull(&site, home.job(1), blob).await.unwrap();
    assert!(lock(&site.asked).iter().all(|(_, ask)| matches!(ask, Ask::Proof(_))));
}

#[tokio::test]
async fn a_tree_comes_whole_and_opens_no_file_outside_it() {
    let [home, site] = sites().await;
    let (secret, path) = (home.add(&home, 1), home.directory.path().join("content"));
    fs::write(&path, content(2)).unwrap();
    let entry = |number: u64| {
        let size = Size(if number == 0 { 100_000 } else { number });
        let kind = FoundKind::File { origin: (), size, executable: false };
        (number.to_string().parse().unwrap(), FoundEntry { kind, modified: None })
    };
    let entries = BTreeMap::from_iter((0..2000).map(entry));
    let tree = home.files.add_tree(home.id.tag(), &entries, |()| File::open(&path)).unwrap();
    let (job, object) = (home.job(1), Object::Tree(tree));

    let understated = Object::Tree(smartgrid_proto::Tree { size: Size(1), ..tree });
    assert!(matches!(site.pull(&home, job, understated).await, Err(PullError::Unavailable)));
    site.pull(&home, job, object).await.unwrap();
    site.files.each_blob(job.home, object, |blob| site.files.verify(job.home, blob)).unwrap();
    let outside = Source::File { job, object, blob: secret };
    assert_eq!(site.ask(&home, outside, Ask::Bytes).await, PullAnswer::Refused);
}

#[tokio::test]
async fn a_guests_input_that_would_fill_the_disk_is_refused_unasked() {
    let [home, site] = sites().await;
    let room = smartgrid_datastore::Room::of(
        &smartgrid_datastore::NodeDir::new(site.directory.path()).unwrap(),
    );
    let size = Size(room.free().unwrap().0.0 / 3 * 2);
    let site = Site { files: site.files.within(room), ..site };
    let pulled = site.pull(&home, home.job(1), Blob { size, ..Blob::of(b"") }).await;
    assert!(matches!(pulled, Err(PullError::TooLarge { .. })), "{pulled:?}");
    assert!(lock(&home.asked).is_empty());
}
