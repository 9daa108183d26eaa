//! A task's cores, and for a parallel application its processes and machines.

use smartgrid_proto::{Machines, ValidationError};

use super::element::{Children, Element};
use super::range::{self, Amount};
use crate::{Builder, Result};

/// What `<Resources>` asks for.
#[derive(Clone, Copy)]
struct Requested {
    cores_each: Amount,
    cores: Amount,
    machines: Amount,
}

pub(super) fn lower(program: &Children, resources: &Children, builder: &mut Builder) -> Result<()> {
    let (individual, cores_each) = range::named(resources, "IndividualCPUCount", builder)?;
    let (total, cores) = range::named(resources, "TotalCPUCount", builder)?;
    let (count, machines) = range::named(resources, "TotalResourceCount", builder)?;
    for (element, amount) in [(individual, cores_each), (total, cores), (count, machines)] {
        if amount.most == 0 {
            return Err(element.error(ValidationError::NoCores));
        }
        narrow(element, amount.least)?;
    }
    if is_parallel(program) {
        return spread(program, Requested { cores_each, cores, machines }, builder);
    }
    let one_machine = "only an <SPMDApplication> runs on more than one machine";
    if machines.least > 1 {
        count.not_supported(one_machine, builder);
    } else if cores.least > cores_each.most {
        let because = format!("it is more than {individual} allows, and {one_machine}");
        total.not_supported(&because, builder);
    }
    builder.action.needs.cores = narrow(total, cores.least.max(cores_each.least).max(1))?;
    Ok(())
}

fn is_parallel(program: &Children) -> bool {
    let says_so = |it: &Element| it.name().contains("Process") && !it.name().ends_with("Limit");
    matches!(program.parent.name(), "SPMDApplication" | "MPIApplication")
        || program.list.iter().any(says_so)
}

fn spread(program: &Children, requested: Requested, builder: &mut Builder) -> Result<()> {
    let (application, Requested { cores_each, cores, machines }) = (program.parent, requested);
    variation(program, builder)?;
    let threads = match program.one("ThreadsPerProcess")? {
        Some(it) if it.is_marked("actualindividualcpucount") => Some(cores_each.least.max(1)),
        other => stated(other)?,
    };
    if let Some(threads) = threads {
        builder.action.env.entry("OMP_NUM_THREADS".into()).or_insert_with(|| threads.to_string());
    }
    let threads = threads.unwrap_or(1);
    let per_host = stated(program.one("ProcessesPerHost")?)?;
    let hosts = machines.least.max(1);
    let all_cores = cores.least.max(cores_each.least * hosts).max(1);
    let number = program.one("NumberOfProcesses")?.or(program.one("ProcessorCount")?);
    let processes = if number.is_some_and(|it| it.is_marked("actualtotalcpucount")) {
        all_cores
    } else if let Some(processes) = stated(number)? {
        processes
    } else {
        let processes = per_host.map_or((all_cores / threads).max(hosts), |each| each * hosts);
        let message =
            format!("{application} has no <NumberOfProcesses>; it is read as {processes}");
        application.warn(builder, message);
        processes
    };
    builder.action.needs.processes = Some(narrow(application, processes)?);

    let cores = cores.least.max(processes * threads);
    let mut machines = None;
    let fewest = requested.machines.least.max(cores.div_ceil(cores_each.most));
    // With no bound that matters, the site chooses the number of machines.
    if per_host.is_some() || fewest != 1 || requested.machines.most < processes.max(2) {
        let shares_evenly = |count: &u64| {
            processes.is_multiple_of(*count)
                && per_host.is_none_or(|each| each.min(processes) * count == processes)
        };
        machines =
            (fewest..=requested.machines.most.min(Machines::MOST.into())).find(shares_evenly);
        if machines.is_none() {
            let because = format!(
                "its {processes} processes do not divide evenly among the machines that it asks for"
            );
            application.not_supported(&because, builder);
        }
    }
    let cores = narrow(application, cores.max(cores_each.least * machines.unwrap_or(1)))?;
    let needs = &mut builder.action.needs;
    needs.cores = narrow(application, u64::from(cores).next_multiple_of(processes))?;
    needs.machines = machines.map(|count| narrow(application, count)).transpose()?;
    Ok(())
}

/// A site has one launcher, whichever MPI that belongs to.
fn variation(program: &Children, builder: &mut Builder) -> Result<()> {
    let Some(element) = program.filled("SPMDVariation")? else { return Ok(()) };
    let uri = element.text()?;
    match uri.rsplit('/').next().unwrap_or_default() {
        "MPI" => {}
        "PVM" => element.not_supported("sites launch MPI, not PVM", builder),
        other => element
            .warn(builder, format!("{element} {other:?} is read as whichever MPI the site has")),
    }
    Ok(())
}

/// A count, unless its element is left out or nil.
fn stated(element: Option<Element>) -> Result<Option<u64>> {
    let Some(element) = element else { return Ok(None) };
    if element.text()?.is_empty() {
        return Ok(None);
    }
    match element.count()? {
        0 => Err(element.error(format!("{element} must be at least 1"))),
        count => Ok(Some(count.into())),
    }
}

/// Every count passes through this before it is multiplied, so no product overflows.
fn narrow(element: Element, count: u64) -> Result<u32> {
    count.try_into().map_err(|_| element.error(format!("{element} is too large")))
}
