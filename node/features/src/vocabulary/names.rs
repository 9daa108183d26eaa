//! Things that have a name, and may have synonyms.

use std::collections::BTreeMap;

use crate::{FeatureError, Vocabulary};

/// The one spelling of a name that is stored and compared: lower case, with `_` between its parts.
pub(super) fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace(['-', ' '], "_")
}

/// The [`plain`] spelling of a name that someone typed, if it is fit to be one.
pub(super) fn checked(name: &str) -> Result<String, FeatureError> {
    let word = plain(name);
    if (1..=Vocabulary::MAX_WORD_BYTES).contains(&word.len()) && !word.contains(char::is_control) {
        return Ok(word);
    }
    Err(FeatureError::NoWord(name.chars().take(Vocabulary::MAX_WORD_BYTES + 1).collect()))
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Names<T> {
    entries: BTreeMap<String, T>,
    /// Each leads straight to an entry, and is not itself the name of one.
    synonyms: BTreeMap<String, String>,
}

impl<T> Names<T> {
    /// The name that a synonym stands for. Any other name stands for itself.
    pub(super) fn canonical(&self, name: &str) -> String {
        let name = plain(name);
        self.synonyms.get(&name).cloned().unwrap_or(name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&T> {
        self.entries.get(&self.canonical(name))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &T)> {
        self.entries.iter()
    }

    pub(super) fn list(&self) -> Vec<String> {
        self.entries.keys().cloned().collect()
    }

    /// Every name and synonym.
    pub(super) fn spellings(&self) -> impl Iterator<Item = &String> {
        self.entries.keys().chain(self.synonyms.keys())
    }

    /// A canonical name, and those of its synonyms that `common` does not have.
    pub(super) fn with_own_synonyms<'a>(
        &'a self,
        name: &'a str,
        common: &'a Self,
    ) -> impl Iterator<Item = String> {
        let is_own = move |&(synonym, meaning): &(&String, &String)| {
            meaning == name && !common.synonyms.contains_key(synonym)
        };
        let own = self.synonyms.iter().filter(is_own).map(|(synonym, _)| synonym.clone());
        own.chain([name.to_owned()])
    }

    /// The entry of this name or synonym, which is added if it is new.
    pub(super) fn entry(&mut self, name: &str) -> &mut T
    where
        T: Default,
    {
        self.entries.entry(self.canonical(name)).or_default()
    }

    /// Gives an entry one more name, unless that means something else.
    pub(super) fn add_synonym(&mut self, synonym: &str, name: &str) -> Result<(), String> {
        let (name, meaning) = (self.canonical(name), self.canonical(synonym));
        if !self.entries.contains_key(&meaning) {
            self.synonyms.insert(meaning, name);
        } else if meaning != name {
            return Err(format!("`{synonym}` already stands for `{meaning}`"));
        }
        Ok(())
    }
}
