//! Lists of lines and CSV tables, as people, editors and spreadsheets save them.
//!
//! [`header`] finds a table below its title and remarks, and [`suspect`] finds the rows that may
//! not be tasks. What could be read in two ways is refused, unless the job's [`Rules`] settle it.

mod header;
mod rules;
mod suspect;

use std::io::Read;

use csv::{ReaderBuilder, StringRecord, Trim};
use smartgrid_proto::{Form, Table, Texts, limits, template};

use self::header::Header;
pub use self::rules::{Rules, RulesIn};
use self::suspect::Rows;
use crate::{Diagnostic, ReadError, Result, suggest, text};

/// The most bytes in a list or a table. A caller need read only one more to have it refused.
pub const MAX_TABLE_BYTES: usize = 32 << 20;

const MAX_COLUMNS: usize = 1000;
const MAX_CELLS: usize = 16_000_000;

/// Follows the last row. No file holds it, so if it is swallowed, a quote was left open.
const END: &str = "\0";

/// The values in a file.
#[derive(Debug)]
pub struct Listed {
    /// The values.
    pub table: Table,
    /// The line on which each row begins, counted from 1.
    pub lines: Vec<u32>,
    /// What may not be as its writer meant it.
    pub warning: Option<Diagnostic>,
}

/// Reads a CSV table, or else one value of this name from each line that is not blank.
pub fn read_values(
    bytes: &[u8],
    name: &str,
    form: &Form,
    rules: &Rules,
) -> Result<Listed, Diagnostic> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Diagnostic::new("the file is a workbook or an archive, not text")
            .hint("save it as CSV"));
    }
    rules.validate()?;
    let text = text::decode_within(bytes, MAX_TABLE_BYTES)?;
    let mut values = Values::default();
    let columns = match form {
        Form::Csv(wanted) => csv(&text, wanted, rules, &mut values),
        Form::Lines | Form::Files => lines(&text, rules, &mut values).map(|()| vec![name.into()]),
    };
    let columns = columns.map_err(|error| error.locate(&text))?;
    let Values { cells, lines, warning, .. } = values;
    if cells.count() == 0 {
        return Err(Diagnostic::new("the file lists no values"));
    }
    let warning = warning.map(|error| error.locate(&text));
    Ok(Listed { table: Table { columns, cells }, lines, warning })
}

/// The rows that have been read so far.
#[derive(Default)]
struct Values {
    cells: Texts,
    lines: Vec<u32>,
    /// Where the last row begins.
    offset: usize,
    warning: Option<ReadError>,
}

impl Values {
    fn begin_row(&mut self, text: &str, offset: usize) -> Result<()> {
        if self.lines.len() as u64 == limits::TASKS {
            return Err(ReadError::past_limit(offset, "file", self.lines.len(), "rows"));
        }
        let breaks = text[self.offset..offset].matches('\n').count() as u32;
        self.lines.push(self.lines.last().unwrap_or(&1) + breaks);
        self.offset = offset;
        Ok(())
    }

    fn push(&mut self, cell: &str, what: impl Fn() -> String) -> Result<()> {
        if cell.len() > limits::WORD_BYTES {
            return Err(ReadError::new(self.offset, what() + " is past the limit of 128 KiB"));
        }
        if self.warning.is_none() && (cell.ends_with([' ', '\t']) || cell.contains('\u{a0}')) {
            let message =
                what() + " ends in a space or has a no-break space, and its task gets that";
            self.warning = Some(ReadError::new(self.offset, message));
        }
        self.cells.push(cell);
        Ok(())
    }
}

/// The lines that are not blank, each with its offset.
fn filled_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let placed = text.split('\n').scan(0, |next, line| {
        let offset = std::mem::replace(next, *next + line.len() + 1);
        Some((offset, line))
    });
    placed.filter(|(_, line)| !line.trim().is_empty())
}

