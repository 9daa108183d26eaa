//! Reading the files that people and tools write.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::de::DeserializeOwned;

use crate::error::{At, Error, Result};

/// A text in UTF-8, or in what its byte order mark says, with Unix's line ends.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).at(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.contains('\0') {
        return Err(Error::invalid(path, "is not text").with_hint("save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn read_toml(path: &Path) -> Result<toml::Value> {
    toml::from_str(&read_text(path)?).map_err(|error| Error::invalid(path, error))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).at(path)?).map_err(|error| Error::invalid(path, error))
}

/// The value under a dotted key.
pub(crate) fn lookup<'a>(table: &'a toml::Value, key: &str) -> Option<&'a toml::Value> {
    key.split('.').try_fold(table, |table, name| table.get(name))
}

pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, content).at(path)
}

/// The paths under `directory` that match a pattern, sorted.
pub(crate) fn matching(directory: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&directory.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

/// The last part of a path, or nothing if that is not UTF-8.
pub(crate) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The path that a `file:` URL names.
pub(crate) fn url_path(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("file://").or_else(|| url.strip_prefix("file:"))?;
    let path = path.split('#').next()?;
    Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy().as_ref().into())
}

pub(crate) fn file_url(path: &Path) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED))
}

/// Gives a file a second name, or copies it where that cannot be done.
pub(crate) fn link(from: &Path, to: &Path) -> Result<()> {
    fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop)).at(to)
}

/// Copies what `keep` accepts of a tree, with its symbolic links.
pub(crate) fn copy_tree(from: &Path, to: &Path, keep: impl Fn(&Path) -> bool) -> Result<()> {
    for entry in walkdir::WalkDir::new(from).into_iter().filter_entry(|entry| keep(entry.path())) {
        let entry = entry.at(from)?;
        let target = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.depth() == 0 || entry.file_type().is_dir() {
            fs::create_dir_all(&target).at(&target)?;
        } else if entry.file_type().is_symlink() {
            let points_to = fs::read_link(entry.path()).at(entry.path())?;
            std::os::unix::fs::symlink(points_to, &target).at(&target)?;
        } else {
            fs::copy(entry.path(), &target).at(&target)?;
        }
    }
    Ok(())
}

pub(crate) fn regex(pattern: &'static str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}
