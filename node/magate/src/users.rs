//! A node's users: who they are, the tokens that name them, and the files that they have sent.

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Result, Store, table};
pub use smartgrid_proto::UserName;
use smartgrid_proto::{Hash, PublicKey, Timestamp};

table! {
    /// By the hash of the token, which itself is kept nowhere.
    Tokens: Hash => Token, in Tokens;

    /// By the hashes of the file and of the user's name. A row goes with its file.
    Uploads: (Hash, Hash) => (), in Uploads;
}

/// Notes that a user has sent a file's bytes, and so may name it as an input.
pub fn note_upload(store: &mut Store, user: &UserName, file: Hash) {
    store.put::<Uploads>(&(file, user.hash()), &());
}

/// Whether a user has sent a file's bytes. To know its hash is not permission.
pub fn has_uploaded(store: &Store, user: &UserName, file: Hash) -> Result<bool> {
    Ok(store.get::<Uploads>(&(file, user.hash()))?.is_some())
}

pub(crate) fn forget_uploads(store: &mut Store, file: Hash) -> Result<()> {
    let everyone = (file, Hash([0; 32]))..=(file, Hash([u8::MAX; 32]));
    store.clear::<Uploads>(everyone, usize::MAX).map(drop)
}

/// Who submitted a job with a token of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// Their name at the node that accepted the job.
    pub name: UserName,
    /// The key that this node has given them. Sites share their slots fairly by it, so naming
    /// some other key as a job's owner gains a user nothing.
    pub key: PublicKey,
}

/// What a node knows of a token that it has issued.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Whom it names.
    pub user: UserName,
    /// When it was made, by this node's clock.
    pub created: Timestamp,
    /// When it stops working, by the same clock.
    pub expires: Option<Timestamp>,
}

impl Token {
    /// Every token that is not revoked, with its hash.
    pub fn all(store: &Store) -> Result<Vec<(Hash, Self)>> {
        store.scan::<Tokens>(.., usize::MAX)
    }

    /// Keeps it under its hash.
    pub fn keep(&self, store: &mut Store, hash: Hash) {
        store.put::<Tokens>(&hash, self);
    }

    /// Revokes the one with this hash.
    pub fn revoke(store: &mut Store, hash: Hash) {
        store.delete::<Tokens>(&hash);
    }

    /// Revokes all, when it is not known which have been revoked since a backup.
    pub(crate) fn revoke_all(store: &mut Store) -> Result<()> {
        store.clear::<Tokens>(.., usize::MAX).map(drop)
    }
}
