//! `<JobDescription>` becomes an action, and the files to send with it.

use std::cmp::Reverse;

use smartgrid_proto::Replacement;

use super::element::Element;
use super::mounts::Mounts;
use super::staging::{self, TaskFiles};
use super::sweep::Token;
use super::{application, parallel, resources};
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
    let mounts = Mounts::read(&resources, &stagings, &mut builder)?;

    application::lower(&program, &mounts, &mut builder)?;
    parallel::lower(&program, &resources, &mut builder)?;
    builder.validate(application.offset())?;
    resources::lower(&resources, &mut builder)?;
    let mut files = TaskFiles { mounts, targets: Default::default() };
    for staging in stagings {
        staging::lower(staging, &mut files, &mut builder)?;
    }
    for directory in program.all("WorkingDirectory").filter(|it| !it.is_blank()) {
        application::working_directory(directory, &files.mounts, &mut builder)?;
    }
    replace(tokens, &mut files, &mut builder)?;
    application::link_inputs(&program, &mut files, &mut builder)?;
    builder.validate(description.offset())?;
    Ok(builder)
}

fn replace(
    mut tokens: Vec<(&Token, String)>,
    files: &mut TaskFiles,

    builder: &mut Builder,
) -> Result<()> {
    // The longest goes first, or `RATE` would spoil `RATE_2`.
    tokens.sort_by_key(|(token, _)| Reverse(token.text.len()));
    for (token, value) in tokens {
        let path = files.mounts.path(token.file, token.system.as_deref(), builder)?;
        let file = files.require(token.file, &path, builder)?;
        let replacements = &mut builder.action.replacements;
        if replacements.iter().any(|it| it.file == file && it.token == token.text) {
            let message = format!("{:?} in {file} is given two values at once", token.text);
            return Err(token.element.error(message));
        }
        replacements.push(Replacement { file, token: token.text.into(), value });
    }
    Ok(())
}
