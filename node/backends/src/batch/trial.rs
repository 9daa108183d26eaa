//! Asking a batch system what the node would ask it, for `doctor`.

use tokio::runtime::Handle;

use super::BatchSettings;
use super::shell::UserShell;
use crate::health::try_writing;
use crate::{Fault, Settings};

const ADVICE: &str = "check `queue` under [batch], and the batch system itself";

/// Blocks for as long as the batch system takes.
pub(crate) fn try_out(tasks: &Settings, batch: &BatchSettings, runtime: Handle) -> Vec<Fault> {
    let spool = batch.shared.join(batch.spool_name());
    let (dialects, mut shell) = match UserShell::with_dialects(&tasks.user, batch, runtime) {
        Ok(client) => client,
        Err(error) => {
            let advice = "start the node where the batch system's commands work, and check [batch]";
            return vec![Fault::new(error, advice)];
        }
    };
    let mut faults = Vec::new();
    if let Err(error) = try_writing(&spool, &shell.account) {
        faults.push(Fault::new(
            format!("the spool, {}, cannot be written: {error}", spool.display()),
            "make it writable, with free room and inodes, or change `shared` under [batch]",
        ));
    }
    let prefix = batch.prefix();
    match dialects.any().list(&mut shell, &prefix).map(|it| it.unreadable_about(&prefix, None)) {
        Err(error) => {
            faults.push(Fault::new(format!("its jobs cannot be listed: {error}"), ADVICE))
        }
        Ok(Some(entry)) => faults.push(Fault::new(
            format!("one of this site's batch jobs is listed in an unknown form: {entry}"),
            "other jobs go on; see whether a wrapper or a newer release changes the list",
        )),
        Ok(None) => {}
    }
    if let Err(error) = dialects.survey(&mut shell, batch, &Default::default()) {
        faults.push(Fault::new(format!("its machines cannot be listed: {error}"), ADVICE));
    }
    faults
}
