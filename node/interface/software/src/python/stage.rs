//! A copy of the bundle's base on this machine, into which uv installs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::installed::{self, Distribution};
use super::requirements::{List, Requirements};
use crate::error::{At, Error, Result};
use crate::tool::{Runner, Tool};
use crate::watch::Watch;
use crate::{Glibc, files};

/// The C libraries of RHEL 7, 8 and 9, which clusters run.
const OLD_GLIBCS: [Glibc; 3] = [Glibc(2, 17), Glibc(2, 28), Glibc(2, 34)];

pub(crate) struct Stage<'a, 'b> {
    runner: &'a mut Runner<'b>,
    tree: &'a Path,
    prefix: PathBuf,
    /// The versions of the last time, to keep if they still fit.
    pins: Vec<String>,
    watches: Vec<(Watch, String)>,
}

/// A uv command, to be run with different options.
#[derive(Clone)]
struct Request<'a> {
    arguments: Vec<OsString>,
    directory: &'a Path,
    requirements: Option<&'a Requirements>,
}

impl<'a> Request<'a> {
    fn new(
        arguments: &[&str],
        directory: &'a Path,
        requirements: Option<&'a Requirements>,
    ) -> Self {
        Self { arguments: arguments.iter().map(Into::into).collect(), directory, requirements }
    }

    fn with(&self, option: &str, value: impl Into<OsString>) -> Self {
        let mut request = self.clone();
        request.arguments.extend([option.into(), value.into()]);
        request
    }
}

impl<'a, 'b> Stage<'a, 'b> {
    pub(crate) fn new(runner: &'a mut Runner<'b>, tree: &'a Path, pins: Vec<String>) -> Self {
        Self { prefix: runner.work.join("stage"), runner, tree, pins, watches: Vec::new() }
    }

    pub(crate) fn distributions(&self) -> Result<Vec<Distribution>> {
        installed::distributions(&self.prefix)
    }

    /// The local packages, each with its fingerprint from before it was built.
    pub(crate) fn into_watches(self) -> Vec<(Watch, String)> {
        self.watches
    }

    /// Builds those that are editable from their directories, without their dependencies.
    pub(crate) fn add_editable(&mut self, distributions: &[Distribution]) -> Result<()> {
        let mut editable = distributions.iter().filter_map(|it| Some((&it.name, it.editable()?)));
        editable.try_for_each(|(name, directory)| self.build(name, directory, directory, None))
    }

    pub(crate) fn add_requirements(&mut self, requirements: &Requirements) -> Result<()> {
        let list = match &requirements.list {
            List::File(path) => path.clone(),
            List::Text(text) => self.write("requirements.txt", text)?,
        };
        let mut request =
            Request::new(&["pip", "install"], &requirements.directory, Some(requirements))
                .with("--requirements", list);
        request.arguments.extend(requirements.is_complete.then(|| "--no-deps".into()));
        let mut local = None;
        if !self.pins.is_empty() {
            let pinned = request.with("--constraints", self.constraints(&self.pins)?);
            if let Ok(found) = self.resolve(&pinned) {
                (request, local) = (pinned, Some(found));
            }
        }
        // The installation then finds these in place, and does not build them its own way.
        for (name, directory) in &local.map_or_else(|| self.resolve(&request), Ok)? {
            self.build(name, directory, request.directory, Some(requirements))?;
        }
        self.install(&request)?;
        self.prefer_old_wheels(&request, "--only-binary")?;
        self.rebuild_missed()
    }

    pub(crate) fn add_locked(&mut self, project: &Path) -> Result<()> {
        let arguments = ["sync", "--locked", "--inexact", "--no-editable", "--no-default-groups"];
        let mut request = Request::new(&arguments, project, None);
        let local = self.resolve(&request)?;
        for name in local.keys() {
            request = request.with("--no-install-package", name);
        }
        self.install(&request)?;
        self.prefer_old_wheels(&request, "--no-build-package")?;
        local
            .iter()
            .try_for_each(|(name, directory)| self.build(name, directory, project, None))?;
        self.rebuild_missed()
    }

    /// Builds the local packages that an older uv has made editable again, or that its plan did
    /// not show in a known form. Either would leave stale code in the bundle.
    fn rebuild_missed(&mut self) -> Result<()> {
        for distribution in self.distributions()? {
            let Some(directory) = &distribution.directory else { continue };
            let watch = Watch::Package(directory.clone());
            if distribution.is_editable || self.watches.iter().all(|it| it.0 != watch) {
                self.build(&distribution.name, directory, directory, None)?;
            }
        }
        Ok(())
    }

    /// Returns the local packages among what would be installed, by name.
    fn resolve(&mut self, request: &Request) -> Result<BTreeMap<String, PathBuf>> {
        let mut command = self.uv(request)?;
        let _scratch = self.divert_setuptools(&mut command)?;
        (self.runner.progress)("Resolving Python packages");
        let output = self.runner.run(command.arg("--dry-run"), "resolve the Python packages")?;
        let mut local = BTreeMap::new();
        for (name, path) in output.stderr.lines().filter_map(planned_path) {
            if path.is_dir() {
                local.insert(name.to_owned(), path);
            } else {
                self.watch(Watch::Path(path));
            }
        }
        Ok(local)
    }

    fn install(&mut self, request: &Request) -> Result<()> {
        let mut command = self.uv(request)?;
        self.runner.run(&mut command, "fetch the Python packages").map(drop)
    }

