//! What a job says about how its sites are chosen.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ParseError;
use crate::text::serde_as_text_or;

/// A job's own choices. For what it leaves open, its home's hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// How the suitable sites are put in order.
    pub strategy: Option<Strategy>,
    /// What makes a site fit.
    pub weights: Option<Weights>,
    /// Whether a site is measured only against those that have a free slot.
    pub free_slots: Option<bool>,
}

/// A way to put the suitable sites in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Scatter search: the fittest sites, and a few fit ones at other locations.
    Scatter,
    /// Preferential attachment: the more a fit site has been used, the likelier it is again.
    Attachment,
    /// Variable neighbourhood search: a working set, whose weak members are swapped.
    Neighbourhood,
    /// A cellular automaton: the fitter half of each location's least loaded sites, and a scout.
    Automaton,
    /// Plain matchmaking by advertised response time, whatever has been learned.
    Trs,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: [Self; 5] =
        [Self::Scatter, Self::Attachment, Self::Neighbourhood, Self::Automaton, Self::Trs];

    /// What jobs and settings call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scatter => "scatter",
            Self::Attachment => "attachment",
            Self::Neighbourhood => "neighbourhood",
            Self::Automaton => "automaton",
            Self::Trs => "trs",
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Strategy {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "a strategy (scatter, attachment, neighbourhood, automaton or trs)";
        let found = Self::ALL.into_iter().find(|it| it.name() == text);
        found.ok_or_else(|| ParseError::new(text, expected))
    }
}

/// How much a site's success rate counts against its speed. It is written as a ratio: `60:40`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Weights {
    /// In percent; the rest is for speed.
    success: u8,
}

impl Weights {
    /// The weighted mean of a success rate and a speed.
    pub fn blend(self, success: f64, speed: f64) -> f64 {
        let share = f64::from(self.success) / 100.0;
        share * success + (1.0 - share) * speed
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self { success: 60 }
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.success, 100 - self.success)
    }
}

impl FromStr for Weights {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let weight = |it: &str| it.trim().parse().ok().filter(|it: &f64| (0.0..1e9).contains(it));
        match text.split_once(':').and_then(|(a, b)| weight(a).zip(weight(b))) {
            Some((success, speed)) if success + speed > 0.0 => {
                Ok(Self { success: (100.0 * success / (success + speed)).round() as u8 })
            }
            _ => Err(ParseError::new(text, "a ratio of success to speed, such as 60:40")),
        }
    }
}

serde_as_text_or!(Weights, u8, |it| it.success, |success| Ok(Weights {
    success: success.min(100)
}));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ratio_of_the_weights_counts() {
        for text in ["60:40", "0.6:0.4", "3 : 2"] {
            assert_eq!(text.parse(), Ok(Weights::default()));
        }
        assert_eq!("0:7".parse::<Weights>().unwrap().to_string(), "0:100");
        for text in ["", "60", "0:0", "-1:2", "nan:1", "inf:1", "1:2:3"] {
            assert!(text.parse::<Weights>().is_err(), "{text}");
        }
    }
}
