//! The checks that stand on Python packages, which `.ci/run` installs. Without them they fail.

use std::path::Path;
use std::process::Command;

use crate::harness::Ran;

/// Runs one of the scripts in `tests/python` on some files.
pub(crate) fn check(script: &str, files: &[&Path]) -> Ran {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/python").join(script);
    Ran::of(Command::new("python3").arg(script).args(files))
}
