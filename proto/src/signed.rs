//! Ed25519 keys, and values that carry a signature.

use std::{cmp::Ordering, fmt, ops::Deref, str::FromStr, sync::Arc};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_bytes::{ByteArray, ByteBuf, Bytes};

use crate::text::{BASE32, debug_as_display, parse_base32, serde_as_text_or};
use crate::{ParseError, codec};

/// The public half of a key: a community's root, a node's, or a user's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(pub [u8; 32]);

/// The order of the bytes. Keys index most tables, and their first word nearly always decides.
impl Ord for PublicKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let word = |key: &Self| u64::from_be_bytes(*key.0.first_chunk().unwrap_or(&[0; 8]));
        word(self)
            .cmp(&word(other))
            .then_with(|| if self == other { Ordering::Equal } else { self.0.cmp(&other.0) })
    }
}

impl PartialOrd for PublicKey {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&BASE32.encode(&self.0))
    }
}

impl FromStr for PublicKey {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse_base32(text).map(Self).ok_or_else(|| ParseError::new(text, "a public key"))
    }
}

debug_as_display!(PublicKey);
serde_as_text_or!(PublicKey, [u8; 32], |key| key.0, |bytes| Ok(PublicKey(bytes)));

/// A key that can sign.
#[derive(Clone)]
pub struct Keypair(SigningKey);

impl Keypair {
    /// The key that these secret bytes stand for.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// Its secret bytes.
    pub fn seed(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Signs a value.
    pub fn sign<T: Signable>(&self, value: T) -> Signed<T> {
        let bytes = codec::encode(&value);
        let signature = self.0.sign(&signed_text::<T>(&bytes)).to_bytes();
        Signed(Arc::new(Parts { value, bytes, signature }))
    }
}

impl fmt::Debug for Keypair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keypair({})", self.public())
    }
}

/// A value that can be signed.
pub trait Signable: Serialize + DeserializeOwned {
    /// Signed along with the value, so that a signature on one type never passes for another's.
    const DOMAIN: &'static str;
}

fn signed_text<T: Signable>(bytes: &[u8]) -> Vec<u8> {
    [b"smartgrid/", T::DOMAIN.as_bytes(), b"\0", bytes].concat()
}

/// A value with the very bytes that were signed. It is cheap to clone.
///
/// Decoding checks no signature. The network layer does, before a message reaches a state machine.
pub struct Signed<T>(Arc<Parts<T>>);

struct Parts<T> {
    value: T,
    bytes: Vec<u8>,
    signature: [u8; 64],
}

impl<T: Signable> Signed<T> {
    /// Whether this key made the signature.
    pub fn is_signed_by(&self, key: PublicKey) -> bool {
        let signature = Signature::from_bytes(&self.0.signature);
        VerifyingKey::from_bytes(&key.0).is_ok_and(|key| {
            key.verify_strict(&signed_text::<T>(&self.0.bytes), &signature).is_ok()
        })
    }

    /// The length of the encoded value.
    pub fn encoded_len(&self) -> usize {
        self.0.bytes.len()
    }
}

impl<T> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Clone for Signed<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for Signed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.signature == other.0.signature && self.0.bytes == other.0.bytes
    }
}

impl<T> Eq for Signed<T> {}

impl<T: fmt::Debug> fmt::Debug for Signed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}

impl<T> Serialize for Signed<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (Bytes::new(&self.0.bytes), ByteArray::new(self.0.signature)).serialize(to)
    }
}

impl<'de, T: Signable> Deserialize<'de> for Signed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (bytes, signature) = <(ByteBuf, ByteArray<64>)>::deserialize(from)?;
        let value = codec::decode(&bytes).map_err(serde::de::Error::custom)?;
        let (bytes, signature) = (bytes.into_vec(), signature.into_array());
        Ok(Self(Arc::new(Parts { value, bytes, signature })))
    }
}

/// The written form is one word, for a header or a file.
impl<T> fmt::Display for Signed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE32.encode(&codec::encode(self)))
    }
}

impl<T: Signable> FromStr for Signed<T> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let decoded =
            BASE32.decode(text.as_bytes()).ok().and_then(|bytes| codec::decode(&bytes).ok());
        decoded.ok_or_else(|| ParseError::new(text, "a signed value"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Apples(u8);
    #[derive(Serialize, Deserialize)]
    struct Pears(u8);

    impl Signable for Apples {
        const DOMAIN: &'static str = "apples";
    }
    impl Signable for Pears {
        const DOMAIN: &'static str = "pears";
    }

    #[test]
    fn a_signature_binds_key_value_and_type() {
        let key = Keypair::from_seed([1; 32]);
        let mut bytes = codec::encode(&key.sign(Apples(3)));
        let apples = |bytes: &[u8]| codec::decode::<Signed<Apples>>(bytes).unwrap();

        assert!(apples(&bytes).is_signed_by(key.public()));
        assert!(!apples(&bytes).is_signed_by(Keypair::from_seed([2; 32]).public()));
        assert!(!codec::decode::<Signed<Pears>>(&bytes).unwrap().is_signed_by(key.public()));
        bytes[1] = 4;
        assert!(!apples(&bytes).is_signed_by(key.public()));
    }
}
