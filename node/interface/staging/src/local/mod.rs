//! The files beside a job file, on the disk of the command that submits it.

mod secrets;
mod walk;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::Pattern;
use smartgrid_formats::{Files, Input, MAX_TABLE_BYTES};
use smartgrid_proto::{Form, FoundEntry, FoundKind, RelPath, Size, limits};
use walkdir::{DirEntry, WalkDir};

pub use self::secrets::leads_to_secret;
use crate::{Folder, OnFound, Purpose, Result, Walked};

/// Every site has these of its own.
const SYSTEM_DIRECTORIES: [&str; 6] = ["/bin", "/sbin", "/usr", "/lib", "/opt", "/nix"];

/// The directory that a job's paths start from. They may lead anywhere, and may be URLs.
pub struct LocalFolder(pub PathBuf);

/// Where a file's content comes from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum LocalOrigin {
    /// A local file.
    Path(PathBuf),
    /// A web server.
    Url(String),
    /// The job file itself.
    Text(Arc<str>),
}

/// Reads a file up to just past a limit.
pub fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl LocalOrigin {
    /// Its URL, if it is a web server.
    pub fn url(&self) -> Option<&str> {
        if let Self::Url(url) = self { Some(url) } else { None }
    }
}

impl Folder for LocalFolder {
    type Origin = LocalOrigin;

    fn walk(&self, source: &Path, purpose: Purpose, found: OnFound<LocalOrigin>) -> Result<()> {
        match Input::url_of(source).filter(|_| matches!(purpose, Purpose::Input)) {
            Some(url) => {
                let origin = LocalOrigin::Url(url.into());
                let kind = FoundKind::File { origin, size: Size(0), executable: false };
                found("", Walked::Entry(FoundEntry { kind, modified: None }))
            }
            None => walk::walk(&self.0.join(source), purpose, found),
        }
    }

    fn text(text: &str) -> LocalOrigin {
        LocalOrigin::Text(text.into())
    }

    fn is_file(&self, path: &str) -> bool {
        self.0.join(path).is_file()
    }

    fn exists(&self, path: &str) -> bool {
        self.0.join(path).exists()
    }

    fn is_subdirectory(&self, path: &str) -> bool {
        let [base, path] = [".", path].map(|path| self.0.join(path).canonicalize());
        base.is_ok_and(|base| path.is_ok_and(|path| path.is_dir() && !base.starts_with(path)))
    }

    fn is_same(one: &LocalOrigin, other: &LocalOrigin) -> bool {
        match (one, other) {
            (LocalOrigin::Path(one), LocalOrigin::Path(other)) => {
                one.canonicalize().ok() == other.canonicalize().ok()
            }
            _ => one == other,
        }
    }

    fn below(&self, program: &str) -> Option<RelPath> {
        let program = Path::new(program);
        if !program.is_absolute() || SYSTEM_DIRECTORIES.iter().any(|it| program.starts_with(it)) {
            return None;
        }
        let base = self.0.join(".").canonicalize().ok().filter(|base| base.parent().is_some())?;
        program.strip_prefix(base).ok().filter(|_| program.is_file())?.to_str()?.parse().ok()
    }
}

impl Files for LocalFolder {
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        read_up_to(&self.0.join(path), MAX_TABLE_BYTES).map_err(|error| error.to_string())
    }

    fn glob(&self, pattern: &str) -> Result<Vec<String>, String> {
        let (fixed, varying) = crate::split_pattern(pattern);
        let compile =
            |text: &OsStr| Pattern::new(&text.to_string_lossy()).map_err(|error| error.msg);
        let whole = compile(varying.as_os_str())?;
        // Up to a `**`, each level has a pattern of its own, which spares walking the others.
        let levels = varying.iter().take_while(|&name| name != "**").map(compile);
        let levels = levels.collect::<Result<Vec<Pattern>, _>>()?;
        let is_deep = levels.len() < varying.iter().count();
        let leads_on = |entry: &DirEntry| {
            let level = entry.depth().checked_sub(1).and_then(|at| levels.get(at));
            let name = entry.file_name().to_string_lossy();
            level.is_none_or(|level| level.matches_with(&name, Form::MATCHING))
        };

        let (root, mut paths) = (self.0.join(".").join(&fixed), Vec::new());
        let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name();
        let walk = walk.max_depth(if is_deep { usize::MAX } else { levels.len() });
        for entry in walk.into_iter().filter_entry(leads_on) {
            let entry = match entry {
                Err(error) if is_deep && error.loop_ancestor().is_some() => {
                    let path = error.path().unwrap_or(&root).display();
                    return Err(format!("the links at {path} form a loop"));
                }
                // A shell, too, finds nothing behind a dead link.
                Err(error)
                    if error.io_error().is_none_or(|it| it.kind() == io::ErrorKind::NotFound) =>
                {
                    continue;
                }
                entry => entry.map_err(|error| error.to_string())?,
            };
            let below = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            if entry.depth() >= levels.len() && whole.matches_path_with(below, Form::MATCHING) {
                let path = PathBuf::from_iter(fixed.join(below).components());
                let not_utf8 = || format!("the name {} is not UTF-8", path.display());
                paths.push(path.to_str().ok_or_else(not_utf8)?.to_owned());
            }
            if paths.len() > limits::GATHERED {
                return Err(format!("it matches more than {} files", limits::GATHERED));
            }
        }
        paths.retain(|path| !path.is_empty());
        Ok(paths)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_pattern_matches_as_in_a_shell_and_a_loop_of_links_is_refused() {
        let base = tempfile::tempdir().unwrap();
        for file in ["job/a.txt", "job/.b.txt", "job/d/c.txt", "job/d/e/f.txt", "x/1/in"] {
            fs::create_dir_all(base.path().join(file).parent().unwrap()).unwrap();
            fs::write(base.path().join(file), "").unwrap();
        }
        let glob = |pattern: &str| {
            LocalFolder(base.path().join("job")).glob(pattern).map(|it| it.join(" "))
        };
        for (pattern, found) in [
            ("./*.txt", "a.txt"),
            ("*", "a.txt d"),
            ("*/*.txt", "d/c.txt"),
            ("**/*.txt", "a.txt d/c.txt d/e/f.txt"),
            ("../x/*/in", "../x/1/in"),
            ("d/c.txt", "d/c.txt"),
            ("none/*", ""),
        ] {
            assert_eq!(glob(pattern).as_deref(), Ok(found), "{pattern}");
        }
        std::os::unix::fs::symlink("..", base.path().join("job/d/up")).unwrap();
        assert!(glob("**/*.txt").unwrap_err().contains("form a loop"));
        assert_eq!(glob("d/*.txt").as_deref(), Ok("d/c.txt"));
    }
}
