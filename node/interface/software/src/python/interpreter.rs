//! Which Python a `--pip` source gets, and a build of it that runs at any path.

use std::fs;
use std::path::{Path, PathBuf};

use super::Pip;
use crate::build::Base;
use crate::conda::{self, EnvironmentFile};
use crate::error::{At, Error, Result};
use crate::tool::{Runner, Tool};
use crate::{Glibc, Submitter, files};

/// The files that choose the version.
pub(crate) fn files(pip: &Pip, submitter: &Submitter) -> Vec<PathBuf> {
    if let Pip::Venv(prefix) = pip {
        return vec![prefix.join("pyvenv.cfg")];
    }
    let names = [".python-version", ".venv/pyvenv.cfg"];
    let above = pip.directory().ancestors().flat_map(|it| names.map(|name| it.join(name)));
    let others = [
        Some(pip.directory().join("pyproject.toml")),
        submitter.path("VIRTUAL_ENV").map(|it| it.join("pyvenv.cfg")),
        submitter.path_or("PYENV_ROOT", ".pyenv").map(|it| it.join("version")),
    ];
    above.chain(others.into_iter().flatten()).collect()
}

/// What else chooses the version.
pub(crate) fn active(pip: &Pip, submitter: &Submitter) -> Option<String> {
    let variables = ["VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION", "UV_PYTHON"];
    let programs = ["python", "python3"].map(|it| submitter.which(it)?.canonicalize().ok());
    let all = (variables.map(|it| submitter.variable(it)), programs);
    (!matches!(pip, Pip::Venv(_))).then(|| format!("{all:?}"))
}

pub(super) fn venv_setting(prefix: &Path, key: &str) -> Result<Option<String>> {
    let text = files::read_text(&prefix.join("pyvenv.cfg"))?;
    let mut settings = text.lines().filter_map(|line| line.split_once('='));
    Ok(settings.find(|it| it.0.trim() == key).map(|it| it.1.trim().into()))
}

/// Puts an interpreter into a bundle: conda-forge's if micromamba is installed, else uv's.
pub(crate) fn add_base(pip: &Pip, runner: &mut Runner, store: &Path, tree: &Path) -> Result<Base> {
    let has_micromamba = Tool::Micromamba.find(runner.submitter).is_ok();
    let add = |version: &str, runner: &mut Runner| {
        if !has_micromamba {
            return add_managed(version, runner, tree);
        }
        let exact = if version.starts_with(|it: char| it.is_ascii_digit()) { "=" } else { "" };
        let file = EnvironmentFile::of(&format!("python{exact}{version}"), runner.work);
        let _ = fs::remove_dir_all(tree.join("conda"));
        conda::add_solved(&file, Some(Glibc::BASELINE), runner, store, tree)
            .or_else(|_| conda::add_solved(&file, None, runner, store, tree))
    };
    let version = version(pip, runner)?;
    (runner.progress)(&format!("Fetching Python {version}"));
    let minor = files::regex(r"^(\d+\.\d+)\.\d+$").captures(&version).map(|it| it[1].to_owned());
    match (add(&version, runner), minor) {
        (Err(Error::Failed { .. }), Some(minor)) => add(&minor, runner),
        (result, _) => result,
    }
}

