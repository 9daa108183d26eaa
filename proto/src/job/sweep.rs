//! The points of a sweep. Each is worked out from its position, so none is ever listed.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::within;
use super::{Array, Result, Texts, ValidationError, limits, template};

/// A task's values, by name.
pub type Values = BTreeMap<String, String>;

/// What a step runs once for each of.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sweep {
    /// These numbers.
    Array(Array),
    /// Every combination of one row from each factor, the last varying fastest. The axes of one
    /// factor are zipped.
    ForEach(Vec<Vec<Axis>>),
}

/// Named values that change together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Axis {
    /// Evenly spaced numbers. They are kept as whole ones, so that 0.1 + 0.2 is 0.3.
    Numbers {
        /// The value's name.
        name: String,
        /// The first, without its decimal point.
        first: i64,
        /// What each adds to the one before, likewise.
        step: i64,
        /// How many there are.
        count: u64,
        /// How many digits follow the decimal point.
        decimals: u8,
    },
    /// Rows of text.
    Table(Table),
    /// Values that lie among the files that the step receives, and so are known only then.
    Received {
        /// The value's name, unless the file names its own columns.
        name: String,
        /// The file, or the pattern.
        path: String,
        /// How the values are found.
        form: Form,
    },
}

/// How values come from files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// The paths that match a pattern. A task is given its own match, and not the others.
    Files,
    /// The lines of a file.
    Lines,
    /// The rows of a CSV file: these columns, or all if none is named.
    Csv(Vec<String>),
}

impl Form {
    /// How a pattern matches: as in a shell.
    pub const MATCHING: glob::MatchOptions = glob::MatchOptions {
        case_sensitive: true,
        require_literal_separator: true,
        require_literal_leading_dot: true,
    };
}

/// Rows of text under named columns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// The values' names.
    pub columns: Vec<String>,
    /// Row after row.
    pub cells: Texts,
}

impl Table {
    /// A table of one column.
    pub fn list(name: &str, cells: Texts) -> Self {
        Self { columns: vec![name.to_owned()], cells }
    }
}

impl Axis {
    /// How many rows it has, if that is known.
    pub fn count(&self) -> Option<u64> {
        match self {
            Self::Numbers { count, .. } => Some(*count),
            Self::Table(table) => Some((table.cells.count() / table.columns.len().max(1)) as u64),
            Self::Received { .. } => None,
        }
    }

    /// The names of its values, as far as they are known.
    pub fn names(&self) -> &[String] {
        match self {
            Self::Table(Table { columns, .. })
            | Self::Received { form: Form::Csv(columns), .. } => columns,
            Self::Numbers { name, .. } | Self::Received { name, .. } => std::slice::from_ref(name),
        }
    }

    /// Adds the values of a row, which must be below the count.
    pub fn put_row(&self, row: u64, values: &mut Values) {
        match self {
            Self::Numbers { name, first, step, decimals, .. } => {
                let number = i128::from(*first) + i128::from(*step) * i128::from(row);
                values.insert(name.clone(), decimal(number, usize::from(*decimals)));
            }
            Self::Table(Table { columns, cells }) => {
                for (name, cell) in columns.iter().zip(row as usize * columns.len()..) {
                    values.insert(name.clone(), cells.at(cell));
                }
            }
            Self::Received { .. } => {}
        }
    }

    fn validate(&self) -> Result<()> {
        match self {
            _ if self.count() == Some(0) => Err(ValidationError::NoTasks),
            Self::Table(Table { columns, cells }) => {
                if cells.count().checked_rem(columns.len()) != Some(0) {
                    return Err(ValidationError::Ragged);
                }
                cells.iter().try_for_each(|cell| match cell.contains('\0') {
                    true => Err(ValidationError::Nul),
                    false => within("bytes in one value", cell.len(), limits::WORD_BYTES),
                })
            }
            Self::Received { path, form: Form::Files, .. } => match glob::Pattern::new(path) {
                Ok(_) => Ok(()),
                Err(error) => Err(ValidationError::BadPattern(path.clone(), error.msg)),
            },
            Self::Numbers { .. } | Self::Received { .. } => Ok(()),
        }
    }
}

