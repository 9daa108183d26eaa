//! The kind of a job, and the cores, machines and GPUs that it asks for.

use super::document::Scope;
use super::value::Value;
use crate::{Builder, Result};

/// The attributes that count cores: gLite's, its older one, and DIRAC's.
const CORES: [&str; 4] = ["CPUNumber", "NodeNumber", "NumberOfProcessors", "MinNumberOfProcessors"];

pub(super) fn lower(job: Scope, builder: &mut Builder) -> Result<()> {
    let number = |name| job.get(name)?.map(Value::positive).transpose();
    let (per_host, hosts) = (number("SMPGranularity")?, number("HostNumber")?);
    let mut cores = per_host.unwrap_or(1).saturating_mul(hosts.unwrap_or(1));
    for name in CORES {
        cores = cores.max(number(name)?.unwrap_or(1));
    }
    let is_mpi = is_mpi(job, builder)?;
    let needs = &mut builder.action.needs;
    needs.cores = cores;
    needs.gpus = job.get("GPUNumber")?.map_or(Ok(0), Value::whole)?;
    if is_mpi {
        needs.processes = Some(cores);
        needs.machines = hosts.or_else(|| per_host.map(|least| machines(cores, least)));
    } else if let Some(hosts) = job.get("HostNumber")?.filter(|_| hosts > Some(1)) {
        let error = hosts.error("only an MPI job can span machines");
        builder.unsupported.push(error.hint("set JobType = \"MPICH\", and name the MPI program"));
    }
    if let Some(whole) = job.get("WholeNodes")?
        && whole.flag()?
    {
        let error = whole.error("WholeNodes is not supported");
        builder.unsupported.push(error.hint("ask for the cores with CPUNumber"));
    }
    Ok(())
}

/// The most machines that share the processes evenly and have `least` or more each.
fn machines(processes: u32, least: u32) -> u32 {
    let most = (processes / least).min(smartgrid_proto::Machines::MOST);
    (1..=most).rfind(|&count| processes.is_multiple_of(count)).unwrap_or(1)
}

/// DIRAC's `JobType` is any word, and only files the job under it.
fn is_mpi(job: Scope, builder: &mut Builder) -> Result<bool> {
    let mut is_mpi = false;
    for kind in job.list("JobType")? {
        let word = kind.text()?;
        match word.trim().to_ascii_lowercase().as_str() {
            "normal" | "parametric" | "user" => {}
            "mpich" | "mpi" => is_mpi = true,
            "interactive" | "checkpointable" | "partitionable" => {
                builder.unsupported.push(kind.error(format!("{word} jobs are not supported")));
            }
            _ => kind.warn(builder, format!("JobType {word} is read as Normal")),
        }
    }
    Ok(is_mpi)
}
