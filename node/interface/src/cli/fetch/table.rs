//! `fetch`: a job's output files, and a table of its tasks.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use serde_json::json;
use smartgrid_proto::JobId;
use tokio_util::io::SyncIoBridge;

use super::{Client, Failure, JobRef, look, note, print, print_json, warn};
use crate::api::{PROBLEM_ENTRY, Problem, TaskView};

/// The table's name. No step's directory can have it, nor any task's.
const TABLE: &str = "results.csv";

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

pub(super) async fn fetch(
    client: &Client,
    job: JobRef,
    to: PathBuf,
    json: bool,
) -> Result<(), Failure> {
    let status = client.status(job).await?;
    let archive = SyncIoBridge::new(client.stream(JobRef::Id(status.id), "/outputs").await?);
    let directory = to.clone();
    let unpacked = tokio::task::spawn_blocking(move || unpack(archive, &directory)).await;
    let mut files = unpacked
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(|error| Failure::file("fetch into", &to, innermost(&error)))??;
    if !status.ended {
        warn(format!(
            "job {} has not ended, so only its ended tasks have files: {}",
            status.id,
            look::counts(status.tasks)
        ));
    } else if files.is_empty() {
        note(format!(
            "job {0} has no output files; name them with --output, or see `smartgrid logs {0}`",
            status.id
        ));
    }
    let table = to.join(TABLE);
    if tabulate(client, status.id, &table).await? {
        files.push(table.display().to_string());
    }
    if json {
        print_json(&json!({ "id": status.id, "files": files }))
    } else {
        files.iter().try_for_each(print)
    }
}

fn innermost<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, innermost)
}

/// Unpacks files and directories, and nothing that could lead out. Returns the files' paths.
fn unpack(archive: impl Read, to: &Path) -> io::Result<Result<Vec<String>, Problem>> {
    fs::create_dir_all(to)?;
    let mut files = Vec::new();
    let mut archive = tar::Archive::new(archive);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if kind.as_byte() == PROBLEM_ENTRY {
            return Ok(Err(serde_json::from_reader(entry)?));
        } else if (kind.is_file() || kind.is_dir()) && entry.unpack_in(to)? && kind.is_file() {
            files.push(to.join(entry.path()?).display().to_string());
        }
    }
    // An answer that was broken off shows only at its very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(Ok(files))
}

/// Writes a row for each task, and says so; unless the job is one task, whose files lie at the top.
async fn tabulate(client: &Client, job: JobId, path: &Path) -> Result<bool, Failure> {
    let unwritable = |error: io::Error| Failure::file("write", path, error);
    let mut pages = client.task_pages(job);
    let mut page = pages.next().await?;
    if page.as_ref().and_then(|tasks| tasks.first()).is_none_or(|task| task.directory.is_empty()) {
        return Ok(false);
    }
    let mut sheet = Sheet::new(path).map_err(unwritable)?;
    while let Some(tasks) = page {
        tasks.iter().try_for_each(|task| sheet.add(task)).map_err(unwritable)?;
        page = pages.next().await?;
    }
    sheet.save(path).map_err(unwritable)?;
    Ok(true)
}

/// The rows wait on disk, as the last task may still bring a new column.
struct Sheet {
    names: Vec<String>,
    rows: csv::Writer<File>,
}

impl Sheet {
    fn new(path: &Path) -> io::Result<Self> {
        let spool = tempfile::tempfile_in(path.with_file_name("."))?;
        Ok(Self {
            names: Vec::new(),
            rows: csv::WriterBuilder::new().flexible(true).from_writer(spool),
        })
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
        // It may be a link, which is to be replaced and not followed.
        fs::remove_file(path).ok();
        let mut table = csv::Writer::from_writer(File::create_new(path)?);
        let is_taken = |name: &str| LEADING.contains(&name) || TRAILING.contains(&name);
        let names = self
            .names
            .iter()
            .map(|name| if is_taken(name) { format!("value.{name}") } else { name.clone() });
        let header =
            LEADING.map(String::from).into_iter().chain(names).chain(TRAILING.map(String::from));
        table.write_record(header.map(|name| as_text(&name).into_owned()))?;

        let own = LEADING.len() + TRAILING.len();
        let order = (0..LEADING.len()).chain(own..own + self.names.len()).chain(LEADING.len()..own);
        for row in
            csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(spool).records()
        {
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
