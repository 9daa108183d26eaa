//! From a script's `#SBATCH` lines to words, by sbatch's own rules.

use crate::{Builder, ReadError, Result};

pub(super) const PREFIX: &str = "#SBATCH";

/// A word, and where it begins in the script.
pub(super) type Word = (usize, String);

/// Each line of a text, and where it begins.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split('\n')
        .scan(0, |end, line| Some((std::mem::replace(end, *end + line.len() + 1), line)))
}

/// The words of all directives, which are one command line. A directive that sbatch would pass
/// over gets a warning.
pub(super) fn words(text: &str, builder: &mut Builder) -> Result<Vec<Word>> {
    let (mut words, mut has_command) = (Vec::new(), false);
    for (offset, line) in lines(text) {
        let content = line.trim_start();
        let ignored = |why: &str| ReadError::new(offset, format!("this line has no effect: {why}"));
        match line.strip_prefix(PREFIX) {
            Some(_) if has_command => {
                builder.warnings.push(ignored("sbatch reads no directive after the first command"));
                break;
            }
            Some(rest) => split(rest, offset + PREFIX.len(), &mut words)?,
            None if has_command => {}
            None if content.starts_with(PREFIX) => {
                builder.warnings.push(ignored("sbatch reads no directive that is indented"));
            }
            None if line.starts_with("#PBS") || line.starts_with("#BSUB") => {
                builder.warnings.push(ignored("only #SBATCH lines are read"));
            }
            None => has_command = !content.is_empty() && !content.starts_with('#'),
        }
    }
    Ok(words)
}

/// Quotes and `\` work much as in a shell, and a `#` begins a remark even in the middle of a word.
fn split(line: &str, start: usize, words: &mut Vec<Word>) -> Result<()> {
    let (mut word, mut quote) = (None::<Word>, None);
    let mut characters = line.char_indices();
    while let Some((at, c)) = characters.next() {
        let kept = match (c, quote) {
            ('\\', _) => characters.next().map(|(_, escaped)| escaped),
            (_, Some((_, open))) if c == open => quote.take().and(None),
            (_, Some(_)) => Some(c),
            ('"' | '\'', None) => quote.replace((at, c)).and(None),
            ('#', None) => break,
            _ if c.is_whitespace() => {
                words.extend(word.take());
                continue;
            }
            _ => Some(c),
        };
        word.get_or_insert((start + at, String::new())).1.extend(kept);
    }
    words.extend(word);
    quote.map_or(Ok(()), |(at, _)| Err(ReadError::new(start + at, "this quote is never closed")))
}
