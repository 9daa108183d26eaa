//! The points of a sweep, as far as they differ in the values that a path uses.

use std::collections::BTreeSet;

use smartgrid_formats::Sheet;
use smartgrid_proto::{Axis, Point, Sweep};

pub(crate) struct Points<'a> {
    sweep: &'a Sweep,
    /// The factors that vary, the fastest first, each with its number of rows.
    factors: Vec<(u64, Vec<Column<'a>>)>,
    pub(crate) count: u64,
}

/// A value that is used.
struct Column<'a> {
    axis: &'a Axis,
    position: usize,
}

impl<'a> Points<'a> {
    /// None if the job does not list all of these values.
    pub(crate) fn new(sweep: &'a Sweep, used: &BTreeSet<&str>) -> Option<Self> {
        let is_numbered = used.contains("task");
        let (mut factors, mut found) = (Vec::new(), usize::from(is_numbered));
        for axes in sweep.factors().iter().rev() {
            let mut columns = Vec::new();
            for axis in axes {
                let names = axis.names().iter().enumerate();
                let names = names.filter(|(_, name)| used.contains(name.as_str()));
                columns.extend(names.map(|(position, _)| Column { axis, position }));
            }
            found += columns.len();
            if is_numbered || !columns.is_empty() {
                let counts = axes.iter().map(Axis::count).collect::<Option<Vec<_>>>()?;
                factors.push((counts.into_iter().min()?, columns));
            }
        }
        let count = match sweep {
            Sweep::Array(array) => array.count(),
            Sweep::ForEach(_) => factors.iter().map(|it| it.0).fold(1, u64::saturating_mul),
        };
        (found == used.len()).then_some(Self { sweep, factors, count })
    }

    /// Each value that is used, with its row at this position.
    fn rows(&self, mut position: u64) -> impl Iterator<Item = (&Column<'a>, u64)> {
        self.factors.iter().flat_map(move |(rows, columns)| {
            let row = position % rows;
            position /= rows;
            columns.iter().map(move |column| (column, row))
        })
    }

    /// It has only the values that are used, and its true number only if that is.
    pub(crate) fn at(&self, position: u64) -> Point {
        let mut point = Point { number: self.sweep.number(position), ..Point::default() };
        for (&Column { axis, position }, row) in self.rows(position) {
            match axis {
                Axis::Table(table) => {
                    let cell = table.cells.at(row as usize * table.columns.len() + position);
                    point.values.insert(table.columns[position].clone(), cell);
                }
                _ => axis.put_row(row, &mut point.values),
            }
        }
        point
    }

    /// Where the values at a position are written, as the beginning of a message.
    pub(crate) fn place(&self, position: u64, sheets: &[Sheet]) -> String {
        let (mut text, mut last) = (String::new(), None);
        for (&Column { axis, position }, row) in self.rows(position) {
            let Axis::Table(table) = axis else { continue };
            let name = &table.columns[position];
            if last.replace(axis).is_some_and(|last| std::ptr::eq(last, axis)) {
                text = format!("{} and `{name}`: ", text.trim_end_matches(": "));
                continue;
            }
            let is_its = |it: &&Sheet| it.first_column.eq_ignore_ascii_case(&table.columns[0]);
            if let Some(Sheet { file, lines, .. }) = sheets.iter().find(is_its) {
                text += &format!("{file}:{}: ", lines[row as usize]);
            }
            text += &format!("row {}, column `{name}`: ", row + 1);
        }
        text
    }
}