/// A version such as `3.12.4` or `3.12`, or a range such as `>=3.12`.
fn version(pip: &Pip, runner: &mut Runner) -> Result<String> {
    let numbers = |text: &str| {
        let found = files::regex(r"^(?:cpython[-@]|python)?(\d+(\.\d+){0,2})").captures(text)?;
        Some(found[1].to_owned())
    };
    if let Pip::Venv(prefix) = pip {
        let library = super::installed::site_packages(prefix).unwrap_or_default();
        let written = venv_setting(prefix, "version_info")?.or(venv_setting(prefix, "version")?);
        let is_usual = files::name(files::parent(&library)).ends_with(|it: char| it.is_numeric());
        let problem = "is not a Linux venv of the usual CPython, the only Python that can travel";
        let version = written.as_deref().and_then(numbers).filter(|_| is_usual);
        return version.ok_or_else(|| Error::invalid(prefix, problem));
    }
    let directory = pip.directory();
    let pin =
        directory.ancestors().find_map(|it| files::read_text(&it.join(".python-version")).ok());
    let pin = pin.and_then(|text| {
        numbers(text.lines().map(str::trim).find(|it| !it.is_empty() && !it.starts_with('#'))?)
    });
    let project = files::read_toml(&directory.join("pyproject.toml")).ok();
    let range =
        project.as_ref().and_then(|it| files::lookup(it, "project.requires-python")?.as_str());
    let chosen = runner.submitter.variable("UV_PYTHON").map(str::to_owned);
    let chosen = chosen.or_else(|| numbers(runner.submitter.variable("PYENV_VERSION")?));
    // A pip user's shell runs the active environment's Python, whatever the project has pinned.
    let is_active = runner.submitter.variable("VIRTUAL_ENV").is_some();
    let pin = pin.filter(|_| !is_active || matches!(pip, Pip::Locked(_)));
    let request = chosen.or(pin).or(range.map(|it| it.replace(' ', "")));

    let mut find = runner.tool(Tool::Uv)?;
    find.args(["python", "find", "--show-version", "--no-python-downloads"]);
    find.args(["--python-preference", "system"]).arg(request.as_deref().unwrap_or("3"));
    find.current_dir(directory).env_remove("UV_MANAGED_PYTHON").env_remove("UV_NO_MANAGED_PYTHON");
    let found = runner.run(&mut find, "find Python").ok().and_then(|it| numbers(it.stdout.trim()));
    Ok(found.or(request).unwrap_or_else(|| "3".into()))
}

/// Copies one of uv's own builds, which is downloaded unless the user has it.
fn add_managed(version: &str, runner: &mut Runner, tree: &Path) -> Result<Base> {
    let uv = |runner: &Runner, arguments: &[&str]| {
        let mut command = runner.tool(Tool::Uv)?;
        command.current_dir(runner.work).env_remove("UV_PYTHON_PREFERENCE");
        command.env_remove("UV_NO_MANAGED_PYTHON").arg("python").args(arguments).arg(version);
        Ok::<_, Error>(command)
    };
    let mut find = uv(runner, &["find", "--managed-python", "--system", "--no-project"])?;
    let found = runner.run(&mut find, "find Python").or_else(|_| {
        let directory = ("UV_PYTHON_INSTALL_DIR", runner.work.join("pythons"));
        let mut install = uv(runner, &["install", "--no-bin"])?;
        let hint = "with micromamba, Python comes from conda-forge instead";
        runner
            .run(install.envs([directory.clone()]), &format!("download Python {version}"))
            .map_err(|it| {
                it.with_hint(format!("{hint}: {}", Tool::Micromamba.install_command()))
            })?;
        runner.run(find.envs([directory]), "find Python")
    })?;
    let program = Path::new(found.stdout.trim());
    let program = program.canonicalize().at(program)?;
    let (from, to) = (files::parent(files::parent(&program)), tree.join("python"));

    // Its packages and their scripts stay, and so does the mark that forbids installing others.
    files::copy_tree(from, &to, |path| {
        match (files::name(files::parent(path)), files::name(path)) {
            ("site-packages", _) | (_, "__pycache__" | "EXTERNALLY-MANAGED") => false,
            ("bin", name) => name.starts_with("python"),
            _ => true,
        }
    })?;
    if !to.join("bin/python").exists() {
        std::os::unix::fs::symlink(files::name(&program), to.join("bin/python")).at(&to)?;
    }
    for file in files::matching(&to, "lib/python*/_sysconfigdata*.py") {
        let text = fs::read_to_string(&file).at(&file)?;
        files::write(&file, text.replace(&*from.to_string_lossy(), "@PREFIX@"))?;
    }
    let mut ask = runner.command(&program);
    ask.args(["-I", "-c", "import platform; print(platform.python_version())"]);
    let version = runner.run(&mut ask, "run Python")?.stdout.trim().into();
    let mut base = Base { python: Some(version), ..Base::default() };
    base.floor.raise(Glibc::of_binary(&program), "python");
    Ok(base)
}
