//! How a table is declared.

use serde::{Serialize, de::DeserializeOwned};

use crate::Key;

/// A map from typed keys to typed values. A table is an empty type that names them.
pub trait Table: 'static {
    /// What rows are found and ordered by.
    type Key: Ord + Clone + Send + 'static;
    /// What rows hold.
    type Value: Send + 'static;
}

/// A table that is on disk.
pub trait Durable: Table<Key: Key, Value: Serialize + DeserializeOwned> {
    /// Its place on disk.
    const ID: TableId;
}

/// A table of fast-changing rows that is empty after a restart. It can be watched with a
/// [`Trigger`](crate::Trigger).
pub trait Volatile: Table {}

/// The byte that opens each key of a durable table. They are listed here, although most tables
/// are declared by their owners, so that no two can share one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum TableId {
    /// The store's format version and boot count.
    Header = 0,
    /// The Nest's remembered peers.
    Peers = 1,
    /// A summary of each job that is at home here.
    Jobs = 2,
    /// The jobs that have not ended.
    OpenJobs = 3,
    /// Each job's event log.
    Log = 4,
    /// Each ended task's result.
    Results = 5,
    /// Which job each idempotency key made.
    Submissions = 6,
    /// The attempts that this site holds for their homes.
    Held = 7,
    /// The invites that this site has made.
    Invites = 8,
    /// The names that this site has certified.
    Admitted = 9,
    /// How many jobs this node has accepted.
    JobCount = 10,
    /// What each job runs.
    Descriptions = 11,
    /// The tasks that each job's flow has opened.
    Batches = 12,
    /// The values that sweeps found among the files that they received.
    Listings = 13,
    /// What each job's outermost skeletons yielded.
    Yields = 14,
    /// The ended jobs, by the time of their end.
    Ends = 15,
    /// The jobs that use each file in this home's cache.
    FileUses = 16,
    /// The core time given to and taken from each site.
    Usage = 17,
    /// Whether this site is drained.
    Drained = 18,
    /// The community's revocations.
    Revocations = 19,
    /// Whether the store has just been restored from a backup.
    Restored = 20,
    /// For how long the node has run.
    Uptime = 21,
    /// For how long a restored site doubts what it has run.
    RestoredHours = 22,
    /// How well each site has run this home's tasks.
    Fitness = 23,
    /// The hashes of this node's users' tokens.
    Tokens = 24,
    /// The jobs that each user has submitted.
    UserJobs = 25,
    /// Which users have uploaded each file in this home's cache.
    Uploads = 26,
    /// How far each TES task has come, outside its job.
    TesRecords = 28,
    /// Each TES task as it was written, and the outputs that it has delivered.
    TesDocuments = 29,
    /// What this node was told when it became a member of each replicated job.
    ReplicaSetups = 30,
    /// How its copy of each stands.
    Copies = 31,
    /// The changes to each, as its three nodes agree on them.
    Changes = 32,
    /// The signed words on who keeps each, and who is its home.
    Endorsements = 33,
    /// How much of its site's past this store accounts for.
    Lineage = 34,
    /// The latest release of scripted ants that the Nest has seen from each signer.
    Signers = 36,
    /// The trees that each job uses.
    TreeUses = 40,
    /// The small outputs and logs of each job.
    SmallFiles = 41,
    /// The jobs that wait on disk.
    ParkedJobs = 42,
    /// How much each user has uploaded.
    Uploaders = 43,
    /// The results of an earlier job that each resumed job may still take over.
    Reusables = 44,
    /// The ended jobs whose results have been fetched, by the time of that.
    Fetches = 45,
    /// The sites that have yet to drop what they have of a deleted job.
    Recalls = 46,
    /// The files that each job of another home has had at this site.
    CachedFiles = 47,
    /// The latest checkpoint of each task that has not succeeded.
    Checkpoints = 48,
    /// The attempts that gave their tasks no result, with their logs.
    EarlierAttempts = 49,
    /// The guests that this site's owner keeps out.
    Evictions = 50,
    /// The group that each invite leads into.
    InviteGroups = 51,
    /// How much of each pack of long values is in use.
    Packs = 252,
    /// How far a migration has come.
    Migration = 253,
    /// How many commits a sled database has had, and how large its rows are.
    Commits = 254,
    /// The later chunks of the long values that format 1 wrote.
    Chunks = 255,
}

/// Declares tables: `Name: Key => Value;` for a volatile one, and `Name: Key => Value, in Id;`
/// for a durable one. A durable one gets a test of the same name, which holds it to the rows and
/// the layout that are recorded for this format, and reads the rows of earlier ones.
#[macro_export]
macro_rules! table {
    ($($(#[$doc:meta])* $vis:vis $name:ident: $key:ty => $value:ty $(, in $id:ident)?;)+) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        $vis struct $name {}

        impl $crate::Table for $name {
            type Key = $key;
            type Value = $value;
        }

        $crate::table!(@kind $name $($id)?);
    )+};
    (@kind $name:ident) => {
        impl $crate::Volatile for $name {}
    };
    (@kind $name:ident $id:ident) => {
        impl $crate::Durable for $name {
            const ID: $crate::TableId = $crate::TableId::$id;
        }

        #[test]
        #[allow(non_snake_case)]
        fn $name() {
            use $crate::{Key, Table};
            let table = (stringify!($id), $crate::TableId::$id as u8);
            smartgrid_golden::assert_table::<<$name as Table>::Value>(
                $crate::FORMAT_VERSION,
                table,
                |mut key, to| <$name as Table>::Key::read(&mut key).unwrap().write(to),
                $crate::upgrade_row,
            );
        }
    };
}
