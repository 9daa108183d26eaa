//! What Nests say to each other about scripted ants.
//!
//! The visits of one release form a tree. A nest that sends an ant lends it a [`Budget`], and asks
//! after it until it is [`Back`](AntPayload::Back) with what it and its clones have reported and left
//! unspent. So the home knows when all are done, and hears only from the nests that it sent ants to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Advert, Credentials, Signable, Signed, SiteId, SiteName, Span, Stamp, codec};

/// A species, let loose once by the site that signs this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    /// Those of that site, which is the ants' home.
    pub signer: Credentials,
    /// Higher than that of its every earlier release.
    pub stamp: Stamp,
    /// The script.
    pub source: String,
    /// New values for some of its constants.
    pub arguments: BTreeMap<String, String>,
    /// What all its ants together may spend.
    pub budget: Budget,
    /// For how long they live.
    pub lifetime: Span,
}

impl Signable for Release {
    const DOMAIN: &'static str = "release/1";
}

impl Release {
    /// The most bytes in an encoded one.
    pub(crate) const MAX_BYTES: usize = 32 << 10;

    /// The site that signs it.
    pub fn home(&self) -> SiteId {
        self.signer.certificate().site
    }
}

/// What an ant and its clones may spend.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// Moves from one nest to another, whether they succeed or not.
    pub hops: u64,
    /// Operations of the script engine.
    pub operations: u64,
    /// The sum of each report's [`size`](Observation::size).
    pub report_bytes: u64,
}

/// A script's value, as it travels or is kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptValue {
    /// The value, with `{"$site": N}` for each site in it.
    pub json: String,
    /// Those sites.
    pub sites: Vec<Signed<Advert>>,
}

impl ScriptValue {
    /// The most bytes in an encoded one.
    pub const MAX_BYTES: usize = 16 << 10;

    /// Its bytes when encoded.
    pub fn size(&self) -> usize {
        codec::length(self)
    }
}

/// A message about one ant, between the nest that sent it and the one that it was sent to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AntMessage {
    /// The ant, as the sending nest numbers it.
    pub ant: Stamp,
    /// How often it has been resumed or recalled. That tells a repeat from news.
    pub turn: u32,
    /// What the message says.
    #[serde(rename = "word")]
    pub payload: AntPayload,
}

/// The first four go from the sending nest to the ant's nest, and the others answer them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum AntPayload {
    /// The ant itself.
    Arrive(Arrival),
    /// More budget for an ant whose clones wait.
    Resume(Budget),
    /// There is no more budget for those clones.
    Recall(Shortage),
    /// Asks for the ant's state.
    Ask,
    /// It or its clones are at work.
    Busy,
    /// The nest does not run it, for this reason.
    Refused(String),
    /// It and its clones have done all that they can.
    Back(Return),
}

/// An ant on its way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// Its code.
    pub release: Signed<Release>,
    /// Its state.
    pub state: ScriptValue,
    /// The hops that it has made since it left home.
    #[serde(rename = "way")]
    pub depth: u16,
    /// What it is lent.
    pub budget: Budget,
    /// What is left of its life.
    pub time_left: Span,
}

/// What a release has run out of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Shortage {
    #[error("the release has used up its hops")]
    Hops,
    #[error("the release has used up its operations")]
    Operations,
    #[error("the release has used up its room for reports")]
    Reports,
    #[error("the release has outlived its lifetime")]
    Lifetime,
}

/// What an ant brings back from one turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Return {
    /// What is left of the loan.
    pub unspent: Budget,
    /// How many of its clones wait for more.
    pub waiting: u32,
    /// What they have done.
    #[serde(rename = "harvest")]
    pub results: AntResults,
}

/// What some ants have done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "Harvest")]
pub struct AntResults {
    /// How many visits they made.
    pub visits: u64,
    /// What they reported.
    pub reports: Vec<Observation>,
    /// Those that were lost, refused or stopped, counted by fate and reason.
    pub mishaps: Vec<Mishap>,
}

/// One report of an ant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
    /// Where it was made, as the nests on its way home say.
    pub site: SiteName,
    /// What it says.
    pub json: String,
}

impl Observation {
    /// What each report costs besides its JSON.
    pub(crate) const OVERHEAD: usize = 64;

    /// What it costs of a [`Budget`].
    pub fn size(&self) -> u64 {
        (Self::OVERHEAD + self.json.len()) as u64
    }
}

/// Ants that did not do what they set out to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mishap {
    /// What became of them.
    pub fate: MishapKind,
    /// Why.
    pub reason: String,
    /// Where that happened to the first.
    pub site: SiteName,
    /// How many there were.
    pub ants: u64,
}

impl Mishap {
    /// The most in one [`AntResults`].
    pub const MOST: usize = 32;
    /// The most bytes in a reason, here or in a refusal.
    pub(crate) const MAX_REASON: usize = 400;
}

/// What became of an ant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MishapKind {
    /// The nest that it was sent to fell silent.
    Lost,
    /// That nest would not run it.
    Refused,
    /// It failed, or ran into a limit.
    Stopped,
}

impl AntMessage {
    /// The sites that an arriving ant carries.
    pub fn adverts(&self) -> &[Signed<Advert>] {
        match &self.payload {
            AntPayload::Arrive(arrival) => &arrival.state.sites,
            _ => &[],
        }
    }

    /// Whether it keeps to the limits. Reports are bounded by the loan, which only the lender knows.
    pub(crate) fn is_bounded(&self) -> bool {
        let is_short = |reason: &String| reason.len() <= Mishap::MAX_REASON;
        match &self.payload {
            AntPayload::Arrive(Arrival { release, state, .. }) => {
                release.encoded_len() <= Release::MAX_BYTES
                    && state.size() <= ScriptValue::MAX_BYTES
            }
            AntPayload::Refused(reason) => is_short(reason),
            AntPayload::Back(Return { results: AntResults { mishaps, .. }, .. }) => {
                mishaps.len() <= Mishap::MOST && mishaps.iter().all(|it| is_short(&it.reason))
            }
            AntPayload::Resume(_) | AntPayload::Recall(_) | AntPayload::Ask | AntPayload::Busy => {
                true
            }
        }
    }
}
