//! What the types with a written form share.

use std::sync::LazyLock;

use data_encoding::{Encoding, Specification};

/// Text that is not the written form of what was expected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(80).collect(), expected }
    }
}

/// Whether a text is a letter or digit, followed by letters, digits, `-`, `_` and `.`.
pub(crate) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Crockford's base 32, in lower case: one word to a shell, with no letters that look alike.
pub(crate) static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = Specification::new();
    specification.symbols.push_str("0123456789abcdefghjkmnpqrstvwxyz");
    specification.encoding().expect("the 32 symbols are distinct")
});

pub(crate) fn parse_base32<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE32.decode(text.as_bytes()).ok()?.try_into().ok()
}

/// Implements serde for a type that is a string in JSON and TOML, and `$raw` in binary.
macro_rules! serde_as_text_or {
    ($type:ty, $raw:ty, $to_raw:expr, $from_raw:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                if to.is_human_readable() {
                    return to.collect_str(self);
                }
                let to_raw: fn(&$type) -> $raw = $to_raw;
                to_raw(self).serialize(to)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let from_raw: fn($raw) -> Result<$type, $crate::ParseError> = $from_raw;
                if from.is_human_readable() {
                    String::deserialize(from)?.parse()
                } else {
                    from_raw(<$raw>::deserialize(from)?)
                }
                .map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Implements `Display`, `as_str` and serde for a newtype over a string that `FromStr` checks.
macro_rules! checked_string {
    ($type:ty) => {
        impl $type {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        $crate::text::serde_as_text_or!($type, String, |this| this.0.clone(), |raw| raw.parse());
    };
}

/// Implements `Debug` as `Display`, for ids whose bytes tell a reader nothing.
macro_rules! debug_as_display {
    ($($type:ty),+) => {$(
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    )+};
}

pub(crate) use {checked_string, debug_as_display, serde_as_text_or};
