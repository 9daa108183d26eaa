//! `<Resources>` becomes a task's needs.

use smartgrid_proto::{SiteName, Size};

use super::element::{Children, Element};
use super::{extension, range};
use crate::{Builder, Result};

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
    extension::NEEDS,
];

/// Comes after [`parallel::lower`](super::parallel::lower), which counts the cores and machines.
/// `<FileSystem>` is read by [`mounts`](super::mounts).
pub(super) fn lower(resources: &Children, builder: &mut Builder) -> Result<()> {
    for &name in NAMES.iter().filter(|&&name| name != "FileSystem") {
        let Some(element) = resources.filled(name)? else { continue };
        match name {
            "CandidateHosts" => candidate_hosts(element, builder)?,
            "OperatingSystem" => operating_system(element, builder)?,
            "CPUArchitecture" => architecture(element, builder)?,
            extension::NEEDS => extension::read(element, builder)?,
            "ExclusiveExecution" if element.flag()? => {
                element.not_supported("a task has its own cores, not a whole machine", builder);
            }
            "IndividualCPUSpeed" | "IndividualNetworkBandwidth"
                if range::read(element, builder)?.least > 0 =>
            {
                element.not_supported("sites do not advertise it", builder);
            }
            "IndividualCPUSpeed"
            | "IndividualNetworkBandwidth"
            | "IndividualVirtualMemory"
            | "TotalVirtualMemory" => {
                element.warn(builder, format!("{element} is ignored"));
            }
            "IndividualCPUTime" | "TotalCPUTime" => {
                let error = element.error(format!("{element} is ignored"));
                builder.warnings.push(error.hint("<WallTimeLimit> sets a time limit"));
            }
            _ => {}
        }
    }
    let (memory, disk) =
        (bytes(resources, "PhysicalMemory", builder)?, bytes(resources, "DiskSpace", builder)?);
    let needs = &mut builder.action.needs;
    // So far it holds <MemoryLimit>, which is that of one process.
    let limits = Size(needs.memory.0.saturating_mul(needs.processes.unwrap_or(1).into()));
    (needs.memory, needs.disk) = (limits.max(memory), needs.disk.max(disk));
    Ok(())
}

/// The least total that gives each machine its individual amount.
fn bytes(resources: &Children, what: &str, builder: &mut Builder) -> Result<Size> {
    let (individual, each) = range::named(resources, &format!("Individual{what}"), builder)?;
    let (total, all) = range::named(resources, &format!("Total{what}"), builder)?;
    let needs = &builder.action.needs;
    let machines = u64::from(needs.machines.unwrap_or(1));
    if each.least > 0 && needs.processes > Some(1) && needs.machines.is_none() {
        let error = individual.error(format!("{individual} is counted for one machine"));
        builder.warnings.push(error.hint("<TotalResourceCount> says how many there are"));
    }
    if all.least > each.most.saturating_mul(machines) {
        total.not_supported(&format!("it is more than {individual} allows"), builder);
    }
    let least = all.least.max(each.least.saturating_mul(machines));
    let mut bounded = [(individual, each), (total, all)].into_iter();
    if let Some((element, _)) =
        bounded.find(|(_, it)| least == 0 && (1..u64::MAX).contains(&it.most))
    {
        let message = format!("{element} has no lower bound, so none is set aside");
        element.warn(builder, message);
    }
    Ok(Size(least))
}

fn candidate_hosts(element: Element, builder: &mut Builder) -> Result<()> {
    for host in
        element.children(&["HostName"], builder)?.all("HostName").filter(|host| !host.is_blank())
    {
        builder.action.needs.sites.insert(host.parse::<SiteName>()?.to_string());
    }
    builder.validate(element.offset())
}

fn operating_system(element: Element, builder: &mut Builder) -> Result<()> {
    let parts = element
        .children(&["OperatingSystemType", "OperatingSystemVersion", "Description"], builder)?;
    if let Some(version) = parts.filled("OperatingSystemVersion")? {
        version.not_supported("sites do not advertise it", builder);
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

fn architecture(element: Element, builder: &mut Builder) -> Result<()> {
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
        name.warn(builder, format!("the family {written} is read as {arch}"));
    }
    require(name, "arch", arch, builder)
}

fn require(element: Element, label: &str, value: &str, builder: &mut Builder) -> Result<()> {
    if matches!(value, "other" | "") {
        element.not_supported(&format!("{value:?} says too little to match a site"), builder);
        return Ok(());
    }
    builder.action.needs.require.insert(label.into(), value.into());
    builder.validate(element.offset())
}
