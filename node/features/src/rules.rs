//! The rule base that says how adequate a site is for an application.

use smartgrid_fuzzy::RuleBase;
use smartgrid_proto::{Capacity, Needs};

use crate::{RulesError, Vocabulary};

const OUTPUT: &str = "adequacy";

/// A rule base with the output `adequacy`, whose inputs describe an application and a site.
#[derive(Debug, Clone, PartialEq)]
pub struct Rules(RuleBase);

/// Where an input's value comes from, with the rest of the input's name.
enum Source<'a> {
    Application(&'a str),
    Resource(&'a str),
}

impl Rules {
    /// The FCL of the default rules.
    pub const DEFAULT_TEXT: &str = include_str!("../data/adequacy.fcl");

    /// The adequacy of a site about which the rules say nothing.
    pub const NEUTRAL: f64 = 50.0;

    /// Reads an operator's rules. Which behaviours they may name is for [`check`](Self::check).
    pub fn parse(text: &str) -> Result<Self, RulesError> {
        let rules = RuleBase::parse(text)?;
        if !rules.outputs().any(|output| output == OUTPUT) {
            return Err(RulesError::NoAdequacy);
        }
        if let Some(input) = rules.inputs().find(|input| Source::of(input).is_none()) {
            return Err(RulesError::ForeignInput(input.into()));
        }
        Ok(Self(rules))
    }

    /// Refuses rules about a behaviour that no job could state in this vocabulary.
    pub fn check(&self, vocabulary: &Vocabulary) -> Result<(), RulesError> {
        let known = vocabulary.behaviours();
        let is_unknown = |input: &&str| match Source::of(input) {
            Some(Source::Application(name)) => !known.iter().any(|kind| is_same_name(name, kind)),
            _ => false,
        };
        match self.0.inputs().find(is_unknown) {
            Some(input) => Err(RulesError::UnknownBehaviour { input: input.into(), known }),
            None => Ok(()),
        }
    }

    /// How well a site suits [lowered](Vocabulary::lower) needs, from 0 to 100. It is exactly
    /// [`NEUTRAL`](Self::NEUTRAL) if they state no behaviour or no rule fires.
    pub fn adequacy(&self, vocabulary: &Vocabulary, needs: &Needs, site: &Capacity) -> f64 {
        if needs.behaviour.is_empty() {
            return Self::NEUTRAL;
        }
        let application = vocabulary.application_figures(needs);
        let resource = vocabulary.site_figures(site);
        let value_of = |input: &str| {
            let (name, figures) = match Source::of(input)? {
                Source::Application(name) => (name, &application),
                Source::Resource(name) => (name, &resource),
            };
            figures.iter().find(|(key, _)| is_same_name(name, key)).map(|&(_, figure)| figure)
        };
        self.0.infer(OUTPUT, value_of).map_or(Self::NEUTRAL, |adequacy| adequacy.clamp(0.0, 100.0))
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::parse(Self::DEFAULT_TEXT).expect("the default rules are valid")
    }
}

impl<'a> Source<'a> {
    fn of(input: &'a str) -> Option<Self> {
        let after = |prefix: &str| {
            let (head, rest) = input.split_at_checked(prefix.len())?;
            (head.eq_ignore_ascii_case(prefix) && !rest.is_empty()).then_some(rest)
        };
        after("application").map(Self::Application).or(after("resource").map(Self::Resource))
    }
}

/// Whether two names have the same letters and digits, as `FooBar` and `foo_bar` do.
fn is_same_name(name: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
    }
    letters(name).eq(letters(other))
}
