//! Which line of a file is its table's header, below any title and remarks.

use std::collections::{BTreeSet, VecDeque};

use smartgrid_proto::template;

use super::{MAX_COLUMNS, Rules, column_name, filled_lines, suspect};
use crate::{ReadError, Result};

/// The first of these that the header has is the separator: names hold commas far more often than
/// semicolons.
const DELIMITERS: [u8; 4] = *b"\t;,|";

/// The header is among this many lines, counted from the last of the remarks at the top.
const CANDIDATES: usize = 30;

/// Where a table begins, and how it is written.
pub(super) struct Header {
    pub(super) start: usize,
    pub(super) delimiter: u8,
    /// Whether there are spaces round its names, and so round all its cells.
    pub(super) is_padded: bool,
}

/// A line, read as if it were the header.
#[derive(Clone, Copy)]
struct Line<'a> {
    offset: usize,
    text: &'a str,
    delimiter: u8,
}

/// None if the file has nothing but remarks.
pub(super) fn find(text: &str, wanted: &[String], rules: &Rules) -> Result<Option<Header>> {
    let declared = match text.as_bytes() {
        [b's', b'e', b'p', b'=', declared, b'\n', ..] => Some(*declared),
        _ => None,
    };
    let mut lines = filled_lines(text)
        .skip(declared.map_or(0, |_| 1))
        .filter(|(_, line)| rules.keeps(|| line.trim_start_matches('"').into()) != Some(false))
        .map(|(offset, line)| Line::new(offset, line, declared))
        .filter(|line| line.width() > 0)
        .peekable();
    let mut top = VecDeque::new();
    while let Some(line) = lines.next_if(Line::is_commented) {
        // A table may have `#` before its header and before every row.
        let is_full = top.len() == CANDIDATES;
        if is_full && !suspect::is_comment(line.first()) && top.iter().any(|it| line.fits(it)) {
            break;
        } else if is_full {
            top.pop_front();
        }
        top.push_back(line);
    }
    let lines = Vec::from_iter(top.into_iter().chain(lines.take(CANDIDATES)));

    let wanted = BTreeSet::from_iter(wanted.iter().map(|name| name.to_ascii_lowercase()));
    let used = rules.used.filter(|_| wanted.is_empty()).unwrap_or(&wanted);
    let header = match by_names(&lines, used, !wanted.is_empty()) {
        Some(header) => Some(header),
        None => by_shape(&lines)?,
    };
    Ok(header.map(|line| Header {
        start: line.offset,
        delimiter: line.delimiter,
        is_padded: declared.is_none() && line.is_padded(),
    }))
}

/// The line with the most names that the job uses, unless a line above it is plainly a header.
/// `are_columns` is whether the job says that they are its table's columns.
fn by_names<'a>(
    lines: &[Line<'a>],
    used: &BTreeSet<String>,
    are_columns: bool,
) -> Option<Line<'a>> {
    let hits = |line: &Line| {
        line.cells().filter(|cell| used.contains(&column_name(cell).to_ascii_lowercase())).count()
    };
    let rank = |&(at, line): &(usize, &Line)| {
        let is_followed = lines.get(at + 1).is_some_and(|next| next.fits(line));
        (hits(line), is_followed, !line.is_commented(), std::cmp::Reverse(at))
    };
    let (at, best) = lines.iter().enumerate().max_by_key(rank)?;
    let is_rival = |line: &Line| {
        let is_alike = line.delimiter == best.delimiter && line.width() >= best.width();
        !line.is_commented() && is_alike && line.has_names() && !line.is_prose_above(best)
    };
    let has_gap_above = |at: usize| {
        let pair = at.checked_sub(1).and_then(|above| lines.get(above..=at));
        pair.is_some_and(|pair| pair[0].offset + pair[0].text.len() + 1 < pair[1].offset)
    };
    // A blank row parts a table from a preamble of keys and values.
    let stands_apart = best.has_names() && has_gap_above(at) && !has_gap_above(at + 1);
    let is_certain = stands_apart || are_columns && hits(best) >= used.len();
    (hits(best) > 0 && (is_certain || !lines[..at].iter().any(is_rival))).then_some(*best)
}

