//! Parametric jobs: gLite's `_PARAM_`, and DIRAC's `%s`, `%n`, `%j` and `%(NAME)s`.
//!
//! JDL replaces a marker anywhere in the text, while a sweep fills only words and paths. So a job is
//! first read as a sweep. If that meets a marker which no placeholder can stand for, the binding is
//! *pinned*, and the job is read again for each row.

use std::cell::Cell;
use std::collections::BTreeSet;

use smartgrid_proto::{Axis, Sweep, Table, Values, limits, template, variables};

use super::document::Scope;
use super::value::Value;
use crate::decimal::Decimal;
use crate::{ReadError, Result};

const GLITE_MARKER: &str = "_PARAM_";
/// The names of the values of the unnamed sequence, and of `%n`.
const VALUE: &str = "PARAM";
const NUMBER: &str = "PARAM_NUMBER";
/// The most sequences, and the most values that are computed in advance for one.
const MAX_SEQUENCES: usize = 64;
const MAX_LISTED: u64 = 100_000;

/// Sequences of one length, which change together.
pub(super) struct Parameters {
    pub(super) offset: usize,
    sequences: Vec<Sequence>,
}

struct Sequence {
    markers: Vec<String>,
    axis: Axis,
    /// Whether each value is one word to a shell, and one name in a path.
    is_word: bool,
    is_name: bool,
}

impl Sequence {
    fn new(markers: &[&str], axis: Axis) -> Self {
        let is_made_of = |signs: &str| match &axis {
            Axis::Table(table) => table.cells.iter().all(|cell| {
                !cell.is_empty() && cell.chars().all(|c| c.is_alphanumeric() || signs.contains(c))
            }),
            _ => true,
        };
        let (is_word, is_name) = (is_made_of("-_.+,@/:"), is_made_of("-_.+,@"));
        Self { markers: markers.iter().map(|&it| it.to_owned()).collect(), axis, is_word, is_name }
    }

    fn name(&self) -> &str {
        &self.axis.names()[0]
    }
}

impl Parameters {
    /// None if the job has none. DIRAC's `Parameters = [ … ]` is only a set of notes.
    pub(super) fn read(job: Scope) -> Result<Option<Self>> {
        let is_parametric = |text: &str| text.eq_ignore_ascii_case("parametric");
        let declared = job.ad.get("JobType").filter(|it| it.item.any(&is_parametric));
        let given = job.get("Parameters")?.filter(|it| it.record().is_none());
        let names = sequence_names(job);
        let offset = given.map_or(job.ad.offset, Value::offset);
        let is_glite = names.is_empty()
            && (job.ad.mentions(GLITE_MARKER)
                || declared.is_some() && !job.ad.mentions("%s") && !job.ad.mentions("%n"));
        let sequences = match (given, declared) {
            (None, Some(it)) if names.is_empty() => {
                return Err(ReadError::new(it.item.offset, "a parametric job needs Parameters"));
            }
            (None, _) if names.is_empty() => return Ok(None),
            (Some(given), _) if is_glite => {
                vec![Sequence::new(&[GLITE_MARKER], glite(job, given)?)]
            }
            _ if names.len() > MAX_SEQUENCES => {
                return Err(job.error(format!("the job has over {MAX_SEQUENCES} sequences")));
            }
            _ => dirac(job, given, &names)?,
        };
        let parameters = Self { offset, sequences };
        parameters.sweep().validate().map_err(|cause| ReadError::new(offset, cause))?;
        Ok(Some(parameters))
    }

    pub(super) fn count(&self) -> u64 {
        self.sequences.first().and_then(|it| it.axis.count()).unwrap_or(0)
    }

    pub(super) fn sweep(&self) -> Sweep {
        Sweep::ForEach(vec![self.sequences.iter().map(|it| it.axis.clone()).collect()])
    }

    /// For all rows at once.
    pub(super) fn swept(&self) -> Binding<'_> {
        Binding { is_swept: true, ..self.at(0) }
    }

    /// For one row.
    pub(super) fn at(&self, row: u64) -> Binding<'_> {
        let mut values = Values::new();
        self.sequences.iter().for_each(|it| it.axis.put_row(row, &mut values));
        Binding { sequences: &self.sequences, values, is_swept: false, is_pinned: Cell::new(false) }
    }
}

