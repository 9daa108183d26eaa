//! The measure: arithmetic over what a queue states.

use std::str::FromStr;

use smartgrid_proto::{Needs, Span};

use super::parser::{InvalidMeasure, parse};

/// What `time` is for a task that may run for ever.
const UNLIMITED: Span = Span::from_secs(365 * 24 * 3600);
/// A measure is kept within this, so that there is always room for a threshold above it.
const LARGEST: f64 = 1e300;

/// An expression such as `-time * cores`. The default, `-time`, favours short tasks.
#[derive(Debug, Clone, PartialEq)]
pub struct Measure(Term);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Term {
    Number(f64),
    Attribute(Attribute),
    Negative(Box<Term>),
    Log(Box<Term>),
    Pair(Operator, Box<[Term; 2]>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Attribute {
    Time,
    Cores,
    Memory,
    Disk,
    Gpus,
    Waiting,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

impl Measure {
    /// Its value for `waiting` tasks with these needs and this limit of wall time. That is always
    /// finite: what has no value, such as 0 / 0, measures least of all.
    pub(crate) fn of(&self, needs: &Needs, time: Option<Span>, waiting: u64) -> f64 {
        let value = self.0.value(&|attribute| match attribute {
            Attribute::Time => time.unwrap_or(UNLIMITED).duration().as_secs_f64(),
            Attribute::Cores => needs.cores.into(),
            Attribute::Memory => needs.memory.0 as f64,
            Attribute::Disk => needs.disk.0 as f64,
            Attribute::Gpus => needs.gpus.into(),
            Attribute::Waiting => waiting as f64,
        });
        if value.is_nan() { -LARGEST } else { value.clamp(-LARGEST, LARGEST) }
    }

    /// Its value, if it has one without naming an attribute.
    pub fn constant(&self) -> Option<f64> {
        Some(self.0.value(&|_| f64::NAN)).filter(|value| value.is_finite())
    }
}

impl Term {
    fn value(&self, of: &impl Fn(Attribute) -> f64) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Attribute(attribute) => of(*attribute),
            Self::Negative(term) => -term.value(of),
            Self::Log(term) => term.value(of).ln(),
            Self::Pair(operator, terms) => {
                let [a, b] = terms.each_ref().map(|term| term.value(of));
                match operator {
                    // `min` and `max` would hide that an operand has no value.
                    _ if a.is_nan() || b.is_nan() => f64::NAN,
                    Operator::Add => a + b,
                    Operator::Subtract => a - b,
                    Operator::Multiply => a * b,
                    Operator::Divide => a / b,
                    Operator::Min => a.min(b),
                    Operator::Max => a.max(b),
                }
            }
        }
    }
}

impl Default for Measure {
    fn default() -> Self {
        Self(Term::Negative(Term::Attribute(Attribute::Time).into()))
    }
}

impl FromStr for Measure {
    type Err = InvalidMeasure;

    fn from_str(text: &str) -> Result<Self, InvalidMeasure> {
        parse(text).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use smartgrid_proto::Size;

    use super::*;

    fn value(text: &str) -> f64 {
        let needs = Needs { cores: 4, memory: Size(2 << 30), ..Needs::default() };
        text.parse::<Measure>().unwrap().of(&needs, Some(Span::from_secs(1800)), 10)
    }

    #[test]
    fn a_measure_reads_as_arithmetic_does() {
        for (text, expected) in [
            ("-time * cores", -7200.0),
            ("1 + 2 * 3 - 4 - 1", 2.0),
            ("(1 + 2) * -3", -9.0),
            ("8 / 4 / 2 + 1e3 + 2.5e-1", 1001.25),
            ("time / 1h + 1m + memory / 512M", 64.5),
            (" max(gpus, min(waiting, 3)) + log(1) + disk ", 3.0),
        ] {
            assert_eq!(value(text), expected, "{text}");
        }
    }

    #[test]
    fn a_measure_is_always_finite() {
        assert_eq!(value("1 / gpus"), LARGEST);
        for text in ["-1 / gpus", "gpus / disk", "log(gpus)", "log(-1)", "max(0 / 0, 1)"] {
            assert_eq!(value(text), -LARGEST, "{text}");
        }
    }

    #[test]
    fn a_task_without_a_time_limit_counts_as_a_year_long() {
        assert_eq!("-time".parse(), Ok(Measure::default()));
        assert_eq!(Measure::default().of(&Needs::default(), None, 1), value("-365d"));
    }

    #[test]
    fn an_error_says_where_it_is() {
        for (text, says) in [
            ("", "character 1 of the expression: expected a number"),
            ("time *", "character 7 of the expression: expected a number"),
            ("2 * tmie", "character 5 of the expression: `tmie` is none of time, cores"),
            ("time cores", "character 6 of the expression: expected one of + - * /"),
            ("\u{a0}time × 2", "character 7 "),
            ("(time", "expected `)`"),
            ("min(time)", "character 9 of the expression: expected `,`"),
            ("log time", "expected `(`"),
            ("1 + 4g", "character 5 of the expression: `4g` is not a number"),
            ("1e999", "`1e999` is not a number"),
            (&"(".repeat(201), "at most 200 characters"),
        ] {
            let error = text.parse::<Measure>().unwrap_err().to_string();
            assert!(error.contains(says), "{text}: {error}");
        }
    }
}
