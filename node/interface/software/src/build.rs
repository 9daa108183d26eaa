//! Makes a bundle.
//!
//! ```text
//! install, unpack     scripts
//! conda/, micromamba  the base as conda packages, in the order of conda/explicit.txt, or
//! python/             the base as a relocatable interpreter
//! wheels/             what goes on top, as listed in wheels/requirements.txt
//! variables           shell assignments that the source asks for
//! ```
//!
//! Wheels are packed from an installed environment: the user's own, or a stage that uv fills. So
//! uv alone deals with indexes, repositories and builds, and no URL reaches the bundle.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cache::{Cache, Record};
use crate::conda::{self, Conda};
use crate::error::{At, Error, Result};
use crate::platform::Floor;
use crate::python::installed::{self, Distribution};
use crate::python::stage::Stage;
use crate::python::{Pip, interpreter, wheels};
use crate::source::Plan;
use crate::tool::Runner;
use crate::{Bundle, Platform, Submitter, files};

const INSTALL: &str = include_str!("install.sh");
const UNPACK: &str = include_str!("unpack.sh");
/// A change to any of these makes other bundles.
pub(crate) const SCRIPTS: [&str; 3] = [INSTALL, UNPACK, wheels::PACK];

/// What is known of the part of a bundle that lies beneath its wheels.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Base {
    pub python: Option<String>,
    pub conda_packages: usize,
    pub floor: Floor,
}

/// The caller holds the cache's lock.
pub(crate) fn build(
    plan: &Plan,
    key: &str,
    cache: &Cache,
    submitter: &Submitter,
    progress: &mut dyn FnMut(&str),
) -> Result<Bundle> {
    plan.tools().try_for_each(|tool| tool.find(submitter).map(drop))?;
    let work = cache.work()?;
    let runner = &mut Runner { submitter, work: work.path(), progress };
    let (tree, store) = (&work.path().join("bundle/tree"), &cache.packages());
    fs::create_dir_all(tree).at(tree)?;
    for (name, script) in [("install", INSTALL), ("unpack", UNPACK)] {
        files::write(&tree.join(name), script)?;
        fs::set_permissions(tree.join(name), fs::Permissions::from_mode(0o755)).at(tree)?;
    }

    let locked = match &plan.conda {
        Some(Conda::Pixi(workspace)) => Some(workspace.locked(runner)?),
        _ => None,
    };
    let previous = cache.record(key, plan);
    let base = match (&previous, &plan.conda, &plan.pip) {
        (Some(record), ..) => {
            (runner.progress)("A local package has changed");
            reuse_base(&cache.tree(record), tree).map(|()| record.base.clone())?
        }
        (_, Some(conda), _) => conda.add_base(locked.as_ref(), runner, store, tree)?,
        (_, _, Some(pip)) => interpreter::add_base(pip, runner, store, tree)?,
        _ => return Err(Error::NoSource),
    };
    if let Some(conda) = &plan.conda {
        files::write(&tree.join("variables"), conda.variables()?)?;
    }

    let mut stage = Stage::new(runner, tree, previous.map(|it| it.pins).unwrap_or_default());
    let environment = match (&plan.pip, &plan.conda) {
        (Some(Pip::Venv(prefix)), _) | (_, Some(Conda::Installed(prefix))) => Some(prefix),
        _ => None,
    };
    let own = environment.map(|it| installed::distributions(it)).transpose()?.unwrap_or_default();
    stage.add_editable(&own)?;
    let conda_pip = plan.conda.as_ref().and_then(Conda::requirements);
    if let Some(requirements) = conda_pip.or(locked.as_ref().and_then(|it| it.pypi.as_ref())) {
        stage.add_requirements(requirements)?;
    }
    match &plan.pip {
        Some(Pip::Requirements(requirements)) => stage.add_requirements(requirements)?,
        Some(Pip::Locked(project)) => stage.add_locked(project)?,
        Some(Pip::Venv(_)) | None => {}
    }
    let staged = stage.distributions()?;
    let local = stage.into_watches();

    let pins = staged.iter().filter(|it| it.is_from_index).map(Distribution::pin).collect();
    let own = own.into_iter().filter(|it| !it.is_editable);
    let all: BTreeMap<_, _> = own.chain(staged).map(|it| (it.name.clone(), it)).collect();
    let all: Vec<_> = all.into_values().collect();
    wheels::add(&all, runner, store, tree)?;
    let mut floor = base.floor.clone();
    all.iter().for_each(|it| floor.raise(it.glibc(), &it.name));

    let record = Record {
        bundle: identify(tree)?,
        platform: Platform { arch: std::env::consts::ARCH.into(), glibc: floor.glibc },
        summary: summary(&base, plan.conda.is_some(), all.len(), &floor),
        definition: plan.fingerprint.clone(),
        local,
        base,
        pins,
    };
    cache.publish(key, tree, record)
}

fn reuse_base(previous: &Path, tree: &Path) -> Result<()> {
    if previous.join("python").exists() {
        return files::copy_tree(&previous.join("python"), &tree.join("python"), |_| true);
    }
    fs::create_dir(tree.join("conda")).at(tree)?;
    for file in files::matching(previous, "conda/*") {
        files::link(&file, &tree.join("conda").join(files::name(&file)))?;
    }
    files::link(&previous.join("micromamba"), &tree.join("micromamba"))
}

/// A hash of the tree's content. Packages are not read: their lists have their digests.
fn identify(tree: &Path) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    for entry in walkdir::WalkDir::new(tree).sort_by_file_name() {
        let entry = entry.at(tree)?;
        let (path, name) = (entry.path(), files::name(entry.path()));
        let is_package = entry.depth() == 2 && (name.ends_with(".whl") || conda::is_archive(name));
        let content = match entry.file_type().is_file() && !is_package {
            true => Some(blake3::hash(&fs::read(path).at(path)?)),
            false => None,
        };
        let link = fs::read_link(path).ok();
        hasher.update(format!("{:?}", (path.strip_prefix(tree), link, content)).as_bytes());
    }
    Ok(hasher.finalize().to_hex()[..32].into())
}

fn summary(base: &Base, is_conda: bool, wheels: usize, floor: &Floor) -> String {
    let count = |number: usize, kind: &str| {
        format!("{number} {kind} package{}", if number == 1 { "" } else { "s" })
    };
    let parts = [
        base.python.as_ref().map(|version| format!("Python {version}")),
        is_conda.then(|| count(base.conda_packages, "conda")),
        (wheels > 0 || !is_conda).then(|| count(wheels, "pip")),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let cause = floor.cause.as_ref().map(|name| format!(" (for {name})")).unwrap_or_default();
    format!("{}; needs glibc {}{cause}", parts.join(", "), floor.glibc)
}