/// What the markers in a job stand for.
pub(super) struct Binding<'a> {
    sequences: &'a [Sequence],
    values: Values,
    is_swept: bool,
    is_pinned: Cell<bool>,
}

impl Binding<'_> {
    /// Says that the job cannot be one sweep.
    pub(super) fn pin(&self) {
        self.is_pinned.set(true);
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.is_pinned.get()
    }

    /// The variables that a sweep would have given the task.
    pub(super) fn environment(&self) -> impl Iterator<Item = (String, String)> {
        let values =
            self.values.iter().filter(|it| !self.is_swept && !variables::controls_loading(it.0));
        values.map(|(name, value)| (name.clone(), template::escape(value)))
    }

    /// Whether the values of a template's placeholders leave the shape of a path alone.
    pub(super) fn fills_only_names(&self, path: &str) -> bool {
        template::names(path)
            .all(|name| self.sequences.iter().any(|it| it.name() == name && it.is_name))
    }

    /// A text with the row's values in it.
    pub(super) fn text(&self, text: &str) -> Result<String, &'static str> {
        self.replace(text, |sequence| {
            self.pin();
            self.values[sequence.name()].clone()
        })
    }

    /// A text as a template: with placeholders if those will do, and else with the row's values.
    pub(super) fn template(&self, text: &str) -> Result<String, &'static str> {
        let is_used = |it: &&Sequence| it.markers.iter().any(|marker| text.contains(marker));
        let are_words = self.sequences.iter().filter(is_used).all(|it| it.is_word);
        if self.is_swept && are_words && !text.contains("{{") {
            self.replace(text, |sequence| ["{{", sequence.name(), "}}"].concat())
        } else {
            self.text(text).map(|text| template::escape(&text))
        }
    }

    fn replace(
        &self,
        mut rest: &str,
        with: impl Fn(&Sequence) -> String,
    ) -> Result<String, &'static str> {
        let mut replaced = String::new();
        while let Some(start) = rest.find(['_', '%']) {
            replaced.push_str(&rest[..start]);
            rest = &rest[start..];
            let found = self.sequences.iter().find_map(|sequence| {
                let after = sequence.markers.iter().find_map(|it| rest.strip_prefix(it))?;
                Some((with(sequence), after))
            });
            let (piece, after) = found.unwrap_or_else(|| (rest[..1].to_owned(), &rest[1..]));
            replaced.push_str(&piece);
            rest = after;
            if replaced.len() > limits::COMMAND_BYTES {
                return Err("with its parameters, this value is past the limit of 1 MiB");
            }
        }
        Ok(replaced + rest)
    }
}

/// A list, or the numbers from `ParameterStart` that lie below `Parameters`.
fn glite(job: Scope, given: Value) -> Result<Axis> {
    if let Some(items) = given.list() {
        return listed(VALUE, &items);
    }
    let first: i64 = job.get("ParameterStart")?.map_or(Ok(0), Value::whole)?;
    let step = job.get("ParameterStep")?.map_or(Ok(1), Value::positive)?;
    let span = given.whole::<i64>()?.checked_sub(first).filter(|&span| span > 0);
    let span = span.ok_or_else(|| given.must_be("above ParameterStart: it is where they end"))?;
    let count = span.unsigned_abs().div_ceil(step.into());
    Ok(Axis::Numbers { name: VALUE.into(), first, step: step.into(), count, decimals: 0 })
}

/// The `NAME` of each `Parameters.NAME` and `ParameterStart.NAME`.
fn sequence_names<'a>(job: Scope<'a>) -> BTreeSet<&'a str> {
    let names = job.ad.attributes.values().filter_map(|it| it.name.split_once('.'));
    let declares =
        |key: &str| ["Parameters", "ParameterStart"].iter().any(|it| it.eq_ignore_ascii_case(key));
    names.filter(|(key, _)| declares(key)).map(|(_, name)| name).collect()
}

