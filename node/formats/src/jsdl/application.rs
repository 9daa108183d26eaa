//! `<Application>` becomes a command, its environment and its streams.

use smartgrid_proto::{RelPath, Size, Span};

use super::element::{Children, Element};
use super::mounts::Mounts;
use super::resources;
use crate::Input;
use crate::diagnostic::Fault;
use crate::draft::Builder;

const NAMES: &[&str] = &[
    "ApplicationName",
    "ApplicationVersion",
    "Description",
    "POSIXApplication",
    "HPCProfileApplication",
];

/// The children of `<POSIXApplication>`. The HPC profile has a subset of them.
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
];

/// The elements that describe the program, and any resources that were put beside it.
pub(super) fn split<'a>(
    application: Element<'a>,
    builder: &mut Builder,
) -> Result<(Children<'a>, Children<'a>), Fault> {
    let (children, strangers) = application.sort_children(NAMES, builder);
    let mut misplaced = Children { parent: application, list: Vec::new() };
    for stranger in strangers {
        if stranger.is_jsdl() && resources::NAMES.contains(&stranger.name()) {
            builder
                .warnings
                .push(stranger.fault(format!("the schema puts {stranger} in <Resources>")));
            misplaced.list.push(stranger);
        } else {
            application.refuse(stranger, NAMES, builder)?;
        }
    }
    let program =
        match (children.filled("POSIXApplication")?, children.filled("HPCProfileApplication")?) {
            (Some(one), Some(other)) => {
                return Err(other.fault(format!("a job has a {one} or a {other}, not both")));
            }
            (one, other) => {
                one.or(other).map(|program| program.children(PROGRAM, builder)).transpose()?
            }
        };
    if let Some(program) = program
        && program.filled("Executable")?.is_some()
    {
        return Ok((program, misplaced));
    }
    let fault = application.fault("the job has nothing to run: it has no <Executable>");
    Err(match children.filled("ApplicationName")? {
        Some(name) => fault.hint(format!(
            "applications are not looked up by name; give the program of {:?}",
            name.text()?
        )),
        None => fault,
    })
}

/// All but standard input, which depends on what is staged: see [`link_inputs`].
pub(super) fn lower(
    program: &Children,
    mounts: &Mounts,
    builder: &mut Builder,
) -> Result<(), Fault> {
    let executable = program.required("Executable")?;
    builder.action.executable = mounts.text(executable, builder)?;
    if builder.action.executable.contains(char::is_whitespace) {
        let fault = executable.fault("<Executable> is taken as one program's name, spaces and all");
        builder.warnings.push(fault.hint("give each argument its own <Argument>"));
    }
    builder.action.stdout = stream(program.filled("Output")?, mounts, builder)?;
    builder.action.stderr = stream(program.filled("Error")?, mounts, builder)?;
    if let Some(limit) = program.filled("WallTimeLimit")? {
        builder.action.needs.time =
            Some(Span::from_millis((limit.number()? * 1000.0).ceil() as u64));
        builder.validate(limit.offset())?;
    }
    if let Some(limit) = program.filled("MemoryLimit")? {
        builder.action.needs.memory = Size(limit.number()?.ceil() as u64);
    }
    for &element in &program.list {
        match element.name() {
            "Argument" => {
                let argument = mounts.text(element, builder)?;
                builder.action.arguments.push(argument);
            }
            _ if element.is_blank() => {}
            "Environment" => variable(element, mounts, builder)?,
            "WorkingDirectory" => working_directory(element, mounts, builder)?,
            "UserName" | "GroupName" => {
                return Err(
                    element.not_supported("each site chooses the account that runs its tasks")
                );
            }
            "WallTimeLimit" | "MemoryLimit" => {}
            name if name.ends_with("Limit") => {
                builder.warnings.push(element.fault(format!("{element} is ignored")))
            }
            _ => {}
        }
    }
    Ok(())
}

fn stream(
    element: Option<Element>,
    mounts: &Mounts,
    builder: &mut Builder,
) -> Result<Option<RelPath>, Fault> {
    let Some(element) = element else { return Ok(None) };
    let path = mounts.text(element, builder)?;
    if matches!(path.as_str(), "" | "/dev/null" | "/dev/stdout" | "/dev/stderr") {
        return Ok(None);
    }
    let Input { target, .. } = Input::from_path(&path).map_err(|error| element.fault(error))?;
    if path.parse::<RelPath>().is_err() {
        let message = format!("{path} is outside the task's directory; it comes home as {target}");
        builder.warnings.push(element.fault(message));
    }
    Ok(Some(target))
}

fn variable(element: Element, mounts: &Mounts, builder: &mut Builder) -> Result<(), Fault> {
    let name = element.attribute("name").filter(|name| !name.is_empty() && !name.contains('='));
    let name = name.ok_or_else(|| {
        element.fault(r#"<Environment> needs the variable's name, as in name="LANG""#)
    })?;
    let value = mounts.text(element, builder)?;
    if builder.action.env.insert(name.to_owned(), value).is_some() {
        builder.warnings.push(element.fault(format!("{name} is set again; the last value counts")));
    }
    Ok(())
}

fn working_directory(
    element: Element,
    mounts: &Mounts,
    builder: &mut Builder,
) -> Result<(), Fault> {
    let because = "a task runs in a new directory of its own";
    match mounts.text(element, builder)?.as_str() {
        "." | "./" => {}
        // The job counts on what lies there, or on leaving something there.
        path if path.starts_with(['/', '~']) => return Err(element.not_supported(because)),
        _ => builder.warnings.push(element.fault(format!("{element} is ignored: {because}"))),
    }
    Ok(())
}

/// Ties the program and its standard input to the staged files. `unstaged` are those whose
/// source cannot be read.
pub(super) fn link_inputs(
    program: &Children,
    unstaged: &[RelPath],
    mounts: &Mounts,
    builder: &mut Builder,
) -> Result<(), Fault> {
    // JSDL looks for a bare name in the task's directory, and an action only in its `PATH`.
    let executable = &builder.action.executable;
    if !executable.contains('/') && executable.parse().is_ok_and(|name| builder.stages(&name)) {
        builder.action.executable.insert_str(0, "./");
    }
    let Some(element) = program.filled("Input")? else { return Ok(()) };
    let path = mounts.text(element, builder)?;
    if matches!(path.as_str(), "" | "/dev/null") {
        return Ok(());
    }
    let input = Input::from_path(&path).map_err(|error| element.fault(error))?;
    builder.action.stdin = Some(input.target.clone());
    if !path.parse().is_ok_and(|path| builder.stages(&path) || unstaged.contains(&path)) {
        let message = format!("no <DataStaging> brings {path}, so it is staged from the submitter");
        builder.warnings.push(element.fault(message));
        builder.add_input(element.offset(), input)?;
    }
    Ok(())
}
