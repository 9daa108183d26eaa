//! `<JobDescription>` becomes an action, and the files to send with it.

use std::cmp::Reverse;

use smartgrid_proto::Replacement;

use super::element::Element;
use super::staging::{self, Task};
use super::sweep::Token;
use super::{application, mounts, parallel, resources};
use crate::{Builder, Result};

/// `tokens` are those of the step's file sweeps, each with the template of its value.
pub(super) fn lower(description: Element, tokens: Vec<(&Token, String)>) -> Result<Builder> {
    let mut builder = Builder::default();
    let known = ["JobIdentification", "Application", "Resources", "DataStaging"];
    let sections = description.children(&known, &mut builder)?;
    sections.one("JobIdentification")?;
    let application = sections.one("Application")?;
    let application = application
        .ok_or_else(|| description.error("the job has nothing to run: it has no <Application>"))?;

    let (program, mut resources) = application::split(application, &mut builder)?;
    if let Some(section) = sections.one("Resources")? {
        resources.list.extend(section.children(resources::NAMES, &mut builder)?.list);
    }
    let stagings: Vec<_> = sections.all("DataStaging").collect();
    let mounts = mounts::read(&resources, &stagings, &mut builder)?;
    let mut task = Task { builder, mounts, targets: Default::default() };
    application::lower(&program, &mut task)?;
    parallel::lower(&program, &resources, &mut task.builder)?;
    task.builder.validate(application.offset())?;
    resources::lower(&resources, &mut task.builder)?;
    for staging in stagings {
        staging::lower(staging, &mut task)?;
    }
    for directory in program.all("WorkingDirectory").filter(|it| !it.is_blank()) {
        application::working_directory(directory, &mut task)?;
    }
    replace(tokens, &mut task)?;
    application::link_inputs(&program, &mut task)?;
    task.builder.validate(description.offset())?;
    Ok(task.builder)
}

fn replace(mut tokens: Vec<(&Token, String)>, task: &mut Task) -> Result<()> {
    // The longest goes first, or `RATE` would spoil `RATE_2`.
    tokens.sort_by_key(|(token, _)| Reverse(token.text.len()));
    for (token, value) in tokens {
        let path = task.path(token.file, token.system.as_deref())?;
        let file = task.require(token.file, &path)?;
        let replacements = &mut task.builder.action.replacements;
        if replacements.iter().any(|it| it.file == file && it.token == token.text) {
            let message = format!("{:?} in {file} is given two values at once", token.text);
            return Err(token.element.error(message));
        }
        replacements.push(Replacement { file, token: token.text.into(), value });
    }
    Ok(())
}
