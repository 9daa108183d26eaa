//! The long format of `qstat -f` and `pbsnodes`.
//!
//! Their JSON is not used: a backslash or an odd number in a job's environment makes it invalid
//! in many releases.

use std::collections::BTreeMap;

use smartgrid_proto::Size;

use crate::{QueryError, Result};

/// A heading, and the indented `key = value` lines below it.
pub(super) struct Record<'a> {
    pub(super) name: &'a str,
    values: BTreeMap<&'a str, String>,
}

/// `heading` is what stands before each record's name. A site's banner may come before the first.
pub(super) fn records<'a>(
    program: &'static str,
    heading: &str,
    text: &'a str,
) -> Result<Vec<Record<'a>>> {
    let mut records: Vec<Record> = Vec::new();
    let mut key = "";
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let name = line.strip_prefix(heading).filter(|_| !line.starts_with([' ', '\t']));
        let pair = line.strip_prefix("    ").and_then(|line| line.split_once(" = "));
        match (name, pair, records.last_mut()) {
            (Some(name), ..) => records.push(Record { name: name.trim(), values: BTreeMap::new() }),
            (_, Some((name, value)), Some(record)) => {
                key = name.trim();
                record.values.entry(key).or_insert_with(|| value.into());
            }
            // A long value is folded with a tab, and one in the environment may have line breaks.
            (.., Some(record)) => {
                record.values.entry(key).or_default().push_str(line.trim_start_matches('\t'));
            }
            (.., None) => {}
        }
    }
    let is_whole = text.trim().is_empty() || (text.ends_with('\n') && !records.is_empty());
    if is_whole { Ok(records) } else { Err(QueryError::garbled(program, text)) }
}

impl Record<'_> {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|value| value.trim())
    }

    pub(super) fn count(&self, key: &str) -> Option<u32> {
        self.get(key)?.parse().ok()
    }

    pub(super) fn size(&self, key: &str) -> Option<Size> {
        self.get(key)?.parse().ok()
    }
}
