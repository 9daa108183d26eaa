//! The table of a job's tasks that comes with their files.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};

use serde_json::Value;

use crate::ResultView;

/// The most columns of values and metrics.
pub const MAX_COLUMNS: usize = 1000;

/// A column that a task brings.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Value(String),
    Metric(String),
}

/// The columns so far, each with its place in the order in which they came.
#[derive(Default)]
pub struct Columns(pub BTreeMap<Column, usize>);

impl Column {
    pub fn cell(&self, row: &ResultView) -> Option<String> {
        match self {
            Self::Value(name) => row.task.values.get(name).cloned(),
            Self::Metric(name) => text(row.metrics.get(name)?),
        }
    }
}

pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

impl Columns {
    /// Says whether that has taken the last place.
    pub fn add(&mut self, row: &ResultView) -> bool {
        let before = self.0.len();
        let values = row.task.values.keys().cloned().map(Column::Value);
        for column in values.chain(row.metrics.keys().cloned().map(Column::Metric)) {
            let place = self.0.len();
            if place < MAX_COLUMNS {
                self.0.entry(column).or_insert(place);
            }
        }
        before < MAX_COLUMNS && self.0.len() == MAX_COLUMNS
    }

    /// A name that another column has too says which kind it is.
    pub fn heading(&self, column: &Column, others: &[&str]) -> String {
        let (kind, name, is_taken) = match column {
            Column::Value(name) => ("value", name, false),
            Column::Metric(name) => {
                ("metric", name, self.0.contains_key(&Column::Value(name.clone())))
            }
        };
        if is_taken || others.contains(&name.as_str()) {
            format!("{kind}.{name}")
        } else {
            name.clone()
        }
    }
}

/// The table's name. No step's directory can have it, nor any task's.
pub const TABLE: &str = "results.csv";

/// The table's columns before the tasks' values and metrics, and after.
const LEADING: [&str; 3] = ["index", "step", "directory"];
const TRAILING: [&str; 10] = [
    "state",
    "site",
    "exit_code",
    "signal",
    "attempts",
    "started",
    "wall_s",
    "cpu_s",
    "peak_memory_bytes",
    "reason",
];

/// The rows wait on disk, as the last task may still bring a new column.
pub struct ResultsWriter {
    columns: Columns,
    rows: csv::Writer<File>,
}

impl ResultsWriter {
    pub fn new(spool: File) -> Self {
        let rows = csv::WriterBuilder::new().flexible(true).from_writer(spool);
        Self { columns: Columns::default(), rows }
    }

    /// Says whether that has taken the last place for a column.
    pub fn add(&mut self, row: &ResultView) -> io::Result<bool> {
        let is_full = self.columns.add(row);
        let fields = serde_json::to_value(&row.task)?;
        let own = LEADING.iter().chain(&TRAILING).map(|&name| text(&fields[name]));
        let mut cells = vec![None; self.columns.0.len()];
        self.columns.0.iter().for_each(|(column, &place)| cells[place] = column.cell(row));
        self.rows.write_record(own.chain(cells).map(Option::unwrap_or_default))?;
        Ok(is_full)
    }

    pub fn save(self, to: impl Write) -> io::Result<()> {
        let mut spool = self.rows.into_inner().map_err(csv::IntoInnerError::into_error)?;
        spool.rewind()?;
        let mut table = csv::Writer::from_writer(to);
        let (own, mut columns) =
            ([&LEADING[..], &TRAILING].concat(), Vec::from_iter(&self.columns.0));
        columns.sort_by_key(|&(column, place)| (matches!(column, Column::Metric(_)), place));
        let names = columns.iter().map(|(column, _)| self.columns.heading(column, &own));
        let header =
            LEADING.map(String::from).into_iter().chain(names).chain(TRAILING.map(String::from));
        table.write_record(header.map(|name| as_text(&name).into_owned()))?;

        let brought = columns.iter().map(|&(_, place)| own.len() + place);
        let order = (0..LEADING.len()).chain(brought).chain(LEADING.len()..own.len());
        let mut rows =
            csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(spool);
        for row in rows.records() {
            let row = row?;
            for column in order.clone() {
                table.write_field(&*as_text(row.get(column).unwrap_or_default()))?;
            }
            table.write_record(None::<&[u8]>)?;
        }
        table.flush()
    }
}

/// Puts an apostrophe before what a spreadsheet would take for a formula, even one that splits
/// rows at semicolons or tabs.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_formula =
        |piece: &str| piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    let pieces = || cell.split_inclusive([';', '\t', '\r', '\n']);
    if is_number || !pieces().any(is_formula) {
        return cell.into();
    }
    pieces().flat_map(|piece| [if is_formula(piece) { "'" } else { "" }, piece]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_is_made_text_and_a_number_stays_a_number() {
        for plain in ["-1.5", "+2", "1e-3", "a=b", "$(date)", "a; b", ""] {
            assert_eq!(as_text(plain), plain);
        }
        for formula in ["=1+1", "-1+1", "+A1", "@SUM(A1)", " =1", "--flag", "-inf"] {
            assert_eq!(as_text(formula), format!("'{formula}"));
        }
        assert_eq!(as_text("a;=1\t=2"), "a;'=1\t'=2");
    }
}
