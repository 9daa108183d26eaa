//! What must be done before a store of format 1 is opened, which migrates it.

use smartgrid_backends::Batch;
use smartgrid_cli::Failure;
use smartgrid_datastore::{Disk, FORMAT_VERSION, NodeDir, runs_tasks_in_format_1};
use tracing::info;

use super::{Site, Stop};

/// Refuses, with nothing changed, while only the earlier release can see the site's tasks out.
pub(super) fn prepare(dir: &NodeDir, disk: &dyn Disk, site: Site) -> Result<(), Stop> {
    if let Some((tasks, batch)) = site.runner.zip(site.batch) {
        if runs_tasks_in_format_1(disk)? {
            let refusal = Failure::bad_input("batch jobs of an earlier release still run tasks")
                .hint("start that release again, and upgrade after `smartgrid drain --wait`");
            return Err(refusal.into());
        }
        Batch::clear_spool(&tasks, &batch).map_err(Failure::bad_input)?;
    }
    info!("migrating the store to format {FORMAT_VERSION}");
    Ok(dir.mark_format()?)
}
