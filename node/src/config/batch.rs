//! `[batch]`: the batch system that runs this site's tasks, if there is one.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;
use smartgrid_backends::{BatchSettings, Queue};
use smartgrid_dialects::{GridEngineOptions, Options, System};
use smartgrid_magate::BatchLimits;
use smartgrid_proto::{HomeTag, Span};

use super::{Absolute, Config};

/// A batch system is never asked more often than this.
const SHORTEST_POLL: Duration = Duration::from_millis(500);

/// What runs a site's tasks: a batch system, or `local` for the node's own machine.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct BackendName(pub(crate) Option<System>);

impl TryFrom<String> for BackendName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let system = (text != "local").then(|| text.parse()).transpose();
        system.map(Self).map_err(|_| "a back end is local, slurm, gridengine, pbs or htcondor")
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Batch {
    pub(crate) backend: BackendName,
    pub(crate) shared: Option<Absolute>,
    queue: Option<String>,
    account: Option<String>,
    directives: Vec<String>,
    prologue: String,
    queues: Vec<QueueSettings>,
    max_queued: NonZeroUsize,
    poll: Span,
    timeout: Span,
    bundle: Span,
    linger: Span,
    gridengine: GridEngineOptions,
}

/// One of several queues. What it leaves out is as under `[batch]`, and its lines follow those there.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct QueueSettings {
    queue: Option<String>,
    account: Option<String>,
    directives: Vec<String>,
    prologue: Option<String>,
    max_time: Option<Span>,
    max_cores: Option<u32>,
    gpus_only: bool,
}

impl Batch {
    fn queue(&self, own: &QueueSettings) -> Queue {
        let prologue = [&self.prologue].into_iter().chain(&own.prologue).map(String::as_str);
        let options = Options {
            queue: own.queue.clone().or(self.queue.clone()),
            account: own.account.clone().or(self.account.clone()),
            directives: [&self.directives[..], &own.directives].concat(),
            prologue: Vec::from_iter(prologue).join("\n"),
            grid_engine: self.gridengine.clone(),
            ..Options::default()
        };
        Queue {
            options,
            max_time: own.max_time,
            max_cores: own.max_cores,
            gpus_only: own.gpus_only,
        }
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            backend: BackendName::default(),
            shared: None,
            queue: None,
            account: None,
            directives: Vec::new(),
            prologue: String::new(),
            queues: Vec::new(),
            max_queued: NonZeroUsize::new(32).unwrap_or(NonZeroUsize::MIN),
            poll: Span::from_secs(10),
            timeout: Span::from_secs(60),
            bundle: Span::from_secs(300),
            linger: Span::from_secs(5),
            gridengine: GridEngineOptions::default(),
        }
    }
}

impl Config {
    /// The settings of the back end and of the MaGate, at a site with a batch system.
    pub(crate) fn batch(&self, site: HomeTag) -> Option<(BatchSettings, BatchLimits)> {
        let Self { batch, resources, tasks, .. } = self;
        let settings = BatchSettings {
            system: batch.backend.0?,
            queues: match &batch.queues[..] {
                [] => vec![batch.queue(&QueueSettings::default())],
                several => several.iter().map(|it| batch.queue(it)).collect(),
            },
            site,
            shared: batch.shared.clone().map_or_else(std::env::temp_dir, |path| path.0),
            scratch: tasks.scratch.clone().map(|path| path.0),
            poll: batch.poll.duration().max(SHORTEST_POLL),
            timeout: batch.timeout.duration().max(SHORTEST_POLL),
            bundle: batch.bundle.duration(),
            allow_unconfined: tasks.allow_unconfined,
            cores: resources.cores,
            memory: resources.memory,
            gpus: resources.gpus.map(u32::from),
        };
        let (max_queued, linger) = (batch.max_queued.get(), batch.linger.duration());
        Some((settings, BatchLimits { max_queued, linger }))
    }
}
