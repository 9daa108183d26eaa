//! Sets of task indices that stay small however many tasks they hold.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use rangemap::RangeInclusiveSet;

use crate::text::serde_as_text_or;
use crate::{ParseError, TaskIndex};

/// A set of task indices, written like `1-100` or `1,3,10-20`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ranges(RangeInclusiveSet<u64>);

impl Ranges {
    /// The highest index, chosen so that JSON readers hold every index exactly.
    pub const MAX_INDEX: u64 = (1 << 53) - 1;

    /// How many indices the set holds. Takes time in proportion to the number of ranges.
    pub fn len(&self) -> u64 {
        self.0.iter().map(|range| range.end() - range.start() + 1).sum()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds this one.
    pub fn contains(&self, index: TaskIndex) -> bool {
        self.0.contains(&index.0)
    }

    /// The lowest index.
    pub fn first(&self) -> Option<TaskIndex> {
        self.0.first().map(|range| TaskIndex(*range.start()))
    }

    /// Adds an index, and says whether it is new.
    pub fn insert(&mut self, index: TaskIndex) -> bool {
        let new = !self.contains(index);
        self.0.insert(index.0..=index.0);
        new
    }

    /// Takes an index out, and says whether it was there.
    pub fn remove(&mut self, index: TaskIndex) -> bool {
        let held = self.contains(index);
        self.0.remove(index.0..=index.0);
        held
    }

    /// The indices from `first` upwards.
    pub fn iter_from(&self, first: TaskIndex) -> impl Iterator<Item = TaskIndex> + '_ {
        self.0
            .iter()
            .flat_map(move |range| first.0.max(*range.start())..=*range.end())
            .map(TaskIndex)
    }

    fn from_pairs(pairs: Vec<(u64, u64)>) -> Option<Self> {
        let checked = |(first, last): (u64, u64)| -> Option<RangeInclusive<u64>> {
            (first <= last && last <= Self::MAX_INDEX).then_some(first..=last)
        };
        pairs.into_iter().map(checked).collect::<Option<_>>().map(Self)
    }
}

impl From<TaskIndex> for Ranges {
    fn from(index: TaskIndex) -> Self {
        Self(RangeInclusiveSet::from([index.0..=index.0]))
    }
}

const EXPECTED: &str = "a list of whole numbers and rising ranges, such as 1-100 or 1,3,10-20";

impl FromStr for Ranges {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let pair = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some((first.trim().parse().ok()?, last.trim().parse().ok()?))
        };
        let pairs = text.split(',').map(pair).collect::<Option<_>>();
        pairs.and_then(Self::from_pairs).ok_or_else(|| ParseError::new(text, EXPECTED))
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, range) in self.0.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { "," }, range.start())?;
            if range.start() != range.end() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

serde_as_text_or!(
    Ranges,
    Vec<(u64, u64)>,
    |ranges| ranges.0.iter().map(|range| (*range.start(), *range.end())).collect(),
    |pairs| Ranges::from_pairs(pairs).ok_or_else(|| ParseError::new("", EXPECTED))
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_ranges_merge() {
        let ranges: Ranges = "10-20, 1,2,3, 15-25".parse().unwrap();
        assert_eq!((ranges.to_string().as_str(), ranges.len()), ("1-3,10-25", 19));
        let from_three: Vec<_> = ranges.iter_from(TaskIndex(3)).take(2).collect();
        assert_eq!(from_three, [TaskIndex(3), TaskIndex(10)]);
    }

    #[test]
    fn backward_and_endless_ranges_are_refused() {
        for text in ["", "5-1", "1-", "-1", "1,,2", "a", "0-18446744073709551615"] {
            assert!(text.parse::<Ranges>().is_err(), "{text}");
        }
        assert!(crate::codec::decode::<Ranges>(&[1, 5, 1]).is_err());
    }
}
