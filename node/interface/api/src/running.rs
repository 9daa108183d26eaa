//! Running tasks: what an operator sees of them and does to them, and the ways into one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_proto::message::Exec;
use smartgrid_proto::{JobId, SiteId, Span, TaskIndex};

/// The `Upgrade` header with which `exec` and `forward` take a connection over.
pub const UPGRADE_PROTOCOL: &str = "smartgrid";

/// A task that runs at this site. What the site cannot measure is null.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RunningView {
    pub job: JobId,
    pub task: TaskIndex,
    /// The name of the site that has sent it.
    pub home: String,
    pub home_id: SiteId,
    /// The user's name if they have a token here, else the start of their key.
    pub user: Option<String>,
    pub guest: bool,
    pub at_most_once: bool,
    /// Whether it has been evicted, and is being given its grace.
    pub leaving: bool,
    pub cores: u32,
    /// Which of the site's GPUs it has, counted from 0.
    pub gpus: Vec<u32>,
    pub wall_s: f64,
    pub cpu_s: Option<f64>,
    /// Of one core, in the last second.
    pub cpu_percent: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EvictRequest {
    /// Only this job's tasks, and not all guests'.
    pub job: Option<JobId>,
    /// How long they are kept out; until that is undone if null.
    #[serde(rename = "for")]
    pub time: Option<Span>,
    /// Also the tasks that run at most once, which then fail.
    pub force: bool,
    /// Let them in again instead.
    pub undo: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct EvictView {
    /// The tasks that have been told to leave.
    pub evicted: Vec<RunningView>,
    /// Those that stay, as they run at most once.
    pub spared: Vec<RunningView>,
    /// Who is now kept out.
    pub kept_out: Vec<KeptOut>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct KeptOut {
    /// Null for all guests.
    pub job: Option<JobId>,
    pub until: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecRequest {
    pub task: TaskIndex,
    pub exec: Exec,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForwardRequest {
    pub task: TaskIndex,
    /// A TCP port of the task's loopback. With 0, it only asks whether the task can be entered.
    pub port: u16,
}
