//! Which of the user's files travel with a job.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use smartgrid_formats::Input;
use smartgrid_proto::{Blob, Entry, EntryKind, Hash, Job, RelPath, Size, Step, limits};
use walkdir::WalkDir;

use super::{Client, Failure};

/// So many files are uploaded at once, as each waits for the node's disk.
const PARALLEL: usize = 8;

/// Every site has these of its own.
const SYSTEM_DIRECTORIES: [&str; 6] = ["/bin", "/sbin", "/usr", "/lib", "/opt", "/nix"];

/// The files and directories to send, by their place in the task's directory.
#[derive(Debug, Default)]
pub(super) struct Staging(BTreeMap<RelPath, Source>);

#[derive(Debug)]
enum Source {
    Directory,
    File { path: PathBuf, executable: bool },
}

impl Source {
    fn entry(&self, path: &RelPath, blob: Blob) -> Entry {
        let kind = match *self {
            Self::Directory => EntryKind::Directory,
            Self::File { executable, .. } => EntryKind::File { blob, executable },
        };
        Entry { path: path.clone(), kind }
    }
}

/// Stands for content that has not been read.
const UNREAD: Blob = Blob { hash: Hash([0; 32]), size: Size(0) };

impl Staging {
    /// Adds a file, or a directory with all that it holds. Symbolic links are followed.
    pub(super) fn add(&mut self, base: &Path, input: &Input) -> Result<(), Failure> {
        let root = base.join(&input.source);
        for found in WalkDir::new(&root).follow_links(true) {
            let found = found.map_err(|error| {
                let cause = error
                    .io_error()
                    .map_or_else(|| "its links form a loop".to_owned(), ToString::to_string);
                Failure::file("read the input", error.path().unwrap_or(&root), cause)
            })?;
            let unusable = |cause: &dyn std::fmt::Display| {
                Failure::file("send the input", found.path(), cause)
            };
            let below = found.path().strip_prefix(&root).ok().and_then(Path::to_str);
            let below = below.ok_or_else(|| unusable(&"its name is not UTF-8"))?;
            let target =
                format!("{}/{below}", input.target).parse().map_err(|error| unusable(&error))?;
            let source = if found.file_type().is_dir() {
                Source::Directory
            } else if found.file_type().is_file() {
                let metadata = File::open(found.path())
                    .and_then(|file| file.metadata())
                    .map_err(|error| unusable(&error))?;
                Source::File {
                    path: found.path().to_owned(),
                    executable: metadata.permissions().mode() & 0o111 != 0,
                }
            } else {
                return Err(unusable(&"it is neither a file nor a directory"));
            };
            self.insert(target, source)?;
        }
        Ok(())
    }

    fn insert(&mut self, target: RelPath, source: Source) -> Result<(), Failure> {
        let is_same = match (self.0.get(&target), &source) {
            (None, _) | (Some(Source::Directory), Source::Directory) => true,
            (Some(Source::File { path: old, .. }), Source::File { path: new, .. }) => {
                old.canonicalize().ok() == new.canonicalize().ok()
            }
            _ => false,
        };
        if !is_same {
            return Err(Failure::bad_input(format!(
                "two different inputs would both arrive as {target}"
            )));
        }
        self.0.insert(target, source);
        if self.0.len() > limits::ENTRIES {
            let message =
                format!("the inputs hold more than {} files and directories", limits::ENTRIES);
            return Err(Failure::bad_input(message)
                .hint("pack them into an archive, and unpack it in the task"));
        }
        Ok(())
    }

    /// Adds the program and the arguments that name a file under `base`, and returns those.
    pub(super) fn add_mentioned(
        &mut self,
        base: &Path,
        step: &mut Step,
    ) -> Result<Vec<RelPath>, Failure> {
        if let Some(relative) = below(base, &step.executable) {
            step.executable = format!("./{relative}");
        }
        let mut added = Vec::new();
        for word in [&step.executable].into_iter().chain(&step.arguments) {
            if let Ok(target) = word.parse::<RelPath>()
                && !self.0.contains_key(&target)
                && base.join(word).is_file()
            {
                self.add(base, &Input { source: word.into(), target: target.clone() })?;
                added.push(target);
            }
        }
        self.make_runnable(&step.executable)?;
        Ok(added)
    }

