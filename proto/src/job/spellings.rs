//! A table's header may spell a name in another case than the job does.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Axis, Body, Step, Sweep, Table, Texts, template, variables};

/// The variables that a script has without any table, apart from those that control loading.
const AMBIENT: &str = "GROUPS HOSTNAME LANG LINENO PPID PWD RANDOM SECONDS SHELL TMPDIR UID USER";

/// The names by which a job's commands and paths ask for values.
pub struct Spellings {
    used: BTreeSet<String>,
    /// Those that no value has, by their lower case. Each says whether it is a placeholder.
    missing: BTreeMap<String, BTreeMap<String, bool>>,
}

impl Spellings {
    /// `paths` are the templates of inputs that the steps do not hold yet.
    pub fn of<'a>(steps: &'a [Step], paths: impl IntoIterator<Item = &'a str>) -> Self {
        let actions = || steps.iter().filter_map(Step::action);
        let templates = actions().flat_map(Action::templates).chain(paths);
        let placeholders = BTreeSet::from_iter(templates.flat_map(template::names));
        let is_ambient = |name: &str| {
            variables::controls_loading(name) || AMBIENT.split(' ').any(|known| known == name)
        };
        let read = actions().flat_map(variables::expanded_by);
        let used = read.filter(|name| !is_ambient(name)).chain(placeholders.iter().copied());
        let used = BTreeSet::from_iter(used);

        let axes = steps.iter().flat_map(|step| &step.sweep).flat_map(Sweep::axes);
        let defined = axes.flat_map(Axis::names).map(String::as_str);
        let defined = BTreeSet::from_iter(defined.chain(["task", Body::ROUND, Body::PART]));
        let mut missing: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for &name in used.difference(&defined) {
            let spellings = missing.entry(name.to_ascii_lowercase()).or_default();
            spellings.insert(name.to_owned(), placeholders.contains(name));
        }
        Self { used: used.into_iter().map(str::to_owned).collect(), missing }
    }

    /// Gives a table's columns the names by which the job asks for them. A placeholder renames a
    /// column that is not used otherwise. Any other spelling gets a copy, since a program that the
    /// job only names may read the header's.
    pub fn apply(&self, table: &mut Table) {
        let (width, mut copied) = (table.columns.len(), Vec::new());
        for column in 0..width {
            let heading = table.columns[column].clone();
            let is_alike = |other: &&String| other.eq_ignore_ascii_case(&heading);
            let spellings = self.missing.get(&heading.to_ascii_lowercase());
            let Some(spellings) =
                spellings.filter(|_| table.columns.iter().filter(is_alike).count() == 1)
            else {
                continue;
            };
            let mut is_spare = !self.used.contains(&heading);
            // Two spellings are a slip, and each further one would multiply the table.
            for (name, &is_placeholder) in spellings.iter().filter(|it| *it.0 != heading).take(2) {
                if is_placeholder && std::mem::take(&mut is_spare) {
                    table.columns[column].clone_from(name);
                } else {
                    table.columns.push(name.clone());
                    copied.push(column);
                }
            }
        }
        if !copied.is_empty() {
            let mut cells = Texts::default();
            for start in (0..table.cells.count()).step_by(width) {
                let columns = (0..width).chain(copied.iter().copied());
                columns.for_each(|column| cells.push(&table.cells.at(start + column)));
            }
            table.cells = cells;
        }
    }
}