/// The first line that is neither a remark nor a title, to judge by the lines below it.
fn by_shape<'a>(lines: &[Line<'a>]) -> Result<Option<Line<'a>>> {
    let first = lines.iter().position(|line| !line.is_commented()).unwrap_or(lines.len());
    // The header of VCF, BED and others begins with `#`, and rows may do so too.
    let heads_the_rest = |&at: &usize| {
        let (line, below) = (&lines[at], &lines[at + 1..lines.len().min(first + 1)]);
        let is_row = |it: &Line| it.fits(line) && !suspect::is_comment(it.first());
        !below.is_empty() && line.has_names() && below.iter().all(is_row)
    };
    if let Some(at) = (0..first).find(heads_the_rest) {
        let (line, below) = (lines[at], lines.get(first).unwrap_or(&lines[at + 1]));
        let is_lone_remark = line.width() == 1 && suspect::is_comment(line.first());
        let is_title = title_length(&lines[first..]) > 0 && line.width() == 1;
        if !below.has_names() && !is_title {
            return Ok(Some(line));
        } else if !is_lone_remark && !is_title && !line.is_prose_above(below) {
            return Err(ReadError::new(line.offset, "this line could be the header, or a remark")
                .hint(
                    "list the header's names in `columns`; or remove the `#` from a header, or the \
                 whole line if it is a remark",
                ));
        }
    }
    Ok(lines.get(first + title_length(&lines[first..])).copied())
}

/// How many of these lines lie above a header that is wider than each of them.
fn title_length(lines: &[Line]) -> usize {
    let is_header = |&at: &usize| {
        let (line, mut below) = (&lines[at], lines[at + 1..].iter());
        let is_title = |above: &Line| {
            let width = Line { delimiter: line.delimiter, ..*above }.width();
            // `name` above `Smith, John` is a table of one column, which lacks its quotes.
            let is_lone_name = width == 1 && line.is_padded() && !above.has_spaces();
            let is_other_header = width > 1 && above.has_names() && !above.is_prose_above(line);
            above.is_commented() || width < line.width() && !is_lone_name && !is_other_header
        };
        let next = below.find(|it| !suspect::is_comment(it.first()));
        line.width() > 1
            && !line.is_commented()
            && next.is_some_and(|next| next.fits(line))
            && (at == 0 || line.has_names() && lines[..at].iter().all(is_title))
    };
    (0..lines.len()).find(is_header).unwrap_or(0)
}

impl<'a> Line<'a> {
    fn new(offset: usize, text: &'a str, declared: Option<u8>) -> Self {
        let splits = |&delimiter: &u8| Self { offset, text, delimiter }.cells().nth(1).is_some();
        let delimiter = declared.or_else(|| DELIMITERS.into_iter().find(splits));
        Self { offset, text, delimiter: delimiter.unwrap_or(b',') }
    }

    /// With their quotes and spaces.
    fn cells(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let (mut is_quoted, delimiter) = (false, char::from(self.delimiter));
        let ends_cell = move |c| {
            is_quoted ^= c == '"';
            c == delimiter && !is_quoted
        };
        self.text.split(ends_cell).take(MAX_COLUMNS + 1)
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.cells().map(|cell| cell.trim().trim_matches('"'))
    }

    fn first(&self) -> &'a str {
        self.texts().next().unwrap_or_default()
    }

    /// How many cells it has, up to the last that is not empty.
    fn width(&self) -> usize {
        self.texts().zip(1..).filter(|(text, _)| !text.is_empty()).last().map_or(0, |(_, n)| n)
    }

    /// A lone `#` heads a column of row numbers.
    fn is_commented(&self) -> bool {
        self.first().starts_with('#') && (self.first() != "#" || self.width() == 1)
    }

    fn is_padded(&self) -> bool {
        self.cells().nth(1).is_some() && self.cells().any(|cell| cell != cell.trim())
    }

    fn has_spaces(&self) -> bool {
        self.texts().any(|text| text.trim_start_matches(['#', ' ']).contains(' '))
    }

    /// Whether it could be a row below that header.
    fn fits(&self, header: &Self) -> bool {
        let is_list = header.cells().nth(1).is_none();
        let row = if is_list { *self } else { Self { delimiter: header.delimiter, ..*self } };
        (row.width()..=row.cells().count()).contains(&header.width())
    }

    /// Whether its cells look like the names of columns, rather than numbers, paths or sentences.
    fn has_names(&self) -> bool {
        let is_name = |text: &str| {
            let is_path = text.contains(['.', '/']) && !text.contains([' ', '(', '[']);
            let name = column_name(text).replace(|c: char| !c.is_ascii(), "_");
            template::is_name(&name) && !is_path && !text.ends_with(':')
        };
        let is_numbering = matches!(self.first(), "" | "#");
        self.texts().take(self.width()).skip(is_numbering.into()).all(is_name)
    }

    /// Whether it is written like a sentence, unlike that line: `Samples of May, by Jo`.
    fn is_prose_above(&self, other: &Self) -> bool {
        let is_spaced = self.width() == 1 || self.is_padded() && !other.is_padded();
        is_spaced && self.has_spaces() && (self.width() > 1 || !other.has_spaces())
    }
}
