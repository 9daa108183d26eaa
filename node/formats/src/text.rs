//! From bytes, as editors save them, to text with `\n` line ends.

use encoding_rs::UTF_8;

use crate::{Diagnostic, ReadError};

/// The most bytes in a file. A caller need read only one more to have a longer one refused.
pub const MAX_FILE_BYTES: usize = 4 << 20;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Diagnostic> {
    decode_within(bytes, MAX_FILE_BYTES)
}

pub(crate) fn decode_within(bytes: &[u8], limit: usize) -> Result<String, Diagnostic> {
    if bytes.len() > limit {
        let limit = limit >> 20;
        return Err(Diagnostic::new(format!("the file is larger than the limit of {limit} MiB")));
    }
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || is_damaged && c == char::REPLACEMENT_CHARACTER) {
        Some(offset) => {
            let error = ReadError::new(offset, "this is binary data, or text in another encoding");
            Err(error.hint("save as UTF-8").locate(&text))
        }
        None => Ok(text),
    }
}
