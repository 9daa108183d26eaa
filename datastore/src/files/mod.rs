//! The file store: inputs and outputs, named by their hash and kept outside sled.

mod checked;
mod incoming;
mod listing;
mod partial;
mod protection;
mod small;
mod trees;

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use smartgrid_proto::{Blob, Hash, HomeTag, JobId, Size};

use self::checked::Checked;
pub use self::incoming::Incoming;
pub use self::listing::Stored;
pub use self::protection::Protection;
use self::protection::Protections;
pub use self::small::SmallFiles;
pub use self::trees::EntryContent;
use self::trees::WholeTrees;
use crate::{Disk, Room};

/// Content-addressed files. Every method blocks, and a file that can be found is durable.
///
/// Each home has a cache of its own, so that knowing a hash never lets one site's job
/// read what another site's job left here.
#[derive(Debug, Clone)]
pub struct FileStore {
    root: Arc<Path>,
    room: Option<Room>,
    whole: Arc<WholeTrees>,
    checked: Arc<Checked>,
    protections: Arc<Protections>,
    /// Where small files lie, and the job whose are found.
    disk: Option<Arc<dyn Disk>>,
    job: Option<JobId>,
}

impl FileStore {
    /// Opens the store in this directory, or makes it.
    pub fn open(root: &Path) -> io::Result<Self> {
        let (room, whole, checked, protections, disk, job) = Default::default();
        let store = Self { root: root.into(), room, whole, checked, protections, disk, job };
        make_directory(root)?;
        match fs::remove_dir_all(store.temporary()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => fs::create_dir(store.temporary())?,
        }
        store.drop_stale_partials()?;
        Ok(store)
    }

    /// The same store, whose files stop short of filling the disk.
    #[must_use]
    pub fn within(self, room: Room) -> Self {
        Self { room: Some(room), ..self }
    }

    /// Whether its disk counts as full.
    pub fn is_full(&self) -> bool {
        self.room.as_ref().is_some_and(Room::is_short)
    }

    /// The room that its disk can give to guests.
    pub fn spare(&self) -> Size {
        self.room.as_ref().map_or(Size(u64::MAX), Room::spare)
    }

    /// Whether the content is here.
    pub fn contains(&self, home: HomeTag, blob: Blob) -> bool {
        self.small(blob).is_ok_and(|it| it.is_some())
            || fs::metadata(self.path(home, blob.hash)).is_ok_and(|file| file.len() == blob.size.0)
    }

    /// Whether the content is here. That counts as a use of it.
    pub fn touch(&self, home: HomeTag, blob: Blob) -> bool {
        self.read(home, blob, 0).is_ok() && self.contains(home, blob)
    }

    /// Makes sure of some content, by reading it through unless it has just been checked. If it is
    /// damaged, it is taken out.
    pub fn verify(&self, home: HomeTag, blob: Blob) -> io::Result<()> {
        self.small(blob)?.map_or_else(|| self.verify_file(home, blob), |_| Ok(()))
    }

    fn verify_file(&self, home: HomeTag, blob: Blob) -> io::Result<()> {
        let file = File::open(self.path(home, blob.hash))?;
        if self.checked.touch((home, blob), &file)? {
            return Ok(());
        }
        let mut hasher = blake3::Hasher::new();
        if Hash(hasher.update_reader(&file)?.finalize().into()) != blob.hash {
            fs::remove_file(self.path(home, blob.hash))?;
            self.whole.forget();
            let problem = "its content has changed on disk";
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        if hasher.count() != blob.size.0 {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.checked.note((home, blob), &file)
    }

    /// The hash of some content under a key.
    pub fn keyed_hash(&self, home: HomeTag, blob: Blob, Hash(key): Hash) -> io::Result<Hash> {
        let mut hasher = blake3::Hasher::new_keyed(&key);
        Ok(Hash(hasher.update_reader(self.read(home, blob, 0)?)?.finalize().into()))
    }

    /// Opens some content, and skips `offset` bytes. That counts as a use of it.
    pub fn read(&self, home: HomeTag, blob: Blob, offset: u64) -> io::Result<File> {
        let mut file = match self.small(blob)? {
            Some(bytes) => small::as_file(&bytes)?,
            None => {
                let file = File::open(self.path(home, blob.hash))?;
                self.checked.touch((home, blob), &file)?;
                file
            }
        };
        file.seek(io::SeekFrom::Start(offset))?;
        Ok(file)
    }

    /// Adds all that a reader yields.
    pub fn add(&self, home: HomeTag, content: impl Read) -> io::Result<Blob> {
        let mut incoming = self.receive(home)?;
        io::copy(&mut io::BufReader::with_capacity(256 << 10, content), &mut incoming)?;
        incoming.finish()
    }

    fn temporary(&self) -> PathBuf {
        self.root.join("incoming.tmp")
    }

    fn cache(&self, home: HomeTag) -> PathBuf {
        self.root.join(home.to_string())
    }

    fn path(&self, home: HomeTag, hash: Hash) -> PathBuf {
        self.cache(home).join(hash.to_string())
    }
}

fn make_directory(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        fs::create_dir_all(path)?;
        File::open(path.join(".."))?.sync_all()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const OURS: HomeTag = HomeTag([1; 5]);
    const THEIRS: HomeTag = HomeTag([2; 5]);

    #[test]
    fn content_is_found_by_hash_in_its_homes_cache_only() {
        let directory = tempfile::tempdir().unwrap();
        let store = FileStore::open(directory.path()).unwrap();
        let blob = store.add(OURS, &b"some bytes"[..]).unwrap();

        assert_eq!(blob, Blob { hash: Hash::of(b"some bytes"), size: Size(10) });
        assert_eq!(io::read_to_string(store.read(OURS, blob, 5).unwrap()).unwrap(), "bytes");
        assert!(store.contains(OURS, blob));
        assert!(!store.contains(THEIRS, blob));
    }

    #[test]
    fn a_damaged_file_is_noticed_and_mended_by_the_next_copy() {
        let directory = tempfile::tempdir().unwrap();
        let store = FileStore::open(directory.path()).unwrap();
        let blob = store.add(OURS, &b"some bytes"[..]).unwrap();
        let damage = || fs::write(store.path(OURS, blob.hash), "same bytes").unwrap();

        damage();
        store.add(OURS, &b"some bytes"[..]).unwrap();
        store.verify(OURS, blob).unwrap();
        damage();
        assert!(store.verify(OURS, blob).is_err() && !store.contains(OURS, blob));
    }

    #[test]
    fn an_unfinished_file_is_never_found_and_goes_with_a_restart() {
        let directory = tempfile::tempdir().unwrap();
        let store = FileStore::open(directory.path()).unwrap();
        let mut incoming = store.receive(OURS).unwrap();
        incoming.write_all(b"half").unwrap();
        assert!(!store.contains(OURS, incoming.blob()));

        std::mem::forget(incoming);
        let store = FileStore::open(directory.path()).unwrap();
        assert_eq!(fs::read_dir(store.temporary()).unwrap().count(), 0);
    }
}
