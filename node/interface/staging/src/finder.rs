//! One step's files, as they are being found: first those that the job lists.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use smartgrid_api::Problem;
use smartgrid_formats::{Input, Sheet};
use smartgrid_proto::{Action, Point, RelPath, Step, Sweep, limits, template};

use crate::external::ExternalInputs;
use crate::file_set::FileSet;
use crate::points::Points;
use crate::{Directory, Folder, Result, StagingBudget, bad_input};

/// The most points for which one path is filled.
const MAX_POINTS: u64 = 10 * limits::GATHERED as u64;

pub(crate) struct Finder<'a, F: Folder> {
    pub(crate) base: &'a F,
    pub(crate) project: Option<&'a Directory<F::Origin>>,
    pub(crate) sweep: Option<&'a Sweep>,
    pub(crate) sheets: &'a [Sheet],
    pub(crate) external_inputs: &'a ExternalInputs,
    /// Its command, unless it has none or its paths are a container's.
    pub(crate) action: Option<&'a Action>,
    /// The inputs that the job lists for all its tasks, and for its points to pick from.
    pub(crate) listed: Vec<&'a Input>,
    /// Whether an earlier step hands it the file at a path.
    pub(crate) is_received: &'a dyn Fn(&RelPath) -> bool,
    pub(crate) budget: &'a StagingBudget,
    pub(crate) notices: &'a mut BTreeSet<String>,
    pub(crate) inputs: FileSet<F>,
    pub(crate) stock: FileSet<F>,
    pub(crate) picks: Vec<String>,
}

