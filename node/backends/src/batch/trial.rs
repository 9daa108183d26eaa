//! Asking a batch system what the node would ask it, for `doctor`.

use tokio::runtime::Handle;

use super::BatchSettings;
use super::shell::UserShell;
use crate::health::try_writing;
use crate::{Fault, Settings};

const SEE_TO_IT: &str = "check `queue` under [batch], and the batch system itself";

/// Blocks for as long as the batch system takes.
pub(crate) fn try_out(tasks: &Settings, batch: &BatchSettings, runtime: Handle) -> Vec<Fault> {
    let spool = batch.shared.join(batch.spool_name());
    let (dialect, mut shell) = match UserShell::with_dialect(tasks, batch, runtime) {
        Ok(client) => client,
        Err(error) => {
            return vec![Fault::new(
                error,
                "start the node where the batch system's commands work, and check [batch]",
            )];
        }
    };
    let unwritable = try_writing(&spool, &shell.account).err().map(|error| {
        Fault::new(
            format!("the spool, {}, cannot be written: {error}", spool.display()),
            "make it writable, with free room and inodes, or change `shared` under [batch]",
        )
    });
    let listed = match dialect.list(&mut shell, &batch.prefix()) {
        Err(trouble) => {
            Some(Fault::new(format!("its jobs cannot be listed: {trouble}"), SEE_TO_IT))
        }
        Ok(listing) => listing.unreadable_about(&batch.prefix(), None).map(|entry| {
            Fault::new(
                format!("one of this site's batch jobs is listed in an unknown form: {entry}"),
                "other jobs go on; see whether a wrapper or a newer release changes the list",
            )
        }),
    };
    let surveyed = dialect.survey(&mut shell).err();
    let surveyed =
        surveyed.map(|it| Fault::new(format!("its machines cannot be listed: {it}"), SEE_TO_IT));
    [unwritable, listed, surveyed].into_iter().flatten().collect()
}
