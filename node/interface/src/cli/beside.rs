//! The files beside a job file, from which its sweeps take values.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

use glob::Pattern;
use smartgrid_formats::{Files, Input, MAX_TABLE_BYTES};
use smartgrid_proto::{Form, limits};
use walkdir::{DirEntry, WalkDir};

use super::draft::read_up_to;

/// The files in a job file's directory.
pub(super) struct Beside<'a>(pub(super) &'a Path);

impl Files for Beside<'_> {
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        read_up_to(&self.0.join(path), MAX_TABLE_BYTES).map_err(|error| error.to_string())
    }

    fn glob(&self, pattern: &str) -> Result<Vec<String>, String> {
        let fixed = Input::fixed_part(pattern);
        let names = Path::new(pattern).components().filter(|name| *name != Component::CurDir);
        let varying = PathBuf::from_iter(names.skip(fixed.components().count()));
        let compile =
            |text: &OsStr| Pattern::new(&text.to_string_lossy()).map_err(|error| error.msg);
        let whole = compile(varying.as_os_str())?;
        // Up to a `**`, each level has a pattern of its own, which spares walking the others.
        let levels = varying.iter().take_while(|&name| name != "**").map(compile);
        let levels = levels.collect::<Result<Vec<Pattern>, _>>()?;
        let is_deep = levels.len() < varying.iter().count();
        let leads_on =
            |entry: &DirEntry| match entry.depth().checked_sub(1).and_then(|at| levels.get(at)) {
                Some(level) => {
                    level.matches_with(&entry.file_name().to_string_lossy(), Form::MATCHING)
                }
                None => true,
            };

        let (root, mut paths) = (self.0.join(".").join(&fixed), Vec::new());
        let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name();
        let walk = walk.max_depth(if is_deep { usize::MAX } else { levels.len() });
        for entry in walk.into_iter().filter_entry(leads_on) {
            let entry = match entry {
                Err(error) if is_deep && error.loop_ancestor().is_some() => {
                    return Err(format!(
                        "the links at {} form a loop",
                        error.path().unwrap_or(&root).display()
                    ));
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
        let glob =
            |pattern: &str| Beside(&base.path().join("job")).glob(pattern).map(|it| it.join(" "));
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
