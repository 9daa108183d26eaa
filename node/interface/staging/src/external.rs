//! Values that name inputs outside the job's directory, such as a column of absolute paths.
//!
//! Those files arrive in one directory, laid out as they are below the one that they all share. So
//! no two clash, and an index stays beside its file. Each value becomes its file's path there.

use std::collections::BTreeSet;

use smartgrid_formats::Input;
use smartgrid_proto::{Axis, Point, RelPath, Sweep, Table, template};

const DIRECTORY: &str = "inputs";

#[derive(Default)]
pub(crate) struct ExternalInputs {
    columns: BTreeSet<String>,
    directory: String,
    /// How many names all the paths begin with.
    shared: usize,
}

impl ExternalInputs {
    /// `picked` are the inputs of all the steps that run over the sweep. `is_taken` says whether a
    /// task may have something else of a name.
    pub(crate) fn new<'a>(
        sweep: &Sweep,
        picked: impl Iterator<Item = &'a Input>,
        is_taken: impl Fn(&str) -> bool,
    ) -> Self {
        let leading = BTreeSet::from_iter(picked.filter_map(leading_value));
        let (mut columns, mut shared, mut tops) = (BTreeSet::new(), None, BTreeSet::new());
        for axis in sweep.axes() {
            let Axis::Table(table) = axis else { continue };
            for (at, name) in table.columns.iter().enumerate() {
                if !leading.contains(name.as_str()) {
                    continue;
                }
                for cell in cells(table, at) {
                    let Some(mut parents) = outside(&cell) else {
                        let top = cell.trim_start_matches("./").split('/').next();
                        tops.extend(
                            top.filter(|top| top.starts_with(DIRECTORY)).map(str::to_owned),
                        );
                        continue;
                    };
                    parents.pop();
                    let shared: &mut Vec<String> =
                        shared.get_or_insert_with(|| parents.iter().map(|&it| it.into()).collect());
                    shared
                        .truncate(shared.iter().zip(parents).take_while(|(a, b)| *a == b).count());
                }
                // A column may have a copy under another spelling.
                let copies = table.columns.iter().enumerate().filter(|(other, spelling)| {
                    spelling.eq_ignore_ascii_case(name) && cells(table, *other).eq(cells(table, at))
                });
                columns.extend(copies.map(|(_, spelling)| spelling.clone()));
            }
        }
        let Some(shared) = shared else { return Self::default() };
        let (mut directory, mut number) = (DIRECTORY.to_owned(), 1);
        while tops.contains(directory.as_str()) || is_taken(&directory) {
            number += 1;
            directory = format!("{DIRECTORY}-{number}");
        }
        Self { columns, directory, shared: shared.len() }
    }

    fn path(&self, value: &str) -> Option<String> {
        let names = outside(value)?.into_iter().skip(self.shared).filter(|name| *name != "/");
        let names = names.map(|name| if name == ".." { "__" } else { name });
        let end = value.ends_with('/').then_some("");
        Some(Vec::from_iter([&*self.directory].into_iter().chain(names).chain(end)).join("/"))
    }

    /// A point with the values that its task will have.
    pub(crate) fn applied(&self, mut point: Point) -> Point {
        for (_, value) in point.values.iter_mut().filter(|it| self.columns.contains(it.0)) {
            *value = self.path(value).unwrap_or_else(|| std::mem::take(value));
        }
        point
    }

    /// Gives a sweep the values that its tasks will have.
    pub(crate) fn apply(&self, sweep: &mut Sweep) {
        let Sweep::ForEach(factors) = sweep else { return };
        for axis in factors.iter_mut().flatten() {
            if let Axis::Table(Table { columns, cells }) = axis
                && columns.iter().any(|name| self.columns.contains(name))
            {
                let arrived = |(cell, name): (String, &String)| {
                    let path = self.columns.contains(name).then(|| self.path(&cell)).flatten();
                    path.unwrap_or(cell)
                };
                *cells = cells.iter().zip(columns.iter().cycle()).map(arrived).collect();
            }
        }
    }
}

/// The value with which an input's path begins, if the input is to arrive under that same path.
fn leading_value(Input { source, target }: &Input) -> Option<&str> {
    let name = template::names(target.as_str()).next()?;
    let is_leading = target.as_str().strip_prefix("{{")?.starts_with(&[name, "}}"].concat());
    (is_leading && source.as_path() == target.as_ref()).then_some(name)
}

fn cells(table: &Table, column: usize) -> impl Iterator<Item = String> {
    table.cells.iter().skip(column).step_by(table.columns.len())
}

/// The names in a URL, or in a path that leads out of the job's directory. The root is one.
fn outside(value: &str) -> Option<Vec<&str>> {
    let is_url = Input::from_path(value).is_ok_and(|input| input.url().is_some());
    let path = match value.split_once("://").filter(|_| is_url) {
        Some((_, location)) => location.split(['?', '#']).next()?,
        None if value.parse::<RelPath>().is_ok() => return None,
        None => value,
    };
    let names = path.split('/').filter(|name| !matches!(*name, "" | "."));
    let names = Vec::from_iter(path.starts_with('/').then_some("/").into_iter().chain(names));
    names.last().is_some_and(|last| !matches!(*last, "/" | "..")).then_some(names)
}
