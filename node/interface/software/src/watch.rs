//! Notices a change to what a bundle was made from.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;

/// A larger file is known by its size and time, a smaller one by its content.
const LARGE: u64 = 256 << 10;

const SOURCE_EXTENSIONS: &[&str] = &[
    "py", "pyi", "pyx", "pxd", "pxi", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "cu", "cuh", "f",
    "f90", "pyf", "rs", "go", "i", "proto", "toml", "cfg", "in", "cmake", "build", "options",
];
const BUILD_WORDS: &[&str] = &["setup", "build", "version", "about", "backend"];
const SOURCE_NAMES: &[&str] = &["CMakeLists.txt", "Makefile", "Cargo.lock", "VERSION"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Watch {
    /// A file, or the names and times in a directory. It need not exist.
    Path(PathBuf),
    /// What can end up in the wheel of a local package.
    Package(PathBuf),
}

impl Watch {
    pub(crate) fn fingerprint(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        match self {
            Self::Path(path) if path.is_dir() => {
                let entries = files::matching(path, "*");
                for entry in entries.iter().filter(|it| files::name(it) != "__pycache__") {
                    // Python adds `__pycache__` to a package, which changes the package's time.
                    let is_package = entry.is_dir() && !files::name(entry).ends_with("-info");
                    let time = entry.metadata().ok().filter(|_| !is_package).map(|it| time(&it));
                    hasher.update(format!("{entry:?}{time:?}").as_bytes());
                }
            }
            Self::Path(path) => add_file(&mut hasher, path),
            Self::Package(root) => add_package(&mut hasher, root),
        }
        hasher.finalize().to_string()
    }
}

fn time(metadata: &fs::Metadata) -> (i64, i64) {
    (metadata.mtime(), metadata.mtime_nsec())
}

fn add_file(hasher: &mut blake3::Hasher, path: &Path) {
    let Some(metadata) = path.metadata().ok().filter(|it| it.is_file()) else { return };
    hasher.update(format!("{path:?} {} {}", metadata.len(), metadata.mode() & 0o100).as_bytes());
    match (metadata.len() <= LARGE).then(|| fs::read(path)) {
        Some(Ok(content)) => hasher.update(&content),
        _ => hasher.update(format!("{:?}", time(&metadata)).as_bytes()),
    };
}

/// Adds source code, and every file in or below a directory of Python code. A project is often a
/// package too, and the results that land in it are no reason to build it again.
fn add_package(hasher: &mut blake3::Hasher, root: &Path) {
    let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().min_depth(1);
    // Beside `src/`, Python files are scripts, unless the build uses them.
    let has_src = !files::matching(root, "src/*/__init__.py").is_empty();
    let is_script = |name: &str| {
        has_src && name.ends_with(".py") && !BUILD_WORDS.iter().any(|it| name.contains(it))
    };
    let mut code: Option<PathBuf> = None;
    for entry in walk.into_iter().filter_entry(|it| !is_generated(it)).flatten() {
        let path = entry.path();
        let is_in_code = code.as_ref().is_some_and(|code| path.starts_with(code));
        if !entry.file_type().is_dir() {
            if is_in_code
                || is_source(path) && !(entry.depth() == 1 && is_script(files::name(path)))
            {
                add_file(hasher, path);
            }
        } else if !is_in_code
            && (["src", "bin", "scripts"].contains(&files::name(path))
                || !files::matching(path, "*.py").is_empty())
        {
            code = Some(path.into());
        }
    }
}

fn is_source(path: &Path) -> bool {
    let name = files::name(path);
    let extension = name.rsplit_once('.').unwrap_or_default().1.to_lowercase();
    SOURCE_EXTENSIONS.contains(&extension.as_str())
        || SOURCE_NAMES.contains(&name)
        || name.starts_with("requirements")
}

fn is_generated(entry: &walkdir::DirEntry) -> bool {
    let (path, name) = (entry.path(), files::name(entry.path()));
    name.starts_with('.')
        || entry.file_type().is_dir()
            && (["__pycache__", "node_modules"].contains(&name)
                || name.ends_with(".egg-info")
                || entry.depth() == 1 && ["build", "dist", "target"].contains(&name)
                || path.join("pyvenv.cfg").exists()
                || path.join("conda-meta").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_changes_with_its_code_and_data_but_not_with_results() {
        let root = tempfile::tempdir().unwrap();
        let changes = |name: &str, content: &str| {
            let watch = Watch::Package(root.path().into());
            let before = watch.fingerprint();
            let path = root.path().join(name);
            fs::create_dir_all(files::parent(&path)).unwrap();
            fs::write(path, content).unwrap();
            watch.fingerprint() != before
        };
        assert!(changes("lib/__init__.py", "a = 1"));
        assert!(changes("lib/__init__.py", "a = 2"));
        assert!(!changes("lib/__init__.py", "a = 2"));
        assert!(changes("lib/tables/codons.csv", ""));
        assert!(changes("native/fast.c", ""));
        assert!(changes("module.py", ""));
        assert!(changes("src/lib/__init__.py", ""));
        assert!(changes("setup.py", ""));
        for name in [
            "train.py",
            "score.json",
            "results/1.csv",
            "lib/__pycache__/a.pyc",
            "build/a.py",
            ".git/x",
        ] {
            assert!(!changes(name, ""), "{name}");
        }
    }
}
