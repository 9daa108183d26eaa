//! Guesses what a misspelt word was meant to be.

use crate::ReadError;

const MAX_WORD_BYTES: usize = 256;

/// The known word that `word` most resembles, if one is close. Case, `-` and `_` do not count.
pub(crate) fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace(['-', '_'], "");
    // The distance costs time in proportion to the word, which may be a whole file.
    let word = plain(word.get(..word.len().min(MAX_WORD_BYTES))?);
    let distance = |known: &str| {
        let known = plain(known);
        let edits = strsim::osa_distance(&word, &known);
        let abbreviates = word.len() >= 3 && known.starts_with(&word);
        (edits <= (known.len() / 3).max(1) || abbreviates).then_some(edits)
    };
    let close = known.into_iter().filter_map(|known| Some((distance(known)?, known)));
    close.min_by_key(|&(edits, _)| edits).map(|(_, known)| known)
}

/// The error for a word that is not among the known ones; `kind` says what sort of word it is.
pub(crate) fn unknown(offset: usize, kind: &str, word: &str, known: &[&str]) -> ReadError {
    let error = ReadError::new(offset, format!("unknown {kind} `{word}`"));
    match suggest(word, known.iter().copied()) {
        Some(meant) => error.hint(format!("did you mean `{meant}`?")),
        None if known.is_empty() => error,
        None => error.hint(format!("expected one of: {}", known.join(", "))),
    }
}

/// What to do about a placeholder that is not among the known ones.
pub fn for_placeholder(name: &str, known: &[String]) -> String {
    let braced = |name: &str| ["{{", name, "}}"].concat();
    match suggest(name, known.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean {}?", braced(meant)),
        None => {
            let known = Vec::from_iter(known.iter().map(|name| braced(name))).join(", ");
            format!("here there is {known}; for that very text, write {}", braced(&braced(name)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_word_is_suggested() {
        let guess = |word| suggest(word, ["memory", "stdout", "stdin", "at_most_once"]);
        assert_eq!(guess("memroy"), Some("memory"));
        assert_eq!(guess("mem"), Some("memory"));
        assert_eq!(guess("stdot"), Some("stdout"));
        assert_eq!(guess("At-Most-Once"), Some("at_most_once"));
        assert_eq!(guess("colour"), None);
        assert_eq!(guess(""), None);
    }
}
