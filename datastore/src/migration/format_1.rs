//! The rows of format 1 that format 2 writes differently.
//!
//! Each type reads format 1 and writes format 2: a field that is skipped in reading is new. They
//! use no type of the model, which may change. `tests/golden/format-1/layout.txt` names the fields
//! of the tuples, and a `u32` stands for an enum whose variants have no fields.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};
use smartgrid_proto::codec::{self, DecodeError, Extensions};

use crate::TableId;

type Conversion = fn(&[u8]) -> Result<Vec<u8>, DecodeError>;

/// In the order of the tables' ids.
pub(super) const CONVERSIONS: [(TableId, Conversion); 10] = [
    (TableId::Peers, convert::<Signed<Advert>>),
    (TableId::Jobs, convert::<JobRow>),
    (TableId::Log, convert::<Vec<LogEntry>>),
    (TableId::Results, convert::<Record<TaskResult>>),
    (TableId::Held, convert::<Record<HeldAttempt>>),
    (TableId::Descriptions, convert::<Record<Job>>),
    (TableId::Batches, convert::<Record<Batch>>),
    (TableId::Yields, convert::<Vec<FileEntry>>),
    (TableId::ReplicaSetups, convert::<ReplicaSetup>),
    (TableId::Changes, convert::<(u32, Change)>),
];

fn convert<T: Serialize + DeserializeOwned>(old: &[u8]) -> Result<Vec<u8>, DecodeError> {
    codec::decode_record::<T>(old).map(|value| codec::encode(&value))
}

/// A struct that now ends with its extensions.
#[derive(Serialize, Deserialize)]
pub(super) struct Record<T> {
    fixed: T,
    #[serde(skip_deserializing)]
    extensions: Extensions,
}

/// A value that is encoded by itself, and held as bytes.
struct Nested<T>(T);

impl<T: Serialize> Serialize for Nested<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Bytes::new(&codec::encode(&self.0)).serialize(to)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Nested<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        codec::decode_record(&ByteBuf::deserialize(from)?).map(Self).map_err(D::Error::custom)
    }
}

/// The signature still belongs to the bytes of format 1. It was checked when the value arrived, and
/// no node checks it again: an agreement is never passed on, nor is an advert before its site has
/// sent a newer one.
type Signed<T> = (Nested<T>, ByteBuf);

type Key = [u8; 32];
type JobId = ([u8; 5], u64);
type Stamp = (u32, u64);
type Attempt = (u64, u32);
type Blob = ([u8; 32], u64);
type Array = Vec<(u64, u64, u64)>;
type Texts = Vec<String>;
type Values = BTreeMap<String, String>;
type Features = BTreeMap<String, Texts>;
type Tally = [u64; 7];

#[derive(Serialize, Deserialize)]
pub(super) struct FileEntry {
    path: String,
    /// What it holds, unless it is a directory.
    file: Option<(Blob, bool)>,
    #[serde(skip_deserializing)]
    modified: Option<u64>,
}

/// A blob, as the first variant of an enum.
#[derive(Serialize, Deserialize)]
struct Object {
    #[serde(skip_deserializing)]
    variant: u32,
    blob: Blob,
}

#[derive(Serialize, Deserialize)]
struct Job {
    name: Option<String>,
    steps: Vec<Record<Step>>,
    after: Vec<JobId>,
    site_check: Option<String>,
    priority: i32,
    selection: (Option<u32>, Option<u8>, Option<bool>),
    replicate: Option<bool>,
    keepers: Texts,
}

#[derive(Serialize, Deserialize)]
struct Step {
    name: String,
    body: Body,
    after: Texts,
    follows: Texts,
    when: u32,
    sweep: Option<Sweep>,
    max_running: Option<u32>,
    max_failures: Option<u32>,
    inputs: Vec<FileEntry>,
    stock: Vec<FileEntry>,
    picks: Texts,
}

#[derive(Serialize, Deserialize)]
enum Body {
    Run(Box<Record<Action>>),
    Pipe(Texts),
    Farm(String),
    If(String, String, Option<String>),
    While(String, String, u32),
    For(u32, String),
    Map(String, String, Option<String>),
    Fork(Option<String>, Texts, Option<String>),
    Divide(String, String, String, String, u32),
}

#[derive(Serialize, Deserialize)]
enum Sweep {
    Array(Array),
    ForEach(Vec<Vec<Axis>>),
}

#[derive(Serialize, Deserialize)]
enum Axis {
    Numbers(String, i64, i64, u64, u8),
    Table(Texts, Texts),
    Received(String, String, Form),
}

#[derive(Serialize, Deserialize)]
enum Form {
    Files,
    Lines,
    Csv(Texts),
}

#[derive(Serialize, Deserialize)]
struct Action {
    executable: String,
    arguments: Texts,
    env: Values,
    stdin: Option<String>,
    stdout: Option<String>,
    stderr: Option<String>,
    outputs: Texts,
    needs: Record<Needs>,
    retries: u32,
    retry_delay: Option<u64>,
    at_most_once: bool,
    speculate: bool,
    replacements: Vec<(String, String, String)>,
    layout: Option<(Texts, Option<String>)>,
    ignore_error: bool,
}

