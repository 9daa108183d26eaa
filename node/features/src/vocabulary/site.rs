//! What a site provides.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::Features;

use super::names::{Names, checked};
use super::{BUILT_IN, Part, Vocabulary};
use crate::FeatureError;

/// The kinds for which a site's label of the same name gives a word.
const LABELLED: [&str; 2] = ["os", "arch"];

/// What is installed where a site's tasks run.
pub trait Machine {
    /// The `ID` in `os-release`, and each of its `ID_LIKE`.
    fn distributions(&self) -> Vec<String>;

    /// Whether a task finds a program of this name.
    fn has_program(&self, name: &str) -> bool;

    /// Whether a task finds a shared library whose file name begins with this.
    fn has_library(&self, prefix: &str) -> bool;
}

impl Vocabulary {
    /// What a site advertises: its `os` and `arch` labels, its distribution, what is detected and
    /// what its operator has `declared`, each with all that it is. A synonym that is not built in
    /// is listed too, since a job's home may not know it.
    pub fn site_features(
        &self,
        machine: &impl Machine,
        labels: &BTreeMap<String, String>,
        declared: &Features,
    ) -> Features {
        let distributions = machine.distributions();
        let labelled = LABELLED.into_iter().filter_map(|kind| Some((kind, labels.get(kind)?)));
        let declared =
            declared.iter().flat_map(|(kind, words)| words.iter().map(move |word| (&**kind, word)));
        let detected = self.structure.iter().flat_map(|(kind, parts)| {
            let present = parts.iter().filter(|(_, part)| part.is_on(machine));
            present.map(move |(word, _)| (&**kind, word))
        });
        let found = distributions.iter().map(|id| ("os", id)).chain(labelled).chain(detected);

        let mut features = Features::new();
        for (kind, word) in found.chain(declared) {
            let kind = self.structure.canonical(kind);
            let words = self.implied(&kind, word);
            for kind in self.structure.with_own_synonyms(&kind, &BUILT_IN.structure) {
                features.entry(kind).or_default().extend(words.clone());
            }
        }
        features
    }

    /// Finds a mistake in what an operator says of a site, which would otherwise just have no effect:
    /// a misspelt kind, or a label such as `interconnect` with a value that means nothing here.
    pub fn check_site(
        &self,
        labels: &BTreeMap<String, String>,
        declared: &Features,
    ) -> Result<(), FeatureError> {
        for (kind, words) in declared {
            self.kind(kind)?;
            words.iter().try_for_each(|word| checked(word).map(drop))?;
        }
        labels.iter().try_for_each(|(key, value)| self.check_label(key.clone(), value.clone()))
    }

    fn check_label(&self, key: String, value: String) -> Result<(), FeatureError> {
        match (self.labels.get(&key), self.figures.get(&key)) {
            (Some(words), _) if words.get(&value).is_none() => {
                Err(FeatureError::UnknownLabel { key, value, known: words.list() })
            }
            (None, Some(figure)) if self.label_figure(&key, &value).is_none() => {
                let units = figure.units.keys().cloned().collect();
                Err(FeatureError::NoFigure { key, value, units })
            }
            _ => Ok(()),
        }
    }

    /// Every word by which a home may ask for this one, or for something that it is.
    fn implied(&self, kind: &str, word: &str) -> BTreeSet<String> {
        let unknown = Names::default();
        let [parts, common] =
            [self, &BUILT_IN].map(|it| it.structure.get(kind).unwrap_or(&unknown));
        parts.lineage(word).iter().flat_map(|word| parts.with_own_synonyms(word, common)).collect()
    }
}

impl Part {
    fn is_on(&self, machine: &impl Machine) -> bool {
        self.programs.iter().any(|name| machine.has_program(name))
            || self.libraries.iter().any(|prefix| machine.has_library(prefix))
    }
}
