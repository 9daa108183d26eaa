//! What `--conda` names.

mod archives;
mod environment_file;
mod pixi;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

pub(crate) use archives::{add_solved, is_archive};
pub(crate) use environment_file::EnvironmentFile;

use crate::build::Base;
use crate::error::{Error, Result};
use crate::python::installed::site_packages;
use crate::python::requirements::Requirements;
use crate::tool::Runner;
use crate::{Submitter, files};

pub(crate) enum Conda {
    File(EnvironmentFile),
    Explicit(Vec<Package>),
    Installed(PathBuf),
    Pixi(pixi::Workspace),
}

/// A package as micromamba's solution, `conda-meta` and `pixi list` describe it.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct Package {
    pub name: String,
    pub version: Option<String>,
    pub url: Option<String>,
    pub sha256: Option<String>,
    pub md5: Option<String>,
    pub size: Option<u64>,
    pub depends: Option<Vec<String>>,
    pub package_tarball_full_path: Option<PathBuf>,
    /// What it installed, relative to the prefix.
    #[serde(default)]
    pub files: Vec<PathBuf>,
}

/// Conda's name for this machine's platform.
fn subdir() -> String {
    let arch = match std::env::consts::ARCH {
        "x86_64" => "64",
        "powerpc64" => "ppc64le",
        other => other,
    };
    format!("linux-{arch}")
}

pub(crate) fn installed(prefix: &Path) -> Result<Vec<Package>> {
    files::matching(prefix, "conda-meta/*.json").iter().map(|it| files::read_json(it)).collect()
}

impl Conda {
    /// Adds to `read` each path that the result depends on.
    pub(crate) fn read(
        path: &Path,
        submitter: &Submitter,
        read: &mut Vec<PathBuf>,
    ) -> Result<Self> {
        if path.join("conda-meta").is_dir() {
            read.push(path.join("conda-meta"));
            read.extend(site_packages(path));
            return Ok(Self::Installed(path.into()));
        }
        if path.join("pyvenv.cfg").exists() {
            return Err(Error::invalid(path, "is a venv").with_hint("give it to --pip"));
        }
        if path.is_dir() {
            let names = ["pixi.toml", "pixi.lock", "environment.yml", "environment.yaml"];
            let file = names.iter().map(|name| path.join(name)).find(|it| it.exists());
            let problem = "is no conda environment, and has no environment.yml or pixi.toml";
            return Self::read(
                &file.ok_or_else(|| Error::invalid(path, problem))?,
                submitter,
                read,
            );
        }
        if ["pixi.toml", "pixi.lock", "pyproject.toml"].contains(&files::name(path)) {
            return pixi::Workspace::read(files::parent(path), read).map(Self::Pixi);
        }
        read.push(path.into());
        let text = files::read_text(path)?;
        if text.lines().any(|line| line.trim() == "@EXPLICIT") {
            return explicit(path, &submitter.expand(&text)).map(Self::Explicit);
        }
        let homes = submitter.path("HOME").into_iter();
        read.extend(homes.flat_map(|home| [home.join(".condarc"), home.join(".mambarc")]));
        EnvironmentFile::parse(path, &text, submitter, read).map(Self::File)
    }

    /// The `pip:` section of an environment file.
    pub(crate) fn requirements(&self) -> Option<&Requirements> {
        match self {
            Self::File(file) => file.pip.as_deref(),
            _ => None,
        }
    }

    /// Shell commands that set the variables which the source declares.
    pub(crate) fn variables(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct State {
            #[serde(default)]
            env_vars: BTreeMap<String, String>,
        }
        match self {
            Self::File(file) => Ok(exports(&file.variables)),
            Self::Pixi(workspace) => Ok(workspace.activation.clone()),
            Self::Installed(prefix) if prefix.join("conda-meta/state").exists() => {
                let mut state: State = files::read_json(&prefix.join("conda-meta/state"))?;
                state.env_vars.retain(|_, value| value != "***unset***");
                Ok(exports(&state.env_vars))
            }
            _ => Ok(String::new()),
        }
    }

    /// Puts the conda packages and their installer into a bundle.
    pub(crate) fn add_base(
        &self,
        locked: Option<&pixi::Locked>,
        runner: &mut Runner,
        store: &Path,
        tree: &Path,
    ) -> Result<Base> {
        let packages = match self {
            Self::File(file) => return add_solved(file, None, runner, store, tree),
            Self::Explicit(packages) => packages.clone(),
            Self::Installed(prefix) => installed(prefix)?,
            Self::Pixi(_) => locked.map(|it| it.conda.clone()).unwrap_or_default(),
        };
        archives::add(packages, None, runner, store, tree)
    }
}

fn exports(variables: &BTreeMap<String, String>) -> String {
    let assignments = variables.iter().map(|(name, value)| format!("{name}={value}"));
    assignments.filter_map(|it| Some(format!("export {}\n", shlex::try_quote(&it).ok()?))).collect()
}

/// Reads what `conda list --explicit` prints.
fn explicit(path: &Path, text: &str) -> Result<Vec<Package>> {
    let mut packages = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let line = line.split(" #").next().unwrap_or(line).trim();
        if line.is_empty() || line.starts_with('#') || line == "@EXPLICIT" {
            continue;
        }
        let invalid = |problem| Error::invalid(path, format!("line {} {problem}", index + 1));
        let (url, digest) = line.split_once('#').unwrap_or((line, ""));
        let mut parts = url.rsplit('/');
        let (file, platform) = (parts.next().unwrap_or(url), parts.next().unwrap_or_default());
        let (true, &[_, version, name]) =
            (is_archive(file), &*Vec::from_iter(file.rsplitn(3, '-')))
        else {
            return Err(invalid("is not the URL of a conda package".into()));
        };
        if ["linux-", "osx-", "win-"].iter().any(|it| platform.starts_with(it))
            && platform != subdir()
        {
            return Err(invalid(format!("is for {platform}, and this machine is {}", subdir()))
                .with_hint("use what `conda env export --from-history` prints"));
        }
        let digest = digest.trim_start_matches("sha256:").trim_start_matches("md5:");
        let local = || files::file_url(&files::parent(path).join(url));
        packages.push(Package {
            name: name.into(),
            version: Some(version.into()),
            url: Some(if url.contains("://") { url.into() } else { local() }),
            sha256: (digest.len() == 64).then(|| digest.into()),
            md5: (digest.len() == 32).then(|| digest.into()),
            ..Package::default()
        });
    }
    if packages.is_empty() { Err(Error::invalid(path, "lists no packages")) } else { Ok(packages) }
}
