//! The table of a job's tasks, which `fetch` writes beside their files.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use smartgrid_api::ResultView;

use super::names::Names;
use crate::jobs::results::{Column, Columns, Rows, text};
use crate::{Failure, Result};

/// The table's name. No step's directory can have it, nor any task's.
pub(super) const TABLE: &str = "results.csv";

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

/// Writes a row for each task and returns true. A job of one task gets no table.
pub(super) async fn write_table(
    mut rows: Rows<'_>,
    names: &mut Names,
    path: &Path,
) -> Result<bool> {
    let unwritable = |error: io::Error| Failure::file("write", path, error);
    let mut page = rows.next().await?;
    if page.as_ref().and_then(|rows| rows.first()).is_none_or(|row| row.task.name().is_empty()) {
        return Ok(false);
    }
    let mut writer = ResultsWriter::new(path).map_err(unwritable)?;
    while let Some(some) = page {
        for mut row in some {
            names.rename_task(&mut row.task)?;
            writer.add(&row).map_err(unwritable)?;
        }
        page = rows.next().await?;
    }
    writer.save(path).map_err(unwritable)?;
    Ok(true)
}

/// The rows wait on disk, as the last task may still bring a new column.
struct ResultsWriter {
    columns: Columns,
    rows: csv::Writer<File>,
}

impl ResultsWriter {
    fn new(path: &Path) -> io::Result<Self> {
        let spool = tempfile::tempfile_in(path.with_file_name("."))?;
        let rows = csv::WriterBuilder::new().flexible(true).from_writer(spool);
        Ok(Self { columns: Columns::default(), rows })
    }

    fn add(&mut self, row: &ResultView) -> io::Result<()> {
        self.columns.add(row);
        let fields = serde_json::to_value(&row.task)?;
        let own = LEADING.iter().chain(&TRAILING).map(|&name| text(&fields[name]));
        let mut cells = vec![None; self.columns.0.len()];
        self.columns.0.iter().for_each(|(column, &place)| cells[place] = column.cell(row));
        Ok(self.rows.write_record(own.chain(cells).map(Option::unwrap_or_default))?)
    }

    fn save(self, path: &Path) -> io::Result<()> {
        let mut spool = self.rows.into_inner().map_err(csv::IntoInnerError::into_error)?;
        spool.rewind()?;
        let mut table = csv::Writer::from_writer(File::create_new(path)?);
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
