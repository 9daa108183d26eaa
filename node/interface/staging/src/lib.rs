//! Which of the user's files travel with each step of a job.
//!
//! The files lie in a [`Folder`]: on the command line's disk, or among a caller's uploads.

mod budget;
mod contents;
mod directives;
mod directory;
mod external;
mod file_set;
mod finder;
mod local;
mod mentions;
mod points;
mod project;
mod summary;
mod uploads;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use smartgrid_api::{Code, Problem};
use smartgrid_formats::{Files, Input, Sent, for_placeholder, sbatch};
use smartgrid_proto::{
    Action, Blob, FoundKind, InvalidJob, Job, Plan, RelPath, Step, StepId, TreePart,
    ValidationError, limits,
};

use self::budget::StagingBudget;
use self::contents::{Contents, Stored, Unread};
use self::external::ExternalInputs;
use self::file_set::FileSet;
use self::finder::{Finder, is_within};
use self::project::SharedWalks;

pub use self::directives::{check_directives, check_stdin_directives};
pub use self::directory::{Directory, LeftOut, ProjectLayout, Purpose, Walked};
pub use self::local::{LocalFolder, LocalOrigin, leads_to_secret, read_up_to};
pub use self::summary::{Amount, Summary};
pub use self::uploads::{UploadOrigin, UploadedFolder};

type Result<T, E = Problem> = std::result::Result<T, E>;

/// The most files of one step that are said to be left out.
const MAX_NOTICES: usize = 10;

/// Where a job's paths start from. Staging sees no file but through this.
pub trait Folder: Files {
    /// Where a file's content comes from.
    type Origin: Ord + Clone;

    /// Goes through a file, or a directory and all that it holds, with each path below it.
    fn walk(&self, source: &Path, purpose: Purpose, found: OnFound<Self::Origin>) -> Result<()>;

    /// The origin of a file whose content is in the job file itself.
    fn text(text: &str) -> Self::Origin;

    /// Whether a path leads to a file.
    fn is_file(&self, path: &str) -> bool;

    /// Whether a path leads to anything.
    fn exists(&self, path: &str) -> bool;

    /// Whether a path leads to a directory, other than the folder itself or one around it.
    fn is_subdirectory(&self, path: &str) -> bool;

    /// Whether two origins are one file.
    fn is_same(one: &Self::Origin, other: &Self::Origin) -> bool {
        one == other
    }

    /// The relative path of a program of the user's that was given by its absolute one.
    fn below(&self, _program: &str) -> Option<RelPath> {
        None
    }
}

type OnFound<'a, O> = &'a mut dyn FnMut(&str, Walked<O>) -> Result<()>;

/// The files of each step.
pub struct Staging<F: Folder>(Vec<StepFiles<F>>);

struct StepFiles<F: Folder> {
    inputs: FileSet<F>,
    stock: FileSet<F>,
    project: Option<Arc<Directory<F::Origin>>>,
    software: Option<Arc<Directory<F::Origin>>>,
}

/// Is told of a missing file, and returns `Ok` to go on without it.
type OnMissing<'a> = &'a mut dyn FnMut(Problem) -> Result<()>;

