//! Rows that may not be meant as tasks: one that is commented out, units, a total or a footnote.

use csv::StringRecord;

/// These label a total in any case.
const TOTALS: [&str; 8] =
    ["total", "totals", "subtotal", "grand total", "totale", "totaal", "gesamt", "summe"];
/// These do so with a capital; in lower case they are as often a parameter's value.
const STATISTICS: [&str; 8] =
    ["sum", "mean", "average", "median", "avg", "stdev", "stddev", "variance"];
/// A label with one of these words is a total's if its row also has a column's sum.
const SUMMING: [&str; 4] = ["total", "all", "overall", "sum"];

const UNITS: &str = "s sec seconds ms us ns min minutes h hr hours d days weeks years m km cm mm \
    um nm g kg mg ug ng l L ml mL ul uL M mM uM nM mol mmol K C F Pa kPa MPa bar atm Hz kHz MHz \
    GHz V mV A mA W kW J kJ eV keV MeV GeV N bp kb Mb B kB KB MB GB TB deg rad ppm rpm px pct \
    percent count USD EUR int integer float double number numeric";

/// A row that may not be a task, and what it may be instead.
pub(super) struct Suspect {
    pub(super) offset: usize,
    pub(super) what: &'static str,
    /// The text by which a rule can name it.
    pub(super) start: String,
}

/// Whether a text begins as a remark does, and no colour, tag or row that is commented out.
pub(super) fn is_comment(text: &str) -> bool {
    let rest = text.trim_start().strip_prefix('#');
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '#']))
}

/// What the rows so far show. Some rows look suspect only beside the others.
#[derive(Default)]
pub(super) struct Rows {
    width: usize,
    count: usize,
    /// The first row that is suspect whatever the others are.
    certain: Option<Suspect>,
    /// The first with a colour such as `#fff`, and the first with one such as `#123456`. Either
    /// could be a row that is commented out, if the first column holds other things.
    short_colour: Option<usize>,
    numeric_colour: Option<usize>,
    has_plain_start: bool,
    has_numeric_start: bool,
    /// The first row, unless it is known to be a task's, with its text.
    first: Option<(usize, StringRecord, String)>,
    /// For each column, whether the later rows have numbers in it and nothing else.
    is_numeric: Vec<Option<bool>>,
    /// The sum of each column's numbers so far.
    sums: Vec<f64>,
    /// The first of the rows at the end that have only a sentence, or only numbers and no name.
    footer: Option<Suspect>,
    /// Whether such a row has come before others, and so is like any.
    has_sparse_rows: bool,
}

impl Rows {
    pub(super) fn new(width: usize) -> Self {
        Self { width, is_numeric: vec![None; width], sums: vec![0.0; width], ..Self::default() }
    }

    /// Adds a line of a list, or a row's first cell. `is_confirmed`: it is known to be a task's.
    pub(super) fn add_line(&mut self, offset: usize, text: &str, is_confirmed: bool) {
        let Some(rest) = text.trim().strip_prefix('#') else {
            self.has_plain_start = true;
            self.has_numeric_start |= is_number(text);
            return;
        };
        let is_hex = rest.bytes().all(|byte| byte.is_ascii_hexdigit());
        match rest.len() {
            _ if is_confirmed => {}
            6 | 8 if is_hex && !is_number(rest) => {}
            6 | 8 if is_hex => _ = self.numeric_colour.get_or_insert(offset),
            3 | 4 if is_hex => _ = self.short_colour.get_or_insert(offset),
            _ => _ = self.certain.get_or_insert_with(|| commented(offset)),
        }
    }