fn lines(text: &str, rules: &Rules, values: &mut Values) -> Result<()> {
    let mut rows = Rows::new(1);
    for (offset, line) in filled_lines(text) {
        let is_confirmed = match rules.keeps(|| line.into()) {
            Some(false) => continue,
            None if values.lines.is_empty() && suspect::is_comment(line) => {
                let error = ReadError::new(offset, "the remarks above the first value get no task");
                values.warning.get_or_insert(error);
                continue;
            }
            said => said.is_some(),
        };
        rows.add_line(offset, line, is_confirmed);
        values.begin_row(text, offset)?;
        values.push(line, || "this line".into())?;
    }
    rows.first_suspect().map_or(Ok(()), |suspect| Err(rules.refusal(suspect, false)))
}

/// Reads the rows, and returns the names of the columns.
fn csv(text: &str, wanted: &[String], rules: &Rules, values: &mut Values) -> Result<Vec<String>> {
    let Some(header) = header::find(text, wanted, rules)? else { return Ok(Vec::new()) };
    let mut records = records(text, &header)?;
    let Some((header_offset, headings)) = records.next().transpose()? else {
        return Ok(Vec::new());
    };
    let names = Vec::from_iter(headings.iter().map(column_name));
    let columns = choose(header_offset, &names, wanted)?;
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    // Some programs quote every text, and then quotes say nothing.
    let quotes_tell = !text[header_offset..].starts_with('"');
    let separator = String::from(char::from(header.delimiter));

    let mut rows = Rows::new(width);
    for record in records {
        let (offset, row) = record?;
        // A cell that holds the separator needs its quotes anyway.
        let is_quoted = quotes_tell
            && text[offset..].starts_with('"')
            && !row[0].contains([char::from(header.delimiter), '"', '\n']);
        let is_alone = row.iter().skip(1).all(|cell| cell.trim().is_empty());
        let is_no_row = !(width..=headings.len()).contains(&row.len()) || is_alone && width > 1;
        let is_confirmed = match rules.keeps(|| Vec::from_iter(&row).join(&separator)) {
            Some(false) => continue,
            None if is_no_row && suspect::is_comment(&row[0]) => continue,
            None if is_alone && width > 1 && is_section(&row[0]) => {
                if !filled_lines(&text[..header_offset]).any(|(_, line)| is_section(line)) {
                    let message = "this row could begin another section, or be a task's";
                    let hint =
                        "save the table in a file of its own, or name this row in `keep_rows`";
                    return Err(ReadError::new(offset, message).hint(hint));
                }
                let error =
                    ReadError::new(offset, "the table ends here, where the next section begins");
                values.warning.get_or_insert(error);
                break;
            }
            said => said.is_some() || is_quoted,
        };
        check_shape(offset, &row, &names[..width], &headings)?;
        let above =
            text[..offset].trim_end_matches([' ', '\t']).lines().next_back().unwrap_or_default();
        let follows_blank = above.chars().all(|c| c.is_whitespace() || separator.contains(c));
        rows.add(offset, &row, &separator, is_confirmed, follows_blank);
        values.begin_row(text, offset)?;
        for (column, name) in &columns {
            let cell = &row[*column];
            values.push(cell, || format!("this row's value in column `{name}`"))?;
            if values.warning.is_none() && header.delimiter != b',' && has_decimal_comma(cell) {
                let message = format!(
                    "tasks get {cell:?} in column `{name}` as it is written, with its comma"
                );
                values.warning = Some(ReadError::new(offset, message));
            }
        }
    }
    match rows.first_suspect() {
        Some(suspect) => Err(rules.refusal(suspect, true)),
        None => Ok(columns.into_iter().map(|(_, name)| name).collect()),
    }
}

/// Whether a line is like `[Data],,`, which heads a section of an instrument's sample sheet.
fn is_section(line: &str) -> bool {
    let name = line.trim_matches([',', ';', '\t', ' ', '"']).strip_prefix('[');
    let name = name.and_then(|name| name.strip_suffix(']'));
    name.is_some_and(|name| template::is_name(&name.replace(' ', "_")))
}

