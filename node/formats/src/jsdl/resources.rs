//! `<Resources>` becomes a task's needs.

use smartgrid_proto::{Flaw, SiteName, Size};

use super::element::{Children, Element};
use super::range::{self, Amount};
use crate::diagnostic::Fault;
use crate::draft::Builder;

pub(super) const NAMES: &[&str] = &[
    "CandidateHosts",
    "FileSystem",
    "ExclusiveExecution",
    "OperatingSystem",
    "CPUArchitecture",
    "IndividualCPUSpeed",
    "IndividualCPUTime",
    "IndividualCPUCount",
    "IndividualNetworkBandwidth",
    "IndividualPhysicalMemory",
    "IndividualVirtualMemory",
    "IndividualDiskSpace",
    "TotalCPUTime",
    "TotalCPUCount",
    "TotalPhysicalMemory",
    "TotalVirtualMemory",
    "TotalDiskSpace",
    "TotalResourceCount",
];

const ONE_MACHINE: &str = "a task runs on one machine";

/// `<FileSystem>` is read by [`Mounts`](super::mounts::Mounts).
pub(super) fn lower(resources: &Children, builder: &mut Builder) -> Result<(), Fault> {
    for &name in NAMES.iter().filter(|&&name| name != "FileSystem") {
        let Some(element) = resources.filled(name)? else { continue };
        match name {
            "CandidateHosts" => candidate_hosts(element, builder)?,
            "OperatingSystem" => operating_system(element, builder)?,
            "CPUArchitecture" => architecture(element, builder)?,
            "ExclusiveExecution" if element.flag()? => {
                return Err(element.not_supported("a task has its own cores, not a whole machine"));
            }
            "IndividualCPUSpeed" | "IndividualNetworkBandwidth"
                if range::read(element, builder)?.least > 0 =>
            {
                return Err(element.not_supported("sites do not advertise it"));
            }
            "TotalResourceCount" if range::read(element, builder)?.least > 1 => {
                return Err(element.not_supported(ONE_MACHINE));
            }
            "IndividualCPUSpeed"
            | "IndividualNetworkBandwidth"
            | "IndividualVirtualMemory"
            | "TotalVirtualMemory" => {
                builder.warnings.push(element.fault(format!("{element} is ignored")));
            }
            "IndividualCPUTime" | "TotalCPUTime" => {
                let fault = element.fault(format!("{element} is ignored"));
                builder.warnings.push(fault.hint("<WallTimeLimit> sets a time limit"));
            }
            _ => {}
        }
    }
    if let Some((element, cores)) = amount(resources, "CPUCount", builder)? {
        if cores.most == 0 {
            return Err(element.fault(Flaw::NoCores));
        }
        let too_many = |_| element.fault(format!("{element} is too large"));
        builder.action.needs.cores = cores.least.max(1).try_into().map_err(too_many)?;
    }
    let (memory, disk) =
        (bytes(resources, "PhysicalMemory", builder)?, bytes(resources, "DiskSpace", builder)?);
    let needs = &mut builder.action.needs;
    (needs.memory, needs.disk) = (needs.memory.max(memory), needs.disk.max(disk));
    Ok(())
}

fn bytes(resources: &Children, what: &str, builder: &mut Builder) -> Result<Size, Fault> {
    let Some((element, amount)) = amount(resources, what, builder)? else { return Ok(Size(0)) };
    if amount.least == 0 && amount.most > 0 {
        builder
            .warnings
            .push(element.fault(format!("{element} has no lower bound, so none is set aside")));
    }
    Ok(Size(amount.least))
}

/// On one machine the individual and the total amount are the same thing: the larger counts.
fn amount<'a>(
    resources: &Children<'a>,
    what: &str,
    builder: &mut Builder,
) -> Result<Option<(Element<'a>, Amount)>, Fault> {
    let mut read = |scope: &str| {
        let element = resources.filled(&format!("{scope}{what}"))?;
        element.map(|element| Ok((element, range::read(element, builder)?))).transpose()
    };
    match (read("Individual")?, read("Total")?) {
        (Some((individual, each)), Some((total, all))) if all.least > each.most => {
            Err(total.fault(format!("{total} is more than {individual} allows, and {ONE_MACHINE}")))
        }
        (individual, total) => {
            Ok(individual.into_iter().chain(total).max_by_key(|(_, amount)| amount.least))
        }
    }
}

fn candidate_hosts(element: Element, builder: &mut Builder) -> Result<(), Fault> {
    for host in
        element.children(&["HostName"], builder)?.all("HostName").filter(|host| !host.is_blank())
    {
        let site: SiteName = host.text()?.parse().map_err(|error| host.fault(error))?;
        builder.action.needs.sites.insert(site.to_string());
    }
    builder.validate(element.offset())
}

fn operating_system(element: Element, builder: &mut Builder) -> Result<(), Fault> {
    let parts = element
        .children(&["OperatingSystemType", "OperatingSystemVersion", "Description"], builder)?;
    if let Some(version) = parts.filled("OperatingSystemVersion")? {
        return Err(version.not_supported("sites do not advertise it"));
    }
    let Some(kind) = parts.filled("OperatingSystemType")? else { return Ok(()) };
    let name = kind.children(&["OperatingSystemName"], builder)?.required("OperatingSystemName")?;
    let written = name.text()?.to_lowercase();
    let os = match written.as_str() {
        "unknown" | "not_applicable" => return Ok(()),
        "sunos" => "solaris",
        windows if windows.starts_with("win") => "windows",
        same => same,
    };
    require(name, "os", os, builder)
}

fn architecture(element: Element, builder: &mut Builder) -> Result<(), Fault> {
    let name =
        element.children(&["CPUArchitectureName"], builder)?.required("CPUArchitectureName")?;
    let written = name.text()?.to_lowercase();
    // A label has one value, so a family is read as the member of it that sites have today.
    let (arch, family) = match written.as_str() {
        "x86" => ("x86_64", true),
        "arm" => ("aarch64", true),
        "powerpc" => ("powerpc64", true),
        "sparc" => ("sparc64", true),
        "mips" => ("mips64", true),
        "x86_32" | "i386" | "i686" => ("x86", false),
        "amd64" | "x86-64" => ("x86_64", false),
        "arm64" => ("aarch64", false),
        same => (same, false),
    };
    if family {
        builder.warnings.push(name.fault(format!("the family {written} is read as {arch}")));
    }
    require(name, "arch", arch, builder)
}

fn require(element: Element, label: &str, value: &str, builder: &mut Builder) -> Result<(), Fault> {
    if matches!(value, "other" | "") {
        return Err(element.not_supported(&format!("{value:?} says too little to match a site")));
    }
    builder.action.needs.require.insert(label.into(), value.into());
    builder.validate(element.offset())
}
