//! The limits that Slurm's accounting sets for one job of this user's.
//!
//! Of the partition's QOS, the job's QOS and the user's association, the first that sets a limit
//! decides it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use smartgrid_proto::{Size, Span};

use super::survey::limit;
use super::{Slurm, on};
use crate::shell::fields;
use crate::{Invocation, JobLimits, Result, Shell};

/// The database is asked at every so many surveys.
const ASKED_EVERY: u32 = 10;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Limits {
    time: Option<Span>,
    /// Whether that holds even if the partition's is shorter.
    overrides_partition: bool,
    pub(super) job: JobLimits,
}

/// The last answer for each partition, and how many surveys there have been.
#[derive(Default)]
pub(super) struct Remembered(Mutex<(BTreeMap<String, Limits>, u32)>);

impl Limits {
    pub(super) fn time_within(&self, partition: Option<Span>) -> Option<Span> {
        self.time.into_iter().chain(partition.filter(|_| !self.overrides_partition)).min()
    }
}

impl Remembered {
    /// There are none without a database, and the last ones hold while that is away.
    pub(super) fn limits(
        &self,
        shell: &mut dyn Shell,
        slurm: &Slurm,
        partitions: &BTreeSet<&str>,
    ) -> BTreeMap<String, Limits> {
        let (known, surveys) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if surveys.is_multiple_of(ASKED_EVERY)
            && let Ok(fresh) = ask(shell, slurm, partitions)
        {
            *known = fresh;
        }
        *surveys = surveys.wrapping_add(1);
        known.clone()
    }
}

/// A QOS or an association.
#[derive(Clone, Copy)]
struct Source<'a> {
    wall: &'a str,
    /// Lists such as `cpu=8,gres/gpu=1`. What a user may have in all limits each job too.
    per_job: &'a str,
    per_user: &'a str,
    flags: &'a str,
}

fn ask(
    shell: &mut dyn Shell,
    slurm: &Slurm,
    partitions: &BTreeSet<&str>,
) -> Result<BTreeMap<String, Limits>> {
    let (options, cluster) = (&slurm.options, slurm.cluster.as_deref());
    let mut scontrol = |what| {
        Invocation::new("scontrol", &["--all", "--oneliner"])
            .with(on(cluster))
            .with(["show", what])
            .output(shell)
    };
    let config = scontrol("config")?;
    let setting = |name| {
        let mut pairs = config.lines().filter_map(|line| fields::<2>(line, '='));
        pairs.find(|[key, _]| *key == name).map_or("", |[_, value]| value)
    };
    if !setting("AccountingStorageEnforce").contains("limits") {
        return Ok(BTreeMap::new());
    }
    let described = scontrol("partition")?;
    let mut sacctmgr = |words: &[&str]| {
        Invocation::new("sacctmgr", &["--noheader", "--parsable2", "show"])
            .with(words.iter().copied())
            .output(shell)
    };
    let (user, cluster) =
        (format!("user={}", options.user), format!("cluster={}", setting("ClusterName")));
    let account =
        match options.account.clone().or_else(|| options.directive_value(&["--account", "-A"])) {
            Some(account) => account,
            None => sacctmgr(&["user", &options.user, "format=DefaultAccount"])?.trim().into(),
        };
    let format = "format=Partition,DefaultQOS,QOS,MaxWall,MaxTRES";
    let associations =
        sacctmgr(&["assoc", &user, &cluster, &format!("account={account}"), format])?;
    let all_qos = sacctmgr(&["qos", "format=Name,MaxWall,MaxTRES,MaxTRESPU,Flags"])?;
    let qos = |wanted: &str| {
        let mut all = all_qos.lines().filter_map(|line| fields::<5>(line, '|'));
        let [_, wall, per_job, per_user, flags] =
            all.find(|[name, ..]| name.eq_ignore_ascii_case(wanted))?;
        Some(Source { wall, per_job, per_user, flags })
    };

    let chosen = options.directive_value(&["--qos", "-q"]);
    let of_partition = |partition: &str| {
        let all = || associations.lines().filter_map(|line| fields::<5>(line, '|'));
        let association =
            all().find(|it| it[0] == partition).or_else(|| all().find(|it| it[0].is_empty()));
        let [_, default, allowed, wall, per_job] = association.unwrap_or_default();
        let only = Some(allowed).filter(|it| !it.contains(','));
        let mut names =
            [chosen.as_deref(), Some(default), only, Some("normal")].into_iter().flatten();
        let of_job = names.find(|it| !it.is_empty()).and_then(qos);
        let name = format!("PartitionName={partition}");
        let line = described.lines().find(|line| line.split(' ').next() == Some(&name));
        let its_own =
            line.and_then(|it| it.split(' ').find_map(|it| it.strip_prefix("QoS="))).and_then(qos);
        let mut sources =
            [its_own, of_job, Some(Source { wall, per_job, per_user: "", flags: "" })];
        if of_job.is_some_and(|it| it.flags.contains("OverPartQOS")) {
            sources.swap(0, 1);
        }
        first_of(&Vec::from_iter(sources.into_iter().flatten()))
    };
    Ok(partitions.iter().map(|&name| (name.into(), of_partition(name))).collect())
}

fn first_of(sources: &[Source]) -> Limits {
    fn least<T: std::str::FromStr + Ord>(sources: &[Source], name: &str) -> Option<T> {
        let amount = |list: &str| {
            list.split(',')
                .find_map(|it| it.strip_prefix(name)?.strip_prefix('=')?.parse::<T>().ok())
        };
        let per_job = sources.iter().find_map(|it| amount(it.per_job));
        per_job.into_iter().chain(sources.iter().find_map(|it| amount(it.per_user))).min()
    }
    Limits {
        time: sources.iter().find_map(|it| limit(it.wall)),
        overrides_partition: sources.iter().any(|it| it.flags.contains("PartitionTimeLimit")),
        job: JobLimits {
            machines: least(sources, "node"),
            cores: least(sources, "cpu"),
            memory: least::<Size>(sources, "mem"),
            gpus: least(sources, "gres/gpu"),
        },
    }
}
