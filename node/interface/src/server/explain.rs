//! Putting into words why tasks wait, and why they failed.

use std::io::Read;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use smartgrid_datastore::meet::{Liveness, Site};
use smartgrid_magate::{Explanation, Holdup, Standing, TaskState};
use smartgrid_proto::{Content, Ending, JobId, Needs, Outcome, Right, Span};

use super::access::Subject;
use super::jobs::AllTasks;
use super::{Node, views};
use crate::api::{ExplanationView, FailureNote, Problem, SiteNote, TaskNote};

/// The most failed tasks that an explanation names.
const MAX_FAILURES: u64 = 5;
/// The most sites whose reasons a warning at submission gives.
const MAX_REASONS: usize = 5;
/// So much of the end of a failed task's standard error is searched for a known cause.
const TAIL: u64 = 4096;

pub(super) async fn explain(
    State(node): State<Arc<Node>>,
    subject: Subject,
) -> Result<Json<ExplanationView>, Problem> {
    let (job, may_read) = (subject.id(), subject.may(Right::Read));
    let Explanation { jobs_ahead, sites, holdups } =
        node.handle.ask(move |magate, store, now| magate.explain(store, now, job)).await?;
    let unsatisfiable = jobs_ahead.is_some()
        && sites.iter().all(|(.., standing)| matches!(standing, Standing::Unsuitable(_)));
    let in_line = sites.iter().any(|(.., standing)| matches!(standing, Standing::InLine(_)));
    let waiting = jobs_ahead.map(|ahead| match ahead {
        _ if unsatisfiable => "no known site can run it; it waits until one joins".to_owned(),
        0 if in_line => "the sites that can run it are busy; it is next in its queue".to_owned(),
        _ if in_line => format!(
            "the sites that can run it are busy; older jobs with the same needs go first ({ahead})"
        ),
        _ => "no site that can run it has agreed yet".to_owned(),
    });
    let tally = subject.status.tally;
    Ok(Json(ExplanationView {
        job: views::job(&subject.status, may_read),
        waiting,
        unsatisfiable,
        sites: sites
            .into_iter()
            .map(|(id, name, standing)| SiteNote { name, id, reason: standing_in_words(standing) })
            .collect(),
        holdups: holdups
            .into_iter()
            .map(|(index, site, holdup)| TaskNote {
                index,
                site,
                reason: holdup_in_words(holdup, may_read),
            })
            .collect(),
        failures: failures(&node, job, (tally.failed + tally.lost).min(MAX_FAILURES), may_read)
            .await?,
    }))
}

/// Flags, at submission, a job that no live site is known to be able to run.
pub(super) fn warning(needs: &Needs, sites: &[Site]) -> Option<String> {
    let reason = |Site { advert, liveness }: &Site| match advert.check(needs) {
        Err(mismatch) => Some(format!("{} {mismatch}", advert.name())),
        Ok(()) => (*liveness == Liveness::Down).then(|| format!("{} is down", advert.name())),
    };
    let mut reasons = sites.iter().map(reason).collect::<Option<Vec<String>>>()?;
    if reasons.len() > MAX_REASONS {
        reasons.truncate(MAX_REASONS);
        reasons.push("`smartgrid explain` lists the others".into());
    }
    Some(format!(
        "no known site can run this job, so it waits until one can: {}",
        reasons.join("; ")
    ))
}

fn standing_in_words(standing: Standing) -> String {
    match standing {
        Standing::Unsuitable(mismatch) => mismatch.to_string(),
        Standing::Down => "could run it, but is down".into(),
        Standing::Unreachable => "could run it, but cannot be reached from its home".into(),
        Standing::Faulty(fault) => {
            format!("is left alone for a while, having failed a task: {fault}")
        }
        Standing::Declined(refusal) => format!("declined: it {refusal}"),
        Standing::Offered => "has not answered the offer yet".into(),
        Standing::InLine(bid) => {
            format!(
                "is busy, and expects a slot in about {}",
                Span::from_secs(bid.duration().as_secs().max(1))
            )
        }
        Standing::NotAsked => "could run it, and has not been asked".into(),
    }
}

fn holdup_in_words(holdup: Holdup, may_read: bool) -> String {
    match holdup {
        Holdup::Starting => "is about to start: its inputs or its slot are on their way".into(),
        Holdup::Collecting => "has ended, and its output is on its way home".into(),
        Holdup::Uncollected(cause) => {
            format!("has ended, but its output has not got home yet: {cause}")
        }
        Holdup::Silent => "may still be running, but its site is silent".into(),
        Holdup::Abandoned => "was issued again, as its site stayed silent".into(),
        Holdup::Retried(ending) if may_read => format!("was issued again, as it {ending}"),
        Holdup::Retried(_) => "was issued again, as it failed".into(),
    }
}

async fn failures(
    node: &Node,
    job: JobId,
    wanted: u64,
    may_read: bool,
) -> Result<Vec<FailureNote>, Problem> {
    let mut notes = Vec::new();
    let mut tasks = AllTasks::new(node, job);
    while (notes.len() as u64) < wanted
        && let Some(report) = tasks.next().await?
    {
        if matches!(report.state, TaskState::Failed | TaskState::Lost) {
            let hint = report
                .outcome
                .as_deref()
                .filter(|_| may_read)
                .and_then(|outcome| hint(node, job, outcome));
            notes.push(FailureNote {
                task: views::task(&report, may_read),
                hint: hint.map(str::to_owned),
            });
        }
    }
    Ok(notes)
}

fn hint(node: &Node, job: JobId, outcome: &Outcome) -> Option<&'static str> {
    match (&outcome.ending, &outcome.stderr) {
        (Ending::TimedOut(_), _) => Some("ask for more with --time"),
        (Ending::Exited(_), Content::Inline(bytes)) => likely_cause(bytes),
        (Ending::Exited(_), Content::Stored(blob)) => {
            let mut tail = Vec::new();
            node.files
                .read(job.home, *blob, blob.size.0.saturating_sub(TAIL))
                .ok()?
                .read_to_end(&mut tail)
                .ok()?;
            likely_cause(&tail)
        }
        _ => None,
    }
}

/// Recognises the errors that programs print when they run into their confinement.
fn likely_cause(stderr: &[u8]) -> Option<&'static str> {
    const CAUSES: [(&[&str], &str); 3] = [
        (
            &["network is unreachable", "name resolution", "could not resolve", "couldn't connect"],
            "a task has no network unless it is submitted with --network and its site allows that",
        ),
        (
            &["permission denied", "read-only file system"],
            "a task may use only its own directory and read the system's: send files along with --input, \
             or have the site's operator add a directory to `readable` or `writable` under [tasks]",
        ),
        (
            &["no such file", "cannot open", "can't open", ": not found", "no module named"],
            "a task sees only the files that travel with it: add files and directories with --input, \
             or have the site's operator add a directory to `readable` under [tasks]",
        ),
    ];
    let text = String::from_utf8_lossy(stderr).to_lowercase();
    CAUSES
        .into_iter()
        .find(|(signs, _)| signs.iter().any(|sign| text.contains(sign)))
        .map(|(_, hint)| hint)
}
