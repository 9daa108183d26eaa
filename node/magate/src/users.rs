//! A node's users: who they are, the tokens that name them, and the files that they have sent.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Store, StoreError, table};
use smartgrid_proto::{Hash, PublicKey, Timestamp};

table! {
    /// By the hash of the token, which itself is kept nowhere.
    Tokens: Hash => Token, in Tokens;
}

table! {
    /// By the hashes of the file and of the user's name. A row goes with its file.
    Uploads: (Hash, Hash) => (), in Uploads;
}

/// What a node's operator calls one of its users. It means nothing at any other node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct UserName(String);

/// Text that is not a [`UserName`].
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "a user's name is up to 64 letters, digits, `-`, `_`, `.` and `@`, beginning with a letter or digit"
)]
pub struct InvalidUserName;

impl UserName {
    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Stands for the name in keys, which have one length.
    pub(crate) fn hash(&self) -> Hash {
        Hash::of(self.0.as_bytes())
    }

    /// Notes that this user has sent a file's bytes, and so may name it as an input.
    pub fn note_upload(&self, store: &mut Store, file: Hash) {
        store.put::<Uploads>(&(file, self.hash()), &());
    }

    /// Whether this user has sent a file's bytes. To know its hash is not permission.
    pub fn has_uploaded(&self, store: &Store, file: Hash) -> Result<bool, StoreError> {
        Ok(store.get::<Uploads>(&(file, self.hash()))?.is_some())
    }
}

pub(crate) fn forget_uploads(store: &mut Store, file: Hash) -> Result<(), StoreError> {
    let everyone = (file, Hash([0; 32]))..=(file, Hash([u8::MAX; 32]));
    store.clear::<Uploads>(everyone, usize::MAX).map(drop)
}

impl TryFrom<String> for UserName {
    type Error = InvalidUserName;

    fn try_from(text: String) -> Result<Self, InvalidUserName> {
        let is_valid = text.len() <= 64
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
        is_valid.then_some(Self(text)).ok_or(InvalidUserName)
    }
}

impl FromStr for UserName {
    type Err = InvalidUserName;

    fn from_str(text: &str) -> Result<Self, InvalidUserName> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for UserName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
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
    pub fn all(store: &Store) -> Result<Vec<(Hash, Self)>, StoreError> {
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
    pub(crate) fn revoke_all(store: &mut Store) -> Result<(), StoreError> {
        store.clear::<Tokens>(.., usize::MAX).map(drop)
    }
}