fn dirac(job: Scope, given: Option<Value>, names: &BTreeSet<&str>) -> Result<Vec<Sequence>> {
    let given =
        given.ok_or_else(|| job.error("a job with sequences needs Parameters, their length"))?;
    let count =
        given.list().map_or_else(|| given.positive().map(u64::from), |it| Ok(it.len() as u64))?;
    let axis = |name: &str, suffix: &str| {
        let list = job.get(&format!("Parameters{suffix}"))?.and_then(Value::list);
        let axis = match list {
            Some(items) => listed(name, &items)?,
            None => progression(job, name, suffix, count)?,
        };
        let uneven = || given.error(format!("Parameters{suffix} does not have {count} values"));
        if axis.count() == Some(count) { Ok(axis) } else { Err(uneven()) }
    };
    let mut sequences = Vec::new();
    for name in names {
        sequences.push(Sequence::new(&[&format!("%({name})s")], axis(name, &format!(".{name}"))?));
    }
    if names.is_empty() || job.ad.mentions("%s") {
        sequences.push(Sequence::new(&["%s"], axis(VALUE, "")?));
    }
    if job.ad.mentions("%n") || job.ad.mentions("%j") {
        let width = count.saturating_sub(1).to_string().len();
        let padded = (0..count).map(|row| format!("{row:0width$}"));
        sequences.push(Sequence::new(&["%n", "%j"], precomputed(job, NUMBER, count, padded)?));
    }
    Ok(sequences)
}

/// A value that is itself a list is written `{a,b}`.
fn listed(name: &str, items: &[Value]) -> Result<Axis> {
    let cell = |item: &Value| match item.list() {
        Some(inner) => {
            let texts: Result<Vec<_>, _> = inner.into_iter().map(Value::text).collect();
            Ok(format!("{{{}}}", texts?.join(",")))
        }
        None => item.text(),
    };
    Ok(Axis::Table(Table::list(name, items.iter().map(cell).collect::<Result<_, _>>()?)))
}

/// Each value is the one before times `ParameterFactor`, plus `ParameterStep`.
fn progression(job: Scope, name: &str, suffix: &str, count: u64) -> Result<Axis> {
    let read = |key: &str, default: i64| match job.get(&format!("Parameter{key}{suffix}"))? {
        Some(value) => decimal(&value.text()?).ok_or_else(|| value.must_be("a number")),
        None => Ok(Decimal { digits: default, decimals: 0 }),
    };
    let (start, step, factor) = (read("Start", 1)?, read("Step", 0)?, read("Factor", 1)?);
    let decimals = start.decimals.max(step.decimals);
    let scaled =
        |it: Decimal| it.digits.checked_mul(10_i64.checked_pow((decimals - it.decimals).into())?);
    let real = |it: Decimal| it.digits as f64 / 10_f64.powi(it.decimals.into());
    if real(factor) == 1.0
        && let Some((first, step)) = scaled(start).zip(scaled(step))
    {
        return Ok(Axis::Numbers { name: name.into(), first, step, count, decimals });
    }
    let next = |last: &f64| Some(last * real(factor) + real(step));
    let values = std::iter::successors(Some(real(start)), next);
    // Past this, a float no longer holds every whole number.
    let values = values.take_while(|value| value.abs() < 9e15).map(|value| value.to_string());
    precomputed(job, name, count, values)
}

fn precomputed(
    job: Scope,
    name: &str,
    count: u64,
    values: impl Iterator<Item = String>,
) -> Result<Axis> {
    if count > MAX_LISTED {
        let message = format!("with %n, %j or ParameterFactor, the limit is {MAX_LISTED} values");
        return Err(job.error(message));
    }
    job.charge(count as usize)?;
    let table = Table::list(name, values.take(count as usize).collect());
    if table.cells.count() < count as usize {
        return Err(job.error("the parameters grow too large to be exact"));
    }
    Ok(Axis::Table(table))
}

fn decimal(text: &str) -> Option<Decimal> {
    match text.trim() {
        text if text.contains(['e', 'E']) => Decimal::plain(&text.parse::<f64>().ok()?.to_string()),
        text => Decimal::plain(text),
    }
}
