//! PBS Professional and OpenPBS.

mod records;
mod survey;

use self::records::{Record, records};
use crate::error::excerpt;
use crate::options::is_name;
use crate::script::script;
use crate::shell::{lines, mentions};
use crate::{
    BatchId, Cluster, Dialect, End, Invocation, Listed, Listing, NotSubmitted, Options, Request,
    Result, Shell, State,
};

/// What `qsub` says when the server is away, or its answer was lost.
const NO_CONTACT: &[&str] =
    &["connect", "communication", "end of file", "timed out", "protocol", "shutting down"];

/// What is said of a job that has ended since its id was learned.
const GONE: &[&str] = &["unknown job id", "job has finished"];

pub(crate) struct Pbs {
    options: Options,
    queue: Option<String>,
}

impl Pbs {
    pub(crate) fn new(options: Options) -> Self {
        let queue = options.queue.clone().or_else(|| options.directive_value(&["-q"]));
        Self { options, queue }
    }
}

/// Reads `12`, `12.server`, or an array's `12[].server`.
fn batch_id(text: &str) -> Option<BatchId> {
    let plain = BatchId(text.replace("[]", ""));
    (plain.number().is_some() && is_name(&plain.0)).then(|| BatchId(text.into()))
}

fn jobs(text: &str) -> Result<Listing> {
    let listed = |job: &Record| {
        let (tag, id) = (job.get("Job_Name")?.into(), batch_id(job.name)?);
        Some(Listed { tag, id, state: state(job), reason: job.get("comment").map(excerpt) })
    };
    let jobs = records("qstat", "Job Id:", text)?;
    let text = |job: &Record| format!("{} {}", job.name, job.get("Job_Name").unwrap_or_default());
    Ok(Listing::of(jobs.iter().map(|job| listed(job).ok_or_else(|| text(job)))))
}

impl Dialect for Pbs {
    fn submit(&self, shell: &mut dyn Shell, request: &Request) -> Result<BatchId, NotSubmitted> {
        request.check()?;
        let (cores, processes) = (request.machine_cores(), request.machine_processes());
        let mut select =
            format!("select={}:ncpus={cores}:mpiprocs={processes}", request.shape.machines);
        if request.shape.memory.0 > 0 {
            select += &format!(":mem={}mb", request.machine_mebibytes());
        }
        if request.shape.gpus > 0 {
            select += &format!(":ngpus={}", request.machine_gpus());
        }
        let walltime =
            |it: u64| format!("walltime={:02}:{:02}:{:02}", it / 3600, it / 60 % 60, it % 60);
        Invocation::new("qsub", &["-N", &request.tag, "-r", "n", "-m", "n", "-S", "/bin/sh"])
            .with(["-j", "oe", "-o", "/dev/null", "-l", &select])
            .option("-l", (request.shape.machines > 1).then(|| "place=scatter".into()))
            .option("-l", request.seconds().map(walltime))
            .option("-q", self.options.queue.clone())
            .option("-A", self.options.account.clone())
            .reading(script("#PBS", "", &self.options, request))
            .submit(shell, batch_id, NO_CONTACT)
    }

    /// It takes two calls, because `qstat -u` cuts names short and `qstat -f` alone would fetch
    /// everyone's jobs.
    fn list(&self, shell: &mut dyn Shell, prefix: &str) -> Result<Listing> {
        let text = Invocation::new("qselect", &["-u", &self.options.user]).output(shell)?;
        let lines = lines("qselect", &text)?;
        let ids = Vec::from_iter(lines.iter().filter_map(|line| batch_id(line)));
        let others = lines.into_iter().filter(|line| batch_id(line).is_none());
        let others = Vec::from_iter(others.map(String::from));
        let mut listing = Listing::default();
        if !ids.is_empty() {
            let call = Invocation::new("qstat", &["-f"]).with(ids.into_iter().map(|id| id.0));
            listing = jobs(&call.output_despite(shell, GONE)?)?;
        } else if !others.is_empty() {
            // That was a site's banner above an empty list only if the server is there.
            records("qstat", "Server:", &Invocation::new("qstat", &["-B", "-f"]).output(shell)?)?;
        }
        listing.unreadable.extend(others);
        Ok(listing.with_prefix(prefix))
    }

    fn post_mortem(&self, shell: &mut dyn Shell, tag: &str, id: &BatchId) -> Result<Option<End>> {
        let Some(id) = batch_id(&id.0) else { return Ok(None) };
        let harmless = ["unknown job id", "not configured to maintain job history"];
        let text =
            Invocation::new("qstat", &["-x", "-f", &id.0]).output_despite(shell, &harmless)?;
        Ok(jobs(&text)?.end_of(tag, &id))
    }

    fn cancel(&self, shell: &mut dyn Shell, jobs: &[(String, BatchId)]) -> Result<()> {
        let ids = self.list(shell, "")?.live_among(jobs).map(|id| id.0).collect();
        let harmless = [GONE, &["invalid for state of job"]].concat();
        Invocation::new("qdel", &[]).cancel(shell, ids, &harmless)
    }

    fn survey(&self, shell: &mut dyn Shell) -> Result<Cluster> {
        survey::survey(shell, self.queue.as_deref())
    }
}

fn state(job: &Record) -> State {
    let comment = job.get("comment").unwrap_or_default();
    match job.get("job_state").unwrap_or_default() {
        "Q" if mentions(comment, &["can never run"]) => State::Stuck(excerpt(comment)),
        "Q" | "W" | "T" | "M" => State::Queued,
        "H" => State::Stuck(excerpt(&format!("held {comment}"))),
        "F" | "X" => State::Ended(end(job, comment)),
        _ => State::Running,
    }
}

/// A negative exit status is PBS's own, and one above 256 is a signal.
fn end(job: &Record, comment: &str) -> End {
    const TERMINATED: &str = "91";
    let Ok(status) = job.get("Exit_status").map(str::parse::<i64>).transpose() else {
        return End::Failed(excerpt(&format!("PBS gives no readable status {comment}")));
    };
    match status {
        Some(-29 | -28) => End::TimedOut,
        Some(-27 | -26) => End::OutOfMemory,
        Some(-4 | -14 | -20) => End::MachineFailed,
        // A job that may not be rerun is pre-empted by suspending it, or by deleting it in this name.
        _ if mentions(comment, &["terminated by scheduler@"]) => End::Preempted,
        _ if job.get("substate") == Some(TERMINATED) => End::Cancelled,
        None => End::Cancelled,
        Some(status @ ..0) => End::Failed(excerpt(&format!("PBS status {status} {comment}"))),
        Some(status @ 257..) => End::signalled(status - 256),
        Some(status) => End::exited(status),
    }
}
