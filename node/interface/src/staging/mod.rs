//! Which of the user's files travel with each step of a job.
//!
//! The files lie in a [`Folder`]: on the command line's disk, or among a caller's uploads.

mod beside;
mod parcel;
mod uploads;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use smartgrid_formats::{Files, Input, Sent, for_placeholder};
use smartgrid_proto::{
    Action, Axis, Blob, Flaw, Hash, InvalidJob, Job, Plan, Point, RelPath, Size, Step, Sweep,
    limits, template,
};

pub(crate) use self::beside::{Beside, Origin, read_up_to};
use self::parcel::{Parcel, Source};
pub(crate) use self::uploads::{Upload, Uploads};
use crate::api::{Code, Problem};

/// A word with a placeholder is taken to name files if it does for one of so many first points.
const SAMPLE: usize = 100;

/// Stands for content that has not been read.
const UNREAD: Blob = Blob { hash: Hash([0; 32]), size: Size(0) };

/// Where a job's paths start from. Staging sees no file but through this.
pub(crate) trait Folder: Files {
    /// Where a file's content comes from.
    type Origin: Ord + Clone;

    /// Goes through a file, or a directory and all that it holds, with each path below it.
    fn walk(&self, input: &Input, found: Found<Self::Origin>) -> Result<(), Problem>;

    /// The origin of a file whose content is in the job file itself.
    fn text(text: &str) -> Self::Origin;

    fn is_file(&self, path: &str) -> bool;

    /// Whether two origins are one file.
    fn is_same(one: &Self::Origin, other: &Self::Origin) -> bool {
        one == other
    }

    /// The relative path of a program of the user's that was given by its absolute one.
    fn below(&self, _program: &str) -> Option<RelPath> {
        None
    }
}

type Found<'a, O> = &'a mut dyn FnMut(&str, Source<O>) -> Result<(), Problem>;

/// For each step, its inputs and its stock.
pub(crate) struct Staging<F: Folder>(Vec<[Parcel<F>; 2]>);

/// Says whether to go on without a file.
type Lenience<'a> = &'a mut dyn FnMut(Problem) -> Result<(), Problem>;

/// One step's files, as they are being found.
struct Finder<'a, F: Folder> {
    base: &'a F,
    sweep: Option<&'a Sweep>,
    inputs: Parcel<F>,
    stock: Parcel<F>,
    picks: Vec<String>,
}

impl<F: Folder> Staging<F> {
    /// Finds every step's files, and also gives those that were only mentioned in a command.
    pub(crate) fn find(
        base: &F,
        job: &mut Job,
        sent: &[Sent],
        missing: Lenience,
    ) -> Result<(Self, BTreeSet<String>), Problem> {
        let plan = Plan::resume(job.clone()).map_err(invalid)?;
        let (mut parcels, mut mentioned) = (Vec::new(), BTreeSet::new());
        // What a step is to receive must not be stood in for by a file of an earlier run.
        let steps = &plan.job().steps;
        let outputs = steps.iter().filter_map(Step::action).flat_map(Action::all_outputs);
        let outputs = BTreeSet::from_iter(outputs.map(RelPath::as_str));
        let any_directories = directories(steps);
        for (id, (step, sent)) in job.steps.iter_mut().zip(sent).enumerate() {
            let (inputs, stock) = (Parcel::new(limits::ENTRIES), Parcel::new(limits::GATHERED));
            let picks = std::mem::take(&mut step.picks);
            let mut finder = Finder { base, sweep: plan.sweep(id), inputs, stock, picks };
            for input in &sent.inputs {
                finder.inputs.add(base, input).or_else(&mut *missing)?;
            }
            for (target, text) in &sent.texts {
                finder.inputs.add_text(target, text)?;
            }
            for input in &sent.stock {
                finder.stock.add(base, input).or_else(&mut *missing)?;
            }
            for input in &sent.picked {
                finder.pick(input, |_| true).or_else(&mut *missing)?;
            }
            // A part is handed what its skeleton received, and any other step only what it names.
            let (is_part, own_directories) =
                (!plan.roots().contains(&id), directories(&steps[id..=id]));
            let receives = is_part || !own_directories.is_empty();
            let directories = if is_part { &any_directories } else { &own_directories };
            let is_made = |path: &str| outputs.contains(path) || directories.contains(path);
            // With a layout, a command's words name files in its container.
            if let Some(action) = step.action_mut().filter(|it| it.layout.is_none()) {
                let is_received = |path: &RelPath| {
                    receives && path.ancestors().chain([path.as_str()]).any(is_made)
                };
                let found = finder.add_mentioned(action, is_received, &mut mentioned);
                found
                    .and_then(|()| finder.make_runnable(&action.executable, receives))
                    .or_else(&mut *missing)?;
            }
            step.picks = finder.picks;
            parcels.push([finder.inputs, finder.stock]);
        }
        for input in sent.iter().flat_map(|sent| &sent.inputs) {
            mentioned.remove(input.target.as_str());
        }
        Ok((Self(parcels), mentioned))
    }

