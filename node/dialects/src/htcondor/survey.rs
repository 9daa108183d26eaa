//! The size of an HTCondor pool.

use std::collections::BTreeSet;

use serde::Deserialize;
use smartgrid_proto::Size;

use super::{ads, queued};
use crate::cluster::Machine;
use crate::{Cluster, Invocation, QueryError, Result, Shell};

/// A partitionable slot states what is left of it, and in `TotalSlot…` what it had.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Slot {
    machine: String,
    state: String,
    cpus: f64,
    total_slot_cpus: f64,
    total_slot_memory: f64,
    #[serde(default, rename = "TotalSlotGPUs", alias = "TotalSlotGpus")]
    total_slot_gpus: f64,
}

pub(super) fn survey(shell: &mut dyn Shell) -> Result<Cluster> {
    let call = Invocation::new("condor_status", &["-constraint", "SlotType =!= \"Dynamic\""]);
    let attributes = "Machine,State,Cpus,TotalSlotCpus,TotalSlotMemory,TotalSlotGPUs";
    let ads = ads(shell, call, attributes)?;
    let mut slots = Vec::from_iter(ads.iter().filter_map(|ad| Slot::deserialize(ad).ok()));
    if let Some(ad) = ads.first().filter(|_| slots.is_empty()) {
        return Err(QueryError::garbled("condor_status", &ad.to_string()));
    }
    slots.retain(|slot| !matches!(&*slot.state, "Owner" | "Drained"));
    let select = ["-allusers", "-constraint", "JobStatus == 1"];
    let idle = queued(shell, &select, "ClusterId,RequestCpus")?;

    let is_free = |slot: &Slot| matches!(&*slot.state, "Unclaimed" | "Backfill");
    // A job gets one slot, so sizes are per slot. Only `machines` counts real machines.
    let size = Cluster::of(slots.iter().map(|slot| Machine {
        cores: slot.total_slot_cpus as u32,
        free_cores: if is_free(slot) { slot.cpus as u32 } else { 0 },
        memory: Size((slot.total_slot_memory as u64).saturating_mul(1 << 20)),
        gpus: slot.total_slot_gpus as u32,
    }));
    let machines: BTreeSet<&str> = slots.iter().map(|slot| &*slot.machine).collect();
    // It may be an expression, or absent.
    let wanted = idle.iter().map(|job| job["RequestCpus"].as_u64().unwrap_or(1));
    Ok(Cluster {
        machines: machines.len().try_into().unwrap_or(u32::MAX),
        queued_cores: wanted.fold(0, u64::saturating_add),
        ..size
    })
}
