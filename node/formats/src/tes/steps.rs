//! Executors as the stages of a pipe, which hand on all that they share.

use std::collections::BTreeSet;

use smartgrid_proto::{Action, Body, ContainerPath, Layout, RelPath, Step, StepName};

use super::{Delivery, Executor, each, in_field, place};
use crate::{Budget, Diagnostic, Sent};

const STEP_PREFIX: &str = "executor-";

/// Which of a task's executors a step of its job runs, counted from 0.
pub fn executor_of(step: &StepName) -> usize {
    step.as_str().strip_prefix(STEP_PREFIX).and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// What the next executor finds in the task's directory.
#[derive(Default)]
pub(super) struct SharedFiles {
    /// Inputs, which may be whole directories, and the streams of earlier executors.
    files: BTreeSet<RelPath>,
    /// These begin empty.
    directories: BTreeSet<RelPath>,
}

impl SharedFiles {
    pub(super) fn add_input(&mut self, path: &RelPath) -> Result<(), String> {
        match self.files.insert(path.clone()) {
            true => Ok(()),
            false => Err(format!("an earlier input is at /{path} too")),
        }
    }

    pub(super) fn add_directory(&mut self, path: RelPath) {
        self.directories.insert(path);
    }

    /// Adds the directories that outputs are written in. Returns the outputs that have none.
    pub(super) fn make_room(
        &mut self,
        outputs: &[Delivery],
        executors: &[Executor],
    ) -> Vec<RelPath> {
        let streams = executors.iter().flat_map(|it| it.stdout.iter().chain(&it.stderr));
        let streams = BTreeSet::from_iter(streams.filter_map(|path| place(path).ok()));
        let (mut blanks, mut wanted) = (Vec::new(), BTreeSet::new());
        for Delivery { path, is_directory, .. } in outputs {
            let parent = path.ancestors().last().and_then(|parent| parent.parse().ok());
            match parent {
                _ if *is_directory => _ = wanted.insert(path.clone()),
                _ if streams.contains(path) || self.has(path) => {}
                Some(parent) => _ = wanted.insert(parent),
                None => {
                    self.files.insert(path.clone());
                    blanks.push(path.clone());
                }
            }
        }
        // One that lies in another is left for the task to make, whose `mkdir` would else fail.
        for path in wanted {
            if !self.has_parent_of(&path) {
                self.add_directory(path);
            }
        }
        blanks
    }

    fn has(&self, path: &RelPath) -> bool {
        self.files.contains(path) || self.directories.contains(path)
    }

    fn has_parent_of(&self, path: &RelPath) -> bool {
        path.ancestors().any(|it| self.files.contains(it) || self.directories.contains(it))
    }

    fn outermost(&self) -> impl Iterator<Item = &RelPath> {
        self.files.union(&self.directories).filter(|path| !self.has_parent_of(path))
    }

    pub(super) fn steps(
        mut self,
        executors: &[Executor],
        template: &Action,
        outputs: &[Delivery],
    ) -> Result<Vec<Step>, Diagnostic> {
        const MAX_EXECUTORS: usize = 100;
        if !(1..=MAX_EXECUTORS).contains(&executors.len()) {
            return Err(Diagnostic::new(format!(
                "a task has from 1 to {MAX_EXECUTORS} `executors`"
            )));
        }
        let (mut left, mut budget) = (executors.len(), Budget::default());
        let mut steps = each("executors", executors, |executor| {
            left -= 1;
            let mut action = self.action(executor, template)?;
            let yielded = match left {
                0 => BTreeSet::from_iter(outputs.iter().map(|output| &output.path)),
                _ => self.outermost().collect(),
            };
            action.outputs = yielded.into_iter().cloned().collect();
            // TES cannot say which outputs are optional, so engines list all and look afterwards.
            // What is handed on must be whole, or the next executor would give another answer.
            action.optional_outputs = left == 0 && !outputs.is_empty();
            self.files.extend(action.stdout.iter().chain(&action.stderr).cloned());
            let action = action.escaped().and_then(|action| action.validate().map(|()| action));
            let step = action.map(Step::from).map_err(|cause| format!(": {cause}"))?;
            budget.add_step(&step, &Sent::default()).map_err(|why| format!(": {why}"))?;
            Ok(step)
        })?;
        if steps.len() > 1 {
            let name = |name: &str| name.parse().expect("it is letters, digits and a dash");
            for (number, step) in steps.iter_mut().enumerate() {
                step.name = name(&format!("{STEP_PREFIX}{number}"));
            }
            let body = Body::Pipe(steps.iter().map(|step| step.name.clone()).collect());
            steps.insert(0, Step { name: name("task"), body, ..Step::default() });
        }
        Ok(steps)
    }

    fn action(&self, executor: &Executor, template: &Action) -> Result<Action, String> {
        let Executor { image, command, workdir, stdin, stdout, stderr, env, ignore_error } =
            executor;
        let (executable, arguments) = command.split_first().ok_or(".command: it is empty")?;
        let workdir =
            workdir.as_deref().map(str::parse).transpose().map_err(in_field("workdir"))?;
        let mounts = self.outermost().chain(&self.directories).map(ContainerPath::from).collect();
        let mut action = Action {
            executable: executable.clone(),
            arguments: arguments.to_vec(),
            env: env.clone(),
            stdin: stream(stdin).map_err(in_field("stdin"))?,
            stdout: stream(stdout).map_err(in_field("stdout"))?,
            stderr: stream(stderr).map_err(in_field("stderr"))?,
            layout: Some(Layout { mounts, workdir }),
            ignore_error: ignore_error.unwrap_or(false),
            ..template.clone()
        };
        action.needs.image = Some(image.parse().map_err(in_field("image"))?);
        if let Some(path) =
            action.stdin.as_ref().filter(|it| !self.has(it) && !self.has_parent_of(it))
        {
            return Err(format!(
                ".stdin: /{path} is no input, and no earlier executor can leave it"
            ));
        }
        let mut streams = action.stdout.iter().chain(&action.stderr);
        match streams.find(|path| self.directories.contains(*path)) {
            Some(path) => Err(format!(": /{path} is a directory, so no stream can go there")),
            None => Ok(action),
        }
    }
}

/// A stream that is sent to a device stays in the executor's log.
fn stream(path: &Option<String>) -> Result<Option<RelPath>, String> {
    const DEVICES: [&str; 4] = ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"];
    path.as_deref().filter(|path| !DEVICES.contains(path)).map(place).transpose()
}
