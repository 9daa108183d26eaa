//! The vocabulary that every part of a node shares: ids, the job model, resources, adverts,
//! certificates and the wire protocol.
//!
//! This crate holds data and the rules that make it valid. It touches no clock, file or socket.
//!
//! [`codec`] says how they are encoded, on the wire and on disk, and how they can grow.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod advert;
mod attached;
mod checkpoint;
pub mod codec;
mod content;
mod digest;
mod eviction;
mod expression;
pub mod glue;
mod group;
mod id;
mod image;
mod invite;
mod job;
mod lanes;
mod launch;
mod leader_proof;
pub mod message;
mod outcome;
mod resources;
mod revocation;
mod schema;
mod signed;
mod state;
mod text;
mod tree;
mod trust;
mod units;
mod user;
pub mod wire;

pub use advert::{Address, Advert, Load, Query};
pub use attached::Attached;
pub use checkpoint::{Checkpoint, Resume};
pub use content::{Blob, Content, FileEntry, FileKind, FileTime, Hash, RelPath};
pub use eviction::{Eviction, NotLending};
pub use expression::Expression;
pub use group::{Group, Membership};
pub use id::{Attempt, AttemptId, HomeTag, JobId, SiteId, SiteName, Stamp, TaskIndex};
pub use image::Image;
pub use invite::{Invite, Voucher};
pub use job::{
    Action, Array, Axis, Body, Changes, ContainerPath, DeclaredOutputs, Difference, Form,
    InvalidJob, Job, Layout, Plan, Point, Replacement, Selection, Spellings, Step, StepId,
    StepName, Strategy, Sweep, Table, Texts, ValidationError, Values, Weights, When, Work, limits,
    template, variables,
};
pub use lanes::{LANE_PATIENCE, Lanes};
pub use launch::{AllocationId, AllocationNews, Inventory, Launch, RunnerId, Shape, Survey};
pub use leader_proof::{
    Endorsement, Endorsements, JobCertificate, LeaderClaim, LeaderProof, Member, Roster, Statement,
};
pub use outcome::{Ending, Limit, Outcome, Stream, Usage};
pub use resources::{Capacity, ClosedReason, Features, Machines, Mismatch, Needs, Slot};
pub use revocation::{Revocation, Revocations};
pub use signed::{Keypair, PublicKey, Signable, Signed};
pub use smartgrid_quorum::Epoch;
pub use state::{JobState, TaskState};
pub use text::ParseError;
pub use tree::{
    FoundEntries, FoundEntry, FoundKind, Object, Page, Tree, TreeCheck, TreeEntry, TreeKind,
    TreePart,
};
pub use trust::{Certificate, Credentials, Right, Untrusted, Warrant};
pub use units::{Size, Span, Time, Timestamp};
pub use user::{InvalidUserName, UserName};