#[derive(Serialize, Deserialize)]
struct Needs {
    cores: u32,
    memory: u64,
    disk: u64,
    gpus: u32,
    time: Option<u64>,
    network: bool,
    require: Values,
    sites: Texts,
    features: Features,
    behaviour: Values,
    image: Option<String>,
    processes: Option<u32>,
    machines: Option<u32>,
    app: Option<String>,
    requirements: Option<String>,
    rank: Option<String>,
}

type JobRow = (Record<Status>, Option<Key>, u64, u32, Vec<JobId>);

#[derive(Serialize, Deserialize)]
struct Status {
    id: JobId,
    title: String,
    owner: Option<Key>,
    user: Option<(String, Key)>,
    submitted: u64,
    pass: u32,
    cancelled: bool,
    end: Option<u32>,
    ended: Option<u64>,
    planned: Option<u64>,
    tally: Tally,
    sites: BTreeMap<String, [u64; 3]>,
}

#[derive(Serialize, Deserialize)]
struct Batch {
    pass: u32,
    step: u64,
    path: String,
    number: u64,
    values: Values,
    indices: Array,
    listing: Option<Key>,
    stub: Option<u32>,
    reason: Option<String>,
    halted: Option<String>,
    is_closed: bool,
    ended_at_cancel: Vec<Range<u64>>,
}

#[derive(Serialize, Deserialize)]
enum LogEntry {
    Agreed(Box<Signed<Agreement>>, String),
    Granted(Key, u64, Vec<Attempt>),
    Started(Attempt),
    Returned(Attempt),
    Abandoned(Attempt),
    Setback(Attempt, Ending),
    Ended(u64, u32, Option<Key>, Option<u64>),
    Cancelled(Tally),
    Heard(JobId, u32),
    Check(Key, Option<Check>),
}

type Agreement = (Stamp, Key, Key, Stamp, Record<Needs>, u64, Option<u64>, u64);

#[derive(Serialize, Deserialize)]
enum Check {
    Running(Attempt),
    Passed,
    Failed(String),
}

type TaskResult = (u32, u32, u32, Option<(Attempt, Key, String)>, Option<Record<Outcome>>);
pub(super) type HeldAttempt = (Key, Option<Key>, u32, u128, Option<Record<Outcome>>);
type Outcome = (Ending, (Option<u64>, u64, u64, u64), Content, Content, Vec<FileEntry>);

#[derive(Serialize, Deserialize)]
pub(super) enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut(u64),
    NotFound(String),
    NotRunnable(String),
    BadOutput(String),
    Cancelled,
    SiteFault(String),
    StartFault(String),
    OverLimit(Limit),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Limit {
    Memory(u64),
    Processes(u32),
    Output(u64),
    BatchMemory,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Content {
    Inline(ByteBuf),
    Stored(Blob),
}

#[derive(Serialize, Deserialize)]
struct Advert {
    credentials: (Vec<(ByteBuf, ByteBuf)>, (ByteBuf, ByteBuf)),
    version: Stamp,
    addresses: Texts,
    relays: Vec<Key>,
    capacity: Record<Capacity>,
    load: (u32, u64, u32, u32, u64),
}

#[derive(Serialize, Deserialize)]
struct Capacity {
    cores: u32,
    memory: u64,
    disk: u64,
    gpus: u32,
    max_time: Option<u64>,
    network: bool,
    labels: Values,
    features: Features,
    closed: Option<u32>,
    images: Texts,
    mpi: bool,
    cluster: Option<(u32, u32, u64, u32)>,
    trouble: Option<String>,
    apps: Texts,
    is_keeper: bool,
    keeps_for: Vec<[u8; 5]>,
}

#[derive(Serialize, Deserialize)]
struct ReplicaSetup {
    origin: (Vec<(ByteBuf, ByteBuf)>, (ByteBuf, ByteBuf)),
    certificate: (ByteBuf, ByteBuf),
    #[serde(serialize_with = "some")]
    secret: Key,
    keep: u64,
    format: u32,
}

fn some<S: Serializer>(key: &Key, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_some(key)
}

/// An entry of a replicated job's log.
#[derive(Serialize, Deserialize)]
enum Change {
    Opening,
    Roster(Vec<(Key, Stamp)>),
    Data(Box<ChangeChunk>),
}

/// Its writes stay in format 1, and are converted when they are replayed. A chunk can end in the
/// middle of a row, and a keeper that lacks the next chunk must still hold the same bytes as the others.
#[derive(Serialize, Deserialize)]
struct ChangeChunk {
    #[serde(skip_deserializing, default = "format_1")]
    format: u32,
    writes: ByteBuf,
    files: Vec<Object>,
    status: Option<Nested<Record<Status>>>,
}

fn format_1() -> u32 {
    1
}
