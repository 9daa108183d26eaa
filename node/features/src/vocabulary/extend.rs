//! Adds a file to a vocabulary.

use super::file::{self, ErrorAt, File, SpannedName};
use super::names::Names;
use super::{Part, Vocabulary};
use crate::VocabularyError;

impl Vocabulary {
    /// This vocabulary with the kinds and words of a TOML file. Lists are added to and numbers are
    /// replaced, but no name changes its meaning, so that all nodes still understand each other.
    pub fn extended(&self, text: &str) -> Result<Self, VocabularyError> {
        let mut extended = self.clone();
        match File::read(text).and_then(|file| extended.add(file)) {
            Ok(()) => Ok(extended),
            Err(ErrorAt(offset, cause)) => {
                let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
                Err(VocabularyError { line, cause })
            }
        }
    }

    fn add(&mut self, file: File) -> Result<(), ErrorAt> {
        for (name, kind) in file.structure {
            refuse_known(&self.behaviour, &name, &kind.synonyms)?;
            add_parts(define(&mut self.structure, &name, &kind.synonyms)?, kind)?;
        }
        for (name, kind) in file.behaviour {
            refuse_known(&self.structure, &name, &kind.synonyms)?;
            let words = define(&mut self.behaviour, &name, &kind.synonyms)?;
            for (name, word) in kind.words {
                let figure = define(words, &name, &word.synonyms)?;
                *figure = word.figure.or(*figure);
                if !figure.is_some_and(|figure| Self::SCALE.contains(&figure)) {
                    let cause = format!("`{}` needs a `figure` from 0 to 100", text(&name));
                    return Err(ErrorAt::at(&name, cause));
                }
            }
        }
        for (name, written) in file.figure {
            let figure = define(&mut self.figures, &name, &written.synonyms)?;
            figure.units.extend(written.units.into_iter().map(|(unit, factor)| (unit, factor.0)));
            figure.default = written.default.map(|default| default.0).or(figure.default);
        }
        for (name, label) in file.label {
            let words = define(&mut self.labels, &name, &label.synonyms)?;
            for (name, word) in label.words {
                let figures = word.figures.iter();
                define(words, &name, &word.synonyms)?.extend(
                    figures.map(|(name, value)| (self.figures.canonical(&name.0), value.0)),
                );
            }
        }
        Ok(())
    }
}

fn add_parts(parts: &mut Names<Part>, kind: file::Kind<file::Part>) -> Result<(), ErrorAt> {
    for (name, word) in &kind.words {
        let part = define(parts, name, &word.synonyms)?;
        part.programs.extend(word.programs.clone());
        part.libraries.extend(word.libraries.clone());
        part.gpus = word.gpus.unwrap_or(part.gpus);
        part.require.extend(word.require.clone());
    }
    // Links come last, since they may lead to a word further down.
    for (name, word) in &kind.words {
        word.is.iter().try_for_each(|parent| link(parts, name, parent))?;
    }
    Ok(())
}

fn link(parts: &mut Names<Part>, word: &SpannedName, to: &SpannedName) -> Result<(), ErrorAt> {
    let (word, parent) = (parts.canonical(text(word)), parts.canonical(text(to)));
    if parts.get(&parent).is_none() {
        let cause = format!("`{parent}` is no word of this kind; add `{parent} = {{}}`");
        return Err(ErrorAt::at(to, cause));
    }
    if parts.lineage(&parent).contains(&word) {
        return Err(ErrorAt::at(to, format!("this makes a cycle: `{parent}` is already `{word}`")));
    }
    parts.entry(&word).parents.insert(parent);
    Ok(())
}

/// The entry of a name, new or not, once it has these synonyms.
fn define<'a, T: Default>(
    names: &'a mut Names<T>,
    name: &SpannedName,
    synonyms: &[SpannedName],
) -> Result<&'a mut T, ErrorAt> {
    names.entry(text(name));
    for synonym in synonyms {
        names
            .add_synonym(text(synonym), text(name))
            .map_err(|cause| ErrorAt::at(synonym, cause))?;
    }
    Ok(names.entry(text(name)))
}

/// Refuses a kind that has a name of one among the `others`.
fn refuse_known<T>(
    others: &Names<T>,
    kind: &SpannedName,
    synonyms: &[SpannedName],
) -> Result<(), ErrorAt> {
    let known = [kind].into_iter().chain(synonyms).find(|name| others.get(text(name)).is_some());
    let Some(name) = known else { return Ok(()) };
    Err(ErrorAt::at(name, format!("`{}` cannot be both structure and behaviour", text(name))))
}

fn text(name: &SpannedName) -> &str {
    &name.get_ref().0
}
