//! The table of a job's tasks, which `fetch` writes beside their files.

use std::fs::File;
use std::io;
use std::path::Path;

use smartgrid_api::table::ResultsWriter;

use super::names::Names;
use crate::jobs::results::{Rows, warn_of_columns};
use crate::{Failure, Result};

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
    let mut writer =
        ResultsWriter::new(tempfile::tempfile_in(path.with_file_name(".")).map_err(unwritable)?);
    while let Some(some) = page {
        for mut row in some {
            names.rename_task(&mut row.task)?;
            writer.add(&row).map_err(unwritable)?.then(warn_of_columns);
        }
        page = rows.next().await?;
    }
    File::create_new(path).and_then(|file| writer.save(file)).map_err(unwritable)?;
    Ok(true)
}
