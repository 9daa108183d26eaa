//! A node's users: who they are, the tokens that name them, and the files that they have sent.

use serde::{Deserialize, Serialize};
use smartgrid_datastore::{Result, Store, table};
pub use smartgrid_proto::UserName;
use smartgrid_proto::{Blob, Hash, PublicKey, Size, Timestamp};

table! {
    /// By the hash of the token, which itself is kept nowhere.
    Tokens: Hash => Token, in Tokens;

    /// By the hashes of the file and of the user's name. A row goes with its file.
    Uploads: (Hash, Hash) => (), in Uploads;

    /// By the hash of the user's name.
    Uploaders: Hash => Uploader, in Uploaders;
}

/// A user who has uploaded files that are still here.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Uploader {
    /// Their name.
    pub name: UserName,
    /// The size of those files.
    pub bytes: Size,
}

impl Uploader {
    /// All of them.
    pub fn all(store: &Store) -> Result<Vec<Self>> {
        Ok(store.scan::<Uploaders>(.., usize::MAX)?.into_iter().map(|(_, it)| it).collect())
    }

    /// One user, who may have no files.
    pub fn of(store: &Store, user: &UserName) -> Result<Self> {
        let none = || Self { name: user.clone(), bytes: Size(0) };
        Ok(store.get::<Uploaders>(&user.hash())?.unwrap_or_else(none))
    }
}

/// Notes that a user has sent a file's bytes, and so may name it as an input.
pub fn note_upload(store: &mut Store, user: &UserName, file: Blob) -> Result<()> {
    if !has_uploaded(store, user, file.hash)? {
        let mut uploader = Uploader::of(store, user)?;
        uploader.bytes.0 += file.size.0;
        store.put::<Uploaders>(&user.hash(), &uploader);
        store.put::<Uploads>(&(file.hash, user.hash()), &());
    }
    Ok(())
}

/// Whether a user has sent a file's bytes. To know its hash is not permission.
pub fn has_uploaded(store: &Store, user: &UserName, file: Hash) -> Result<bool> {
    Ok(store.get::<Uploads>(&(file, user.hash()))?.is_some())
}

/// The hashes of the names of the users who have sent a file's bytes.
pub fn uploaders_of(store: &Store, file: Hash) -> Result<Vec<Hash>> {
    let everyone = (file, Hash([0; 32]))..=(file, Hash([u8::MAX; 32]));
    Ok(store
        .scan::<Uploads>(everyone, usize::MAX)?
        .into_iter()
        .map(|((_, user), ())| user)
        .collect())
}

/// Notes that a file is no longer here.
pub fn forget_uploads(store: &mut Store, file: Blob) -> Result<()> {
    for user in uploaders_of(store, file.hash)? {
        store.delete::<Uploads>(&(file.hash, user));
        match store.get::<Uploaders>(&user)? {
            Some(Uploader { name, bytes }) if bytes > file.size => store
                .put::<Uploaders>(&user, &Uploader { name, bytes: Size(bytes.0 - file.size.0) }),
            _ => store.delete::<Uploaders>(&user),
        }
    }
    Ok(())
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
