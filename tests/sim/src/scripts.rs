//! Reading the scripts that an experiment is given.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use smartgrid_formats::{MAX_FILE_BYTES, decode};
use smartgrid_magate::{Policy, ScriptHealth, Scripted};
use smartgrid_script::{ScriptError, check_policy};

use crate::report::Failure;

#[derive(Debug, Args)]
pub(crate) struct PolicyOption {
    /// A policy script for every site, with `rank`, `admit` or both
    #[arg(long, value_name = "FILE.rhai")]
    policy: Option<PathBuf>,
}

impl PolicyOption {
    pub(crate) fn load(&self) -> Result<Option<Policy>, Failure> {
        let Some(path) = &self.policy else { return Ok(None) };
        let (ranking, admission) = check_policy(&read(path)?).map_err(|it| in_script(path, &it))?;
        let (name, mut policy) = (|| path.display().to_string(), Policy::default());
        policy.selection.script = ranking.map(|it| Scripted::new(name(), Ok(it)));
        policy.script = admission.map(|it| Scripted::new(name(), Ok(it)));
        Ok(Some(policy))
    }
}

/// Fails if a policy's scripts have, at any site: the figures would be those of the fallback.
pub(crate) fn vouch_for(policy: &Policy) -> Result<(), Failure> {
    for ScriptHealth { name, failures, .. } in policy.script_health().into_iter().flatten() {
        if let Some((count, last)) = failures {
            return Err(Failure::Broken(format!("{name} fails (so far: {count}): {last}")));
        }
    }
    Ok(())
}

pub(crate) fn read(path: &Path) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Failure::file("read", path, cause))?;
    decode(&bytes).map_err(|it| Failure::BadInput(it.one_line(&path.display().to_string())))
}

pub(crate) fn in_script(path: &Path, ScriptError { line, message }: &ScriptError) -> Failure {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    Failure::BadInput(format!("{}{line}: {message}", path.display()))
}