impl<F: Folder> Staging<F> {
    /// Finds every step's files. It also returns notices of what a command names, and is sent or not.
    pub fn find(
        base: &F,
        job: &mut Job,
        sent: &[Sent],
        missing: OnMissing,
    ) -> Result<(Self, BTreeSet<String>)> {
        let plan = Plan::resume(std::mem::take(job)).map_err(invalid)?;
        let (mut sets, mut edits, mut notices) = (Vec::new(), Vec::new(), BTreeSet::new());
        let (budget, none) = (StagingBudget::default(), ExternalInputs::default());
        let external_inputs = external_inputs(base, &plan, sent);
        // A job that is too large is refused even by a caller who can do without a file.
        let mut missing = |problem| budget.check().and_then(|()| missing(problem));
        // What a step is to receive must not be stood in for by a file of an earlier run.
        let steps = &plan.job().steps;
        let outputs = steps.iter().filter_map(Step::action).flat_map(Action::all_outputs);
        let outputs = BTreeSet::from_iter(outputs.map(RelPath::as_str));
        let (any_directories, roots) = (directories(steps), BTreeSet::from_iter(plan.roots()));
        let mut walks = SharedWalks::new();
        for (id, (step, own)) in steps.iter().zip(sent).enumerate() {
            // A part is handed what its skeleton received, and any other step only what it names.
            let (is_part, own_directories) = (!roots.contains(&id), directories(&steps[id..=id]));
            let receives = is_part || !own_directories.is_empty();
            let directories = if is_part { &any_directories } else { &own_directories };
            let is_made = |path: &str| outputs.contains(path) || directories.contains(path);
            let is_received =
                |path: &RelPath| receives && path.ancestors().chain([path.as_str()]).any(is_made);
            // With a layout, a command's words name files in its container.
            let action = step.action().filter(|action| action.layout.is_none());
            let data = project::literal(step.action().into_iter().flat_map(|it| &it.data));
            let project = own.project.as_ref().zip(step.action()).map(|(source, action)| {
                let layout = project::layout(base, source, action, own, plan.sweep(id).is_some());
                let walked = walks.get(base, source, Purpose::Project(&layout), &budget);
                let used = walked.and_then(|(_, all)| project::narrowed(all, own.uses.as_deref()));
                used.map(Some).or_else(|problem| missing(problem).map(|()| None))
            });
            let project = project.transpose()?.flatten();
            if own.uses.is_some() && own.project.is_none() {
                return Err(bad_input("`uses` narrows a `project`, and there is none")
                    .hint("name the project, or list these paths as inputs"));
            }
            let mut finder = Finder {
                base,
                project: project.as_deref(),
                sweep: plan.sweep(id),
                sheets: &sent[plan.origin(id)].sheets,
                external_inputs: external_inputs.get(&plan.origin(id)).unwrap_or(&none),
                action,
                listed: own.inputs.iter().chain(&own.stock).collect(),
                is_received: &is_received,
                budget: &budget,
                notices: &mut notices,
                inputs: FileSet::new(limits::ENTRIES),
                stock: FileSet::new(limits::GATHERED),
                picks: step.picks.clone(),
            };
            for input in &own.inputs {
                let added = match data.contains(&input.target) {
                    true => (walks.get(base, &input.source, Purpose::Input, &budget))
                        .and_then(|(top, found)| finder.inputs.add_tree(input, top, found)),
                    false => finder.inputs.add(base, input, &budget),
                };
                added.or_else(&mut missing)?;
            }
            for (target, text) in &own.texts {
                finder.inputs.add_text(target, text)?;
            }
            for input in &own.stock {
                finder.stock.add(base, input, &budget).or_else(&mut missing)?;
            }
            for (directory, input) in picked(own) {
                finder.pick(directory, input, |_, _, _| Ok(true)).or_else(&mut missing)?;
            }

            let listed = step.action().map(project::listed_files).unwrap_or_default();
            listed.iter().try_for_each(|path| finder.take_from_project(path))?;
            if let Some((source, action)) = own.project.as_ref().zip(action) {
                finder.add_output_directories(source, action)?;
            }

            let moved =
                action.and_then(|it| base.below(&it.executable)).map(|it| format!("./{it}"));
            if let Some(action) = action {
                let program = moved.as_ref().unwrap_or(&action.executable);
                (finder.add_mentioned(program, action))
                    .and_then(|()| finder.make_runnable(program, receives))
                    .or_else(&mut missing)?;
            }
            if let Some((source, script)) = own.project.as_ref().zip(own.texts.get(sbatch::SCRIPT))
            {
                finder.add_directories_of_script(source, script)?;
            }
            finder.leave_out_outputs()?;
            let relocated = action.map(|action| finder.relocated(action)).unwrap_or_default();
            let smaller = step.action().and_then(|it| finder.project_without_picked_data(it));
            let Finder { mut inputs, mut stock, picks, .. } = finder;
            let project = smaller.map(Arc::new).or(project);
            inputs.finish(&listed, &budget)?;
            stock.finish(&[], &budget)?;
            let left_out =
                project.iter().flat_map(|it| &it.left_out).filter(|it| !inputs.contains(it.0));
            let left_out = left_out.chain(&inputs.left_out).chain(&stock.left_out);
            notices.extend(left_out.filter_map(|(path, why)| why.notice(path)).take(MAX_NOTICES));
            edits.push((picks, moved, relocated));
            sets.push(StepFiles { inputs, stock, project, software: None });
        }

        *job = plan.into_job();
        for (id, (step, (picks, program, arguments))) in job.steps.iter_mut().zip(edits).enumerate()
        {
            step.picks = picks;
            if let Some(action) = step.action_mut() {
                program.into_iter().for_each(|program| action.executable = program);
                arguments.into_iter().for_each(|(at, word)| action.arguments[at] = word);
            }
            if let Some((external_inputs, sweep)) =
                external_inputs.get(&id).zip(step.sweep.as_mut())
            {
                external_inputs.apply(sweep);
            }
        }
        for input in sent.iter().flat_map(|sent| &sent.inputs) {
            notices.remove(&mentions::sending(&input.target));
        }
        Ok((Self(sets), notices))
    }

    /// Gives some steps the software in a directory.
    pub fn add_software(&mut self, base: &F, bundle: &Path, steps: &[StepId]) -> Result<()> {
        let (_, found) = Directory::walk(base, bundle, Purpose::Bundle, &StagingBudget::default())?;
        let found = Arc::new(found);
        steps.iter().for_each(|&step| self.0[step].software = Some(Arc::clone(&found)));
        Ok(())
    }