    /// Adds a row of a table.
    pub(super) fn add(
        &mut self,
        offset: usize,
        row: &StringRecord,
        separator: &str,
        is_confirmed: bool,
        follows_blank: bool,
    ) {
        self.add_line(offset, &row[0], is_confirmed);
        let filled = || row.iter().map(str::trim).filter(|cell| !cell.is_empty());
        let label = filled().next().unwrap_or_default();
        let start = || {
            let empty = row.iter().take_while(|cell| cell.trim().is_empty()).count();
            let cells = Vec::from_iter(row.iter().take(empty + 1)).join(separator);
            cells.trim().to_owned()
        };
        let suspect = |what| Suspect { offset, what, start: start() };
        let mut has_sum = false;
        for (sum, number) in self.sums.iter_mut().zip(row.iter().map(number)) {
            let Some(number) = number else { continue };
            has_sum |= self.count > 1 && *sum != 0.0 && (number / *sum - 1.0).abs() < 1e-3;
            *sum += number;
        }
        let is_summing = |word: &str| SUMMING.iter().any(|it| it.eq_ignore_ascii_case(word));
        let sums_up = has_sum && label.split(' ').any(is_summing);
        if !is_confirmed && self.certain.is_none() && (is_total(label) || sums_up) {
            self.certain = Some(suspect("a total"));
        }

        let words = row[0].split_whitespace().count();
        let is_note = filled().count() == 1 && words > 2
            || follows_blank && filled().count() < self.width && words > 1;
        let is_sum = row[0].trim().is_empty() && filled().all(is_number);
        if !is_confirmed && self.width > 1 && self.count > 0 && (is_note || is_sum) {
            self.footer
                .get_or_insert_with(|| suspect(if is_sum { "a total" } else { "a footnote" }));
        } else {
            self.has_sparse_rows |= self.footer.take().is_some() || is_note || is_sum;
        }

        if self.count == 0 {
            self.first = (!is_confirmed).then(|| (offset, row.clone(), start()));
        } else {
            for (is_numeric, cell) in self.is_numeric.iter_mut().zip(row) {
                if *is_numeric != Some(false) && !is_missing(cell) {
                    *is_numeric = Some(is_number(cell));
                }
            }
        }
        self.count += 1;
    }

    /// The first row that is suspect.
    pub(super) fn first_suspect(self) -> Option<Suspect> {
        let units =
            self.first.filter(|(_, row, _)| self.count > 1 && is_units(row, &self.is_numeric));
        let units =
            units.map(|(offset, _, start)| Suspect { offset, what: "a row of units", start });
        let colours = [
            self.short_colour.filter(|_| self.has_plain_start),
            self.numeric_colour.filter(|_| self.has_numeric_start),
        ];
        let colours = colours.into_iter().flatten().map(commented);
        let footer = self.footer.filter(|_| !self.has_sparse_rows);
        colours.chain(units).chain(self.certain).chain(footer).min_by_key(|it| it.offset)
    }
}

fn commented(offset: usize) -> Suspect {
    Suspect { offset, what: "commented out", start: "#".into() }
}

fn is_total(label: &str) -> bool {
    let word = label.split(['(', ':', ',']).next().unwrap_or_default().trim();
    let is_among = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    is_among(&TOTALS) || word.starts_with(char::is_uppercase) && is_among(&STATISTICS)
}

fn number(cell: &str) -> Option<f64> {
    let cell = cell.trim().trim_end_matches('%');
    cell.contains(|c: char| c.is_ascii_digit()).then(|| cell.replace(',', ".").parse().ok())?
}

fn is_number(cell: &str) -> bool {
    number(cell).is_some()
}

fn is_missing(cell: &str) -> bool {
    let words = ["", "-", "na", "n/a", "nan", "none", "null", "inf"];
    words.iter().any(|word| word.eq_ignore_ascii_case(cell.trim()))
}

/// Whether a first row describes the columns, of which these hold numbers in the other rows.
fn is_units(row: &StringRecord, is_numeric: &[Option<bool>]) -> bool {
    let is_bracketed = |cell: &str| {
        let inner = cell.strip_prefix(['(', '[']).and_then(|it| it.strip_suffix([')', ']']));
        inner.is_some_and(|inner| !inner.is_empty() && !inner.contains(','))
            && !cell.contains(|c: char| c.is_ascii_digit())
    };
    let is_unit = |cell: &str| {
        is_bracketed(cell)
            || !cell.starts_with(|c: char| c == '#' || c.is_ascii_digit())
                && cell.contains(['/', '%', '°', 'µ', 'μ', '^', '²', '³', '€', '$'])
            || UNITS.split(' ').any(|unit| unit == cell)
    };
    let cells = || row.iter().map(str::trim);
    let above_numbers = cells().zip(is_numeric).filter(|(_, it)| **it == Some(true));
    let words = Vec::from_iter(above_numbers.map(|(cell, _)| cell).filter(|it| !is_missing(it)));
    let first = row[0].trim();
    let is_labelled =
        ["unit", "units"].contains(&super::column_name(first).to_lowercase().as_str());
    let is_rule = |cell: &str| cell.len() > 2 && cell.chars().all(|c| "-=:".contains(c));
    let mut filled = cells().filter(|cell| !is_missing(cell)).peekable();
    !words.iter().any(|word| is_number(word))
        && (words.iter().any(|word| is_unit(word))
            || is_numeric.contains(&Some(true))
                && is_missing(first)
                && !cells().any(is_number)
                && (!words.is_empty() || cells().all(is_missing))
            || is_labelled && row.len() > 1
            || filled.peek().is_some() && filled.all(|cell| is_bracketed(cell) || is_rule(cell)))
}
