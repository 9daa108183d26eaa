//! The bundles of a user.
//!
//! ```text
//! sources/KEY         a record: the bundle of a source, and what it was made from
//! bundles/ID/tree     a bundle, which never changes; ID is a hash of its content
//! bundles/ID/lease    locked by its readers
//! packages/ID/FILE    an archive or a wheel, hard-linked into bundles
//! work/               the preparation under way
//! lock                locked by the one process that may write
//! ```
//!
//! Everything appears by a rename, so an interrupted preparation leaves only `work/` behind.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::build::Base;
use crate::error::{At, Error, Result};
use crate::source::Plan;
use crate::watch::Watch;
use crate::{Bundle, Platform, Submitter, files};

const MAX_IDLE: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_BYTES: u64 = 20 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub bundle: String,
    pub platform: Platform,
    pub summary: String,
    /// The fingerprint of the files that say which packages there are.
    pub definition: String,
    /// The local packages, with their fingerprints.
    pub local: Vec<(Watch, String)>,
    /// What a change to a local package leaves as it is.
    pub base: Base,
    pub pins: Vec<String>,
}

pub(crate) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub(crate) fn open(submitter: &Submitter) -> Result<Self> {
        let home = submitter.path_or("XDG_CACHE_HOME", ".cache").ok_or_else(|| {
            Error::invalid(Path::new("$HOME"), "is not set, so there is no cache directory")
                .with_hint("set HOME or XDG_CACHE_HOME")
        })?;
        Ok(Self { root: home.join("smartgrid/software") })
    }

    /// Waits until no other process writes.
    pub(crate) fn lock(&self, progress: &mut dyn FnMut(&str)) -> Result<File> {
        for name in ["sources", "bundles", "packages", "work"] {
            let path = self.root.join(name);
            DirBuilder::new().recursive(true).mode(0o700).create(&path).at(&path)?;
        }
        let path = self.root.join("lock");
        let file = File::create(&path).at(&path)?;
        if file.try_lock().is_err() {
            progress("Waiting for another smartgrid that is preparing software");
            file.lock().at(&path)?;
        }
        Ok(file)
    }

    pub(crate) fn work(&self) -> Result<tempfile::TempDir> {
        let parent = self.root.join("work");
        tempfile::Builder::new().prefix("w").tempdir_in(&parent).at(&parent)
    }

    pub(crate) fn packages(&self) -> PathBuf {
        self.root.join("packages")
    }

    pub(crate) fn tree(&self, record: &Record) -> PathBuf {
        self.root.join("bundles").join(&record.bundle).join("tree")
    }

    fn record_path(&self, key: &str) -> PathBuf {
        self.root.join("sources").join(key)
    }

    /// The source's record, if at most its local packages have changed.
    pub(crate) fn record(&self, key: &str, plan: &Plan) -> Option<Record> {
        let record: Record = files::read_json(&self.record_path(key)).ok()?;
        (record.definition == plan.fingerprint && self.tree(&record).exists()).then_some(record)
    }

    /// The source's bundle, if nothing has changed.
    pub(crate) fn current(&self, key: &str, plan: &Plan) -> Option<Bundle> {
        let record = self.record(key, plan)?;
        record.local.iter().all(|(watch, was)| watch.fingerprint() == *was).then_some(())?;
        // Pruning goes by this time. A cache that cannot be written still answers.
        let _ = File::open(self.record_path(key)).and_then(|it| it.set_modified(SystemTime::now()));
        self.lease(record).ok()
    }

    fn lease(&self, record: Record) -> Result<Bundle> {
        let directory = self.tree(&record);
        let path = directory.with_file_name("lease");
        let lease = File::open(&path).at(&path)?;
        lease.lock_shared().at(&path)?;
        // It may have been pruned while this waited.
        directory.metadata().at(&directory)?;
        Ok(Bundle { directory, platform: record.platform, summary: record.summary, _lease: lease })
    }

    /// Takes in `tree`, which is alone in its parent, unless the same bundle is here already.
    pub(crate) fn publish(&self, key: &str, tree: &Path, record: Record) -> Result<Bundle> {
        let (made, target) = (files::parent(tree), self.tree(&record));
        if !target.exists() {
            files::write(&made.join("lease"), "")?;
            for entry in WalkDir::new(made).into_iter().flatten() {
                if !entry.path_is_symlink() {
                    File::open(entry.path()).and_then(|it| it.sync_all()).at(entry.path())?;
                }
            }
            let _ = fs::remove_dir_all(files::parent(&target));
            fs::rename(made, files::parent(&target)).at(&target)?;
        }
        let (draft, path) = (made.with_file_name("record"), self.record_path(key));
        files::write(&draft, serde_json::to_vec(&record).at(&path)?)?;
        fs::rename(&draft, &path).at(&path)?;
        self.lease(record)
    }

    /// Removes what is unused, old or beyond the size limit. The caller holds the lock. What
    /// cannot be removed now is tried again the next time.
    pub(crate) fn prune(&self) {
        self.prune_to(MAX_BYTES);
    }

    fn prune_to(&self, max_bytes: u64) {
        let used = |path: &PathBuf| path.metadata().and_then(|it| it.modified()).ok();
        let mut records = files::matching(&self.root, "sources/*");
        records.sort_by_cached_key(|path| Reverse(used(path)));
        let (mut kept, mut inodes, mut bytes) = (BTreeSet::new(), BTreeSet::new(), 0);
        for path in records {
            let is_old = used(&path).and_then(|it| it.elapsed().ok()) > Some(MAX_IDLE);
            if let Some(record) = files::read_json::<Record>(&path).ok().filter(|_| !is_old) {
                let entries = WalkDir::new(self.tree(&record)).into_iter().flatten();
                let entries = entries.filter_map(|it| it.metadata().ok());
                bytes +=
                    entries.filter(|it| inodes.insert(it.ino())).map(|it| it.len()).sum::<u64>();
                if bytes <= max_bytes || kept.is_empty() {
                    kept.insert(record.bundle);
                    continue;
                }
            }
            let _ = fs::remove_file(path);
        }
        for bundle in files::matching(&self.root, "bundles/*") {
            if !kept.contains(files::name(&bundle))
                && let Ok(lease) = File::create(bundle.join("lease"))
                && lease.try_lock().is_ok()
            {
                let _ = fs::rename(&bundle, self.root.join("work").join(files::name(&bundle)));
            }
        }
        for work in files::matching(&self.root, "work/*") {
            let _ = fs::remove_dir_all(work);
        }
        for package in files::matching(&self.root, "packages/*") {
            let is_linked = |file: &PathBuf| file.metadata().is_ok_and(|it| it.nlink() > 1);
            if !files::matching(&package, "*").iter().any(is_linked) {
                let _ = fs::remove_dir_all(package);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Glibc;

    /// Publishes a bundle with one package of a megabyte, last used some days ago.
    fn add(cache: &Cache, key: &str, id: &str, days: u64) -> Bundle {
        let work = cache.work().unwrap();
        let (tree, package) = (work.path().join("bundle/tree"), cache.packages().join(id));
        fs::create_dir_all(&tree).unwrap();
        fs::create_dir_all(&package).unwrap();
        fs::write(package.join("a.whl"), vec![0; 1 << 20]).unwrap();
        files::link(&package.join("a.whl"), &tree.join("a.whl")).unwrap();
        let record = Record {
            bundle: id.into(),
            platform: Platform { arch: String::new(), glibc: Glibc::BASELINE },
            summary: String::new(),
            definition: String::new(),
            local: Vec::new(),
            base: Base::default(),
            pins: Vec::new(),
        };
        let bundle = cache.publish(key, &tree, record).unwrap();
        let used = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        File::open(cache.record_path(key)).unwrap().set_modified(used).unwrap();
        bundle
    }

    #[test]
    fn pruning_keeps_what_is_recent_or_being_read() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { root: root.path().into() };
        let _lock = cache.lock(&mut |_| ()).unwrap();
        let left = |pattern| {
            let paths = files::matching(root.path(), pattern);
            paths.iter().map(|it| files::name(it)).collect::<Vec<_>>().join(" ")
        };
        fs::create_dir(root.path().join("work/interrupted")).unwrap();
        add(&cache, "a", "idle", 31);
        add(&cache, "b", "older", 2);
        let uploading = add(&cache, "c", "replaced", 1);
        add(&cache, "c", "newest", 0);
        cache.prune();
        assert_eq!(left("bundles/*"), "newest older replaced");
        assert_eq!(left("work/*"), "");
        drop(uploading);
        cache.prune_to(1);
        assert_eq!([left("bundles/*"), left("packages/*")], ["newest", "newest"]);
    }
}
