//! `array`, `for_each` and `zip`.

use std::collections::BTreeSet;

use smartgrid_proto::{Action, Axis, Form, RelPath, Step, StepName, Sweep, Table, Texts, limits};

use super::keys;
use super::step::StepReader;
use super::value::{KeyValue, Value};
use crate::decimal::{self, Decimal, LoopError, MAX_DECIMALS};
use crate::{
    Budget, Builder, Input, Listed, ReadError, Result, Rules, RulesIn, Sheet, read_values, suggest,
    table,
};

const FORMS: &str = r#"write a list, { from = 1, to = 10 }, { files = "*.txt" }, { lines = "list.txt" } or { csv = "table.csv" }"#;

pub(super) fn read(
    entries: &[KeyValue],
    reader: &StepReader,
    step: &mut Step,
    builder: &mut Builder,
) -> Result<Option<Sweep>> {
    let find = |key: &str| entries.iter().find(|entry| entry.key == key);
    let (entry, sweep) = match (find("array"), find("for_each"), find("zip")) {
        (_, None, Some(zip)) => return Err(zip.error("`zip` needs a `for_each`")),
        (None, None, _) => return Ok(None),
        (Some(_), Some(both), _) => {
            return Err(both
                .error("a step has an `array` or a `for_each`, not both")
                .hint("make the array one more value: for_each.n = { from = 1, to = 10 }"));
        }
        (Some(entry), None, _) => {
            let (array, limit) = entry.value.array()?;
            if limit.zip(step.max_running).is_some_and(|(one, other)| one != other) {
                return Err(entry.value.error("the limit after `%` differs from `max_running`"));
            }
            step.max_running = step.max_running.or(limit);
            (entry, Sweep::Array(array))
        }
        (None, Some(for_each), zip) => {
            let hint = "name the value: for_each.n = [1, 2]";
            let named = for_each.value.entries().map_err(|error| error.hint(hint))?;
            if let Some(entry) = named.get(limits::VALUES) {
                let message = format!("the limit is {} named values for one task", limits::VALUES);
                return Err(entry.error(message));
            }
            // One step alone can name a large file again and again.
            let (mut axes, mut budget) = (Vec::new(), Budget::default());
            for entry in &named {
                let stocked = builder.sent.stock.len();
                let axis = axis(entry, reader, step, builder)?;
                (budget.add_axis(&axis))
                    .and_then(|()| budget.add_inputs(builder.sent.stock[stocked..].iter()))
                    .map_err(|diagnostic| diagnostic.at(entry.offset))?;
                let alone = Sweep::ForEach(vec![vec![axis.clone()]]);
                alone.validate().map_err(|cause| entry.error(cause))?;
                axes.push((entry.key, axis));
            }
            (zip.unwrap_or(for_each), Sweep::ForEach(factors(axes, zip)?))
        }
    };
    if matches!(&sweep, Sweep::ForEach(factors) if factors.is_empty()) {
        return Err(entry.error("`for_each` names no values"));
    }
    sweep.validate().map_err(|cause| entry.error(cause))?;
    builder
        .warnings
        .extend(unfilled_placeholder(&sweep, &builder.action).map(|it| entry.error(it)));
    Ok(Some(sweep))
}

/// A placeholder that a script seems to want filled.
fn unfilled_placeholder(sweep: &Sweep, action: &Action) -> Option<String> {
    let escaped = action.words().flat_map(|word| word.split("{{{{").skip(1));
    let escaped = BTreeSet::from_iter(escaped.filter_map(|rest| Some(rest.split_once("}}}}")?.0)));
    let name = sweep.axes().flat_map(Axis::names).find(|name| escaped.contains(name.as_str()))?;
    Some(["{{", name, "}} is plain text here; a script has that value as \"$", name, "\""].concat())
}

/// Groups the axes that are zipped, each group in the place of its first.
fn factors(axes: Vec<(&str, Axis)>, zip: Option<&KeyValue>) -> Result<Vec<Vec<Axis>>> {
    let names: Vec<&str> = axes.iter().map(|&(name, _)| name).collect();
    let groups = match zip.map(|zip| zip.value) {
        None => Vec::new(),
        Some(zip) if zip.items().iter().all(|item| item.is_list()) => zip.items(),
        Some(zip) => vec![zip],
    };
    let (mut leaders, mut seen) = (Vec::from_iter(0..names.len()), BTreeSet::new());
    for group in groups {
        let mut members = Vec::new();
        for item in group.items() {
            let name = item.text()?;
            let unknown = || suggest::unknown(item.offset(), "value", name, &names);
            members.push(names.iter().position(|&known| known == name).ok_or_else(unknown)?);
            if !seen.insert(name) {
                return Err(item.error(format!("`{name}` is zipped twice")));
            }
        }
        let first = members.iter().copied().min().unwrap_or(0);
        members.into_iter().for_each(|member| leaders[member] = first);
    }
    let mut factors = vec![Vec::new(); names.len()];
    axes.into_iter().zip(leaders).for_each(|((_, axis), leader)| factors[leader].push(axis));
    factors.retain(|factor| !factor.is_empty());
    Ok(factors)
}

