//! The binary encoding of wire messages and stored records; the only user of `bincode`.

use bincode::config::{self, Config};
use serde::{Serialize, de::DeserializeOwned};

/// The most bytes that one encoded value may take.
pub const MAX_ENCODED: usize = 8 << 20;

/// The most memory that a value may claim while it is decoded. Without a limit, a forged length
/// aborts the process.
const MAX_CLAIMED: usize = 4 * MAX_ENCODED;

/// Bytes that are not the encoding of the expected type.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end early or hold an impossible value.
    #[error("malformed data: {0}")]
    Malformed(String),
    /// A whole value is followed by more.
    #[error("malformed data: {0} bytes follow the value")]
    Trailing(usize),
}

fn format() -> impl Config {
    config::standard().with_limit::<MAX_CLAIMED>()
}

/// Encodes a value.
///
/// # Panics
/// If the type uses a serde feature that a positional format lacks, such as `flatten`.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, format()).expect("the type has a positional encoding")
}

/// Decodes exactly one value from bytes that need not be trusted.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let (value, used) = bincode::serde::decode_from_slice(bytes, format())
        .map_err(|error| DecodeError::Malformed(error.to_string()))?;
    match bytes.len() - used {
        0 => Ok(value),
        extra => Err(DecodeError::Trailing(extra)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forged_length_is_an_error() {
        let length = encode(&(u64::MAX / 2));
        assert!(decode::<String>(&length).is_err());
        assert!(decode::<serde_bytes::ByteBuf>(&length).is_err());
        assert!(decode::<Vec<u64>>(&length).is_err());
    }

    #[test]
    fn trailing_bytes_are_an_error() {
        assert!(matches!(decode::<u8>(&[1, 2]), Err(DecodeError::Trailing(1))));
    }
}
