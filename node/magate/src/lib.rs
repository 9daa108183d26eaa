//! The MaGate: a node's scheduler, as a pure state machine.
//!
//! Events and the time go in; effects come out, each once what it depends on is on disk. The
//! MaGate touches nothing but the node's store, and meets the Nest (the ants that find other
//! sites) only there.
//!
//! | Folder | Owns | May import |
//! | --- | --- | --- |
//! | `magate` | The public methods, and the routing of events | all below |
//! | `replication` | A replicated job's three copies | `home`, `external` |
//! | `home` | The jobs submitted here: their logs, flows and queues, offers and grants | `external` |
//! | `site` | The tasks run here: admission, the wait queue, slots and allocations | `external` |
//! | `external` | What both take from the Nest and from plug-ins | |
//!
//! The files beside this one serve them all. A home deals with its own site as with any other, by
//! messages that never leave the MaGate.
//!
//! A task's way: `home/kernel/lifecycle` accepts its job, `home/matchmaker` picks sites to ask,
//! `site/community` gives it a slot, `home/kernel/grants` grants it, `site/drm` launches it with an
//! [`Effect::Launch`], and `home/kernel/outcomes` records its result.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod barrier;
mod context;
mod event;
mod external;
mod group;
mod home;
mod limits;
mod magate;
mod policy;
mod replication;
mod settings;
mod site;
mod timers;
mod usage;
mod users;

pub use event::{Effect, Event, PullFailure, Reading, Ticket, Transfer, UsedFile};
pub use external::attributes::{MAX_DESCRIPTION, MonitorHealth};
pub use external::priority::{
    Classes, Classifier, InvalidClasses, InvalidMeasure, Measure, Priorities, Target, Thresholds,
};
pub use external::scripts::{ScriptHealth, Scripted};
pub use external::selection::{Appraisal, Method, Record, Reservation, SelectionPolicy, Sets};
pub use home::kernel::retention::{KEEP_FETCHED, files_used_by};
pub use home::kernel::{
    Agreements, Among, Catalog, Counters, EarlierAttempt, Forecast, Forecaster, Histogram,
    JobState, NoKeepers, NotRetried, Refused, Resumes, Reusable, Run, Runs, SavedCheckpoint,
    SiteTally, Status, StepForecast, Submission, Tally, TaskReport, TaskState, TaskSummary,
    task_name,
};
pub use home::{Holdup, Standing};
pub use magate::{Choice, Explanation, MaGate, Metrics, OpenInvite, Terms, Traffic, Wait};
pub use policy::Policy;
pub use replication::{Custody, Finality, Keeper, ReadBarrier, Residence};
pub use settings::{BatchLimits, GuestNetwork, Settings, WaitOrder};
pub use site::cache::cached_files;
pub use site::{Evicted, ExecutingSite, RunningAttempt};
pub use usage::Usage;
pub use users::{
    Token, Uploader, User, UserName, forget_uploads, has_uploaded, note_upload, uploaders_of,
};
