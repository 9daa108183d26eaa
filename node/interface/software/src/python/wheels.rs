//! Puts installed distributions into a bundle, as wheels.

use std::fs;
use std::path::Path;

use super::installed::Distribution;
use crate::error::{At, Result};
use crate::files;
use crate::tool::Runner;

pub(crate) const PACK: &str = include_str!("pack.py");

pub(crate) fn add(
    distributions: &[Distribution],
    runner: &mut Runner,
    store: &Path,
    tree: &Path,
) -> Result<()> {
    let Some(first) = distributions.first() else { return Ok(()) };
    (runner.progress)("Packing the Python packages");
    let list = runner.work.join("distributions.json");
    files::write(&list, serde_json::to_vec(distributions).at(&list)?)?;
    let mut pack = runner.command(&first.prefix.join("bin/python"));
    pack.args(["-I", "-S", "-B", "-X", "utf8", "-c", PACK]).args([&list, store]);
    let output = runner.run(&mut pack, "pack the Python packages")?;

    let directory = tree.join("wheels");
    fs::create_dir(&directory).at(&directory)?;
    for wheel in output.stdout.lines().map(|it| store.join(it)) {
        files::link(&wheel, &directory.join(files::name(&wheel)))?;
    }
    let pins: String = distributions.iter().map(|it| it.pin() + "\n").collect();
    files::write(&directory.join("requirements.txt"), pins)
}
