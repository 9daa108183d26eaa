//! Lists of lines and CSV tables, as editors and spreadsheets save them.

use csv::{ReaderBuilder, Trim};
use smartgrid_proto::{Form, Table, Texts, limits, template};

use crate::diagnostic::{Diagnostic, Fault};
use crate::{suggest, text};

/// The most bytes in a list or a table. A caller need read only one more to have it refused.
pub const MAX_TABLE_BYTES: usize = 32 << 20;

const MAX_COLUMNS: usize = 1000;

/// The first of these that the header has is the separator: names hold commas far more often than
/// semicolons.
const DELIMITERS: [char; 4] = ['\t', ';', ',', '|'];

/// Follows the last row. No file holds it, so if it is swallowed, a quote was left open.
const END: &str = "\0";

/// The values in a file.
#[derive(Debug)]
pub struct Listed {
    /// The values.
    pub table: Table,
    /// What may not be as its writer meant it.
    pub warning: Option<Diagnostic>,
}

/// Reads a CSV table, or else one value of this name from each line that is not blank.
pub fn read_values(bytes: &[u8], name: &str, form: &Form) -> Result<Listed, Diagnostic> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Diagnostic::new("the file is a workbook or an archive, not text")
            .hint("save it as CSV"));
    }
    let text = text::decode_within(bytes, MAX_TABLE_BYTES)?;
    let listed = match form {
        Form::Csv(wanted) => csv(&text, wanted),
        Form::Lines | Form::Files => lines(&text, name).map(|table| (table, None)),
    };
    match listed.map_err(|fault| fault.locate(&text))? {
        (table, _) if table.cells.count() == 0 => Err(Diagnostic::new("the file lists no values")),
        (table, warning) => Ok(Listed { table, warning: warning.map(|it| it.locate(&text)) }),
    }
}

fn lines(text: &str, name: &str) -> Result<Table, Fault> {
    let (mut cells, mut offset) = (Texts::default(), 0);
    for line in text.split('\n') {
        if !line.trim().is_empty() {
            push(&mut cells, line, offset)?;
        }
        offset += line.len() + 1;
    }
    Ok(Table::list(name, cells))
}

fn push(cells: &mut Texts, cell: &str, offset: usize) -> Result<(), Fault> {
    if cell.len() > limits::WORD_BYTES {
        return Err(Fault::new(offset, "this value is past the limit of 128 KiB"));
    }
    cells.push(cell);
    Ok(())
}

fn csv(text: &str, wanted: &[String]) -> Result<(Table, Option<Fault>), Fault> {
    let (start, delimiter, trim) = dialect(text);
    let ended = format!("{}\n{END}", &text[start..]);
    let mut reader = ReaderBuilder::new();
    let reader = reader.delimiter(delimiter).trim(trim).has_headers(false).flexible(true);
    let mut rows =
        reader.from_reader(ended.as_bytes()).into_records().flatten().filter_map(|row| {
            let offset = start + row.position().map_or(0, |position| position.byte() as usize);
            let offset = text.len() - text.get(offset..).unwrap_or_default().trim_start().len();
            match row.iter().next_back().and_then(|last| last.strip_suffix(END)) {
                None if row.iter().all(|cell| cell.trim().is_empty()) => None,
                None => Some(Ok((offset, row))),
                Some("") => None,
                Some(_) => Some(Err(Fault::new(offset, "a quote in this row is never closed"))),
            }
        });
    let Some((header_offset, header)) = rows.next().transpose()? else {
        return Ok((Table::list("", Texts::default()), None));
    };
    let names = Vec::from_iter(header.iter().map(column_name));
    let columns = choose(header_offset, &names, wanted)?;
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);

    let (mut cells, mut warning) = (Texts::default(), None);
    for row in rows {
        let (offset, row) = row?;
        // A first column without a name holds the numbers of the rows, as pandas and R write it.
        let is_unnamed =
            |column: usize| column > 0 && names.get(column).is_none_or(String::is_empty);
        let stray =
            row.iter().enumerate().find(|&(at, it)| is_unnamed(at) && !it.trim().is_empty());
        if let Some((column, _)) = stray {
            let message =
                format!("this row has a value in column {}, which has no name", column + 1);
            return Err(Fault::new(offset, message).hint(
                "the first row must name every column: remove any title above it, and put a \
                 value that holds the separator in quotes",
            ));
        } else if row.len() < width {
            let message = format!("this row has {} of the table's {width} columns", row.len());
            return Err(
                Fault::new(offset, message).hint("fill it up, or remove it if it is a note")
            );
        } else if row.iter().zip(&header).all(|(cell, name)| cell.trim() == name.trim()) {
            return Err(Fault::new(offset, "this row repeats the names of the columns"));
        }
        if ["total", "totals", "sum"].contains(&row[0].trim().to_lowercase().as_str()) {
            let message = "this row looks like a total, but gets a task like any other";
            warning = Some(Fault::new(offset, message));
        }
        for &column in &columns {
            push(&mut cells, &row[column], offset)?;
            if warning.is_none() && delimiter != b',' && has_decimal_comma(&row[column]) {
                let message =
                    format!("tasks get {:?} as it is written, with its comma", &row[column]);
                warning = Some(Fault::new(offset, message));
            }
        }
    }
    let columns = columns.into_iter().map(|column| names[column].clone()).collect();
    Ok((Table { columns, cells }, warning))
}

/// Where the table begins, what separates its cells, and whether they are padded with spaces.
fn dialect(text: &str) -> (usize, u8, Trim) {
    if let [b's', b'e', b'p', b'=', declared, b'\n', ..] = text.as_bytes() {
        return (6, *declared, Trim::None);
    }
    // Should the first line be a title, the second tells, and so gives the title away.
    for line in text.lines().filter(|line| !line.trim().is_empty()).take(2) {
        let unquoted: String = line.split('"').step_by(2).collect();
        if let Some(delimiter) = DELIMITERS.into_iter().find(|&it| unquoted.contains(it)) {
            let is_padded = unquoted.split(delimiter).any(|name| name != name.trim());
            return (0, delimiter as u8, if is_padded { Trim::All } else { Trim::None });
        }
    }
    (0, b',', Trim::None)
}

/// A column's name as a placeholder has it, so `learning rate` is `learning_rate`.
pub(crate) fn column_name(heading: &str) -> String {
    let words = heading.split(|c: char| !c.is_alphanumeric() && c != '_');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

/// The positions of the wanted columns, or of all that have a name.
fn choose(offset: usize, names: &[String], wanted: &[String]) -> Result<Vec<usize>, Fault> {
    if names.len() > MAX_COLUMNS {
        return Err(Fault::new(
            offset,
            format!("the table is past the limit of {MAX_COLUMNS} columns"),
        ));
    }
    let known = Vec::from_iter(names.iter().map(String::as_str).filter(|name| !name.is_empty()));
    let find = |name: &str| {
        match Vec::from_iter((0..names.len()).filter(|&at| names[at] == name))[..] {
        [] => Err(suggest::unknown(offset, "column", name, &known)),
        [column] if template::is_name(name) => Ok(column),
        [_] => Err(Fault::new(offset, format!("{name:?} cannot name a column")).hint(
            "the first row must name the columns, in ASCII and beginning with a letter; `columns` can leave some out",
        )),
        _ => Err(Fault::new(offset, format!("two columns are named `{name}`"))),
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
