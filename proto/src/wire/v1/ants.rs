//! What Nests say to each other.

use serde::{Deserialize, Serialize};

use crate::{Advert, Signed};

/// A message from Nest to Nest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum NestMessage {
    /// Asks whether the receiver is alive.
    Probe(Signed<Advert>),
}

impl NestMessage {
    /// Every advert in the message. The network layer verifies each, and learns from them
    /// where sites listen.
    pub fn adverts(&self) -> Vec<&Signed<Advert>> {
        match self {
            Self::Probe(advert) => vec![advert],
        }
    }
}
