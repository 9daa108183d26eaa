//! How a job was submitted, which is stored with it so that it can be read from its files again.
//!
//! It decides which of the user's files are read and sent, and it comes back from a node. So it
//! is signed, and only the user's own is followed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smartgrid_proto::{Hash, Job, Signable, Signed, StepName};

use super::prepare::Unstaged;
use crate::client::user_key;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Invocation {
    /// Where its paths start from.
    pub(crate) directory: PathBuf,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) command: Vec<String>,
    pub(crate) options: Map<String, Value>,
    pub(crate) stdin: Option<PathBuf>,
    /// Whether it was given `--no-stdin`.
    pub(crate) no_stdin: bool,
    /// What the job itself has only as trees.
    pub(crate) sources: BTreeMap<StepName, Sources>,
    /// The files that list its packages.
    pub(crate) package_lists: BTreeMap<PathBuf, Hash>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sources {
    pub(crate) project: Option<PathBuf>,
    pub(crate) uses: Option<Vec<smartgrid_proto::RelPath>>,
    pub(crate) pip: Option<PathBuf>,
    pub(crate) conda: Option<PathBuf>,
}

/// An invocation in JSON, which later releases can add to.
#[derive(Serialize, Deserialize)]
struct Text(String);

impl Signable for Text {
    const DOMAIN: &'static str = "invocation/1";
}

impl Invocation {
    pub(crate) fn note_sources(&mut self, Unstaged { job, sent, base, .. }: &Unstaged) {
        for (step, sent) in job.steps.iter().zip(sent) {
            let [project, pip, conda] = [&sent.project, &sent.pip, &sent.conda].map(Clone::clone);
            for list in pip.iter().chain(&conda).map(|path| base.0.join(path)) {
                self.package_lists.extend(fs::read(&list).map(|bytes| (list, Hash::of(&bytes))));
            }
            let sources = Sources { project, uses: sent.uses.clone(), pip, conda };
            if sources != Sources::default() {
                self.sources.insert(step.name.clone(), sources);
            }
        }
    }

    /// Gives nothing if the user has no key, or a path is not UTF-8.
    pub(crate) fn signed(&self) -> Option<String> {
        Some(user_key::key().ok()?.sign(Text(serde_json::to_string(self).ok()?)).to_string())
    }

    /// A job's, and whether this user has signed it.
    pub(crate) fn of(job: &Job) -> Option<(Self, bool)> {
        let signed: Signed<Text> = job.invocation.as_ref()?.parse().ok()?;
        let is_own = user_key::existing_key().is_some_and(|key| signed.is_signed_by(key.public()));
        Some((serde_json::from_str(&signed.0).ok()?, is_own))
    }
}