    /// Installs a local package as it is now, with the settings of the directory `within`.
    fn build(
        &mut self,
        name: &str,
        package: &Path,
        within: &Path,
        requirements: Option<&Requirements>,
    ) -> Result<()> {
        if !package.is_dir() {
            return Err(Error::invalid(package, "is installed as editable, but no longer exists")
                .with_hint("install that package again, or uninstall it"));
        }
        self.watch(Watch::Package(package.into()));
        let options = requirements.map(|it| it.index_options.join("\n")).unwrap_or_default();
        let list = self.write("local.txt", &options)?;
        let request = Request::new(&["pip", "install", "--no-deps"], within, requirements);
        let mut command = self.uv(&request.with("--requirements", list))?;
        // Else uv takes its last build, unless `pyproject.toml` has changed.
        command.args(["--reinstall-package", name]).arg(files::file_url(package));
        let _scratch = self.divert_setuptools(&mut command)?;
        self.runner.run(&mut command, &format!("build {}", package.display())).map(drop)
    }

    /// Swaps wheels for those of the same versions that run on the oldest C library possible.
    fn prefer_old_wheels(&mut self, request: &Request, no_build: &str) -> Result<()> {
        let mut all = self.distributions()?;
        all.retain(|it| it.is_from_index);
        let mut pinned = request.clone();
        if request.requirements.is_some() {
            let pins: Vec<_> = all.iter().map(Distribution::pin).collect();
            pinned = request.with("--constraints", self.constraints(&pins)?);
        }
        for glibc in OLD_GLIBCS {
            let platform = format!("{}-manylinux_{}_{}", std::env::consts::ARCH, glibc.0, glibc.1);
            let too_new: Vec<_> = all.iter().filter(|it| it.tagged > Some(glibc)).collect();
            let swap =
                too_new.iter().fold(pinned.with("--python-platform", platform), |swap, it| {
                    swap.with("--reinstall-package", &it.name).with(no_build, &it.name)
                });
            if too_new.is_empty() || self.install(&swap).is_ok() {
                break;
            }
        }
        Ok(())
    }

    fn uv(&mut self, request: &Request) -> Result<Command> {
        let mut command = self.runner.tool(Tool::Uv)?;
        let python = self.prefix.join("bin/python");
        if !self.prefix.exists() {
            let mut unpack = self.runner.command(Path::new("/bin/sh"));
            unpack.current_dir(self.tree).arg("unpack").arg(&self.prefix);
            self.runner.run(unpack.arg(self.runner.work.join("scratch")), "unpack Python")?;
            // conda's Python builds with this linker, which misses the system's libraries.
            let _ = std::fs::remove_file(self.prefix.join("compiler_compat/ld"));
        }
        if !python.exists() {
            return Err(Error::invalid(request.directory, "the conda packages include no Python")
                .with_hint("add `python` to them"));
        }
        command.current_dir(request.directory).args(&request.arguments).arg("--python").arg(python);
        command.envs(request.requirements.iter().flat_map(|it| it.variables.iter().cloned()));
        command.env("UV_PROJECT_ENVIRONMENT", &self.prefix).env("UV_NO_EDITABLE", "1");
        for name in ["VIRTUAL_ENV", "UV_FROZEN", "UV_COMPILE_BYTECODE", "UV_MANAGED_PYTHON"] {
            command.env_remove(name);
        }
        Ok(command)
    }

    /// Keeps setuptools from writing `build/` and `.egg-info` into the user's project. Two
    /// packages that shared a `build/` would get each other's files.
    fn divert_setuptools(&self, command: &mut Command) -> Result<tempfile::TempDir> {
        let scratch = tempfile::tempdir_in(self.runner.work).at(self.runner.work)?;
        let base = scratch.path().to_string_lossy().replace('%', "%%");
        let config = scratch.path().join("setuptools.cfg");
        files::write(
            &config,
            format!("[build]\nbuild_base={base}/build\n[egg_info]\negg_base={base}\n"),
        )?;
        command.env("DIST_EXTRA_CONFIG", config);
        Ok(scratch)
    }

    fn watch(&mut self, watch: Watch) {
        if self.watches.iter().all(|it| it.0 != watch) {
            let fingerprint = watch.fingerprint();
            self.watches.push((watch, fingerprint));
        }
    }

    /// As a URL, since uv splits this option's value at spaces.
    fn constraints(&self, pins: &[String]) -> Result<String> {
        Ok(files::file_url(&self.write("constraints.txt", &pins.join("\n"))?))
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.runner.work.join(name);
        files::write(&path, text).map(|()| path)
    }
}

/// Reads a line of uv's plan that installs from this machine. The form depends on uv's cache.
fn planned_path(line: &str) -> Option<(&str, PathBuf)> {
    let line = line.strip_prefix(" + ")?;
    let built = || line.strip_suffix(')')?.split_once(" (from ");
    let (package, url) = line.split_once(" @ ").or_else(built)?;
    Some((package.split("==").next()?, files::url_path(url)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_packages_are_found_in_uvs_plan() {
        for line in [" + mine @ file:///a%20b", " + mine==1.0 (from file:///a%20b)"] {
            assert_eq!(planned_path(line), Some(("mine", "/a b".into())));
        }
        assert_eq!(planned_path(" + six==1.17.0"), None);
        assert_eq!(planned_path(" + mine @ git+file:///a@1f"), None);
    }
}
