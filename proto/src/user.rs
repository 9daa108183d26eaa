//! The names of a node's users.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Hash;

/// What a node's operator calls one of its users. It means nothing at any other node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    pub fn hash(&self) -> Hash {
        Hash::of(self.0.as_bytes())
    }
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