/// Whether a path is that one, or lies below it.
pub(crate) fn is_within(path: &str, other: &str) -> bool {
    path.strip_prefix(other).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl<'a, F: Folder> Finder<'a, F> {
    /// The points that differ in the values that these templates use, if the job lists them.
    pub(crate) fn points(&self, templates: &[&str]) -> Option<Points<'a>> {
        Points::new(self.sweep?, &templates.iter().flat_map(|it| template::names(it)).collect())
    }

    /// Takes the old outputs out of the directories that are sent. They would come back as if a task
    /// had made them.
    pub(crate) fn leave_out_outputs(&mut self) -> Result<()> {
        let slots = self.picks.iter().filter_map(|pick| pick.split_once(Step::PICK_ROOT));
        let slots = Vec::from_iter(slots.map(|(slot, _)| format!("{slot}/")));
        let mut places = Vec::from_iter(self.inputs.has_unnamed().then_some((false, "")));
        if self.stock.has_unnamed() {
            places.extend(slots.iter().map(|slot| &**slot).chain([""]).map(|slot| (true, slot)));
        }
        for (is_stock, slot) in places {
            for output in self.action.into_iter().flat_map(Action::all_outputs) {
                let path = format!("{slot}{output}");
                let points = self.points(&[&path]).filter(|points| points.count <= MAX_POINTS);
                let points = points.filter(|_| template::names(&path).next().is_some());
                let (count, mut is_found) = (points.as_ref().map_or(1, |it| it.count), false);
                self.budget.add_points(count)?;
                for position in 0..count {
                    let point = points.as_ref().map(|it| it.at(position)).unwrap_or_default();
                    let point = self.external_inputs.applied(point);
                    let Ok(path) = fill(&point, &path) else { continue };
                    let set = if is_stock { &mut self.stock } else { &mut self.inputs };
                    is_found |= set.remove_unnamed(path.as_str());
                }
                if is_found {
                    self.note_output(output.as_str());
                }
            }
        }
        Ok(())
    }

    pub(crate) fn note_output(&mut self, path: &str) {
        self.notices.insert(format!(
            "not sending {path}, which is an output; if the task also reads it, name it as an input"
        ));
    }

    /// Stocks the file that a template names for each point, from a directory, as far as it is
    /// `wanted`.
    pub(crate) fn pick(
        &mut self,
        directory: &Path,
        input: &Input,
        mut wanted: impl FnMut(&Self, &Point, &str) -> Result<bool>,
    ) -> Result<()> {
        let (source, target) = (&*input.source.to_string_lossy(), input.target.as_str());
        let unknown = || {
            bad_input(format!("the input {source} uses a value that is not known yet"))
                .hint("an input can use the values that the step's own sweep lists; to send a file to a farm's step, list it on the farm")
        };
        let points = self.points(&[source, target]).ok_or_else(unknown)?;
        let pick = match self.slot(&points, source, target)? {
            Some(slot) => [&slot, Step::PICK_ROOT, target].concat(),
            None => target.to_owned(),
        };
        if pick != target && self.is_picked(target) {
            return Err(bad_input(format!("two different inputs would both arrive as {target}")));
        }
        let points = self.points(&[source, &pick]).ok_or_else(unknown)?;
        self.count(&points)?;
        for position in 0..points.count {
            let point = points.at(position);
            let mut stock = || {
                let path = point.fill(source).map_err(bad_input)?;
                if self.is_absent(directory, source, &point) || !wanted(self, &point, &path)? {
                    return Ok(());
                }
                let point = self.external_inputs.applied(point.clone());
                fill(&point, target)?;
                let mut input = Input { source: path.into(), target: fill(&point, &pick)? };
                // `{{book}}` alone may name the match of a pattern, which is in stock already.
                if self.stock.contains(&input.target) && input.source == input.target.as_ref() {
                    return Ok(());
                }
                if input.url().is_none() {
                    input.source = directory.join(input.source);
                }
                self.stock.add(self.base, &input, self.budget)
            };
            stock().map_err(|problem: Problem| Problem {
                message: points.place(position, self.sheets) + &problem.message,
                ..problem
            })?;
        }
        if !self.picks.contains(&pick) {
            self.picks.push(pick);
        }
        Ok(())
    }

    fn count(&self, points: &Points) -> Result<()> {
        if points.count > MAX_POINTS {
            return Err(self.stock.too_many());
        }
        self.budget.add_points(points.count)
    }

    /// Whether an empty cell says that a point has no such file. `data{{suffix}}.txt` may well name
    /// one with an empty suffix, but `data/{{name}}` does not name all of `data`.
    fn is_absent(&self, directory: &Path, source: &str, point: &Point) -> bool {
        let is_blank = |text: &str| point.fill(text).is_ok_and(|it| it.trim().is_empty());
        let mut names = source.split('/').filter(|name| !name.is_empty());
        let is_empty = |name: &str| point.values.get(name).is_some_and(|it| it.trim().is_empty());
        let exists = |path: PathBuf| self.base.exists(&path.to_string_lossy());
        names.next_back().is_some_and(is_blank)
            || source.split('/').next().is_some_and(|first| !first.is_empty() && is_blank(first))
            || template::names(source).next().is_some()
                && template::names(source).all(is_empty)
                && point.fill(source).is_ok_and(|path| !exists(directory.join(path)))
    }

    /// The template of a directory in the stock that keeps each point's file apart from the others',
    /// unless the path at which it arrives does that.
    fn slot(&self, points: &Points, source: &str, target: &str) -> Result<Option<String>> {
        self.count(points)?;
        let all = || (0..points.count).map(|position| points.at(position));
        let names = BTreeSet::from_iter(template::names(source));
        let has_gap = |point: Point| {
            point.values.values().any(String::is_empty)
                && point
                    .fill(target)
                    .is_ok_and(|path| !path.is_empty() && path.split('/').any(str::is_empty))
        };
        if names.is_subset(&template::names(target).collect()) && !all().any(has_gap) {
            return Ok(None);
        }
        let top = format!(".picked-{}", self.picks.len());
        let parts = names.iter().map(|name| ["/_{{", name, "}}_"].concat());
        let by_values = top.clone() + &String::from_iter(parts);
        let whole = format!("{by_values}/{target}");
        let fits = all().all(|point| fill(&self.external_inputs.applied(point), &whole).is_ok());
        Ok(Some(if fits { by_values } else { top + "/{{task}}" }))
    }
}

pub(crate) fn fill(point: &Point, template: &str) -> Result<RelPath> {
    point.fill(template).map_err(bad_input)?.parse().map_err(bad_input)
}
