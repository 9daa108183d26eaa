//! What a node asks of another and waits for: to join, and files.

use serde::{Deserialize, Serialize};

use crate::{
    Advert, AttemptId, Blob, Credentials, Hash, JobId, Membership, Object, Signable, Signed,
    SiteId, SiteName, Stream, Voucher,
};

/// Asks an inviter to certify the key that secures the connection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinRequest {
    /// From the invite.
    pub voucher: Voucher,
    /// The name that the new site wants.
    pub name: SiteName,
}

/// An inviter's answer.
pub type JoinAnswer = Result<(Credentials, Option<Membership>), JoinRefusal>;

/// Why an inviter signs no certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum JoinRefusal {
    #[error("the invite has been withdrawn, or its inviter does not know it")]
    Unknown,
    #[error("the invite has expired")]
    Expired,
    #[error("the invite has been used up")]
    UsedUp,
    #[error("another site has that name")]
    NameTaken,
}

/// Asks for some bytes of a job that the sender is a party to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    /// Which.
    pub source: Source,
    /// How many of them the sender already has.
    pub offset: u64,
    /// What it wants of them.
    pub ask: Ask,
}

/// The most sites that a pull names as ones to avoid.
pub const MAX_AVOIDED: usize = 64;

/// What a [`Pull`] wants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ask {
    /// The bytes.
    Bytes,
    /// Those, or another site that has them.
    BytesOrReferral {
        /// The sites that it should not be.
        avoid: Vec<SiteId>,
    },
    /// The bytes, from a site that a home has named.
    Permitted(Signed<Permit>),
    /// Their hash under this key, which only one who has them can give.
    Proof(Hash),
}

/// A home's word that a site may have one of its files from whoever holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permit {
    /// The home, which signs it.
    pub home: SiteId,
    /// The site.
    pub site: SiteId,
    /// The file.
    pub blob: Blob,
}

impl Signable for Permit {
    const DOMAIN: &'static str = "permit";
}

/// Where a site is to get a file, rather than from its home.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Referral {
    /// That of a site which has it, or is getting it.
    pub advert: Signed<Advert>,
    /// To be shown there.
    pub permit: Signed<Permit>,
    /// Whether to wait for that site's own download.
    pub may_wait: bool,
}

/// What can be pulled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// An input, from the job's home; or an output, from the site that holds it.
    File {
        /// The job.
        job: JobId,
        /// What the job refers to.
        object: Object,
        /// That, or a part of it.
        blob: Blob,
    },
    /// What a running attempt has written so far.
    Log {
        /// The attempt.
        attempt: AttemptId,
        /// Which of its logs.
        stream: Stream,
    },
}

impl Source {
    /// One file of a job.
    pub fn file(job: JobId, blob: Blob) -> Self {
        Self::File { job, object: blob.into(), blob }
    }
}
