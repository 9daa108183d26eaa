//! Words for the shell scripts that some formats are turned into.

use shlex::Quoter;
use smartgrid_proto::template::{self, Piece};

/// One word of sh that stands for this very text.
pub(crate) fn quote(text: &str) -> String {
    Quoter::new().allow_nul(true).quote(text).expect("only a NUL can be refused").into()
}

/// One word of sh for a template. `value` gives the shell code that stands for a placeholder.
pub(crate) fn quote_template<E>(
    word: &str,
    value: impl Fn(&str) -> Result<String, E>,
) -> Result<String, E> {
    let piece = |piece| match piece {
        Piece::Text(text) => Ok(quote(text)),
        Piece::Placeholder(name) => value(name),
    };
    if word.is_empty() { Ok(quote(word)) } else { template::pieces(word).map(piece).collect() }
}

/// A program's name, without its directory and version: `python` for `/bin/python3.12`.
pub fn program_name(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}
