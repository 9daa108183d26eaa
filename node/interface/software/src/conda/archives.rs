//! Has micromamba solve and download, and puts the archives and micromamba into a bundle.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{EnvironmentFile, Package};
use crate::build::Base;
use crate::error::{At, Error, Result, redact};
use crate::files;
use crate::platform::{self, Glibc};
use crate::tool::{Runner, Tool};

/// What micromamba prints in place of a password or a token.
const MASK: &str = "*****";
const SYSTEM_LIBRARIES: &[&str] = &[
    "libc.",
    "libm.",
    "libdl.",
    "librt.",
    "libpthread.",
    "libresolv.",
    "libutil.",
    "ld-",
    "ld64.",
];

pub(crate) fn is_archive(name: &str) -> bool {
    name.ends_with(".conda") || name.ends_with(".tar.bz2")
}

/// Solves for this machine's C library, or for `glibc`.
pub(crate) fn add_solved(
    file: &EnvironmentFile,
    glibc: Option<Glibc>,
    runner: &mut Runner,
    store: &Path,
    tree: &Path,
) -> Result<Base> {
    let path = runner.work.join("environment.yml");
    files::write(&path, file.specification.to_string())?;
    let create = |runner: &Runner| {
        let mut command = create(runner, &path)?;
        command.current_dir(&file.directory);
        // Else it picks builds for this very processor.
        let arch = runner.submitter.variable("CONDA_OVERRIDE_ARCHSPEC");
        command.env("CONDA_OVERRIDE_ARCHSPEC", arch.unwrap_or(std::env::consts::ARCH));
        command.envs(glibc.map(|it| ("CONDA_OVERRIDE_GLIBC", it.to_string())));
        Ok(command)
    };
    let mut solve = create(runner)?;
    (runner.progress)("Resolving conda packages");
    let output = runner.run(solve.arg("--dry-run"), "resolve the conda packages")?;
    let packages = serde_json::from_str::<serde_json::Value>(&output.stdout)
        .and_then(|mut answer| serde_json::from_value(answer["actions"]["LINK"].take()))
        .map_err(|error| Error::invalid(Path::new("micromamba's solution"), error))?;
    add(packages, Some(create(runner)?), runner, store, tree)
}

fn create(runner: &Runner, file: &Path) -> Result<Command> {
    let mut command = runner.tool(Tool::Micromamba)?;
    command.args(["create", "--yes", "--json", "--prefix"]).arg(runner.work.join("unused"));
    command.arg("--file").arg(file).env("MAMBA_REGISTER_ENVS", "false");
    Ok(command)
}

/// `solve` is the command that found the packages, which knows their channels' credentials.
pub(super) fn add(
    mut packages: Vec<Package>,
    solve: Option<Command>,
    runner: &mut Runner,
    store: &Path,
    tree: &Path,
) -> Result<Base> {
    let mut base = Base { conda_packages: packages.len(), ..Base::default() };
    let micromamba = micromamba(runner)?;
    fs::copy(&micromamba, tree.join("micromamba")).at(&micromamba)?;
    base.floor.raise(Glibc::of_binary(&micromamba), "micromamba");

    let mut missing = Vec::new();
    for package in &packages {
        if !is_archive(&package.file_name()) {
            let problem = "is not from a channel, so there is no archive of it to send";
            return Err(Error::invalid(Path::new(&package.name), problem));
        }
        if package.stored(store).exists() {
            continue;
        }
        let is_whole = |it: &&PathBuf| it.metadata().is_ok_and(|it| Some(it.len()) == package.size);
        match package.package_tarball_full_path.as_ref().filter(is_whole) {
            Some(archive) => {
                let copy = runner.work.join("archive");
                fs::copy(archive, &copy).at(archive)?;
                package.keep(&copy, &package.depends.clone().unwrap_or_default(), store)?;
            }
            None => missing.push(package),
        }
    }
    if !missing.is_empty() {
        download(&missing, solve, runner, store)?;
    }

    fs::create_dir(tree.join("conda")).at(tree)?;
    for package in &mut packages {
        let archive = package.stored(store);
        files::link(&archive, &tree.join("conda").join(package.file_name()))?;
        if package.depends.is_none() {
            package.depends = Some(files::read_json(&archive.with_file_name("depends.json"))?);
        }
    }
    let mut list = String::from("@EXPLICIT\n");
    for package in in_order(&packages) {
        list += &format!("# {}\n./conda/{}\n", package.id(), package.file_name());
        let needs = package.depends.iter().flatten().filter_map(|it| Glibc::of_dependency(it));
        base.floor.raise(needs.max(), &package.name);
        if package.name == "python" {
            base.python.clone_from(&package.version);
        }
    }
    files::write(&tree.join("conda/explicit.txt"), list)?;
    Ok(base)
}

