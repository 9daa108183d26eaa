//! The large files that need not be sent again: those of earlier fetches, whole or in part.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use smartgrid_api::OutputsRequest;
use smartgrid_proto::Hash;

/// Holds what has come of each large file, under its hash, until a fetch has succeeded.
pub(super) const PARTIAL_DIR: &str = ".smartgrid-partial";

pub(super) struct LargeFiles {
    root: PathBuf,
    /// Where each lies that is known to be whole, and its length.
    whole: BTreeMap<Hash, (PathBuf, u64)>,
    /// The hash of each that this fetch has put down, by its path in the directory.
    pub(super) hashes: BTreeMap<PathBuf, Hash>,
}

impl LargeFiles {
    pub(super) fn new(root: &Path, whole: BTreeMap<Hash, (PathBuf, u64)>) -> Self {
        Self { root: root.into(), whole, hashes: BTreeMap::new() }
    }

    /// How much is here of each, the largest first.
    pub(super) fn have(&self) -> Vec<(Hash, u64)> {
        let begun = fs::read_dir(self.root.join(PARTIAL_DIR)).into_iter().flatten().flatten();
        let begun = begun.filter_map(|it| {
            Some((it.file_name().to_str()?.parse().ok()?, it.metadata().ok()?.len()))
        });
        let whole = self.whole.iter().map(|(&hash, &(_, length))| (hash, length));
        let mut all = Vec::from_iter(BTreeMap::from_iter(begun.chain(whole)));
        all.sort_by_key(|&(_, length)| std::cmp::Reverse(length));
        all.truncate(OutputsRequest::MAX_HAVE);
        all
    }

    /// Puts the file for a `path` at `target`, given its bytes from an offset on.
    pub(super) fn put(
        &mut self,
        (hash, offset): (Hash, u64),
        rest: impl Read,
        path: &Path,
        target: &Path,
    ) -> io::Result<()> {
        if !self.whole.contains_key(&hash) {
            let received = self.receive(hash, offset, rest)?;
            self.whole.insert(hash, received);
        }
        self.hashes.insert(path.into(), hash);
        // Two of the user's files must never be one.
        let (source, _) = &self.whole[&hash];
        let is_spare =
            source.starts_with(self.root.join(PARTIAL_DIR)) && source.metadata()?.nlink() == 1;
        let is_in_place = *source == self.root.join(path);
        if (is_spare || is_in_place) && fs::hard_link(source, target).is_ok() {
            return Ok(());
        }
        fs::copy(source, target).map(drop)
    }

    fn receive(&self, hash: Hash, offset: u64, mut rest: impl Read) -> io::Result<(PathBuf, u64)> {
        fs::create_dir_all(self.root.join(PARTIAL_DIR))?;
        let path = self.root.join(PARTIAL_DIR).join(hash.to_string());
        // A fetch that was killed may have left it linked to a file that is the user's by now.
        if path.metadata().is_ok_and(|it| it.nlink() > 1) {
            let copy = path.with_extension("copy");
            fs::copy(&path, &copy).and_then(|_| fs::rename(&copy, &path))?;
        }
        let file = File::options().append(true).create(true).open(&path)?;
        file.set_len(offset)?;
        let mut writer = BufWriter::with_capacity(256 << 10, file);
        io::copy(&mut rest, &mut writer)?;
        drop(writer.into_inner()?);
        let mut hasher = blake3::Hasher::new();
        if Hash(hasher.update_reader(File::open(&path)?)?.finalize().into()) != hash {
            fs::remove_file(path)?;
            return Err(io::Error::other("a file has not arrived as it was sent"));
        }
        Ok((path, hasher.count()))
    }
}
