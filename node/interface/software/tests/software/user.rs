//! A user with a project directory and an empty cache.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use smartgrid_software::{Bundle, Error, Source, Submitter, prepare};

pub(crate) struct User {
    pub root: tempfile::TempDir,
    pub submitter: Submitter,
}

pub(crate) fn pip(path: &str) -> Source {
    Source { pip: Some(path.into()), conda: None }
}

pub(crate) fn conda(path: &str) -> Source {
    Source { pip: None, conda: Some(path.into()) }
}

pub(crate) fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (stdout, stderr) = (output.stdout, String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {stderr}{}", String::from_utf8_lossy(&stdout));
    String::from_utf8(stdout).unwrap().trim().into()
}

/// Each file in a tree, with its time.
pub(crate) fn listing(root: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let entries = walkdir::WalkDir::new(root).into_iter().flatten();
    let files = entries.filter(|it| it.file_type().is_file());
    files.map(|it| (it.path().into(), it.metadata().unwrap().modified().unwrap())).collect()
}

impl User {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("my project");
        fs::create_dir(&directory).unwrap();
        let mut user = Self { submitter: Submitter::new(&directory), root };
        for name in ["VIRTUAL_ENV", "CONDA_PREFIX", "MAMBA_EXE", "PYENV_VERSION"] {
            user.submitter.variables.remove(std::ffi::OsStr::new(name));
        }
        user.set("XDG_CACHE_HOME", user.root.path().join("cache"));
        user.set("MAMBA_REGISTER_ENVS", "false");
        user
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<std::ffi::OsString>) {
        self.submitter.variables.insert(name.into(), value.into());
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.submitter.directory.join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A setuptools package whose module has a `VALUE`, a data file and a command.
    pub(crate) fn package(&self, directory: &str, name: &str, dependencies: &[&str]) {
        let project = format!(
            "[project]\nname = '{name}'\nversion = '1.0'\ndependencies = {dependencies:?}\n\
             requires-python = '>=3.10'\nscripts.{name}-tool = '{name}:main'\n\
             [build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n"
        );
        self.write(&format!("{directory}/pyproject.toml"), project);
        self.write(&format!("{directory}/MANIFEST.in"), "graft src\n");
        self.write(&format!("{directory}/src/{name}/table.csv"), "a,b\n");
        self.edit(directory, name, 1);
    }

    pub(crate) fn edit(&self, directory: &str, name: &str, value: u32) {
        let code = format!("VALUE = {value}\ndef main(): print(VALUE)\n");
        self.write(&format!("{directory}/src/{name}/__init__.py"), code);
    }

    pub(crate) fn shell(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.current_dir(&self.submitter.directory).env_clear().envs(&self.submitter.variables);
        stdout(command.args(["-ec", script]))
    }

    pub(crate) fn try_prepare(&self, source: &Source) -> Result<Bundle, Error> {
        prepare(source, &self.submitter, &mut |line| println!("{line}"))
    }

    /// Also checks that the project is left as it was.
    pub(crate) fn prepare(&self, source: &Source) -> Bundle {
        let before = listing(&self.submitter.directory);
        let bundle = self.try_prepare(source).unwrap_or_else(|error| panic!("{error}"));
        let mut written = listing(&self.submitter.directory);
        written.retain(|path, time| before.get(path) != Some(time));
        assert_eq!(written, BTreeMap::new());
        bundle
    }

    pub(crate) fn cached(&self, source: &Source) -> Bundle {
        prepare(source, &self.submitter, &mut |line| panic!("not cached: {line}")).unwrap()
    }
}