fn axis(
    &KeyValue { key: name, offset, value }: &KeyValue,
    reader: &StepReader,
    step: &mut Step,
    builder: &mut Builder,
) -> Result<Axis> {
    if value.is_list() {
        let cells = value.items().into_iter().map(Value::text).collect::<Result<Texts, _>>()?;
        return Ok(Axis::Table(Table::list(name, cells)));
    }
    let unclear = || {
        ReadError::new(offset, format!("`for_each.{name}` does not say what its values are"))
            .hint(FORMS)
    };
    let entries = value.entries().map_err(|_| unclear())?;
    let find = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value);
    if let Some(rows) = find("rows") {
        keys::refuse_unknown(&entries, &["columns", "rows"])?;
        let columns =
            find("columns").ok_or_else(|| rows.error("`rows` needs `columns` beside it"))?;
        return written_table(columns, rows);
    }
    let forms = [("files", Form::Files), ("lines", Form::Lines), ("csv", Form::Csv(Vec::new()))];
    let Some((key, path, mut form)) =
        forms.into_iter().find_map(|(key, it)| Some((key, find(key)?, it)))
    else {
        keys::refuse_unknown(&entries, &["from", "to", "step", "files", "lines", "csv", "rows"])
            .map_err(|it| it.hint(FORMS))?;
        let (from, to) = find("from").zip(find("to")).ok_or_else(unclear)?;
        return numbers(name, from, to, find("step"));
    };
    let own: &[&str] = match form {
        Form::Files => &[],
        Form::Lines => &["skip_rows", "keep_rows"],
        Form::Csv(_) => &["skip_rows", "keep_rows", "columns"],
    };
    keys::refuse_unknown(&entries, &[&[key, "received"], own].concat())?;
    if let (Form::Csv(wanted), Some(columns)) = (&mut form, find("columns")) {
        *wanted = columns.texts::<Vec<_>>()?.iter().map(|it| table::column_name(it)).collect();
    }

    let text = path.text()?;
    let is_of =
        |step: &StepName| text.trim_start_matches("./").split('/').next() == Some(step.as_str());
    let is_received = find("received").map_or(Ok(step.after.iter().any(is_of)), Value::flag)?;
    let unknown = |path: String| Axis::Received { name: name.to_owned(), path, form: form.clone() };
    if is_received {
        if let Some(rule) = find("skip_rows").or(find("keep_rows")) {
            let error = rule.error("rows cannot be skipped or kept in a file that a step writes");
            return Err(error.hint("have that step write only the rows that get a task"));
        }
        return Ok(unknown(path.parse::<RelPath>()?.to_string()));
    }
    builder.swept.push((path.offset(), text.to_owned()));
    let mut missing = |why: String| {
        let hint = "paths start from the job file, and have no `~`; if an earlier step writes this, add `received = true`";
        builder.unsupported.push(path.error(why).hint(hint));
        Ok(unknown(text.to_owned()))
    };
    if form == Form::Files {
        let paths =
            reader.files.glob(text).map_err(|cause| path.error(format!("{text}: {cause}")))?;
        if paths.is_empty() {
            return missing(format!("no file matches {text}"));
        }
        // Each match is sent to its own task.
        let mut cells = Texts::default();
        for found in paths {
            let input = path.parse_with(|_| Input::from_pattern(&found, text))?;
            cells.push(input.target.as_str());
            builder.sent.stock.push(input);
        }
        step.picks.push(["{{", name, "}}"].concat());
        return Ok(Axis::Table(Table::list(name, cells)));
    }

    let texts = |key| find(key).map_or(Ok(Vec::new()), Value::texts);
    let (skip, keep) = (texts("skip_rows")?, texts("keep_rows")?);
    let rules = Rules { written_in: RulesIn::JobFile, used: Some(&reader.used), skip, keep };
    let bytes = match reader.files.read(text) {
        Ok(bytes) => bytes,
        Err(cause) => return missing(format!("cannot read {text}: {cause}")),
    };
    let in_file = |diagnostic| ReadError::in_other_file(text, diagnostic);
    let Listed { table, lines, warning } =
        read_values(&bytes, name, &form, &rules).map_err(in_file)?;
    let first_column = table.columns[0].clone();
    builder.sent.sheets.push(Sheet { file: text.into(), first_column, lines });
    builder.warnings.extend(warning.map(in_file));
    Ok(Axis::Table(table))
}

fn written_table(columns: Value, rows: Value) -> Result<Axis> {
    let (columns, mut cells) = (columns.texts::<Vec<_>>()?, Texts::default());
    for row in rows.items() {
        if row.items().len() != columns.len() {
            let message = format!("a row needs {} values, one for each column", columns.len());
            return Err(row.error(message));
        }
        row.items().into_iter().try_for_each(|cell| cell.text().map(|text| cells.push(text)))?;
    }
    Ok(Axis::Table(Table { columns, cells }))
}

fn numbers(name: &str, from: Value, to: Value, step: Option<Value>) -> Result<Axis> {
    let (first, last) = (number(from)?, number(to)?);
    let by = step.map_or(Ok(Decimal { digits: 1, decimals: 0 }), number)?;
    // An end with more digits than the numbers have is compared, not printed.
    let decimals = first.decimals.max(by.decimals);
    decimal::numbers(name, [first, last, by], decimals).map_err(|error| match error {
        LoopError::Endless => {
            let error = step.unwrap_or(to).error("these steps never get from `from` to `to`");
            error.hint("to count down, give a negative `step`")
        }
        LoopError::TooManyDigits => from.error("the numbers have more than 18 digits"),
    })
}

fn number(value: Value) -> Result<Decimal> {
    Decimal::plain(&value.text()?.replace('_', ""))
        .filter(|number| number.decimals <= MAX_DECIMALS)
        .ok_or_else(|| value.expected("a plain number of up to 18 digits, such as 10 or -0.25"))
}
