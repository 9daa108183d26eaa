//! JSDL 1.0 (GFD.136), with its POSIX and HPC profile (GFD.111) applications.

mod application;
mod element;
mod mounts;
mod range;
mod resources;
mod staging;

use self::element::Element;
use self::mounts::Mounts;
use crate::diagnostic::Fault;
use crate::draft::{Builder, Lowered};
use crate::xml;

pub(crate) fn lower(text: &str) -> Result<Lowered, Fault> {
    let text = xml::without_declaration(text);
    let document = xml::parse(&text)?;
    let mut builder = Builder::default();
    let root = job_definition(Element(document.root_element()), &mut builder)?;
    let description =
        root.children(&["JobDescription"], &mut builder)?.required("JobDescription")?;
    let sections = description.children(
        &["JobIdentification", "Application", "Resources", "DataStaging"],
        &mut builder,
    )?;
    let application = sections.one("Application")?;
    let application = application
        .ok_or_else(|| description.fault("the job has nothing to run: it has no <Application>"))?;

    let (program, mut resources) = application::split(application, &mut builder)?;
    if let Some(section) = sections.one("Resources")? {
        resources.extend(section.children(resources::NAMES, &mut builder)?);
    }
    let stagings: Vec<_> = sections.all("DataStaging").collect();
    let mounts = Mounts::read(&resources, &stagings, &mut builder)?;

    application::lower(&program, &mounts, &mut builder)?;
    builder.validate(application.offset())?;
    resources::lower(&resources, &mut builder)?;
    let mut unstaged = Vec::new();
    for staging in stagings {
        unstaged.extend(staging::lower(staging, &mounts, &mut builder)?);
    }
    application::link_inputs(&program, &unstaged, &mounts, &mut builder)?;
    builder.validate(description.offset())?;
    let mut lowered = Lowered::default();
    if let Some(section) = sections.one("JobIdentification")? {
        identify(section, &mut builder, &mut lowered)?;
    }
    builder.warnings.extend(root.unread_attributes());
    let action = builder.action.escaped().map_err(|flaw| description.fault(flaw))?;
    lowered.add(action.into(), builder);
    Ok(lowered)
}

fn job_definition<'a>(root: Element<'a>, builder: &mut Builder) -> Result<Element<'a>, Fault> {
    let name = root.name();
    match (name, root.namespace()) {
        ("JobDefinition", None) => builder
            .warnings
            .push(root.fault("<JobDefinition> has no namespace; it is read as JSDL")),
        ("JobDefinition", Some(_)) if root.is_jsdl() => {}
        ("JobDefinition", Some(other)) => {
            let fault = root
                .fault(format!("<JobDefinition> is in the namespace {other}, which is not JSDL's"));
            return Err(fault.hint(r#"write xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl""#));
        }
        (_, Some(other)) if other.contains("XPDL") => {
            return Err(root.fault("XPDL workflows are not supported"));
        }
        _ if root.0.descendants().any(|node| node.tag_name().name() == "JobDefinition") => {
            let fault = root.fault(format!("<{name}> around a JSDL job is not supported"));
            return Err(fault.hint("put each <JobDefinition> in a file of its own"));
        }
        _ => {
            return Err(root.fault(format!(
                "this XML is not JSDL: its root is <{name}>, not <JobDefinition>"
            )));
        }
    }
    Ok(root)
}

fn identify(section: Element, builder: &mut Builder, lowered: &mut Lowered) -> Result<(), Fault> {
    let known = ["JobName", "Description", "JobAnnotation", "JobProject"];
    let (children, strangers) = section.sort_children(&known, builder);
    // Nothing in this section bears on what runs, so nothing in it is worth a refusal.
    for hint in children.all("JobProject").chain(strangers).filter(|hint| !hint.is_blank()) {
        builder.warnings.push(hint.fault(format!("{hint} is ignored")));
    }
    if let Some(name) = children.filled("JobName")? {
        lowered.name(name.offset(), &name.text()?)?;
    }
    Ok(())
}
