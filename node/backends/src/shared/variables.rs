//! The variables that an installer leaves for the tasks of its software.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use crate::scratch;

pub(crate) type Variables = BTreeMap<String, String>;

const FILE: &str = "smartgrid.env";
const LONGEST: usize = 64 << 10;

/// Reads them from a prefix. The error says what is wrong with the file.
pub(crate) fn read_variables(prefix: &Path, owner: u32) -> Result<Variables, String> {
    let read = || {
        let mut bytes = Vec::new();
        let file = scratch::open_plain(&prefix.join(FILE), owner)?;
        file.take(LONGEST as u64 + 1).read_to_end(&mut bytes)?;
        parse(&bytes).map_err(io::Error::other)
    };
    read().map_err(|error| format!("left no usable {FILE}: {error}"))
}

fn parse(bytes: &[u8]) -> Result<Variables, &'static str> {
    if bytes.len() > LONGEST {
        return Err("it is longer than 64 KiB");
    }
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
    let variable = |record: &str| {
        let parts = record.split_once('=').filter(|(name, _)| !name.is_empty());
        parts.map(|(name, value)| (name.into(), value.into())).ok_or("a record is not NAME=VALUE")
    };
    text.split_terminator('\0').map(variable).collect()
}
