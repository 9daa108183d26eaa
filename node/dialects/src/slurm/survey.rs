//! The size of a Slurm partition.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_proto::{Size, Span};

use super::{Slurm, state};
use crate::cluster::{Machine, clock, longest};
use crate::shell::fields;
use crate::{Cluster, Invocation, QueryError, Result, Shell};

/// One machine in one partition.
struct Row {
    name: String,
    partition: String,
    is_default: bool,
    is_usable: bool,
    machine: Machine,
    max_time: Option<Span>,
    max_machines: Option<u32>,
}

pub(super) fn survey(shell: &mut dyn Shell, slurm: &Slurm) -> Result<Cluster> {
    let (partitions, cluster) = (slurm.partition.as_deref(), slurm.cluster.as_deref());
    let format = "--Format=NodeList:|,Partition:|,Available:|,StateCompact:|,CPUsState:|,\
                  Memory:|,Time:|,Size:|,Gres:";
    let lines =
        Slurm::query(shell, Invocation::new("sinfo", &["--Node", format]), cluster, "NODELIST")?;
    let mut rows = Vec::from_iter(lines.iter().filter_map(|line| row(line)));
    if let Some(line) = lines.first().filter(|_| rows.is_empty()) {
        return Err(QueryError::garbled("sinfo", line));
    }
    rows.retain(|row| {
        partitions.map_or(row.is_default, |names| names.split(',').any(|it| it == row.partition))
    });
    if rows.is_empty() {
        let what = partitions.map_or("default partition".into(), |it| format!("partition {it}"));
        return Err(QueryError::Missing(what));
    }

    let names: BTreeSet<&str> = rows.iter().map(|row| row.partition.as_str()).collect();
    let accounting = slurm.accounting.limits(shell, slurm, &names);
    let pending =
        Invocation::new("squeue", &["--states=PENDING", "--array", "--Format=NumCPUs:|,Reason:"])
            .with([format!("--partition={}", Vec::from_iter(names).join(","))]);
    let queued = Slurm::query(shell, pending, cluster, "CPUS")?.into_iter().filter_map(|line| {
        let [cores, reason] = fields(&line, '|')?;
        let cores: u32 = cores.parse().ok()?;
        Some(if state::is_lasting(reason) { 0 } else { u64::from(cores) })
    });

    rows.retain(|row| row.is_usable);
    let machines: BTreeMap<_, _> = rows.iter().map(|row| (&row.name, row.machine)).collect();
    let of = |row: &Row| accounting.get(&row.partition).copied().unwrap_or_default();
    Ok(Cluster {
        spans_machines: machines.len() > 1 && rows.iter().any(|row| row.max_machines != Some(1)),
        max_time: longest(rows.iter().map(|row| of(row).time_within(row.max_time))),
        limits: rows.first().map(|row| of(row).job).unwrap_or_default(),
        queued_cores: queued.sum(),
        ..Cluster::of(machines.into_values())
    })
}

fn row(line: &str) -> Option<Row> {
    let [name, partition, available, state, cores, memory, time, size, gres] = fields(line, '|')?;
    let [_allocated, idle, _other, all] = fields(cores, '/')?;
    // A machine that is powered down (~, %, !), booting (#) or planned for (-) still takes jobs.
    let state = state.trim_end_matches(['~', '#', '%', '!', '-', '+']);
    Some(Row {
        name: name.into(),
        partition: partition.trim_end_matches('*').into(),
        is_default: partition.ends_with('*'),
        is_usable: available == "up" && matches!(state, "idle" | "mix" | "alloc" | "comp" | "plnd"),
        machine: Machine {
            cores: all.parse().ok()?,
            free_cores: idle.parse().ok()?,
            memory: Size(memory.trim_end_matches('+').parse::<u64>().ok()?.checked_mul(1 << 20)?),
            gpus: gpus(gres),
        },
        max_time: limit(time),
        max_machines: size.rsplit('-').next()?.parse().ok(),
    })
}

/// Reads `[days-][hours:]minutes:seconds`.
pub(super) fn limit(text: &str) -> Option<Span> {
    let (days, rest) = text.split_once('-').unwrap_or(("0", text));
    let days = u64::from(days.parse::<u32>().ok()?);
    Some(Span::from_secs(clock(rest)?.duration().as_secs() + days * 86_400))
}

/// Counts those in a list like `gpu:a100:4(S:0,2),gpu:2,mps:400`.
fn gpus(gres: &str) -> u32 {
    let count = |item: &str| {
        let item = item.split('(').next()?;
        item.strip_prefix("gpu:")?.rsplit(':').next()?.parse::<u32>().ok()
    };
    gres.split(',').filter_map(count).fold(0, u32::saturating_add)
}