fn download(
    packages: &[&Package],
    solve: Option<Command>,
    runner: &mut Runner,
    store: &Path,
) -> Result<()> {
    let is_masked = packages.iter().any(|it| it.url().contains(MASK));
    let mut command = match solve.filter(|_| is_masked) {
        Some(command) => command,
        None => {
            let line = |it: &&Package| {
                let url = if it.url().contains(MASK) { redact(it.url()) } else { it.url().into() };
                format!("{url}{}\n", it.digest().map(|it| format!("#{it}")).unwrap_or_default())
            };
            let list = runner.work.join("explicit.txt");
            let lines: String = packages.iter().map(line).collect();
            files::write(&list, format!("@EXPLICIT\n{lines}"))?;
            create(runner, &list)?
        }
    };
    // The user's own cache may hold a package unpacked, and then its archive is not downloaded.
    let downloads = runner.work.join("downloads");
    command.arg("--download-only").env("CONDA_PKGS_DIRS", &downloads);
    let megabytes = packages.iter().map(|it| it.size).sum::<Option<u64>>();
    let size = megabytes.map(|it| format!(" ({} MB)", it.div_ceil(1_000_000))).unwrap_or_default();
    (runner.progress)(&format!("Downloading {} of the conda packages{size}", packages.len()));
    runner.run(&mut command, "download the conda packages")?;

    let is_unpacked = |it: &walkdir::DirEntry| it.path().join("info/index.json").exists();
    let entries = walkdir::WalkDir::new(&downloads).into_iter().filter_entry(|it| !is_unpacked(it));
    let found: BTreeMap<_, _> =
        entries.flatten().map(|it| (files::name(it.path()).to_owned(), it.into_path())).collect();
    for package in packages {
        let name = package.file_name();
        let absent = || Error::invalid(Path::new(&name), "was not downloaded by micromamba");
        let archive = found.get(&name).ok_or_else(absent)?;
        let unpacked = name.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        let index: Package =
            files::read_json(&archive.with_file_name(unpacked).join("info/index.json"))?;
        package.keep(archive, &index.depends.unwrap_or_default(), store)?;
    }
    Ok(())
}

/// The binary behind whatever is on PATH, which may be a shim.
fn micromamba(runner: &mut Runner) -> Result<PathBuf> {
    let mut command = runner.tool(Tool::Micromamba)?;
    let hook = runner.run(command.args(["shell", "hook", "--shell", "posix"]), "run micromamba")?;
    let named = files::regex(r#""(/[^"]*/micromamba)""#).captures(&hook.stdout);
    let path = named.map_or(command.get_program().into(), |it| PathBuf::from(&it[1]));
    let is_system = |name: &String| SYSTEM_LIBRARIES.iter().any(|it| name.starts_with(it));
    if platform::libraries(&path).is_some_and(|names| names.iter().all(is_system)) {
        return Ok(path);
    }
    Err(Error::invalid(&path, "needs libraries that a site may lack")
        .with_hint(format!("install the standalone build: {}", Tool::Micromamba.install_command())))
}

/// Each package after those that it depends on, which its post-link script may use.
fn in_order(packages: &[Package]) -> Vec<&Package> {
    fn visit<'a>(name: &str, left: &mut BTreeMap<&str, &'a Package>, all: &mut Vec<&'a Package>) {
        let Some(package) = left.remove(name) else { return };
        for dependency in package.depends.iter().flatten() {
            visit(
                dependency.split([' ', '<', '>', '=', '[']).next().unwrap_or_default(),
                left,
                all,
            );
        }
        all.push(package);
    }
    let mut left: BTreeMap<_, _> = packages.iter().map(|it| (it.name.as_str(), it)).collect();
    let mut all = Vec::new();
    // Python and pip depend on one another, and Python must come first.
    left.remove("pip").into_iter().for_each(|pip| {
        visit("python", &mut left, &mut all);
        left.insert("pip", pip);
    });
    while let Some((&name, _)) = left.first_key_value() {
        visit(name, &mut left, &mut all);
    }
    all
}

impl Package {
    fn url(&self) -> &str {
        self.url.as_deref().unwrap_or_default()
    }

    fn digest(&self) -> Option<&str> {
        [&self.sha256, &self.md5].into_iter().flatten().map(|it| &**it).find(|it| !it.is_empty())
    }

    fn file_name(&self) -> String {
        let url = percent_encoding::percent_decode_str(self.url()).decode_utf8_lossy();
        files::name(Path::new(&*url)).into()
    }

    fn id(&self) -> String {
        let identity = self.digest().map_or_else(|| redact(self.url()), Into::into);
        blake3::hash(format!("{identity} {}", self.file_name()).as_bytes()).to_hex()[..32].into()
    }

    fn stored(&self, store: &Path) -> PathBuf {
        store.join(self.id()).join(self.file_name())
    }

    /// Moves its archive into the store.
    fn keep(&self, archive: &Path, depends: &[String], store: &Path) -> Result<()> {
        let path = self.stored(store);
        fs::create_dir_all(files::parent(&path)).at(&path)?;
        files::write(&path.with_file_name("depends.json"), serde_json::to_vec(depends).at(&path)?)?;
        File::open(archive).and_then(|it| it.sync_all()).at(archive)?;
        fs::rename(archive, &path).at(&path)
    }
}
