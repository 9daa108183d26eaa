//! HTCondor's vanilla universe, on a shared file system.

mod description;
mod survey;

use serde::Deserialize;
use serde_json::Value;

use crate::error::excerpt;
use crate::job::digits;
use crate::request::is_tag;
use crate::{
    BatchId, Cluster, Dialect, End, InvalidOptions, Invocation, Listed, Listing, NotSubmitted,
    Options, QueryError, Request, Result, Shell, State,
};

/// What `condor_submit` says when the schedd is away, or its answer was lost.
const NO_CONTACT: &[&str] =
    &["can't find address", "failed to connect", "cedar", "secman", "timed out", "errno"];

const ATTRIBUTES: &str = "ClusterId,JobBatchName,JobStatus,NumJobStarts,ExitCode,ExitBySignal,\
                          ExitSignal,HoldReason,HoldReasonCode,LastHoldReason,LastHoldReasonCode,\
                          RemoveReason";

pub(crate) struct HtCondor {
    options: Options,
}

impl HtCondor {
    pub(crate) fn new(options: Options) -> Result<Self, InvalidOptions> {
        description::check(&options)?;
        Ok(Self { options })
    }

    fn owned(&self, condition: &str) -> String {
        format!("Owner == \"{}\" && ({condition})", self.options.user)
    }
}

/// Selects one job by both of its names, if they could be ours.
fn exactly(tag: &str, id: &BatchId) -> Option<String> {
    let number = id.number().filter(|_| is_tag(tag))?;
    Some(format!("(ClusterId == {number} && JobBatchName =?= \"{tag}\")"))
}

/// The ads that a query finds. If there are none it may print nothing at all. A site's banner may
/// come before them.
fn ads(shell: &mut dyn Shell, call: Invocation, attributes: &str) -> Result<Vec<Value>> {
    let program = call.program;
    let text = call.with(["-json", "-attributes", attributes]).output(shell)?;
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let start = text.find("\n[\n").unwrap_or(0);
    serde_json::from_str(&text[start..]).map_err(|_| QueryError::garbled(program, &text))
}

/// As [`ads`], for the queued jobs that these arguments select.
fn queued(shell: &mut dyn Shell, select: &[&str], attributes: &str) -> Result<Vec<Value>> {
    match ads(shell, Invocation::new("condor_q", select), attributes) {
        // A banner above no ads looks just like a message in their place. The totals tell which.
        Err(garbled @ QueryError::Garbled { .. }) => {
            let totals = Invocation::new("condor_q", select).with(["-totals"]).output(shell)?;
            totals.contains("Total for query: 0 jobs").then(Vec::new).ok_or(garbled)
        }
        other => other,
    }
}

fn jobs(ads: Vec<Value>) -> Listing {
    Listing::of(ads.iter().map(|ad| {
        let job = Job::deserialize(ad).map_err(|_| ad.to_string())?;
        let (state, id) = (job.state(), BatchId(job.cluster_id.to_string()));
        Ok(Listed { tag: job.job_batch_name, id, state, reason: None })
    }))
}

impl Dialect for HtCondor {
    fn submit(&self, shell: &mut dyn Shell, request: &Request) -> Result<BatchId, NotSubmitted> {
        request.check()?;
        if request.shape.machines > 1 {
            return Err(NotSubmitted::Refused("an HTCondor job gets one machine".into()));
        }
        let id = |line: &str| Some(BatchId(digits(line.split_once(".0 - ")?.0)?.to_string()));
        Invocation::new("condor_submit", &["-terse"])
            .reading(description::write(&self.options, request))
            .submit(shell, id, NO_CONTACT)
    }

    fn list(&self, shell: &mut dyn Shell, prefix: &str) -> Result<Listing> {
        let constraint = self.owned("isString(JobBatchName)");
        Ok(jobs(queued(shell, &["-constraint", &constraint], ATTRIBUTES)?).with_prefix(prefix))
    }

    fn post_mortem(&self, shell: &mut dyn Shell, tag: &str, id: &BatchId) -> Result<Option<End>> {
        let Some(job) = exactly(tag, id) else { return Ok(None) };
        let call =
            Invocation::new("condor_history", &["-limit", "1", "-constraint", &self.owned(&job)]);
        Ok(jobs(ads(shell, call, ATTRIBUTES)?).end_of(tag, id))
    }

    fn cancel(&self, shell: &mut dyn Shell, jobs: &[(String, BatchId)]) -> Result<()> {
        let each: Vec<String> = jobs.iter().filter_map(|(tag, id)| exactly(tag, id)).collect();
        // The schedd evaluates an expression to a bounded depth.
        for some in each.chunks(200) {
            let call =
                Invocation::new("condor_rm", &["-constraint", &self.owned(&some.join(" || "))]);
            call.output_despite(shell, &["couldn't find/remove all jobs"])?;
        }
        Ok(())
    }

    fn survey(&self, shell: &mut dyn Shell) -> Result<Cluster> {
        survey::survey(shell)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Job {
    cluster_id: u64,
    #[serde(default)]
    job_batch_name: String,
    job_status: i64,
    num_job_starts: Option<u32>,
    exit_code: Option<i64>,
    exit_by_signal: Option<bool>,
    exit_signal: Option<i64>,
    hold_reason: Option<String>,
    hold_reason_code: Option<i64>,
    last_hold_reason: Option<String>,
    last_hold_reason_code: Option<i64>,
    remove_reason: Option<String>,
}

impl Job {
    fn state(&self) -> State {
        let hold_reason = self.hold_reason.as_ref().or(self.last_hold_reason.as_ref());
        let hold_reason = excerpt(hold_reason.map_or("held", String::as_str));
        match self.job_status {
            // Idle, blocked, or being prepared.
            1 | 9 | 10 => State::Queued,
            3 => State::Ended(self.removed(hold_reason)),
            4 => State::Ended(match (self.exit_by_signal, self.exit_signal) {
                (Some(true), Some(signal)) => End::signalled(signal),
                _ => {
                    self.exit_code.map_or(End::Failed("it has no exit status".into()), End::exited)
                }
            }),
            // One that has run is about to be removed, by the rule in its description.
            5 if self.has_started() => State::Running,
            5 => State::Stuck(hold_reason),
            _ => State::Running,
        }
    }

    fn has_started(&self) -> bool {
        self.num_job_starts.is_some_and(|starts| starts > 0)
    }

    fn removed(&self, hold_reason: String) -> End {
        if self.remove_reason.as_ref().is_none_or(|reason| reason.contains("condor_rm")) {
            return End::Cancelled;
        }
        match self.hold_reason_code.or(self.last_hold_reason_code) {
            Some(46 | 47) => End::TimedOut,
            Some(34) => End::OutOfMemory,
            Some(_) => End::Failed(hold_reason),
            // Eviction and the loss of its machine both just put a job back in the queue.
            None => match self.remove_reason.as_deref().unwrap_or_default() {
                reason if reason.contains("NumJobStarts") => End::Preempted,
                reason => End::Failed(excerpt(reason)),
            },
        }
    }
}
