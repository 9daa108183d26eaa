//! The words in which applications and sites are described.

mod extend;
mod figures;
mod file;
mod lower;
mod names;
mod site;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use names::Names;
pub use site::Machine;

/// What every node knows.
static BUILT_IN: LazyLock<Vocabulary> = LazyLock::new(|| {
    let empty = Vocabulary {
        structure: Names::default(),
        behaviour: Names::default(),
        labels: Names::default(),
        figures: Names::default(),
    };
    empty.extended(Vocabulary::DEFAULT_TEXT).expect("the built-in vocabulary is valid")
});

/// Kinds of feature, their words, and what each word means for a site.
#[derive(Debug, Clone, PartialEq)]
pub struct Vocabulary {
    /// The structural kinds, with their words.
    structure: Names<Names<Part>>,
    /// The behavioural kinds, with each word's figure.
    behaviour: Names<Names<Option<f64>>>,
    /// The labels whose values are words, with the figures that each word stands for.
    labels: Names<Names<BTreeMap<String, f64>>>,
    figures: Names<Figure>,
}

impl Vocabulary {
    /// The TOML of the built-in vocabulary.
    pub const DEFAULT_TEXT: &str = include_str!("../../data/vocabulary.toml");
    /// The size of the largest file that can extend one.
    pub const MAX_FILE_BYTES: usize = 64 << 10;
    /// The length of the longest kind or word.
    pub(crate) const MAX_WORD_BYTES: usize = 64;
    /// The figures that a behaviour can have.
    const SCALE: RangeInclusive<f64> = 0.0..=100.0;

    pub(crate) fn behaviours(&self) -> Vec<String> {
        self.behaviour.list()
    }
}

impl Default for Vocabulary {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

/// What a structural word means: something that an application is made of, or made for.
#[derive(Debug, Clone, Default, PartialEq)]
struct Part {
    /// The more general words of its kind.
    parents: BTreeSet<String>,
    /// A site has it if it has any of these programs.
    programs: BTreeSet<String>,
    /// Or a shared library whose name begins with any of these.
    libraries: BTreeSet<String>,
    /// The fewest GPUs that a task needs with it.
    gpus: u32,
    /// The labels that a task requires with it.
    require: BTreeMap<String, String>,
}

impl Names<Part> {
    /// A word, known or not, and all that it is.
    fn lineage(&self, word: &str) -> BTreeSet<String> {
        let (mut found, mut open) = (BTreeSet::new(), vec![self.canonical(word)]);
        while let Some(word) = open.pop() {
            let part = self.get(&word);
            if found.insert(word) {
                open.extend(part.into_iter().flat_map(|part| part.parents.iter().cloned()));
            }
        }
        found
    }
}

/// A quantity that describes a site.
#[derive(Debug, Clone, Default, PartialEq)]
struct Figure {
    /// What a number in each unit is multiplied by.
    units: BTreeMap<String, f64>,
    /// Its value at a site whose labels do not give one.
    default: Option<f64>,
}