    /// The paths that all of a step's tasks are sent, and how many its points pick from.
    pub(crate) fn paths(&self, step: usize) -> (Vec<&RelPath>, usize) {
        let [inputs, stock] = &self.0[step];
        (inputs.paths().collect(), stock.files().count())
    }

    /// Checks the job as it will be, before anything is uploaded.
    pub(crate) fn plan(&self, job: &Job) -> Result<Plan, Problem> {
        let mut job = job.clone();
        self.fill(&mut job.steps, |_| UNREAD);
        Plan::new(job).map_err(invalid)
    }

    /// Where the files come from, each once.
    pub(crate) fn origins(&self) -> BTreeSet<&F::Origin> {
        self.0.iter().flatten().flat_map(Parcel::files).collect()
    }

    /// Puts the files' entries into the job.
    pub(crate) fn fill(&self, steps: &mut [Step], blob_of: impl Fn(&F::Origin) -> Blob + Copy) {
        for (step, [inputs, stock]) in steps.iter_mut().zip(&self.0) {
            (step.inputs, step.stock) = (inputs.entries(blob_of), stock.entries(blob_of));
        }
    }
}

/// The directories in which these steps receive what others yield.
fn directories(steps: &[Step]) -> BTreeSet<&str> {
    steps.iter().flat_map(Step::dependencies).map(|name| name.as_str()).collect()
}

/// A pattern's names before the first that varies, and from that on.
fn split_pattern(pattern: &str) -> (PathBuf, PathBuf) {
    let fixed = Input::fixed_part(pattern);
    let names = Path::new(pattern).components().filter(|name| *name != Component::CurDir);
    let varying = names.skip(fixed.components().count()).collect();
    (fixed, varying)
}

fn bad_input(message: impl ToString) -> Problem {
    Problem { code: Code::Invalid, message: message.to_string(), hint: None }
}

fn invalid(invalid: InvalidJob) -> Problem {
    let problem = bad_input(&invalid);
    match &invalid.flaw {
        Flaw::UnknownPlaceholder { name, known } => problem.hint(&for_placeholder(name, known)),
        _ => problem,
    }
}

