//! Hashing a job's files, and remembering where the bytes of each blob are.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use smartgrid_proto::{Blob, Hash, Size, TreePart};
use smartgrid_staging::{LocalOrigin, read_up_to};

use super::hash_cache::{HashCache, Stamp};
use super::progress::Progress;
use crate::{Failure, Result};

/// A small file that has grown past this since it was found no longer belongs in a pack.
const MAX_GROWN: usize = 1 << 20;
/// How much is hashed between two reports of progress.
const PIECE: u64 = 16 << 20;

/// Where the bytes of a blob are. A file may have grown since, as a log does.
pub(super) enum Source {
    Bytes(Vec<u8>),
    File(PathBuf),
    Pack(Vec<(PathBuf, Size)>),
}

impl Source {
    pub(super) fn changed(&self) -> Failure {
        match self {
            Self::File(path) => changed(path.display()),
            Self::Pack(files) => changed(format!("{} or a file near it", files[0].0.display())),
            Self::Bytes(_) => changed("a listing"),
        }
    }
}

fn changed(what: impl std::fmt::Display) -> Failure {
    Failure::bad_input(format!("{what} has changed while it was being sent"))
        .hint("run the command again")
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::file("read the input", path, error)
}

pub(super) fn read_pack(files: &[(PathBuf, Size)]) -> Result<Vec<u8>> {
    let mut pack = Vec::new();
    for (path, Size(size)) in files {
        let read = File::open(path).and_then(|file| file.take(*size).read_to_end(&mut pack));
        if read.map_err(unreadable(path))? as u64 != *size {
            return Err(changed(path.display()));
        }
    }
    Ok(pack)
}

pub(super) struct Hasher {
    /// What each URL has given. The node has these already.
    downloads: BTreeMap<String, Blob>,
    sources: BTreeMap<Blob, Source>,
    cache: HashCache,
    progress: Progress,
}

impl Hasher {
    pub(super) fn new(downloads: BTreeMap<String, Blob>, progress: Progress) -> Self {
        Self { downloads, sources: BTreeMap::new(), cache: HashCache::open(), progress }
    }

    pub(super) fn finish(self) -> BTreeMap<Blob, Source> {
        self.sources
    }

    pub(super) fn hash(&mut self, part: TreePart<LocalOrigin>) -> Result<Blob> {
        let in_memory = |bytes: Vec<u8>| (Blob::of(&bytes), Source::Bytes(bytes));
        let (blob, source) = match part {
            TreePart::Encoded(bytes) => in_memory(bytes),
            TreePart::File(LocalOrigin::Text(text)) => in_memory(text.as_bytes().into()),
            TreePart::File(LocalOrigin::Url(url)) => return Ok(self.downloads[url]),
            TreePart::File(LocalOrigin::Path(path)) => {
                (self.hash_file(path).map_err(unreadable(path))?, Source::File(path.clone()))
            }
            TreePart::Pack(origins, sizes) => {
                let paths = origins.iter().map(|origin| match origin {
                    LocalOrigin::Path(path) => Ok(path.clone()),
                    _ => Err(Failure::bad_input(
                        "a text or a URL cannot go into so large a directory",
                    )),
                });
                let paths = paths.collect::<Result<Vec<_>>>()?;
                let blob = self.hash_pack(&paths, sizes)?;
                (blob, Source::Pack(paths.into_iter().zip(sizes.iter().copied()).collect()))
            }
        };
        self.sources.entry(blob).or_insert(source);
        Ok(blob)
    }

    fn hash_file(&mut self, path: &Path) -> io::Result<Blob> {
        let stamp = Stamp::of(&[fs::metadata(path)?]);
        if let Some(blob) = self.cache.get(&stamp) {
            self.progress.skip(blob.size.0);
            return Ok(blob);
        }
        let (file, mut hasher) = (File::open(path)?, blake3::Hasher::new());
        loop {
            let before = hasher.count();
            let read = hasher.update_reader((&file).take(PIECE))?.count() - before;
            self.progress.add(read);
            if read < PIECE {
                break;
            }
        }
        let blob = Blob { hash: Hash(hasher.finalize().into()), size: Size(hasher.count()) };
        self.cache.put(&stamp, blob);
        Ok(blob)
    }

    /// It sets the `sizes` to what the files hold now.
    fn hash_pack(&mut self, paths: &[PathBuf], sizes: &mut [Size]) -> Result<Blob> {
        let found = paths.iter().map(|path| fs::metadata(path).map_err(unreadable(path)));
        let found = found.collect::<Result<Vec<Metadata>>>()?;
        let stamp = Stamp::of(&found);
        if let Some(blob) = self.cache.get(&stamp) {
            sizes.iter_mut().zip(found).for_each(|(size, file)| *size = Size(file.len()));
            self.progress.skip(blob.size.0);
            return Ok(blob);
        }
        let mut pack = Vec::new();
        for (path, size) in paths.iter().zip(sizes) {
            let content = read_up_to(path, MAX_GROWN).map_err(unreadable(path))?;
            if content.len() > MAX_GROWN {
                return Err(changed(path.display()));
            }
            *size = Size(content.len() as u64);
            pack.extend(content);
        }
        let blob = Blob::of(&pack);
        self.progress.add(blob.size.0);
        self.cache.put(&stamp, blob);
        Ok(blob)
    }
}
