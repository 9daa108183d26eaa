//! The MaGate: a node's scheduler, as a pure state machine.
//!
//! Events and the time go in; effects come out, each once what it depends on is on disk. The
//! MaGate touches nothing but the node's store, and meets the Nest only there.
//!
//! | Component | As a job's home | As an executing site |
//! | --- | --- | --- |
//! | `kernel` | job logs, flows, queues of equal tasks, the matchmaker | the load analyzer |
//! | `community` | offers, grants, audits, inquiries; also invites | agreements and credit |
//! | `drm` | | slots, berths, and the attempts that it holds |
//! | `external` | discovery and monitoring, by way of the Nest; selection | the advert; priorities |
//! | `keeping` | a replicated job's log of changes, and its keepers | the copies that it keeps |
//!
//! A home deals with its own site as with any other, by messages that never leave the MaGate.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod alarms;
mod community;
mod context;
mod drm;
mod event;
mod external;
mod keeping;
mod kernel;
mod magate;
mod metrics;
mod operator;
mod policy;
mod queries;
mod settings;
mod traffic;
mod users;

pub use community::{Standing, Terms, Usage};
pub use event::{Effect, Event, PullFailure, Reading, Ticket, Transfer};
pub use external::attributes::{MAX_DESCRIPTION, MonitorHealth};
pub use external::priority::{
    Classes, Classifier, InvalidClasses, InvalidMeasure, Measure, Priorities, Target, Thresholds,
};
pub use external::scripts::{ScriptHealth, Scripted};
pub use external::selection::{Appraisal, Method, Record, Reservation, SelectionPolicy, Sets};
pub use keeping::{Custody, Finality, Keeper, NoKeepers, Pledge, Residence};
pub use kernel::{
    Agreements, Among, Glance, JobState, NotRetried, Refused, Run, SiteTally, Status, Submission,
    Tally, TaskReport, TaskState,
};
pub use magate::MaGate;
pub use metrics::{Counters, Histogram, Metrics};
pub use policy::Policy;
pub use queries::{Choice, Explanation, Holdup, Wait};
pub use settings::{BatchLimits, LineOrder, Settings};
pub use traffic::Traffic;
pub use users::{InvalidUserName, Token, User, UserName};
