//! Reads what `--pip` and `--conda` name, without running anything.

use std::path::{Path, PathBuf};

use crate::conda::Conda;
use crate::error::{At, Error, Result};
use crate::python::{self, Pip};
use crate::tool::Tool;
use crate::watch::Watch;
use crate::{Submitter, build};

/// What `--pip` and `--conda` name. With both, the pip packages are added to the conda ones.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// A requirements file, a project, its `uv.lock`, or a venv.
    pub pip: Option<PathBuf>,
    /// An environment file, an explicit list, an environment, or a pixi workspace.
    pub conda: Option<PathBuf>,
}

/// A source that has been read.
pub(crate) struct Plan {
    pub pip: Option<Pip>,
    pub conda: Option<Conda>,
    /// Of the files that say which packages there are.
    pub fingerprint: String,
    paths: Source,
}

/// The variables that change what the tools resolve, by how their names start.
const SETTINGS: &[&str] = &[
    "UV_INDEX_URL",
    "UV_INDEX_STRATEGY",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_CONSTRAINT",
    "UV_OVERRIDE",
    "UV_EXCLUDE",
    "UV_PRERELEASE",
    "UV_RESOLUTION",
    "UV_TORCH_BACKEND",
    "UV_NO_BINARY",
    "CONDA_OVERRIDE_",
    "CONDA_CHANNEL",
    "MAMBA_CHANNEL",
];

impl Plan {
    pub(crate) fn read(source: &Source, submitter: &Submitter) -> Result<Self> {
        let locate = |path: &Option<PathBuf>| path.as_ref().map(|it| locate(it, submitter));
        let paths = Source {
            pip: locate(&source.pip).transpose()?,
            conda: locate(&source.conda).transpose()?,
        };
        let mut read = Vec::new();
        let pip = paths.pip.as_ref().map(|it| Pip::read(it, submitter, &mut read)).transpose()?;
        let conda =
            paths.conda.as_ref().map(|it| Conda::read(it, submitter, &mut read)).transpose()?;
        match (&pip, &conda) {
            (None, None) => return Err(Error::NoSource),
            (Some(Pip::Venv(path)), Some(_)) | (Some(_), Some(Conda::Installed(path))) => {
                let problem = "is a whole environment, so --pip and --conda cannot both be given";
                return Err(Error::invalid(path, problem).with_hint("give only one of them"));
            }
            (Some(pip), None) => read.extend(python::interpreter::files(pip, submitter)),
            _ => {}
        }
        let mut hasher = blake3::Hasher::new();
        for path in read {
            hasher.update(Watch::Path(path).fingerprint().as_bytes());
        }
        Ok(Self { pip, conda, fingerprint: hasher.finalize().to_string(), paths })
    }

    /// Names the source together with the settings that it is resolved under.
    pub(crate) fn key(&self, submitter: &Submitter) -> String {
        let is_setting =
            |name: &str| name == "UV_INDEX" || SETTINGS.iter().any(|start| name.starts_with(start));
        let variables = submitter.variables.iter();
        let settings: Vec<_> =
            variables.filter(|(name, _)| name.to_str().is_some_and(is_setting)).collect();
        let pip = self.pip.as_ref().map(|pip| {
            let python = self.conda.is_none().then(|| python::interpreter::active(pip, submitter));
            (pip.settings(), python)
        });
        let conda = self.conda.as_ref().and_then(Conda::requirements).map(|it| &it.index_options);
        let code = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, build::SCRIPTS);
        let all = format!("{:?}", (&self.paths, settings, pip, conda, code));
        blake3::hash(all.as_bytes()).to_hex()[..32].into()
    }

    /// The tools that it is known to need.
    pub(crate) fn tools(&self) -> impl Iterator<Item = Tool> {
        let conda = self.conda.as_ref();
        let needs_uv = self.pip.is_some() || conda.and_then(Conda::requirements).is_some();
        [
            conda.map(|_| Tool::Micromamba),
            matches!(conda, Some(Conda::Pixi(_))).then_some(Tool::Pixi),
            needs_uv.then_some(Tool::Uv),
        ]
        .into_iter()
        .flatten()
    }
}

/// A file keeps its own name and directory if it is a link, as it does for pip and conda.
fn locate(path: &Path, submitter: &Submitter) -> Result<PathBuf> {
    let full = submitter.directory.join(path);
    if full.metadata().at(path)?.is_dir() {
        return full.canonicalize().at(path);
    }
    let directory = crate::files::parent(&full).canonicalize().at(path)?;
    Ok(directory.join(full.file_name().unwrap_or_default()))
}
