//! Reads a pixi workspace's default environment from its lock.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Package;
use crate::error::{Error, Result};
use crate::files;
use crate::python::requirements::Requirements;
use crate::tool::{Runner, Tool};

pub(crate) struct Workspace {
    manifest: PathBuf,
    /// Shell commands for the manifest's `activation.env`.
    pub activation: String,
}

pub(crate) struct Locked {
    pub conda: Vec<Package>,
    pub pypi: Option<Requirements>,
}

#[derive(Deserialize)]
struct Listed {
    kind: String,
    #[serde(flatten)]
    package: Package,
}

impl Workspace {
    pub(super) fn read(directory: &Path, read: &mut Vec<PathBuf>) -> Result<Self> {
        let (manifest, table) = match directory.join("pixi.toml") {
            manifest if manifest.exists() => (manifest, ""),
            _ => (directory.join("pyproject.toml"), "tool.pixi."),
        };
        if !manifest.exists() {
            return Err(Error::invalid(directory, "has a pixi.lock, but no pixi.toml"));
        }
        let content = files::read_toml(&manifest)?;
        if !table.is_empty() && files::lookup(&content, "tool.pixi").is_none() {
            return Err(Error::invalid(&manifest, "is no pixi workspace").with_hint("use --pip"));
        }
        let lock = directory.join("pixi.lock");
        if !lock.exists() {
            return Err(Error::invalid(&manifest, "has no pixi.lock").with_hint("run `pixi lock`"));
        }
        let mut activation = String::new();
        for target in ["", "target.unix.", "target.linux.", &format!("target.{}.", super::subdir())]
        {
            let variables = files::lookup(&content, &format!("{table}{target}activation.env"));
            for (name, value) in variables.and_then(|it| it.as_table()).into_iter().flatten() {
                // As in pixi, a value can use other variables.
                let value = value.as_str().unwrap_or_default().replace('"', "\\\"");
                activation += &format!("export {name}=\"{value}\"\n");
            }
        }
        read.extend([manifest.clone(), lock]);
        Ok(Self { manifest, activation })
    }

    pub(crate) fn locked(&self, runner: &mut Runner) -> Result<Locked> {
        let mut command = runner.tool(Tool::Pixi)?;
        command.args(["list", "--locked", "--no-install", "--json", "--environment", "default"]);
        command.args(["--platform", &super::subdir(), "--manifest-path"]).arg(&self.manifest);
        let output = runner.run(&mut command, "read pixi.lock");
        let output = output.map_err(|it| it.with_hint("`pixi lock` brings it up to date"))?;
        let listed: Vec<Listed> = serde_json::from_str(&output.stdout)
            .map_err(|error| Error::invalid(&self.manifest, format!("`pixi list`: {error}")))?;
        let (mut conda, mut lines) = (Vec::new(), Vec::new());
        let directory = files::parent(&self.manifest);
        for Listed { kind, package } in listed {
            let url = package.url.as_deref().unwrap_or_default().trim_start_matches("direct+");
            if kind == "conda" {
                conda.push(package);
            } else if url.contains("://") {
                let digest = package.sha256.iter().filter(|_| !url.contains('#'));
                let digest: String = digest.map(|it| format!("#sha256={it}")).collect();
                lines.push(format!("{} @ {url}{digest}", package.name));
            } else {
                lines.push(format!("{} @ {}", package.name, files::file_url(&directory.join(url))));
            }
        }
        let pypi = (!lines.is_empty())
            .then(|| Requirements::of_lines(&lines, directory, runner.submitter, &mut Vec::new()))
            .transpose()?;
        Ok(Locked { conda, pypi: pypi.map(|it| Requirements { is_complete: true, ..it }) })
    }
}
