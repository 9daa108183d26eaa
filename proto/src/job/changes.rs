//! What can be changed of a job once it has been submitted.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Job;
use crate::codec::Extensions;
use crate::{Size, Span};

/// New settings for all of a job's commands. What is null stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Changes", default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the other fields are those of a job, and of its needs")]
pub struct Changes {
    pub priority: Option<i32>,
    #[schemars(range(min = 1))]
    pub cores: Option<u32>,
    pub memory: Option<Size>,
    pub disk: Option<Size>,
    pub gpus: Option<u32>,
    pub time: Option<Span>,
    /// With none, any site will do.
    pub sites: Option<BTreeSet<String>>,
    /// For the sweeps of a command. That of a skeleton stays.
    #[schemars(range(min = 1))]
    pub max_running: Option<u32>,
    /// The fields of a later release.
    #[serde(skip)]
    pub unknown: Extensions,
}

impl Changes {
    /// These, and those of some earlier ones that they do not replace.
    #[must_use]
    pub fn over(self, earlier: Self) -> Self {
        Self {
            priority: self.priority.or(earlier.priority),
            cores: self.cores.or(earlier.cores),
            memory: self.memory.or(earlier.memory),
            disk: self.disk.or(earlier.disk),
            gpus: self.gpus.or(earlier.gpus),
            time: self.time.or(earlier.time),
            sites: self.sites.or(earlier.sites),
            max_running: self.max_running.or(earlier.max_running),
            unknown: earlier.unknown,
        }
    }

    /// Changes a job, which may then no longer be valid.
    pub fn apply(&self, job: &mut Job) {
        job.priority = self.priority.unwrap_or(job.priority);
        for step in job.steps.iter_mut().filter(|it| Some(&it.name) != job.site_check.as_ref()) {
            if step.sweeps_a_command() {
                step.max_running = self.max_running.or(step.max_running);
            }
            let Some(needs) = step.action_mut().map(|action| &mut action.needs) else { continue };
            needs.cores = self.cores.unwrap_or(needs.cores);
            needs.memory = self.memory.unwrap_or(needs.memory);
            needs.disk = self.disk.unwrap_or(needs.disk);
            needs.gpus = self.gpus.unwrap_or(needs.gpus);
            needs.time = self.time.or(needs.time);
            self.sites.iter().for_each(|sites| needs.sites.clone_from(sites));
        }
    }
}

impl super::Step {
    /// Whether it is a command that runs once for each point of a sweep.
    pub fn sweeps_a_command(&self) -> bool {
        self.action().is_some() && (self.sweep.is_some() || !self.follows.is_empty())
    }
}
