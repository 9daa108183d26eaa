//! A tree of blocks becomes the steps of a job.

use std::collections::BTreeSet;

use smartgrid_proto::{Body, Step, StepName, Sweep, limits, template};

use super::binding::Setting;
use super::block::{Block, Named, Sequence};
use super::element::Element;
use super::past_limit;
use super::shell::{Code, STATE};
use crate::{Budget, Builder, ReadError, Result};

const MAX_NAME_CHARS: usize = 40;

/// The steps of a process. `placement` says where the tasks that no user bound may run.
pub(super) fn write(
    process: Element,
    body: Sequence,
    placement: &[Setting],
) -> Result<Vec<(Step, Builder)>> {
    let mut writer = Writer { offset: process.offset(), placement, ..Writer::default() };
    writer.pipe(&slug(process.title()), body, 0)?;
    Ok(writer.steps)
}

#[derive(Default)]
struct Writer<'a> {
    offset: usize,
    placement: &'a [Setting],
    names: BTreeSet<String>,
    /// Each before its parts.
    steps: Vec<(Step, Builder)>,
    budget: Budget,
}

impl Writer<'_> {
    /// `name` is used only if the sequence needs a step of its own.
    fn sequence(&mut self, name: &str, mut body: Sequence, depth: usize) -> Result<StepName> {
        let is_alone = body.0.len() == 1;
        match body.0.pop_if(|_| is_alone) {
            Some(only) => self.block(name, only, depth),
            None => self.pipe(name, body, depth),
        }
    }

    fn pipe(&mut self, name: &str, body: Sequence, depth: usize) -> Result<StepName> {
        self.step(name, depth, |writer| {
            let name = format!("{name}-data");
            let stages = body.0.into_iter().map(|block| writer.block(&name, block, depth + 1));
            Ok(Body::Pipe(stages.collect::<Result<_, _>>()?))
        })
    }

    /// `spare` names the block if it is no activity's.
    fn block(&mut self, spare: &str, named: Named, depth: usize) -> Result<StepName> {
        let title = slug(&named.name);
        let name = match &named.block {
            Block::Code(_) => spare.to_owned(),
            Block::Task(_) | Block::Group(_) => title,
            Block::If { .. } => title + "-choice",
            Block::While { .. } | Block::For { .. } => title + "-loop",
            Block::Fork { .. } => title + "-branches",
            Block::Farm { .. } => title + "-instances",
        };
        let stem = name.rsplit_once('-').map_or(&*name, |(stem, _)| stem);
        let part = |writer: &mut Self, role: &str, body| {
            writer.sequence(&format!("{stem}-{role}"), body, depth + 1)
        };
        let ask = |writer: &mut Self, test: Code| {
            let text = format!("if {}; then exit 0; else exit 1; fi", test.text);
            writer.task(&format!("{stem}-test"), Code { text, ..test }, false)
        };
        match named.block {
            Block::Code(code) | Block::Task(code) => self.task(&name, code, true),
            Block::Group(body) => self.pipe(&name, body, depth),
            Block::If { test, then, otherwise } => self.step(&name, depth, |writer| {
                let (condition, then) = (ask(writer, test)?, part(writer, "then", then)?);
                let otherwise = (!otherwise.is_empty()).then(|| part(writer, "else", otherwise));
                Ok(Body::If { condition, then, otherwise: otherwise.transpose()? })
            }),
            Block::While { test, body, max_rounds } => self.step(&name, depth, |writer| {
                let (condition, body) = (ask(writer, test)?, part(writer, "round", body)?);
                Ok(Body::While { condition, body, max_rounds })
            }),
            Block::For { rounds, body } => self.step(&name, depth, |writer| {
                Ok(Body::For { rounds, body: part(writer, "round", body)? })
            }),
            Block::Fork { branches, merge } => self.step(&name, depth, |writer| {
                let branches = branches.into_iter().map(|branch| part(writer, "branch", branch));
                let branches = branches.collect::<Result<_, _>>()?;
                let merge = Some(writer.task(&format!("{stem}-join"), merge, true)?);
                Ok(Body::Fork { split: None, branches, merge })
            }),
            Block::Farm { points, body } => {
                let position = self.steps.len();
                let name = self
                    .step(&name, depth, |writer| part(writer, "instance", body).map(Body::Farm))?;
                self.steps[position].0.sweep = Some(Sweep::ForEach(vec![vec![points]]));
                Ok(name)
            }
        }
    }

    fn task(&mut self, name: &str, code: Code, yields: bool) -> Result<StepName> {
        let (name, mut builder) = (self.unique(name)?, Builder::default());
        builder.action.executable = "/bin/sh".into();
        builder.action.arguments = vec!["-c".into(), template::escape(&code.script(name.as_str()))];
        if let Some(state) = STATE.parse().ok().filter(|_| yields) {
            builder.add_output(self.offset, state)?;
        }
        builder.validate(code.settings.last().map_or(self.offset, |it| it.offset))?;
        let settings = if code.settings.is_empty() { self.placement } else { &code.settings };
        settings.iter().try_for_each(|setting| setting.apply(&mut builder))?;
        let step = Step { name: name.clone(), ..std::mem::take(&mut builder.action).into() };
        self.budget.add_built(self.offset, &step, &builder)?;
        self.steps.push((step, builder));
        Ok(name)
    }

    /// Adds a skeleton, which `fill` gives its parts.
    fn step(
        &mut self,
        name: &str,
        depth: usize,
        fill: impl FnOnce(&mut Self) -> Result<Body>,
    ) -> Result<StepName> {
        if depth >= limits::NESTING {
            return Err(past_limit(self.offset, limits::NESTING, "levels of skeletons"));
        }
        let (name, position) = (self.unique(name)?, self.steps.len());
        self.steps.push(Default::default());
        let body = fill(self)?;
        self.steps[position].0 = Step { name: name.clone(), body, ..Step::default() };
        Ok(name)
    }

    fn unique(&mut self, wanted: &str) -> Result<StepName> {
        let mut name = wanted.to_owned();
        for number in 2.. {
            if self.names.insert(name.clone()) {
                break;
            }
            name = format!("{wanted}-{number}");
        }
        name.parse().map_err(|error| ReadError::new(self.offset, error))
    }
}

/// A title in the letters that a step's name may have.
fn slug(title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let slug = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    let slug = String::from_iter(slug.trim_start_matches(['_', '-']).chars().take(MAX_NAME_CHARS));
    if slug.is_empty() { "activity".into() } else { slug }
}
