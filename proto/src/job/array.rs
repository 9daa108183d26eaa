//! Sets of task numbers that stay small however many they hold.

use std::{fmt, str::FromStr};

use rangemap::RangeInclusiveSet;

use crate::ParseError;
use crate::text::serde_as_text_or;

/// Strides that run into other parts of an array are spelt out, up to this many numbers.
const MAX_SPELT_OUT: u64 = 100_000;

/// Rising whole numbers, written like `1-100`, `1,3,10-20` or `0-100:5`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Array(Vec<Stride>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stride {
    first: u64,
    last: u64,
    step: u64,
    /// How many numbers the earlier strides hold.
    before: u64,
}

impl Stride {
    fn len(self) -> u64 {
        (self.last - self.first) / self.step + 1
    }
}

impl Array {
    /// The highest number, chosen so that JSON readers hold each exactly.
    pub(crate) const MAX: u64 = (1 << 53) - 1;

    /// `count` numbers in a row, from `first` on.
    pub fn run(first: u64, count: u64) -> Self {
        Self(vec![Stride { first, last: first + count.max(1) - 1, step: 1, before: 0 }])
    }

    /// Reads an array that may end as Slurm's do, in `%` and the most tasks to run at once.
    pub fn parse_with_limit(text: &str) -> Result<(Self, Option<u32>), ParseError> {
        let Some((array, limit)) = text.split_once('%') else { return Ok((text.parse()?, None)) };
        let expected = "an array and the most tasks to run at once, such as 1-100%10";
        let limit = limit.trim().parse().ok().filter(|&limit| limit > 0);
        Ok((array.parse()?, Some(limit.ok_or_else(|| ParseError::new(text, expected))?)))
    }

    /// How many numbers it holds; at least one.
    pub fn count(&self) -> u64 {
        self.0.last().map_or(0, |stride| stride.before + stride.len())
    }

    /// The number at this position, counting from 0, which must be below the count.
    pub fn at(&self, position: u64) -> u64 {
        let stride = self.0[self.0.partition_point(|stride| stride.before <= position) - 1];
        stride.first + (position - stride.before) * stride.step
    }

    /// The highest of its numbers.
    pub fn last(&self) -> u64 {
        self.at(self.count() - 1)
    }

    /// How many of its numbers lie below this one, which is its position if it is among them.
    pub fn count_below(&self, number: u64) -> u64 {
        let stride = self.0.get(self.0.partition_point(|stride| stride.last < number));
        stride.map_or(self.count(), |stride| {
            stride.before + number.saturating_sub(stride.first).div_ceil(stride.step)
        })
    }

    fn from_strides(mut strides: Vec<(u64, u64, u64)>) -> Option<Self> {
        for (first, last, step) in &mut strides {
            *last -= last.checked_sub(*first).filter(|_| *last <= Self::MAX)?.checked_rem(*step)?;
        }
        strides.sort_unstable();
        let is_tangled = strides.windows(2).any(|pair| pair[1].0 <= pair[0].1);
        let (mut runs, mut sparse, mut spelt_out) = (RangeInclusiveSet::new(), Vec::new(), 0);
        for (first, last, step) in strides {
            if step == 1 || first == last {
                runs.insert(first..=last);
            } else if is_tangled {
                spelt_out += (last - first) / step;
                let numbers = (first..=last).step_by(step.try_into().ok()?);
                runs.extend((spelt_out < MAX_SPELT_OUT).then_some(numbers)?.map(|it| it..=it));
            } else {
                sparse.push((first, last, step));
            }
        }
        sparse.extend(runs.iter().map(|run| (*run.start(), *run.end(), 1)));
        sparse.sort_unstable();
        let mut count = 0;
        let counted = |(first, last, step)| {
            let stride = Stride { first, last, step, before: count };
            count += stride.len();
            stride
        };
        Some(Self(sparse.into_iter().map(counted).collect())).filter(|array| !array.0.is_empty())
    }
}

const EXPECTED: &str =
    "a list of whole numbers and rising ranges, such as 1-100 or 1,3,10-20 or, in steps, 0-100:5";

impl FromStr for Array {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let stride = |part: &str| {
            let number = |word: &str| word.trim().parse().ok();
            let Some((first, rest)) = part.split_once('-') else {
                return number(part).map(|only| (only, only, 1));
            };
            let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
            Some((number(first)?, number(last)?, number(step)?))
        };
        let strides = text.split(',').map(stride).collect::<Option<_>>();
        strides.and_then(Self::from_strides).ok_or_else(|| ParseError::new(text, EXPECTED))
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &Stride { first, last, step, before } in &self.0 {
            write!(f, "{}{first}", if before == 0 { "" } else { "," })?;
            match step {
                _ if first == last => {}
                1 => write!(f, "-{last}")?,
                _ => write!(f, "-{last}:{step}")?,
            }
        }
        Ok(())
    }
}

serde_as_text_or!(
    Array,
    Vec<(u64, u64, u64)>,
    |array| array.0.iter().map(|stride| (stride.first, stride.last, stride.step)).collect(),
    |strides| Array::from_strides(strides).ok_or_else(|| ParseError::new("", EXPECTED))
);

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn an_array_holds_each_number_that_it_names_once_and_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut parts, mut model) = (Vec::new(), BTreeSet::new());
            for _ in 0..random.u8(1..4) {
                let (first, length, step) =
                    (random.u64(..60), random.u64(..20), random.usize(1..4));
                parts.push(format!("{first}-{}:{step}", first + length));
                model.extend((first..=first + length).step_by(step));
            }
            let array: Array = parts.join(", ").parse().unwrap();
            assert!((0..array.count()).map(|at| array.at(at)).eq(model.iter().copied()), "{array}");
            assert!((0..90).all(|it| array.count_below(it) == model.range(..it).count() as u64));
            assert_eq!(array.to_string().parse(), Ok(array));
        }
    }

    #[test]
    fn a_limit_follows_a_percent_sign() {
        assert_eq!(Array::parse_with_limit("1-5%2"), Ok((Array::run(1, 5), Some(2))));
        assert_eq!(Array::parse_with_limit("1-5"), Ok((Array::run(1, 5), None)));
        for text in ["1-5%", "1-5%0", "%2", "1-5%2%3", "1-5%2,7"] {
            assert!(Array::parse_with_limit(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_long_stride_stays_short() {
        let array: Array = "2-20000001:2".parse().unwrap();
        assert_eq!((array.to_string().as_str(), array.count()), ("2-20000000:2", 10_000_000));
    }

    #[test]
    fn backward_and_endless_ranges_are_refused() {
        for text in ["", "5-1", "1-", "-1", "1,,2", "a", "1-9:0", "5:2", "0-18446744073709551615"] {
            assert!(text.parse::<Array>().is_err(), "{text}");
        }
        assert!(crate::codec::decode::<Array>(&[1, 5, 1, 1]).is_err());
    }
}
