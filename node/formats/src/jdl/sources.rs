//! The files of a job's nodes. Their offsets go on from the job file's, so an offset also
//! tells which file is meant.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::syntax::{self, Ad};
use crate::draft::MAX_LISTED;
use crate::{Files, ReadError, Result, decode};

/// The most bytes in a job file and the files of its nodes together.
const MAX_BYTES: usize = 16 << 20;

pub(super) struct Sources<'a> {
    files: &'a dyn Files,
    /// The path and the text of each node file, by the offset at which it begins.
    texts: BTreeMap<usize, (String, String)>,
    parsed: BTreeMap<String, Rc<Ad>>,
    next: usize,
}

impl<'a> Sources<'a> {
    pub(super) fn new(text: &str, files: &'a dyn Files) -> Self {
        Self { files, texts: BTreeMap::new(), parsed: BTreeMap::new(), next: text.len() + 1 }
    }

    /// The job in the file that is named at `offset`.
    pub(super) fn load(&mut self, offset: usize, path: &str) -> Result<Rc<Ad>> {
        if let Some(ad) = self.parsed.get(path) {
            return Ok(Rc::clone(ad));
        }
        let bytes = self.files.read(path);
        let bytes =
            bytes.map_err(|why| ReadError::new(offset, format!("cannot read {path}: {why}")))?;
        let text = decode(&bytes).map_err(|why| ReadError::in_other_file(path, why))?;
        let base = self.next;
        self.next += text.len() + 1;
        if self.next > MAX_BYTES {
            let message = format!("the job's files are past the limit of {} MiB", MAX_BYTES >> 20);
            return Err(ReadError::new(offset, message));
        }
        let ad = syntax::parse(&text, base);
        self.texts.insert(base, (path.to_owned(), text));
        Ok(Rc::clone(self.parsed.entry(path.to_owned()).or_insert(ad?.into())))
    }

    /// Gives an error in a node's file that file's name, line and column.
    pub(super) fn place(&self, mut error: ReadError) -> ReadError {
        let offset = error.offset;
        if let Some((base, (path, text))) = self.texts.range(..=offset).next_back() {
            error.offset -= base;
            error = ReadError::in_other_file(path, error.locate(text));
            error.offset = offset;
        }
        error
    }

    /// Places the errors that will be shown, each once however many nodes share its file.
    pub(super) fn place_all(&self, errors: &mut Vec<ReadError>) {
        errors.sort_by_key(|error| error.offset);
        let mut distinct: Vec<ReadError> = Vec::new();
        for error in errors.drain(..) {
            let recent = distinct.iter().rev().take(MAX_LISTED);
            if !recent.take_while(|it| it.offset == error.offset).any(|it| *it == error) {
                distinct.push(error);
            }
        }
        let mut distinct = distinct.into_iter();
        errors.extend(distinct.by_ref().take(MAX_LISTED).map(|error| self.place(error)));
        errors.extend(distinct);
    }
}
