//! What an operator decides about other sites' work, about where their own goes, and about what
//! has ended.

use std::collections::BTreeMap;
use std::time::Duration;

use smartgrid_proto::message::Refusal;
use smartgrid_proto::{Job, Membership, Size};
use smartgrid_script::Admission;

use crate::external::scripts::ScriptHealth;
use crate::{Scripted, SelectionPolicy};

/// A site's policy. It can change while the node runs.
#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    /// The group whose sites' users it treats as its own.
    pub membership: Option<Membership>,
    /// The homes whose work it takes, by name, group or id; `None` is all.
    pub accept: Option<Vec<String>>,
    /// The homes whose work it never takes.
    pub refuse: Vec<String>,
    /// The percentage of its cores that all guests together may hold.
    pub guest_share: u8,
    /// The most cores that one home's tasks may hold.
    pub cores_per_site: Option<u32>,
    /// The homes that have a cap of their own instead.
    pub site_cores: BTreeMap<String, u32>,
    /// The most cores that the tasks of one user of other homes may hold.
    pub cores_per_user: Option<u32>,
    /// Whether a guest's task may take several machines, from which it could leave its confinement.
    pub guests_may_span: bool,
    /// How long its own users wait before guests' tasks are evicted for them.
    pub preempt_after: Option<Duration>,
    /// Whether a job's owner may run commands in its tasks here.
    pub allows_exec: bool,
    /// Whether they may reach those tasks' ports.
    pub allows_forward: bool,
    /// Has the last word on the offers that all this lets in.
    pub script: Option<Scripted<Admission>>,
    /// How long a job is kept after its end. By default, until a while after it has been fetched.
    pub keep_jobs: Option<Duration>,
    /// Whether a job that does not say is replicated.
    pub replicate: bool,
    /// How much of other nodes' replicated jobs it keeps.
    pub keeper_quota: Size,
    /// How it chooses sites for its own jobs.
    pub selection: SelectionPolicy,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            membership: None,
            accept: None,
            refuse: Vec::new(),
            guest_share: 100,
            cores_per_site: None,
            site_cores: BTreeMap::new(),
            cores_per_user: None,
            guests_may_span: false,
            preempt_after: None,
            allows_exec: true,
            allows_forward: true,
            script: None,
            keep_jobs: None,
            replicate: false,
            keeper_quota: Size(20 << 30),
            selection: SelectionPolicy::default(),
        }
    }
}

/// The most cores that a guest's queue may hold, together with its like.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Caps {
    pub(crate) guests: u32,
    pub(crate) site: u32,
    pub(crate) user: u32,
}

impl Policy {
    /// How the script that ranks sites is doing, and how the one that admits guests is.
    pub fn script_health(&self) -> [Option<ScriptHealth>; 2] {
        let ranking = self.selection.script.as_ref().map(Scripted::health);
        [ranking, self.script.as_ref().map(Scripted::health)]
    }
    pub(crate) fn replicates(&self, job: &Job) -> bool {
        job.replicate.unwrap_or(self.replicate || !job.keepers.is_empty())
    }

    /// Whether it cannot be applied without a home's name.
    pub(crate) fn goes_by_name(&self) -> bool {
        self.accept.is_some()
            || self.membership.is_some()
            || self.script.is_some()
            || !self.refuse.is_empty()
            || !self.site_cores.is_empty()
    }

    /// Whether it refuses the home that answers to some words.
    pub(crate) fn refuses(&self, names_it: impl Fn(&String) -> bool) -> bool {
        self.refuse.iter().any(names_it)
    }

    /// What such a home may have as a guest of a site that has `cores`, if anything.
    pub(crate) fn caps(
        &self,
        names_it: impl Fn(&String) -> bool + Copy,
        cores: u32,
    ) -> Result<Caps, Refusal> {
        let is_accepted = self.accept.as_ref().is_none_or(|all| all.iter().any(names_it));
        if !is_accepted || self.refuses(names_it) {
            return Err(Refusal::Unwelcome);
        }
        let own =
            self.site_cores.iter().filter(|(word, _)| names_it(word)).map(|(_, &cap)| cap).min();
        Ok(Caps {
            guests: (u64::from(cores) * u64::from(self.guest_share.min(100)) / 100) as u32,
            site: own.or(self.cores_per_site).unwrap_or(u32::MAX),
            user: self.cores_per_user.unwrap_or(u32::MAX),
        })
    }
}