    /// A program given by a relative path can only be among the inputs.
    fn make_runnable(&mut self, program: &str) -> Result<(), Failure> {
        match program.parse().ok().and_then(|target: RelPath| self.0.get_mut(&target)) {
            Some(Source::File { executable, .. }) => *executable = true,
            _ if program.starts_with('/') || !program.contains('/') => {}
            _ if program.split('/').any(|part| part == "..") => {
                return Err(Failure::bad_input(format!(
                    "the program {program} is outside the current directory"
                ))
                .hint("send it with --input, and run it as ./NAME"));
            }
            _ => {
                return Err(Failure::bad_input(format!(
                    "the program {program} is not a file that exists"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.0.keys()
    }

    /// Checks the job as it will be, before anything is uploaded.
    pub(super) fn validate(&self, job: &Job) -> Result<(), Failure> {
        let mut job = job.clone();
        job.step.inputs = self.0.iter().map(|(path, source)| source.entry(path, UNREAD)).collect();
        job.validate().map_err(Failure::bad_input)
    }

    /// Puts the files into the node's file store.
    pub(super) async fn upload(&self, client: &Client) -> Result<Vec<Entry>, Failure> {
        let upload = async |(target, source): (&RelPath, &Source)| {
            let Source::File { path, .. } = source else { return Ok(source.entry(target, UNREAD)) };
            let file = tokio::fs::File::open(path)
                .await
                .map_err(|error| Failure::file("read the input", path, error))?;
            Ok(source.entry(target, client.upload(file).await?))
        };
        stream::iter(&self.0).map(upload).buffered(PARALLEL).try_collect().await
    }
}

/// The relative path of a program of the user's that was given by its absolute one.
fn below(base: &Path, program: &str) -> Option<RelPath> {
    let program = Path::new(program);
    if !program.is_absolute() || SYSTEM_DIRECTORIES.iter().any(|system| program.starts_with(system))
    {
        return None;
    }
    let base = base.join(".").canonicalize().ok().filter(|base| base.parent().is_some())?;
    program.strip_prefix(base).ok().filter(|_| program.is_file())?.to_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn staged(files: &[&str], command: &[&str]) -> Result<(String, Vec<String>), Failure> {
        let base = tempfile::tempdir().unwrap();
        for file in files {
            fs::create_dir_all(base.path().join(file).parent().unwrap()).unwrap();
            fs::write(base.path().join(file), "").unwrap();
        }
        let mut words =
            command.iter().map(|word| word.replace("$PWD", base.path().to_str().unwrap()));
        let mut step = Step {
            executable: words.next().unwrap(),
            arguments: words.collect(),
            ..Step::default()
        };
        let added = Staging::default().add_mentioned(base.path(), &mut step)?;
        Ok((step.executable, added.iter().map(RelPath::to_string).collect()))
    }

    #[test]
    fn arguments_that_name_files_below_are_staged_and_no_others() {
        let command = [
            "python3",
            "train.py",
            "./data/a.csv",
            "data",
            "missing.csv",
            "../x",
            "$PWD/secret",
            "",
        ];
        let (_, added) = staged(&["train.py", "data/a.csv", "secret"], &command).unwrap();
        assert_eq!(added, ["train.py", "data/a.csv"]);
    }

    #[test]
    fn a_program_below_travels_even_by_its_absolute_path() {
        assert_eq!(
            staged(&["bin/go"], &["$PWD/bin/go"]).unwrap(),
            ("./bin/go".into(), vec!["bin/go".into()])
        );
        assert_eq!(staged(&[], &["/bin/sh"]).unwrap(), ("/bin/sh".into(), vec![]));
        assert!(staged(&[], &["./go"]).is_err());
    }
}
