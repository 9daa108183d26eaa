//! What `--pip` names.

pub(crate) mod installed;
pub(crate) mod interpreter;
mod pip_config;
pub(crate) mod requirements;
pub(crate) mod stage;
pub(crate) mod wheels;

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::{Submitter, files};
use requirements::Requirements;

pub(crate) enum Pip {
    /// A requirements file, or a project without a lock.
    Requirements(Requirements),
    /// The directory of a project that has a `uv.lock`.
    Locked(PathBuf),
    Venv(PathBuf),
}

impl Pip {
    /// Adds to `read` each path that the result depends on.
    pub(crate) fn read(
        path: &Path,
        submitter: &Submitter,
        read: &mut Vec<PathBuf>,
    ) -> Result<Self> {
        let name = files::name(path);
        if path.join("pyvenv.cfg").exists() {
            if interpreter::venv_setting(path, "include-system-site-packages")?
                .is_some_and(|it| it.eq_ignore_ascii_case("true"))
            {
                return Err(Error::invalid(
                    path,
                    "uses the system's packages, which cannot travel",
                )
                .with_hint("give a requirements file, or a venv without --system-site-packages"));
            }
            read.extend(installed::site_packages(path));
            return Ok(Self::Venv(path.into()));
        }
        if path.join("conda-meta").exists()
            || name.starts_with("pixi.")
            || name.ends_with(".yml")
            || name.ends_with(".yaml")
        {
            return Err(Error::invalid(path, "is a conda environment").with_hint("use --conda"));
        }
        if ["poetry.lock", "pdm.lock", "Pipfile", "Pipfile.lock"].contains(&name) {
            return Err(Error::invalid(path, "is not a format that uv reads")
                .with_hint("give the project's venv, or export a requirements file"));
        }
        let pip = if path.is_dir() {
            let requirements = path.join("requirements.txt");
            match Self::project(path, submitter, read)? {
                Some(project) => project,
                None if requirements.exists() => Self::read(&requirements, submitter, read)?,
                None => {
                    let problem = "is no venv, and has no Python project or requirements.txt";
                    return Err(Error::invalid(path, problem));
                }
            }
        } else if ["pyproject.toml", "uv.lock", "setup.py", "setup.cfg"].contains(&name) {
            let directory = files::parent(path);
            Self::project(directory, submitter, read)?.ok_or_else(|| {
                Error::invalid(&directory.join("pyproject.toml"), "is missing, or has no [project]")
                    .with_hint("give a requirements file or a venv")
            })?
        } else {
            Self::Requirements(Requirements::of_file(path, submitter, read)?)
        };
        read.extend(pip.directory().ancestors().map(|it| it.join("uv.toml")));
        read.extend(
            submitter.path_or("XDG_CONFIG_HOME", ".config").map(|it| it.join("uv/uv.toml")),
        );
        Ok(pip)
    }

    fn project(
        directory: &Path,
        submitter: &Submitter,
        read: &mut Vec<PathBuf>,
    ) -> Result<Option<Self>> {
        let file = directory.join("pyproject.toml");
        read.extend([file.clone(), directory.join("uv.lock")]);
        let content = file.exists().then(|| files::read_toml(&file)).transpose()?;
        let get = |key| files::lookup(content.as_ref()?, key);
        if get("project").is_some() || get("tool.uv.workspace").is_some() {
            let is_root = |it: &&Path| *it == directory || has_member(it, directory);
            let mut roots = directory.ancestors().filter(is_root);
            if let Some(root) = roots.find(|it| it.join("uv.lock").exists()) {
                read.extend([root.join("pyproject.toml"), root.join("uv.lock")]);
                return Ok(Some(Self::Locked(directory.into())));
            }
        }
        let declared = get("tool.uv.package").or(get("tool.poetry.package-mode"));
        let is_package = declared.and_then(|it| it.as_bool()).unwrap_or_else(|| {
            get("build-system").or(get("tool.setuptools")).is_some()
                || directory.join("setup.py").exists()
        });
        let requirements = if is_package {
            Requirements::of_lines(&[files::file_url(directory)], directory, submitter, read)?
        } else if get("project").is_some() {
            Requirements::of_project(&file, submitter)
        } else {
            return Ok(None);
        };
        Ok(Some(Self::Requirements(requirements)))
    }

    /// Where uv runs, and looks for its settings and for `.python-version`.
    pub(crate) fn directory(&self) -> &Path {
        match self {
            Self::Requirements(requirements) => &requirements.directory,
            Self::Locked(directory) | Self::Venv(directory) => directory,
        }
    }

    /// What the result depends on besides files.
    pub(crate) fn settings(&self) -> (&Path, &[String]) {
        match self {
            Self::Requirements(requirements) => (self.directory(), &requirements.index_options),
            _ => (self.directory(), &[]),
        }
    }
}

/// Whether `root` is a uv workspace that `project` belongs to.
fn has_member(root: &Path, project: &Path) -> bool {
    let Ok(content) = files::read_toml(&root.join("pyproject.toml")) else { return false };
    let lists = |key| {
        let patterns = files::lookup(&content, key).and_then(|it| it.as_array());
        let patterns = patterns.into_iter().flatten().filter_map(|it| it.as_str());
        patterns.flat_map(|it| files::matching(root, it)).any(|it| it == project)
    };
    lists("tool.uv.workspace.members") && !lists("tool.uv.workspace.exclude")
}
