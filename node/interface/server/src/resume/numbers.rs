//! Finding the steps that may read their tasks' numbers.
//!
//! A point that is added to a list renumbers those after it. That changes a result only if the task
//! looks at its number, for which it has to name the variable. What cannot be searched for that name
//! counts as if it had it.

use std::collections::BTreeMap;
use std::io::{self, Read};

use smartgrid_datastore::{EntryContent, FileStore};
use smartgrid_magate::Resumes;
use smartgrid_proto::{Blob, HomeTag, JobId, Needs, Object, Plan, Size, Step, Tree};

use crate::Node;

const VARIABLE: &str = "SMARTGRID_TASK";
/// The most that is searched for one job.
const MAX_SEARCHED: Size = Size(1 << 30);
const PIECE: u64 = 1 << 20;

/// It blocks. A step with a file that cannot be read counts as one that reads its number.
pub(super) fn resumes(node: &Node, earlier: JobId, plan: &Plan) -> Resumes {
    let (files, home) = (&node.files, node.id().tag());
    let mut search = Search { files, home, found: BTreeMap::new(), left: MAX_SEARCHED.0 };
    let has_sweep = plan.job().steps.iter().any(|step| step.sweep.is_some());
    Resumes::new(earlier, plan, |id| has_sweep && search.in_step(plan.step(id)).unwrap_or(true))
}

struct Search<'a> {
    files: &'a FileStore,
    home: HomeTag,
    /// Steps share their project.
    found: BTreeMap<Object, bool>,
    /// The bytes that may still be searched.
    left: u64,
}

fn is_in(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, VARIABLE.as_bytes()).is_some()
}

impl Search<'_> {
    fn in_step(&mut self, step: &Step) -> io::Result<bool> {
        let Some(action) = step.action() else { return Ok(false) };
        let Needs { image, app, .. } = &action.needs;
        let has_packed_code = action.software.is_some() || image.is_some() || app.is_some();
        let mut is_found = has_packed_code
            || action.words().chain(action.env.values()).any(|it| it.contains(VARIABLE));
        for object in step.objects() {
            is_found = is_found || self.in_object(object)?;
        }
        Ok(is_found)
    }

    fn in_object(&mut self, object: Object) -> io::Result<bool> {
        if let Some(&is_found) = self.found.get(&object) {
            return Ok(is_found);
        }
        let Some(left) = self.left.checked_sub(object.size().0) else { return Ok(true) };
        self.left = left;
        let is_found = match object {
            Object::Blob(blob) => self.in_file(blob)?,
            Object::Tree(tree) => self.in_tree(tree)?,
        };
        self.found.insert(object, is_found);
        Ok(is_found)
    }

    fn in_file(&self, blob: Blob) -> io::Result<bool> {
        let (file, mut piece) = (self.files.read(self.home, blob, 0)?, Vec::new());
        while (&file).take(PIECE).read_to_end(&mut piece)? > 0 {
            if is_in(&piece) {
                return Ok(true);
            }
            piece.drain(..piece.len().saturating_sub(VARIABLE.len()));
        }
        Ok(false)
    }

    fn in_tree(&self, tree: Tree) -> io::Result<bool> {
        let mut is_found = false;
        for page in self.files.pages(self.home, tree)? {
            self.files.each_entry(
                self.home,
                &self.files.page(self.home, page)?,
                |_, content| {
                    is_found = is_found
                        || match content {
                            EntryContent::Bytes(bytes) => is_in(bytes),
                            EntryContent::Stored(blob) => self.in_file(blob)?,
                        };
                    Ok(())
                },
            )?;
        }
        Ok(is_found)
    }
}
