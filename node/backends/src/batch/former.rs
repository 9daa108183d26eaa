//! Ending the allocations that a node has left behind under other settings.

use std::{fs, io};

use smartgrid_datastore::NodeDir;
use smartgrid_dialects::State;
use smartgrid_proto::codec;
use tokio::runtime::Handle;
use tracing::warn;

use super::shell::UserShell;
use super::{BatchSettings, spool};
use crate::{Error, removal};

/// Ends the batch jobs and the spool of each place where a site has had some, unless that is where
/// it has them `now`. `user` is that of its tasks.
pub async fn end_former_allocations(
    dir: &NodeDir,
    user: &str,
    now: Option<&BatchSettings>,
) -> io::Result<()> {
    let (path, user, now) = (dir.path().join("batch-systems"), user.to_owned(), now.cloned());
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || {
        let system = |it: &BatchSettings| (it.system, it.queues[0].options.cluster());
        let before = fs::read(&path).unwrap_or_default();
        let mut all: Vec<BatchSettings> = codec::decode(&before).unwrap_or_default();
        all.retain(|former| match &now {
            Some(now) if system(now) == system(former) && now.shared == former.shared => false,
            now => end(former, &user, runtime.clone()).is_err_and(|error| {
                warn!(%error, "this site's jobs in {} cannot be cancelled", former.system);
                // In the same system, they are cancelled as strays.
                now.as_ref().is_none_or(|now| system(now) != system(former))
            }),
        });
        all.extend(now);
        match all.is_empty() {
            true => fs::remove_file(path).or(Ok(())),
            false if codec::encode(&all) == before => Ok(()),
            false => spool::write(&path, &all),
        }
    })
    .await?
}

fn end(former: &BatchSettings, user: &str, runtime: Handle) -> Result<(), Error> {
    let (dialects, mut shell) = UserShell::with_dialects(user, former, runtime)?;
    let failed = |error: smartgrid_dialects::QueryError| Error::Batch(error.to_string());
    let listed =
        dialects.any().list(&mut shell, &former.prefix()).map_err(failed)?.jobs.into_iter();
    let live = listed.filter(|it| !matches!(it.state, State::Ended(_)));
    let jobs = Vec::from_iter(live.map(|it| (it.tag, it.id)));
    if !jobs.is_empty() {
        warn!(count = jobs.len(), "[batch] has changed, so the former allocations are cancelled");
        dialects.any().cancel(&mut shell, &jobs).map_err(failed)?;
    }
    let spool = former.shared.join(former.spool_name());
    _ = shell.account.visit(|| removal::remove(&spool));
    _ = fs::remove_dir(spool);
    Ok(())
}
