//! Grid Engine.

mod setup;
mod survey;
mod xml;

use std::sync::{Mutex, PoisonError};

use roxmltree::Node;

use self::setup::{Setup, setting};
use crate::error::excerpt;
use crate::job::digits;
use crate::script::script;
use crate::{
    BatchId, Cluster, Dialect, End, Invocation, Listed, Listing, NotSubmitted, Options, QueryError,
    Request, Result, Shell, State,
};

/// What `qsub` says when the controller is away, or its answer was lost.
const NO_CONTACT: &[&str] =
    &["commlib", "unable to send", "unable to contact", "gdi", "timeout", "going down"];

pub(crate) struct GridEngine {
    options: Options,
    /// What `qsub -q` is given.
    queue: Option<String>,
    /// As of the last survey, which saves each submission several queries.
    setup: Mutex<Option<Setup>>,
}

impl GridEngine {
    pub(crate) fn new(options: Options) -> Self {
        let queue = options.queue.clone().or_else(|| options.directive_value(&["-q"]));
        Self { options, queue, setup: Mutex::new(None) }
    }

    fn discover(&self, shell: &mut dyn Shell) -> Result<Setup> {
        let setup = Setup::discover(shell, self)?;
        *self.setup.lock().unwrap_or_else(PoisonError::into_inner) = Some(setup.clone());
        Ok(setup)
    }

    fn resources(&self, shell: &mut dyn Shell, request: &Request) -> Result<Vec<String>> {
        let known = self.setup.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let setup = known.map_or_else(|| self.discover(shell), Ok)?;
        setup.arguments(request).map_err(|what| QueryError::Missing(what.into()))
    }
}

impl Dialect for GridEngine {
    fn submit(&self, shell: &mut dyn Shell, request: &Request) -> Result<BatchId, NotSubmitted> {
        request.check()?;
        let resources = self.resources(shell, request).map_err(|error| match error {
            QueryError::Missing(_) => NotSubmitted::Refused(error.to_string()),
            _ => NotSubmitted::Unknown(error.to_string()),
        })?;
        // Exit status 99 asks for a rerun whatever `-r` says, so a second run must end at once.
        let guard = "[ \"${RESTARTED:-0}\" = 0 ] || exit 1\n";
        Invocation::new("qsub", &["-terse", "-N", &request.tag, "-r", "n", "-m", "n", "-b", "n"])
            .with(["-S", "/bin/sh", "-wd", "/", "-j", "y", "-o", "/dev/null"])
            .with(resources)
            .option("-l", request.seconds().map(|seconds| format!("h_rt={seconds}")))
            .option("-q", self.options.queue.clone())
            .option("-P", self.options.account.clone())
            .reading(script("#$", guard, &self.options, request))
            .submit(shell, |line| digits(line).map(|_| BatchId(line.into())), NO_CONTACT)
    }

    fn list(&self, shell: &mut dyn Shell, prefix: &str) -> Result<Listing> {
        // `-s` overrides a site's default of showing only some states.
        let call = Invocation::new("qstat", &["-xml", "-u", &self.options.user, "-s", "prs"]);
        xml::read(shell, call, "job_info", |root| {
            let source = |job: Node| root.document().input_text()[job.range()].into();
            let entries =
                xml::elements(root, "job_list").map(|job| listed(job).ok_or_else(|| source(job)));
            Some(Listing::of(entries).with_prefix(prefix))
        })
    }

    fn post_mortem(&self, shell: &mut dyn Shell, tag: &str, id: &BatchId) -> Result<Option<End>> {
        let Some(number) = id.number() else { return Ok(None) };
        // There is no accounting file before the first job ends, nor on some login hosts.
        let harmless = ["not found", "no jobs running since startup", "no such file"];
        let call = Invocation::new("qacct", &["-j", &number.to_string()]);
        let text = call.output_despite(shell, &harmless)?;
        // A parallel job may have a record for each task. Its own is written last.
        let record = text.rsplit("=====\n").find(|it| setting(it, "jobname").next() == Some(tag));
        record.map(|it| end(it).ok_or_else(|| QueryError::garbled("qacct", it))).transpose()
    }

    fn cancel(&self, shell: &mut dyn Shell, jobs: &[(String, BatchId)]) -> Result<()> {
        let ids = self.list(shell, "")?.live_among(jobs).map(|id| id.0).collect();
        let harmless = ["does not exist", "deletion", "has deleted"];
        Invocation::new("qdel", &[]).cancel(shell, ids, &harmless)
    }

    fn survey(&self, shell: &mut dyn Shell) -> Result<Cluster> {
        survey::survey(shell, self)
    }
}

fn listed(job: Node) -> Option<Listed> {
    let state = match xml::text(job, "state").unwrap_or_default() {
        flags if flags.contains('E') => State::Stuck("in error; `qstat -j` tells why".into()),
        flags if flags.contains(['r', 't', 's', 'S', 'T', 'd', 'x']) => State::Running,
        flags if flags.contains('h') => State::Stuck("held".into()),
        flags if flags.contains(['q', 'w']) => State::Queued,
        _ => State::Running,
    };
    let id = BatchId(digits(xml::text(job, "JB_job_number")?)?.to_string());
    Some(Listed { tag: xml::text(job, "JB_name")?.into(), id, state, reason: None })
}

/// Reads an accounting record, whose `failed` codes sge_status(5) lists.
fn end(record: &str) -> Option<End> {
    let number = |key| setting(record, key).next()?.parse::<i64>().ok();
    Some(match (number("failed")?, number("exit_status")?) {
        (0, status) => End::exited(status),
        (37, _) if is_early_with_memory_limit(record) => End::OutOfMemory,
        (37 | 44, _) => End::TimedOut,
        (46, _) => End::OutOfMemory,
        (18..=22, _) => End::MachineFailed,
        // `qdel` leaves no other trace than its SIGKILL.
        (100, 137) => End::Cancelled,
        (100, status @ 129..) => End::signalled(status - 128),
        _ => {
            let words: Vec<&str> = setting(record, "failed").collect();
            End::Failed(excerpt(&format!("Grid Engine failure {}", words.join(" "))))
        }
    })
}

/// One code stands for both limits, so what was asked for must tell them apart.
fn is_early_with_memory_limit(record: &str) -> bool {
    let asked = |name| setting(record, "category").find_map(|it| it.strip_prefix(name));
    let seconds = |text: &str| text.trim_end_matches('s').parse::<f64>().ok();
    let ran = setting(record, "ru_wallclock").next().and_then(seconds);
    let is_late =
        asked("h_rt=").and_then(seconds).zip(ran).is_some_and(|(limit, ran)| ran >= limit);
    asked("h_vmem=").is_some() && !is_late
}