    /// The paths that all of a step's tasks are sent, and how many files its points pick from.
    pub fn paths(&self, step: usize) -> (Vec<&RelPath>, usize) {
        let StepFiles { inputs, stock, .. } = &self.0[step];
        let picked = stock.trees().values().map(|it| &it.entries).chain([stock.loose()]);
        (
            inputs.paths().collect(),
            picked.flat_map(|it| it.values()).filter_map(|it| it.size()).count(),
        )
    }

    /// Whether the job has no files at all.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|StepFiles { inputs, stock, project, software }| {
            inputs.paths().chain(stock.paths()).next().is_none()
                && project.is_none()
                && software.is_none()
        })
    }

    /// Checks the job as it will be, before anything is uploaded.
    pub fn plan(&self, job: &Job) -> Result<Plan> {
        let mut job = job.clone();
        let Ok(()) = self.fill_with(&mut job.steps, &mut Unread);
        Plan::new(job).map_err(invalid)
    }

    /// Where the files come from that the job lists one by one.
    pub fn origins(&self) -> impl Iterator<Item = &F::Origin> {
        let sets = self.0.iter().flat_map(|step| [&step.inputs, &step.stock]);
        sets.flat_map(|set| set.loose().values()).filter_map(|entry| match &entry.kind {
            FoundKind::File { origin, .. } => Some(origin),
            _ => None,
        })
    }

    /// Puts the files' entries into the job. `store` gives the blob of each piece of content.
    pub fn fill<E>(
        &self,
        steps: &mut [Step],
        store: impl FnMut(TreePart<F::Origin>) -> Result<Blob, E>,
    ) -> Result<(), E> {
        self.fill_with(steps, &mut Stored::by(store))
    }

    fn fill_with<C: Contents<F::Origin>>(
        &self,
        steps: &mut [Step],
        contents: &mut C,
    ) -> Result<(), C::Error> {
        for (step, files) in steps.iter_mut().zip(&self.0) {
            (step.inputs, step.stock) =
                (files.inputs.entries(contents)?, files.stock.entries(contents)?);
            if let Some(action) = step.action_mut() {
                action.project = files.project.as_ref().map(|it| contents.tree(it)).transpose()?;
                action.software =
                    files.software.as_ref().map(|it| contents.tree(it)).transpose()?;
            }
        }
        Ok(())
    }
}

/// The inputs that a step's points pick, each with the directory that it starts from.
fn picked(sent: &Sent) -> impl Iterator<Item = (&Path, &Input)> {
    let elsewhere = sent.picked_elsewhere.iter().map(|(directory, input)| (&**directory, input));
    sent.picked.iter().map(|input| (Path::new(""), input)).chain(elsewhere)
}

/// For each step whose sweep has points that pick files, where those from outside arrive.
fn external_inputs(
    base: &impl Folder,
    plan: &Plan,
    sent: &[Sent],
) -> BTreeMap<StepId, ExternalInputs> {
    let mut pickers: BTreeMap<StepId, Vec<StepId>> = BTreeMap::new();
    for id in (0..sent.len()).filter(|&id| picked(&sent[id]).next().is_some()) {
        pickers.entry(plan.origin(id)).or_default().push(id);
    }
    let paths_of = |id: StepId| {
        let (step, sent) = (plan.step(id), &sent[id]);
        let inputs = sent.inputs.iter().chain(&sent.stock).chain(picked(sent).map(|it| it.1));
        let outputs = step.action().into_iter().flat_map(Action::all_outputs);
        let paths = inputs.map(|input| &input.target).chain(sent.texts.keys()).chain(outputs);
        paths.map(RelPath::as_str).chain(step.dependencies().map(|name| name.as_str()))
    };
    let of_sweep = |(origin, steps): (StepId, Vec<StepId>)| {
        let inputs = steps.iter().flat_map(|&id| picked(&sent[id])).map(|(_, input)| input);
        let is_taken = |name: &str| {
            base.exists(name) || steps.iter().any(|&id| paths_of(id).any(|it| is_within(it, name)))
        };
        Some((origin, ExternalInputs::new(plan.sweep(origin)?, inputs, is_taken)))
    };
    pickers.into_iter().filter_map(of_sweep).collect()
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
    let ValidationError::UnknownPlaceholder { name, known } = &invalid.cause else {
        return problem;
    };
    problem.hint(&for_placeholder(name, known))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use smartgrid_proto::{Axis, Sweep, Table};

    use super::*;

    /// The program, and what is sent along, in a sweep over `x`.
    fn staged(files: &[&str], command: &[&str]) -> Result<(String, Vec<String>)> {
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

        let folder = LocalFolder(base.path().into());
        let (staging, _) = Staging::find(&folder, &mut job, &[Sent::default()], &mut Err)?;
        let paths = [&staging.0[0].inputs, &staging.0[0].stock]
            .into_iter()
            .flat_map(FileSet::paths)
            .map(RelPath::to_string);
        Ok((job.steps[0].action().unwrap().executable.clone(), paths.collect()))
    }

    #[test]
    fn arguments_that_name_files_below_are_staged_and_no_others() {
        let command = [
            "python3",
            "train.py",
            "./data/a.csv",
            ".",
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
