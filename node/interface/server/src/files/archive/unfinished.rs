//! The files of the tasks that have not succeeded yet: as they are now, or as last saved.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use smartgrid_api::{CHECKPOINT_DIRECTORY, RUNNING_DIRECTORY};
use smartgrid_magate::TaskReport;
use smartgrid_proto::message::Inspection;
use smartgrid_proto::{DeclaredOutputs, FileTime, Plan, Point, RelPath};
use tar::EntryType;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::{Archive, header};
use crate::Result;
use crate::http::wait;
use crate::running::{Channel, running_at};
use crate::tasks::view::directory_below;

/// A site that sends nothing for this long is given up.
const STALL: Duration = Duration::from_secs(30);

struct FromSite(Channel);

impl Read for FromSite {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        wait(async { timeout(STALL, self.0.read(buffer)).await? })
    }
}

impl Archive<'_> {
    pub(super) fn add_unfinished(&mut self, plan: &Plan, task: &TaskReport) -> Result<()> {
        let place = running_at(task);
        let template = plan.step(plan.id(&task.step)).action();
        let Some(template) = template.filter(|_| place.is_some() || task.checkpoint.is_some())
        else {
            return Ok(());
        };
        let number = task.number.unwrap_or(task.inherited_number);
        let point = Point { number, values: task.values.clone(), ..Point::default() };
        let Ok(action) = point.action(template) else { return Ok(()) };
        let paths = Vec::from_iter(action.outputs_to_collect().chain(&action.checkpoint).cloned());
        if let Some((attempt, site)) = place.filter(|_| !paths.is_empty())
            && let Ok((_, channel)) =
                wait(self.node.inspect((site, self.job), Inspection::Files(attempt, paths.clone())))
        {
            let directory = directory_below(RUNNING_DIRECTORY, task);
            return self.add_snapshot(
                directory.as_ref(),
                &paths.iter().collect(),
                FromSite(channel),
            );
        }
        let Some(checkpoint) = &task.checkpoint else { return Ok(()) };
        let saved = DeclaredOutputs::from_iter(&action.checkpoint);
        self.add_tree(
            directory_below(CHECKPOINT_DIRECTORY, task).as_ref(),
            checkpoint.files,
            |path| saved.cover(path),
        )
    }

    /// Passes on the declared files in a site's archive. That stops short if the task ends meanwhile.
    fn add_snapshot(
        &mut self,
        directory: &Path,
        declared: &DeclaredOutputs,
        snapshot: FromSite,
    ) -> Result<()> {
        for entry in tar::Archive::new(snapshot).entries()?.map_while(Result::ok) {
            let path = entry.path().ok().and_then(|path| path.to_str()?.parse::<RelPath>().ok());
            let (kind, size) = (entry.header().entry_type(), entry.size());
            let Some(path) = path.filter(|path| kind.is_file() && declared.cover(path)) else {
                continue;
            };
            let mode = if entry.header().mode()? & 0o100 == 0 { 0o644 } else { 0o755 };
            let modified = entry.header().mtime()?.checked_mul(1_000_000_000).map(FileTime);
            let mut content = entry.take(size);
            self.append(
                header(EntryType::Regular, mode, size),
                &directory.join(&path),
                modified,
                None,
                &mut content,
            )?;
            if content.limit() > 0 {
                return Err(io::Error::other(format!("{path} broke off")).into());
            }
        }
        Ok(())
    }
}
