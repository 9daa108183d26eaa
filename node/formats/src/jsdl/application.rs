//! `<Application>` becomes a command, its environment and its streams.

use smartgrid_proto::{RelPath, Size, Span};

use super::element::{Children, Element};
use super::resources;
use super::staging::Task;
use crate::{Builder, Input, Result};

const NAMES: &[&str] = &[
    "ApplicationName",
    "ApplicationVersion",
    "Description",
    "POSIXApplication",
    "HPCProfileApplication",
    "SPMDApplication",
    "MPIApplication",
];

/// The children of `<POSIXApplication>`, of which the HPC profile has a subset, and then those
/// that parallel applications add.
const PROGRAM: &[&str] = &[
    "Executable",
    "Argument",
    "Input",
    "Output",
    "Error",
    "WorkingDirectory",
    "Environment",
    "WallTimeLimit",
    "FileSizeLimit",
    "CoreDumpLimit",
    "DataSegmentLimit",
    "LockedMemoryLimit",
    "MemoryLimit",
    "OpenDescriptorsLimit",
    "PipeSizeLimit",
    "StackSizeLimit",
    "CPUTimeLimit",
    "ProcessCountLimit",
    "VirtualMemoryLimit",
    "ThreadCountLimit",
    "UserName",
    "GroupName",
    "NumberOfProcesses",
    "ProcessorCount",
    "ProcessesPerHost",
    "ThreadsPerProcess",
    "SPMDVariation",
];

/// The elements that describe the program, and any resources that were put beside it.
/// An application that has only a name becomes one of the task's needs.
pub(super) fn split<'a>(
    application: Element<'a>,
    builder: &mut Builder,
) -> Result<(Children<'a>, Children<'a>)> {
    let (children, unknown) = application.sort_children(NAMES, builder);
    let mut misplaced = Children { parent: application, list: Vec::new() };
    for child in unknown {
        if child.is_jsdl() && resources::NAMES.contains(&child.name()) {
            child.warn(builder, format!("the schema puts {child} in <Resources>"));
            misplaced.list.push(child);
        } else {
            application.refuse(child, NAMES, builder)?;
        }
    }
    let mut kinds =
        children.list.iter().filter(|it| it.name().ends_with("Application") && !it.is_blank());
    let program = match (kinds.next(), kinds.next()) {
        (Some(one), Some(other)) => {
            return Err(other.error(format!("a job has one application, not {one} and {other}")));
        }
        (Some(program), None) => program.children(PROGRAM, builder)?,
        (None, _) => Children { parent: application, list: Vec::new() },
    };
    if program.filled("Executable")?.is_none() {
        builder.action.needs.app = Some(declared(&children, builder)?);
    }
    Ok((program, misplaced))
}

/// The name under which a site must declare the application.
fn declared(application: &Children, builder: &mut Builder) -> Result<String> {
    let Some(name) = application.filled("ApplicationName")? else {
        let message = "the job has nothing to run: it has no <Executable> or <ApplicationName>";
        return Err(application.parent.error(message));
    };
    let app = match application.filled("ApplicationVersion")? {
        Some(version) => format!("{}/{}", name.text()?, version.text()?),
        None => name.text()?,
    };
    let error = name.error(format!("only sites that declare the application {app} can run this"));
    let hint = "an operator declares it under [apps]; or give an <Executable>";
    builder.warnings.push(error.hint(hint));
    Ok(app)
}

/// All but standard input, which depends on what is staged: see [`link_inputs`].
pub(super) fn lower(program: &Children, task: &mut Task) -> Result<()> {
    if let Some(executable) = program.filled("Executable")? {
        task.builder.action.executable = task.template(executable)?;
        if task.builder.action.executable.contains(char::is_whitespace) {
            let message = "<Executable> is taken as one program's name, spaces and all";
            let hint = "give each argument its own <Argument>";
            task.builder.warnings.push(executable.error(message).hint(hint));
        }
    }
    task.builder.action.stdout = stream(program.filled("Output")?, task)?;
    task.builder.action.stderr = stream(program.filled("Error")?, task)?;
    if let Some(limit) = program.filled("WallTimeLimit")? {
        task.builder.action.needs.time =
            Some(Span::from_millis((limit.number()? * 1000.0).ceil() as u64));
        task.builder.validate(limit.offset())?;
    }
    if let Some(limit) = program.filled("MemoryLimit")? {
        task.builder.action.needs.memory = Size(limit.number()?.ceil() as u64);
    }
    for &element in &program.list {
        match element.name() {
            "Argument" => {
                let argument = task.template(element)?;
                task.builder.action.arguments.push(argument);
            }
            _ if element.is_blank() => {}
            "Environment" => variable(element, task)?,

            "UserName" | "GroupName" => {
                element.not_supported(
                    "each site chooses the account that runs its tasks",
                    &mut task.builder,
                );
            }
            "WallTimeLimit" | "MemoryLimit" => {}
            name if name.ends_with("Limit") => {
                element.warn(&mut task.builder, format!("{element} is ignored"))
            }
            _ => {}
        }
    }
    Ok(())
}

fn stream(element: Option<Element>, task: &mut Task) -> Result<Option<RelPath>> {
    let Some(element) = element else { return Ok(None) };
    let path = task.template(element)?;
    if matches!(path.as_str(), "" | "/dev/null" | "/dev/stdout" | "/dev/stderr") {
        return Ok(None);
    }
    let Input { target, .. } = Input::from_path(&path).map_err(|error| element.error(error))?;
    if path.parse::<RelPath>().is_err() {
        let message = format!("{path} is outside the task's directory; it comes home as {target}");
        element.warn(&mut task.builder, message);
    }
    Ok(Some(target))
}

fn variable(element: Element, task: &mut Task) -> Result<()> {
    let name = element.attribute("name").filter(|name| !name.is_empty() && !name.contains('='));
    let name = name.ok_or_else(|| {
        element.error(r#"<Environment> needs the variable's name, as in name="LANG""#)
    })?;
    let value = task.template(element)?;
    if task.builder.action.env.insert(name.to_owned(), value).is_some() {
        element.warn(&mut task.builder, format!("{name} is set again; the last value counts"));
    }
    Ok(())
}

/// Comes after the staging.
pub(super) fn working_directory(element: Element, task: &mut Task) -> Result<()> {
    let because = "a task runs in a new directory of its own";
    match task.template(element)?.as_str() {
        "." | "./" => {}
        // The job counts on what lies there, or on leaving something there.
        path if path.starts_with(['/', '~']) => element.not_supported(because, &mut task.builder),
        path if path.parse().is_ok_and(|it| task.builder.has_files_in(&it)) => {
            element.not_supported(because, &mut task.builder)
        }
        _ => element.warn(&mut task.builder, format!("{element} is ignored: {because}")),
    }
    Ok(())
}

/// Ties the program and its standard input to the staged files.
pub(super) fn link_inputs(program: &Children, task: &mut Task) -> Result<()> {
    // JSDL looks for a bare name in the task's directory, and an action only in its `PATH`.
    let executable = &task.builder.action.executable;
    if !executable.contains('/') && task.brings(executable) {
        task.builder.action.executable.insert_str(0, "./");
    }
    let Some(element) = program.filled("Input")? else { return Ok(()) };
    let path = task.template(element)?;
    if !matches!(path.as_str(), "" | "/dev/null") {
        task.builder.action.stdin = Some(task.require(element, &path)?);
    }
    Ok(())
}
