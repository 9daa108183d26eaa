//! The vocabulary that every part of a node shares: ids, the job model, resources, adverts,
//! certificates and the wire protocol.
//!
//! This crate holds data and the rules that make it valid. It touches no clock, file or socket.
//!
//! Whatever derives `Serialize` here is encoded by position, on the wire and on disk: to move
//! or add a field or a variant takes a new version of both.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod advert;
pub mod codec;
mod content;
mod deed;
mod expression;
pub mod glue;
mod id;
mod image;
mod invite;
mod job;
mod launch;
mod outcome;
mod resources;
mod revocation;
mod schema;
mod signed;
mod state;
mod text;
mod trust;
mod units;
mod user;
pub mod wire;

pub use advert::{Address, Advert, Load, Query};
pub use content::{Blob, Content, Entry, EntryKind, Hash, RelPath};
pub use deed::{Charter, Deed, Seat, Title};
pub use expression::Expression;
pub use id::{Attempt, AttemptId, HomeTag, JobId, SiteId, SiteName, Stamp, TaskIndex};
pub use image::Image;
pub use invite::{Invite, Voucher};
pub use job::{
    Action, Array, Axis, Body, ContainerPath, Flaw, Form, InvalidJob, Job, Layout, Plan, Point,
    Replacement, Selection, Spellings, Step, StepId, StepName, Strategy, Sweep, Table, Texts,
    Values, Weights, When, Work, limits, template, variables,
};
pub use launch::{BerthId, BerthNews, Inventory, Launch, RunnerId, Shape, Survey};
pub use outcome::{Ending, Limit, Outcome, Stream, Usage};
pub use resources::{Allocation, Capacity, Closure, Features, Machines, Mismatch, Needs};
pub use revocation::{Revocation, Revocations};
pub use signed::{Keypair, PublicKey, Signable, Signed};
pub use smartgrid_quorum::Epoch;
pub use state::{JobState, TaskState};
pub use text::ParseError;
pub use trust::{Certificate, Credentials, Right, Untrusted, Warrant};
pub use units::{Size, Span, Time, Timestamp};
pub use user::{InvalidUserName, UserName};