fn decimal(number: i128, decimals: usize) -> String {
    let digits = format!("{:0width$}", number.unsigned_abs(), width = decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    let (sign, point) = (if number < 0 { "-" } else { "" }, if decimals > 0 { "." } else { "" });
    [sign, whole, point, fraction].concat()
}

impl Sweep {
    /// How many points it has, if that is known before the step starts.
    pub fn count(&self) -> Option<u64> {
        match self {
            Self::Array(array) => Some(array.count()),
            Self::ForEach(_) if self.axes().any(|axis| axis.count().is_none()) => None,
            Self::ForEach(_) => Some(self.least()),
        }
    }

    /// How many points it has at least.
    pub(super) fn least(&self) -> u64 {
        match self {
            Self::Array(array) => array.count(),
            Self::ForEach(factors) => {
                factors.iter().map(|it| rows(it)).fold(1, u64::saturating_mul)
            }
        }
    }

    /// Its axes, factor by factor.
    pub fn axes(&self) -> impl Iterator<Item = &Axis> {
        self.factors().iter().flatten()
    }

    /// Its factors; an array has none.
    pub fn factors(&self) -> &[Vec<Axis>] {
        match self {
            Self::Array(_) => &[],
            Self::ForEach(factors) => factors,
        }
    }

    /// The number of the point at this position: its array value, else that position.
    pub fn number(&self, position: u64) -> u64 {
        match self {
            Self::Array(array) => array.at(position),
            Self::ForEach(_) => position,
        }
    }

    /// Adds the values of the point at this position.
    pub fn put_values(&self, mut position: u64, values: &mut Values) {
        for factor in self.factors().iter().rev() {
            let rows = rows(factor);
            factor.iter().for_each(|axis| axis.put_row(position % rows, values));
            position /= rows;
        }
    }

    /// Checks all that can be known without the files that its step receives.
    pub fn validate(&self) -> Result<()> {
        if self.factors().iter().any(Vec::is_empty) {
            return Err(ValidationError::Shape("each list in `for_each` needs at least one axis"));
        }
        self.axes().try_for_each(Axis::validate)?;
        let mut names = BTreeSet::new();
        for name in self.axes().flat_map(Axis::names) {
            if !template::is_name(name) {
                return Err(ValidationError::ValueName(name.clone()));
            } else if name == "task" || name.starts_with("SMARTGRID_") {
                return Err(ValidationError::ReservedValue(name.clone()));
            } else if !names.insert(name) {
                return Err(ValidationError::ValueTwice(name.clone()));
            }
        }
        for factor in self.factors() {
            let mut known = factor.iter().filter_map(|it| Some((it.names().first()?, it.count()?)));
            if let Some((one, count)) = known.next()
                && let Some((other, differs)) = known.find(|&(_, other)| other != count)
            {
                return Err(ValidationError::Uneven(one.clone(), count, other.clone(), differs));
            }
        }
        match self.least() {
            found if found > limits::TASKS => {
                Err(ValidationError::PastLimit { what: "tasks", found, limit: limits::TASKS })
            }
            _ => Ok(()),
        }
    }
}

/// A factor's rows, or 1 if only a run can tell.
fn rows(factor: &[Axis]) -> u64 {
    factor.iter().find_map(Axis::count).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(name: &str, cells: &[&str]) -> Axis {
        Axis::Table(Table::list(name, cells.iter().collect()))
    }

    fn points(sweep: &Sweep) -> Vec<String> {
        let point = |position| {
            let mut values = Values::new();
            sweep.put_values(position, &mut values);
            Vec::from_iter(values.into_values()).join(" ")
        };
        (0..sweep.count().unwrap()).map(point).collect()
    }

    #[test]
    fn factors_multiply_and_their_axes_zip() {
        let zipped = vec![list("b", &["x", "y"]), list("c", &["X", "Y"])];
        let sweep = Sweep::ForEach(vec![vec![list("a", &["1", "2"])], zipped]);
        assert_eq!(points(&sweep), ["1 x X", "1 y Y", "2 x X", "2 y Y"]);
    }

    #[test]
    fn decimals_are_exact() {
        let axis = Axis::Numbers { name: "x".into(), first: -15, step: 10, count: 4, decimals: 2 };
        assert_eq!(points(&Sweep::ForEach(vec![vec![axis]])), ["-0.15", "-0.05", "0.05", "0.15"]);
    }

    #[test]
    fn a_sweep_has_a_limit_that_no_product_wraps_round() {
        let array = |text: &str| Sweep::Array(text.parse().unwrap()).validate();
        assert_eq!(array("1-10000000"), Ok(()));
        let error = array("0-10000000").unwrap_err();
        assert_eq!(error.to_string(), "the job has 10000001 tasks; the limit is 10000000");
        let wide = |name: &str| {
            vec![Axis::Numbers {
                name: name.into(),
                first: 0,
                step: 1,
                count: 1 << 32,
                decimals: 0,
            }]
        };
        assert!(Sweep::ForEach(vec![wide("a"), wide("b")]).validate().is_err());
    }
}
