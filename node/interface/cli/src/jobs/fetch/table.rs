//! The table of a job's tasks, which `fetch` writes beside their files.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use smartgrid_api::TaskView;
use smartgrid_proto::JobId;

use crate::{Client, Failure, Result};

/// The table's name. No step's directory can have it, nor any task's.
pub(super) const TABLE: &str = "results.csv";

/// The table's columns before the tasks' values, and after.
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
pub(super) async fn write_table(client: &Client, job: JobId, path: &Path) -> Result<bool> {
    let unwritable = |error: io::Error| Failure::file("write", path, error);
    let mut pages = client.task_pages(job);
    let mut page = pages.next().await?;
    if page.as_ref().and_then(|tasks| tasks.first()).is_none_or(|task| task.name().is_empty()) {
        return Ok(false);
    }
    let mut writer = ResultsWriter::new(path).map_err(unwritable)?;
    while let Some(tasks) = page {
        tasks.iter().try_for_each(|task| writer.add(task)).map_err(unwritable)?;
        page = pages.next().await?;
    }
    writer.save(path).map_err(unwritable)?;
    Ok(true)
}

/// The rows wait on disk, as the last task may still bring a new column.
struct ResultsWriter {
    names: Vec<String>,
    rows: csv::Writer<File>,
}

impl ResultsWriter {
    fn new(path: &Path) -> io::Result<Self> {
        let spool = tempfile::tempfile_in(path.with_file_name("."))?;
        let rows = csv::WriterBuilder::new().flexible(true).from_writer(spool);
        Ok(Self { names: Vec::new(), rows })
    }

    fn add(&mut self, task: &TaskView) -> io::Result<()> {
        let new =
            Vec::from_iter(task.values.keys().filter(|name| !self.names.contains(name)).cloned());
        self.names.extend(new);
        let fields = serde_json::to_value(task)?;
        let own = LEADING.iter().chain(&TRAILING).map(|&name| match &fields[name] {
            serde_json::Value::Null => String::new(),
            serde_json::Value::String(text) => text.clone(),
            number => number.to_string(),
        });
        let values =
            self.names.iter().map(|name| task.values.get(name).cloned().unwrap_or_default());
        Ok(self.rows.write_record(own.chain(values))?)
    }

    fn save(self, path: &Path) -> io::Result<()> {
        let mut spool = self.rows.into_inner().map_err(csv::IntoInnerError::into_error)?;
        spool.rewind()?;
        let mut table = csv::Writer::from_writer(File::create_new(path)?);
        let is_taken = |name: &str| LEADING.contains(&name) || TRAILING.contains(&name);
        let heading = |it: &String| if is_taken(it) { format!("value.{it}") } else { it.clone() };
        let names = self.names.iter().map(heading);
        let header =
            LEADING.map(String::from).into_iter().chain(names).chain(TRAILING.map(String::from));
        table.write_record(header.map(|name| as_text(&name).into_owned()))?;

        let own = LEADING.len() + TRAILING.len();
        let order = (0..LEADING.len()).chain(own..own + self.names.len()).chain(LEADING.len()..own);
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
