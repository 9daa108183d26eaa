//! What the DRM and a back end say to each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, Capacity, Ending, Eviction, Machines, Needs, Object, Resume, Size, Slot, Span, Work,
};

/// An order to start an attempt. Its inputs are in the file store, in the cache of its job's home.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// The attempt.
    pub attempt: AttemptId,
    /// Its task's array value, else that task's position in its sweep.
    pub number: u64,
    /// What it runs, with no placeholder left.
    pub work: Arc<Work>,
    /// The checkpoint that it goes on from.
    pub resume: Option<Resume>,
    /// Its share of the site.
    pub slot: Slot,
    /// The longest that its site lets it run.
    pub max_time: Option<Span>,
    /// Whether its job is another site's.
    pub is_guest: bool,
    /// Its [lane](crate::Lanes), which is the attempt itself unless it is to wait for others.
    pub lane: AttemptId,
}

impl Launch {
    /// All that must be in the file store.
    pub fn objects(&self) -> impl Iterator<Item = Object> + '_ {
        self.work.objects().chain(self.resume.map(|it| Object::Tree(it.files)))
    }

    /// How long after its actual start it is stopped, and how it has then ended.
    pub fn time_limit(&self) -> Option<(Span, Ending)> {
        let (action, used) = (&self.work.action, self.resume.map(|it| it.used).unwrap_or_default());
        let own = action.needs.time.map(|time| {
            let left = time.duration().saturating_sub(used.duration());
            (Span::from(left), Ending::TimedOut(time))
        });
        let sites = self.max_time.map(|time| match action.checkpoint[..] {
            [] => (time, Ending::TimedOut(time)),
            _ => (time, Ending::Evicted(Eviction::TimeLimit(time))),
        });
        own.into_iter().chain(sites).min_by_key(|&(time, _)| time)
    }
}

/// Names an allocation: a batch job that a site holds, and runs task after task in. It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AllocationId(pub u64);

/// What an allocation has for each of its tasks. All amounts are for its machines together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are those of `Needs`")]
pub struct Shape {
    pub machines: u32,
    pub processes: u32,
    pub cores: u32,
    pub memory: Size,
    pub gpus: u32,
    pub time: Option<Span>,
    /// Whether less time may do, as its tasks state none or can go on from a checkpoint.
    pub is_time_open: bool,
    /// Whether they cannot be run again.
    pub runs_once: bool,
}

impl Shape {
    /// That of a site's allocations for such tasks, unless it has no batch system or they do not fit.
    pub fn of(needs: &Needs, site: &Capacity, time: Option<Span>) -> Option<Self> {
        let Needs { cores, memory, gpus, .. } = *needs;
        let (machines, processes) =
            (site.cluster.and_then(|_| needs.machines_at(site))?, needs.processes.unwrap_or(1));
        let is_time_open = needs.time.is_none() || needs.can_resume();
        Some(Self {
            machines,
            processes,
            cores,
            memory,
            gpus,
            time,
            is_time_open,
            runs_once: needs.runs_once,
        })
    }
}

/// What has become of an allocation that was asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AllocationNews {
    /// It runs, and takes tasks.
    Up,
    /// It has too little time left for a further task.
    Spent,
    /// It has ended, or the batch system has lost it.
    Gone,
    /// It never took a task, for a reason that the next of its shape may well meet too.
    Refused(String),
}

/// How a site's batch system stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    /// The most cores that the site holds at once.
    pub cores: u32,
    /// Whether the batch system would give it more.
    pub is_capped: bool,
    /// Memory likewise.
    pub memory: Size,
    /// GPUs likewise.
    pub gpus: u32,
    /// What one task can have.
    pub machines: Machines,
    /// The longest that one can run.
    pub max_time: Option<Span>,
    /// The cores that nobody holds.
    pub free_cores: u32,
    /// The cores that everybody's queued jobs want.
    pub queued_cores: u64,
    /// What the batch system said, if it did not answer. The rest is then from its last answer.
    pub trouble: Option<String>,
    /// Why the site's queued jobs have not started, in its words.
    pub pending: Option<String>,
}

/// Tells one life of a runner from every other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunnerId(pub u128);

/// What a runner holds when a daemon attaches to it.
///
/// An attempt that was meant for this very runner and is not listed has never started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// The runner.
    pub runner: RunnerId,
    /// Every attempt that it was told to launch and has not been told to forget. The outcomes
    /// of those that have ended follow.
    pub attempts: Vec<(AttemptId, Slot)>,
    /// The allocations that have been asked for and are not gone. Their news follows.
    #[serde(skip)]
    pub allocations: Vec<(AllocationId, Shape)>,
}