/// The header and the rows that are not blank, each with its offset.
fn records<'a>(
    text: &'a str,
    &Header { start, delimiter, is_padded }: &Header,
) -> Result<impl Iterator<Item = Result<(usize, StringRecord)>> + use<'a>> {
    // One row may have them all, and is read whole.
    if let Some((offset, _)) = text.match_indices(char::from(delimiter)).nth(MAX_CELLS) {
        return Err(ReadError::past_limit(offset, "table", MAX_CELLS, "cells"));
    }
    let ended = text.as_bytes()[start..].chain(&b"\n"[..]).chain(END.as_bytes());
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).trim(if is_padded { Trim::All } else { Trim::None });
    let records = reader.has_headers(false).flexible(true).from_reader(ended).into_records();
    Ok(records.flatten().filter_map(move |row| {
        let offset = start + row.position().map_or(0, |position| position.byte() as usize);
        let offset = text.len() - text.get(offset..).unwrap_or_default().trim_start().len();
        match row.iter().next_back().and_then(|last| last.strip_suffix(END)) {
            None if row.iter().all(|cell| cell.trim().is_empty()) => None,
            None => Some(Ok((offset, row))),
            Some("") => None,
            Some(_) => Some(Err(ReadError::new(offset, "a quote in this row is never closed"))),
        }
    }))
}

/// Checks that a row has a cell for each name, and no other.
fn check_shape(
    offset: usize,
    row: &StringRecord,
    names: &[String],
    headings: &StringRecord,
) -> Result<()> {
    // A first column without a name holds the numbers of the rows, as pandas and R write it.
    let is_unnamed = |column: usize| column > 0 && names.get(column).is_none_or(String::is_empty);
    let stray = row.iter().enumerate().find(|&(at, it)| is_unnamed(at) && !it.trim().is_empty());
    let refuse = |message: String, hint| Err(ReadError::new(offset, message).hint(hint));
    if let Some((column, _)) = stray {
        let hint = "name every column in the header, and put a value that holds the separator in quotes; \
             if there are lines above the header, begin them with `# ` or list its names in `columns`";
        refuse(format!("this row has a value in column {}, which has no name", column + 1), hint)
    } else if let Some(name) = names.get(row.len()) {
        let (found, width) = (row.len(), names.len());
        let message = format!(
            "this row has {found} of the table's {width} columns, and no cell for `{name}`"
        );
        let hint =
            "add a separator for each empty cell, or begin the line with `# ` if it is a remark";
        refuse(message, hint)
    } else if row.iter().zip(headings).all(|(cell, name)| cell.trim() == name.trim()) {
        refuse("this row repeats the names of the columns".into(), "remove it")
    } else {
        Ok(())
    }
}

/// A column's name as a placeholder has it, so `learning rate` is `learning_rate`.
pub(crate) fn column_name(heading: &str) -> String {
    let words = heading.split(|c: char| !c.is_alphanumeric() && c != '_');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

/// The positions and names of the wanted columns, in any case, or of all that have a name.
fn choose(offset: usize, names: &[String], wanted: &[String]) -> Result<Vec<(usize, String)>> {
    if names.len().max(wanted.len()) > MAX_COLUMNS {
        return Err(ReadError::past_limit(offset, "table", MAX_COLUMNS, "columns"));
    }
    let known = Vec::from_iter(names.iter().map(String::as_str).filter(|name| !name.is_empty()));
    let find = |name: &str| {
        let is_exact = known.contains(&name);
        let is_it = |it: &String| if is_exact { it == name } else { it.eq_ignore_ascii_case(name) };
        match Vec::from_iter((0..names.len()).filter(|&at| is_it(&names[at])))[..] {
            [] => Err(suggest::unknown(offset, "column", name, &known)),
            [column] if template::is_name(name) => Ok((column, name.to_owned())),
            [column] => {
                let message = format!("{name:?} cannot name a column (column {})", column + 1);
                Err(ReadError::new(offset, message).hint(
                    "the header must name the columns, in ASCII and beginning with a letter; \
                     `columns` can leave some out",
                ))
            }
            [one, other, ..] => {
                let (one, other) = (one + 1, other + 1);
                let message = format!("two columns are named `{name}`: {one} and {other}");
                Err(ReadError::new(offset, message))
            }
        }
    };
    if wanted.is_empty() {
        known.iter().map(|name| find(name)).collect()
    } else {
        wanted.iter().map(|name| find(name)).collect()
    }
}

fn has_decimal_comma(cell: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let parts = cell.trim_start_matches('-').split_once(',');
    parts.is_some_and(|(whole, fraction)| is_digits(whole) && is_digits(fraction))
}
