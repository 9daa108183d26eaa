//! Slurm, with or without its accounting database.

mod accounting;
mod state;
mod survey;

use std::collections::BTreeMap;

use crate::error::excerpt;
use crate::job::digits;
use crate::options::is_name;
use crate::script::script;
use crate::shell::{fields, lines};
use crate::{
    BatchId, Cluster, Dialect, End, InvalidOptions, Invocation, Listed, Listing, NotSubmitted,
    Options, QueryError, Request, Result, Shell, State,
};

/// What `sbatch` says when the controller is away, or its answer was lost.
const NO_CONTACT: &[&str] = &[
    "unable to contact",
    "timed out",
    "zero bytes",
    "connection",
    "communication",
    "temporarily",
    "try again",
    "standby mode",
    "unexpected message",
    "authentication",
    "i/o error",
];

pub(crate) struct Slurm {
    options: Options,
    partition: Option<String>,
    /// The cluster that a directive sends jobs to, which every query must then name.
    cluster: Option<String>,
    accounting: accounting::Remembered,
}

impl Slurm {
    pub(crate) fn new(options: Options) -> Result<Self, InvalidOptions> {
        let cluster = options.cluster();
        if let Some(value) = cluster.clone().filter(|it| it.contains(',') || it == "all") {
            let problem = "must be a single one, as a site is one cluster";
            return Err(InvalidOptions { setting: "cluster", value, problem });
        }
        let partition =
            options.queue.clone().or_else(|| options.directive_value(&["--partition", "-p"]));
        Ok(Self { options, partition, cluster, accounting: Default::default() })
    }

    /// The lines of a query below its header, whose first column is `first`. Only the header tells
    /// an empty list from what a site's wrapper has printed instead of one.
    fn query(
        shell: &mut dyn Shell,
        call: Invocation,
        cluster: Option<&str>,
        first: &str,
    ) -> Result<Vec<String>> {
        let program = call.program;
        // `--all` includes hidden partitions.
        let text = call.with(["--all"]).with(on(cluster)).output(shell)?;
        let lines = lines(program, &text)?;
        let header = lines.iter().position(|line| line.split('|').next() == Some(first));
        let header = header.ok_or_else(|| QueryError::garbled(program, &text))?;
        Ok(lines[header + 1..].iter().map(|&line| line.into()).collect())
    }

    /// All of the user's jobs.
    fn jobs(&self, shell: &mut dyn Shell, cluster: Option<&str>) -> Result<Listing> {
        let format = "--Format=JobID:|,State:|,exit_code:|,Reason:|,Name:";
        let user = format!("--user={}", self.options.user);
        let read = |line: &str| {
            let [id, state, status, rest] = fields(line, '|')?;
            // A reason is free text, and may have the separator. A tag never does.
            let ((reason, tag), id) = (rest.rsplit_once('|')?, digits(id)?);
            Some(Listed {
                tag: tag.trim().into(),
                id: BatchId(cluster.map_or(id.to_string(), |cluster| format!("{id};{cluster}"))),
                state: state::read(state, status, reason.trim()),
                reason: Some(excerpt(reason)).filter(|it| it != "None"),
            })
        };
        let call = Invocation::new("squeue", &[&user, "--states=all", format]);
        let lines = Self::query(shell, call, cluster, "JOBID")?;
        Ok(Listing::of(lines.into_iter().map(|line| read(&line).ok_or(line))))
    }

    fn cluster_of<'a>(&'a self, id: &'a BatchId) -> Option<&'a str> {
        id.0.split_once(';').map(|(_, cluster)| cluster).or(self.cluster.as_deref())
    }
}

fn on(cluster: Option<&str>) -> Option<String> {
    cluster.map(|cluster| format!("--clusters={cluster}"))
}

impl Dialect for Slurm {
    fn submit(&self, shell: &mut dyn Shell, request: &Request) -> Result<BatchId, NotSubmitted> {
        request.check()?;
        let (memory, gpus) = (request.machine_mebibytes(), request.machine_gpus());
        let processes = request.machine_processes();
        let optional = [
            (request.shape.machines > 1).then(|| format!("--ntasks-per-node={processes}")),
            (memory > 0).then(|| format!("--mem={memory}M")),
            (gpus > 0).then(|| format!("--gres=gpu:{gpus}")),
            request.seconds().map(|seconds| format!("--time={}", seconds.div_ceil(60))),
            request.least_time.map(|it| format!("--time-min={}", it.duration().as_secs() / 60)),
            self.options.queue.as_ref().map(|queue| format!("--partition={queue}")),
            self.options.account.as_ref().map(|account| format!("--account={account}")),
        ];
        // Slurm writes why it ended a job to the log, unless it would take the path for a pattern.
        let is_plain = !request.directory.contains(['%', '\\']);
        let log = if is_plain { format!("{}/log", request.directory) } else { "/dev/null".into() };
        let id = |line: &str| {
            let (number, cluster) = line.split_once(';').unzip();
            digits(number.unwrap_or(line))?;
            cluster.is_none_or(is_name).then(|| BatchId(line.into()))
        };
        Invocation::new("sbatch", &["--parsable", "--no-requeue", "--mail-type=NONE"])
            .with([
                format!("--job-name={}", request.tag),
                format!("--chdir={}", request.directory),
                format!("--output={log}"),
                format!("--error={log}"),
                "--open-mode=append".into(),
                format!("--nodes={}", request.shape.machines),
                format!("--ntasks={}", request.shape.processes),
                format!("--cpus-per-task={}", request.process_cores()),
            ])
            .with(optional.into_iter().flatten())
            .reading(script("#SBATCH", "", &self.options, request))
            .submit(shell, id, NO_CONTACT)
    }

    fn list(&self, shell: &mut dyn Shell, prefix: &str) -> Result<Listing> {
        Ok(self.jobs(shell, self.cluster.as_deref())?.with_prefix(prefix))
    }

    fn post_mortem(&self, shell: &mut dyn Shell, tag: &str, id: &BatchId) -> Result<Option<End>> {
        let Some(number) = id.number() else { return Ok(None) };
        let flags = ["--noheader", "--parsable2", "--allocations", "--duplicates"];
        let call = Invocation::new("sacct", &flags)
            .with([format!("--jobs={number}"), "--format=State,ExitCode,JobName".into()])
            .with(on(self.cluster_of(id)));
        let text = call.output(shell).unwrap_or_default();
        Ok(text.lines().rev().find_map(|line| {
            let [state, status, _] = fields::<3>(line, '|').filter(|[.., name]| *name == tag)?;
            match state::read(state.split(' ').next()?, status, "None") {
                State::Ended(end) => Some(end),
                _ => None,
            }
        }))
    }

    /// `scancel` can check one name only, so the tags are checked by a query just before.
    fn cancel(&self, shell: &mut dyn Shell, jobs: &[(String, BatchId)]) -> Result<()> {
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for job in jobs {
            by_cluster.entry(self.cluster_of(&job.1)).or_default().push(job.clone());
        }
        for (cluster, jobs) in by_cluster {
            let live = self.jobs(shell, cluster)?.live_among(&jobs);
            let ids = live.filter_map(|id| Some(id.number()?.to_string())).collect();
            let call = Invocation::new("scancel", &[]).with(on(cluster));
            call.cancel(shell, ids, &["invalid job id", "already completing"])?;
        }
        Ok(())
    }

    fn survey(&self, shell: &mut dyn Shell) -> Result<Cluster> {
        survey::survey(shell, self)
    }
}
