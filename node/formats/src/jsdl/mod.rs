//! JSDL 1.0 (GFD.136), with its POSIX, HPC profile (GFD.111) and SPMD (GFD.115) applications and
//! its parameter sweeps (GFD.149).
//!
//! [`description`] lowers one `<JobDescription>` into an action. A [`sweep`] edits the texts that
//! it reads, and has it run once for each step.

mod application;
mod collection;
mod description;
mod element;
mod extension;
mod mounts;
mod parallel;
mod range;
mod resources;
mod staging;
mod sweep;
mod write;

use std::collections::BTreeSet;

use smartgrid_proto::Step;

use self::collection::Collection;
use self::element::Element;
pub(crate) use self::extension::NAMESPACE as OWN_NAMESPACE;
use self::sweep::SweepBudget;
pub(crate) use self::write::job_definition;
use crate::{Builder, Lowered, Result, xml};

pub(crate) fn lower(text: &str) -> Result<Lowered> {
    let text = xml::without_declaration(text);
    let document = xml::parse(&text)?;
    let root = Element::new(document.root_element());
    // It gathers the diagnostics about the file as a whole.
    let mut file = Builder::default();
    let Collection { mut name, index, jobs } = Collection::read(root, &mut file)?;
    let (mut steps, mut budget) = (Vec::new(), SweepBudget::default());
    for &job in &jobs {
        let parts =
            definition(job, &mut file)?.children(&["JobDescription", "Sweep"], &mut file)?;
        let description = parts.required("JobDescription")?;
        let own_name = identify(description, &mut file)?;
        name = own_name.filter(|_| jobs.len() == 1).or(name);
        steps.extend(sweep::steps(&parts, index.as_ref(), &mut budget, &mut file)?);
    }
    file.warnings.extend(root.unread_attributes());

    let mut lowered =
        Lowered { warnings: file.warnings, unsupported: file.unsupported, ..Lowered::default() };
    if let Some(name) = name {
        lowered.name(name.offset(), &name.text()?)?;
    }
    add_steps(steps, &mut lowered);
    Ok(lowered)
}

/// Names the steps if there are several. Only the first step to warn of an element does so.
fn add_steps(steps: Vec<(Step, Builder)>, lowered: &mut Lowered) {
    let (several, mut said) = (steps.len() > 1, [BTreeSet::new(), BTreeSet::new()]);
    for (number, (mut step, mut builder)) in (1..).zip(steps) {
        if several {
            step.name = format!("job-{number}").parse().expect("that is a step's name");
        }
        for (remarks, said) in
            [&mut builder.warnings, &mut builder.unsupported].into_iter().zip(&mut said)
        {
            remarks.retain(|remark| !said.contains(&remark.offset));
            said.extend(remarks.iter().map(|remark| remark.offset));
        }
        lowered.add(step, builder);
    }
}

fn definition<'a>(root: Element<'a>, builder: &mut Builder) -> Result<Element<'a>> {
    let name = root.name();
    match (name, root.namespace()) {
        ("JobDefinition", None) => {
            root.warn(builder, "<JobDefinition> has no namespace; it is read as JSDL")
        }
        ("JobDefinition", Some(_)) if root.is_jsdl() => {}
        ("JobDefinition", Some(other)) => {
            let error = root
                .error(format!("<JobDefinition> is in the namespace {other}, which is not JSDL's"));
            return Err(error.hint(r#"write xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl""#));
        }
        (_, Some(other)) if other.contains("XPDL") => {
            return Err(root.error("XPDL workflows are not supported"));
        }
        _ if root.descendants().any(|inner| inner.name() == "JobDefinition") => {
            let error = root.error(format!("<{name}> around a JSDL job is not supported"));
            return Err(error.hint("put each <JobDefinition> in a file of its own"));
        }
        _ => {
            return Err(root.error(format!(
                "this XML is not JSDL: its root is <{name}>, not <JobDefinition>"
            )));
        }
    }
    Ok(root)
}

/// The `<JobName>`, if there is one.
fn identify<'a>(description: Element<'a>, builder: &mut Builder) -> Result<Option<Element<'a>>> {
    let section = description.elements().find(|it| it.name() == "JobIdentification");
    let Some(section) = section else { return Ok(None) };
    let known = ["JobName", "Description", "JobAnnotation", "JobProject"];
    let (children, unknown) = section.sort_children(&known, builder);
    // Nothing in this section bears on what runs, so nothing in it is worth a refusal.
    for hint in children.all("JobProject").chain(unknown).filter(|hint| !hint.is_blank()) {
        hint.warn(builder, format!("{hint} is ignored"));
    }
    children.filled("JobName")
}
