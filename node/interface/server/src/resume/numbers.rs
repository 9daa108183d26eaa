//! Finding the steps that may read their tasks' numbers.
//!
//! A point that is added to a list renumbers those after it. That changes a result only if the task
//! looks at its number, for which it has to name the variable.

use std::collections::BTreeMap;
use std::io::{self, Read};

use smartgrid_datastore::{EntryContent, FileStore};
use smartgrid_magate::Resumes;
use smartgrid_proto::{
    Blob, FileEntry, FileKind, HomeTag, JobId, Plan, Size, Step, Tree, TreeKind,
};

use crate::Node;

const VARIABLE: &str = "SMARTGRID_TASK";
/// A larger file is taken for data, unless it can be run.
const MAX_SOURCE: Size = Size(1 << 20);
const PIECE: u64 = 1 << 20;

/// It blocks. A step with a file that cannot be read counts as one that reads its number.
pub(super) fn resumes(node: &Node, earlier: JobId, plan: &Plan) -> Resumes {
    let mut search = Search { files: &node.files, home: node.id().tag(), trees: BTreeMap::new() };
    let has_sweep = plan.job().steps.iter().any(|step| step.sweep.is_some());
    Resumes::new(earlier, plan, |id| has_sweep && search.in_step(plan.step(id)).unwrap_or(true))
}

struct Search<'a> {
    files: &'a FileStore,
    home: HomeTag,
    /// Steps share their project.
    trees: BTreeMap<Tree, bool>,
}

fn is_in(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(VARIABLE)
}

impl Search<'_> {
    fn in_step(&mut self, step: &Step) -> io::Result<bool> {
        let Some(action) = step.action() else { return Ok(false) };
        let mut is_found =
            action.words().chain(action.env.values()).any(|it| it.contains(VARIABLE));
        let is_data = |entry: &&FileEntry| action.data.contains(&entry.path);
        let sent = step.inputs.iter().chain(&*step.stock).filter(|entry| !is_data(entry));
        for kind in sent.map(|entry| entry.kind).chain(action.project.map(FileKind::Tree)) {
            is_found = is_found
                || match kind {
                    FileKind::File { blob, executable } => self.in_file(blob, executable)?,
                    FileKind::Tree(tree) => self.in_tree(tree)?,
                    FileKind::Directory => false,
                };
        }
        Ok(is_found)
    }

    fn in_file(&self, blob: Blob, is_program: bool) -> io::Result<bool> {
        if blob.size > MAX_SOURCE && !is_program {
            return Ok(false);
        }
        let (file, mut piece) = (self.files.read(self.home, blob, 0)?, Vec::new());
        while (&file).take(PIECE).read_to_end(&mut piece)? > 0 {
            if is_in(&piece) {
                return Ok(true);
            }
            piece.drain(..piece.len().saturating_sub(VARIABLE.len()));
        }
        Ok(false)
    }

    fn in_tree(&mut self, tree: Tree) -> io::Result<bool> {
        if let Some(&is_found) = self.trees.get(&tree) {
            return Ok(is_found);
        }
        let mut is_found = false;
        for page in self.files.pages(self.home, tree)? {
            self.files.each_entry(
                self.home,
                &self.files.page(self.home, page)?,
                |entry, content| {
                    let is_program = matches!(entry.kind, TreeKind::File { executable: true, .. });
                    is_found = is_found
                        || match content {
                            EntryContent::Bytes(bytes) => is_in(bytes),
                            EntryContent::Stored(blob) => self.in_file(blob, is_program)?,
                        };
                    Ok(())
                },
            )?;
        }
        self.trees.insert(tree, is_found);
        Ok(is_found)
    }
}
