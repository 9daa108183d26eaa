//! One step's files, as they are being found: first those that the job lists.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use smartgrid_formats::{Input, Sheet};
use smartgrid_proto::{Action, Point, RelPath, Step, Sweep, limits, template};

use super::arrivals::Arrivals;
use super::parcel::Parcel;
use super::points::Points;
use super::{Folder, Tally, bad_input};
use crate::api::Problem;

/// The most points for which one path is filled.
const MAX_POINTS: u64 = 10 * limits::GATHERED as u64;

pub(super) struct Finder<'a, F: Folder> {
    pub(super) base: &'a F,
    pub(super) sweep: Option<&'a Sweep>,
    pub(super) sheets: &'a [Sheet],
    pub(super) arrivals: &'a Arrivals,
    /// Its command, unless it has none or its paths are a container's.
    pub(super) action: Option<&'a Action>,
    /// The inputs that the job lists for all its tasks, and for its points to pick from.
    pub(super) listed: Vec<&'a Input>,
    pub(super) tally: &'a Tally,
    pub(super) notices: &'a mut BTreeSet<String>,
    pub(super) inputs: Parcel<F>,
    pub(super) stock: Parcel<F>,
    pub(super) picks: Vec<String>,
}

/// Whether a path is that one, or lies below it.
pub(super) fn is_within(path: &str, other: &str) -> bool {
    path.strip_prefix(other).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl<'a, F: Folder> Finder<'a, F> {
    /// The points that differ in the values that these templates use, if the job lists them.
    pub(super) fn points(&self, templates: &[&str]) -> Option<Points<'a>> {
        Points::new(self.sweep?, &templates.iter().flat_map(|it| template::names(it)).collect())
    }

    /// Its outputs at a point, as far as the point has their values.
    pub(super) fn outputs_at(&self, point: &Point) -> BTreeSet<RelPath> {
        let outputs = self.action.into_iter().flat_map(Action::all_outputs);
        outputs.filter_map(|output| point.fill(output.as_str()).ok()?.parse().ok()).collect()
    }

    /// The outputs of all its tasks that lie inside a directory.
    fn outputs_inside(&self, directory: &RelPath) -> Result<BTreeSet<RelPath>, Problem> {
        let (mut inside, start) = (BTreeSet::new(), format!("{directory}/"));
        let outputs = self.action.into_iter().flat_map(Action::all_outputs);
        for output in outputs.map(RelPath::as_str).filter(|it| it.starts_with(&start)) {
            match (template::fill(output, |_| None), self.points(&[output])) {
                (Ok(path), _) => inside.extend(path.parse()),
                (Err(_), Some(points)) if points.count <= MAX_POINTS => {
                    self.tally.add_points(points.count)?;
                    let paths = (0..points.count).filter_map(|at| points.at(at).fill(output).ok());
                    inside
                        .extend(paths.filter(|it| self.base.exists(it)).flat_map(|it| it.parse()));
                }
                _ => {}
            }
        }
        Ok(inside)
    }

    /// Sends a file or a directory to all the tasks. An old output inside it would come back as if
    /// a task had made it, and so stays here.
    pub(super) fn send(&mut self, input: &Input) -> Result<(), Problem> {
        let outputs = self.outputs_inside(&input.target)?;
        let left_out = self.inputs.add(self.base, input, &outputs, self.tally)?;
        left_out.into_iter().for_each(|output| self.note_output(output.as_str()));
        Ok(())
    }

    pub(super) fn note_output(&mut self, path: &str) {
        self.notices.insert(format!(
            "not sending {path}, which is an output; if the task also reads it, name it as an input"
        ));
    }

    /// Stocks the file that a template names for each point, from a directory, as far as it is
    /// `wanted`.
    pub(super) fn pick(
        &mut self,
        directory: &Path,
        input: &Input,
        mut wanted: impl FnMut(&Self, &Point, &str) -> Result<bool, Problem>,
    ) -> Result<(), Problem> {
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
        let is_rival = |other: &String| {
            other.split_once(Step::PICK_ROOT).map_or(&**other, |(_, target)| target) == target
        };
        if pick != target && self.picks.iter().any(is_rival) {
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
                let point = self.arrivals.applied(point.clone());
                let arrival: RelPath = fill(&point, target)?;
                let mut input = Input { source: path.into(), target: fill(&point, &pick)? };
                // `{{book}}` alone may name the match of a pattern, which is in stock already.
                if self.stock.contains(&input.target) && input.source == input.target.as_ref() {
                    return Ok(());
                }
                if input.url().is_none() {
                    input.source = directory.join(input.source);
                }
                let inside = self.outputs_at(&point).into_iter().filter_map(|output| {
                    let below =
                        output.as_str().strip_prefix(arrival.as_str())?.strip_prefix('/')?;
                    format!("{}/{below}", input.target).parse().ok()
                });
                if !self.stock.add(self.base, &input, &inside.collect(), self.tally)?.is_empty() {
                    self.note_output(&format!("what lies in {source} and has an output's name"));
                }
                Ok(())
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

    fn count(&self, points: &Points) -> Result<(), Problem> {
        if points.count > MAX_POINTS {
            return Err(self.stock.too_many());
        }
        self.tally.add_points(points.count)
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
    fn slot(&self, points: &Points, source: &str, target: &str) -> Result<Option<String>, Problem> {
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
        let fits = all().all(|point| fill(&self.arrivals.applied(point), &whole).is_ok());
        Ok(Some(if fits { by_values } else { top + "/{{task}}" }))
    }
}

fn fill(point: &Point, template: &str) -> Result<RelPath, Problem> {
    point.fill(template).map_err(bad_input)?.parse().map_err(bad_input)
}
