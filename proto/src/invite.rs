//! The line of text with which a new site joins.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::text::BASE32;
use crate::{Address, Hash, ParseError, PublicKey, SiteId, codec};

/// The secret in an invite. Its inviter keeps the hash, with the expiry and the uses left.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voucher(pub [u8; 16]);

impl fmt::Debug for Voucher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Voucher(..)")
    }
}

/// All that a new site needs to get its certificate and find the community.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invite {
    /// The community's root key.
    pub community: PublicKey,
    /// The site that signs the certificate.
    pub inviter: SiteId,
    /// Where the inviter listens.
    pub addresses: Vec<Address>,
    /// Where a few other members listen, to join through when the inviter is away.
    pub others: Vec<Address>,
    /// Proves to the inviter that it made this invite.
    pub voucher: Voucher,
}

const PREFIX: &str = "smartgrid1-";
const CHECKSUM: usize = 4;

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = codec::encode(self);
        bytes.extend_from_slice(&Hash::of(&bytes).0[..CHECKSUM]);
        write!(f, "{PREFIX}{}", BASE32.encode(&bytes))
    }
}

impl FromStr for Invite {
    type Err = ParseError;

    /// White space is ignored, since mail programs wrap long lines.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let word: String = text.split_whitespace().collect();
        // The error quotes too little to give away the secret of a nearly whole invite.
        let opening: String = word.chars().take(20).collect();
        let body = word.strip_prefix(PREFIX).ok_or_else(|| {
            let version = word.strip_prefix("smartgrid").and_then(|rest| rest.split_once('-'));
            let expected = match version.map(|(version, _)| version.parse::<u32>()) {
                Some(Ok(2..)) => "an invite that this release can read: a newer smartgrid made it",
                _ => "an invite; `smartgrid invite` prints one, beginning smartgrid1-",
            };
            ParseError::new(&opening, expected)
        })?;
        let decode = || {
            let bytes = BASE32.decode(body.as_bytes()).ok()?;
            let (body, checksum) = bytes.split_last_chunk::<CHECKSUM>()?;
            Hash::of(body).0.starts_with(checksum).then(|| codec::decode(body).ok())?
        };
        let damaged = "a whole invite: it was cut short or changed, so copy it again";
        decode().ok_or_else(|| ParseError::new(&format!("{opening}..."), damaged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invite_survives_wrapping_but_not_damage() {
        let invite = Invite {
            community: PublicKey([1; 32]),
            inviter: SiteId(PublicKey([2; 32])),
            addresses: vec!["lab.example:7411".parse().unwrap()],
            others: Vec::new(),
            voucher: Voucher([3; 16]),
        };
        let text = invite.to_string();
        assert_eq!(format!(" {}\r\n{}\n", &text[..70], &text[70..]).parse(), Ok(invite));
        for at in 0..text.len() {
            let other = if &text[at..=at] == "7" { "8" } else { "7" };
            assert!(
                format!("{}{other}{}", &text[..at], &text[at + 1..]).parse::<Invite>().is_err()
            );
            assert!(text[..at].parse::<Invite>().is_err());
        }
    }
}