impl<F: Folder> Finder<'_, F> {
    /// The points that differ in the values that a template uses, if the job lists them.
    fn points(&self, text: &str) -> Option<impl ExactSizeIterator<Item = Point> + use<F>> {
        let (sweep, used) = (self.sweep?, BTreeSet::from_iter(template::names(text)));
        let is_used = |axes: &&Vec<_>| {
            let mut names = axes.iter().flat_map(Axis::names);
            used.contains("task") || names.any(|name| used.contains(name.as_str()))
        };
        let sweep = match sweep {
            Sweep::Array(_) => sweep.clone(),
            Sweep::ForEach(all) => Sweep::ForEach(all.iter().filter(is_used).cloned().collect()),
        };
        Some((0..usize::try_from(sweep.count()?).ok()?).map(move |position| {
            let mut point = Point { number: sweep.number(position as u64), ..Point::default() };
            sweep.put_values(position as u64, &mut point.values);
            point
        }))
    }

    /// Stocks the file that a template names for each point, as far as it is `wanted`.
    fn pick(&mut self, input: &Input, wanted: impl Fn(&str) -> bool) -> Result<(), Problem> {
        let source = input.source.to_string_lossy();
        let unknown = || {
            bad_input(format!("the input {source} uses a value that is not known yet"))
                .hint("an input can use the values that the step's own sweep lists; to send a file to a farm's step, list it on the farm")
        };
        let points = self.points(&source).ok_or_else(unknown)?;
        if points.len() > 10 * limits::GATHERED {
            return Err(self.stock.too_many());
        }
        for point in points {
            let fill = |template: &str| point.fill(template).map_err(|_| unknown());
            let Some(source) = Some(fill(&source)?).filter(|it| wanted(it)).map(PathBuf::from)
            else {
                continue;
            };
            let target = fill(input.target.as_str())?.parse().map_err(bad_input)?;
            // `{{book}}` alone may name the match of a pattern, which is in stock already.
            if !(self.stock.contains(&target) && Path::new(target.as_str()) == source) {
                self.stock.add(self.base, &Input { source, target })?;
            }
        }
        if !self.picks.iter().any(|pick| pick == input.target.as_str()) {
            self.picks.push(input.target.to_string());
        }
        Ok(())
    }

    /// Adds the program, the arguments and the standard input that name a file under `base`.
    fn add_mentioned(
        &mut self,
        action: &mut Action,
        is_received: impl Fn(&RelPath) -> bool,
        added: &mut BTreeSet<String>,
    ) -> Result<(), Problem> {
        if let Some(relative) = self.base.below(&action.executable) {
            action.executable = format!("./{relative}");
        }
        let base = self.base;
        let is_file =
            |path: &str| path.parse().is_ok_and(|path| !is_received(&path)) && base.is_file(path);
        for word in
            action.words().map(String::as_str).chain(action.stdin.iter().map(RelPath::as_str))
        {
            let Ok(text) = template::fill(word, |_| None) else {
                let some = self.points(word).into_iter().flatten().take(SAMPLE);
                let names_files =
                    some.filter_map(|point| point.fill(word).ok()).any(|it| is_file(&it));
                if let Ok(target) = word.parse::<RelPath>()
                    && names_files
                    && !self.picks.iter().any(|pick| pick == target.as_str())
                {
                    self.pick(&Input { source: word.into(), target }, is_file)?;
                    added.insert(format!("the files {word}"));
                }
                continue;
            };
            if let Some(target) =
                text.parse().ok().filter(|it| is_file(&text) && !self.inputs.contains(it))
            {
                added.insert(RelPath::to_string(&target));
                self.inputs.add(self.base, &Input { source: text.into(), target })?;
            }
        }
        Ok(())
    }

    /// A program given by a relative path can only be among the inputs, or be received.
    fn make_runnable(&mut self, program: &str, receives: bool) -> Result<(), Problem> {
        let Ok(program) = template::fill(program, |_| None) else { return Ok(()) };
        let is_sent = program.parse().is_ok_and(|target| self.inputs.make_executable(&target));
        if is_sent || program.starts_with('/') || !program.contains('/') {
            Ok(())
        } else if program.split('/').any(|part| part == "..") {
            Err(bad_input(format!("the program {program} is outside the current directory"))
                .hint("send it with --input, and run it as ./NAME"))
        } else if receives {
            Ok(())
        } else {
            Err(bad_input(format!("the program {program} is not a file that exists")))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use smartgrid_proto::Table;

    use super::*;

    /// The program, and what is sent along, in a sweep over `x`.
    fn staged(files: &[&str], command: &[&str]) -> Result<(String, Vec<String>), Problem> {
        let base = tempfile::tempdir().unwrap();
        for file in files {
            fs::create_dir_all(base.path().join(file).parent().unwrap()).unwrap();
            fs::write(base.path().join(file), "").unwrap();
        }
        let with_base = |word: &&str| word.replace("$PWD", base.path().to_str().unwrap());
        let mut words = command.iter().map(with_base);
        let (executable, arguments) = (words.next().unwrap(), words.collect());
        let mut job = Job::from(Action { executable, arguments, ..Action::default() });
        let values = ["a", "b", "$PWD/secret", "../secret"].iter().map(with_base).collect();
        job.steps[0].sweep =
            Some(Sweep::ForEach(vec![vec![Axis::Table(Table::list("x", values))]]));

        let folder = Beside(base.path().into());
        let (staging, _) = Staging::find(&folder, &mut job, &[Sent::default()], &mut Err)?;
        let paths = staging.0[0].iter().flat_map(Parcel::paths).map(RelPath::to_string);
        Ok((job.steps[0].action().unwrap().executable.clone(), paths.collect()))
    }

    #[test]
    fn arguments_that_name_files_below_are_staged_and_no_others() {
        let command = [
            "python3",
            "train.py",
            "./data/a.csv",
            "data",
            "missing.csv",
            "../x",
            "$PWD/secret",
            "",
            "{{x}}",
        ];
        let (_, added) = staged(&["train.py", "data/a.csv", "secret", "a"], &command).unwrap();
        assert_eq!(added, ["data/a.csv", "train.py", "a"]);
    }

    #[test]
    fn a_program_below_travels_even_by_its_absolute_path() {
        assert_eq!(
            staged(&["bin/go"], &["$PWD/bin/go"]).unwrap(),
            ("./bin/go".into(), vec!["bin/go".into()])
        );
        assert_eq!(staged(&[], &["/bin/sh"]).unwrap(), ("/bin/sh".into(), vec![]));
        assert!(staged(&[], &["./go"]).is_err());
    }
}
