//! All dealings with the batch system: one list of all allocations an interval, and no more.
//!
//! A query that fails says nothing about any job. A job is known by its tag, never by its id alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use smartgrid_dialects::{
    BatchId, End, Listed, Listing, NotSubmitted, QueryError, Request, Shell, State,
};
use smartgrid_proto::AllocationId;
use tracing::{debug, info, warn};

use super::BatchSettings;
use super::dialects::Dialects;
use super::queues::Sizes;

/// While the batch system does not answer, the interval doubles up to this many times.
const MOST_DOUBLINGS: u32 = 3;
/// The cluster is surveyed every this many intervals.
const SURVEY_EVERY: u32 = 3;
/// A job counts as never accepted, or its end as unrecorded, once this many lists have lacked it.
const MAX_MISSES: u32 = 3;
/// The most characters of the reasons for pending, which go into the advert.
const MAX_REASONS: usize = 160;

pub(super) enum ClientRequest {
    /// To the queue with this index.
    Submit(AllocationId, usize, Request),
    /// Follow one that an earlier daemon has submitted, or was about to.
    Watch(AllocationId, Option<BatchId>),
    /// Cancel it, unless its pilot leaves by itself within an interval.
    Drop { allocation: AllocationId, has_pilot: bool },
}

#[derive(Debug, PartialEq)]
pub(super) enum ClientEvent {
    Submitted(AllocationId, BatchId),
    Refused(AllocationId, String),
    /// An allocation's last event: how it ended, if that is known and matters.
    Over(AllocationId, Option<End>),
    /// With the error, if the survey has failed and this is the previous one.
    Surveyed(Sizes, Option<String>),
    /// Why the queued jobs have not started.
    Pending(Option<String>),
}

#[derive(Default)]
struct Job {
    unsent: Option<(usize, Request)>,
    id: Option<BatchId>,
    /// How many lists in a row have lacked it.
    misses: u32,
    /// Once it is dropped: how many more lists may show it before it is cancelled.
    grace: Option<u32>,
}

pub(super) struct BatchClient<S> {
    dialects: Dialects,
    shell: S,
    settings: Arc<BatchSettings>,
    jobs: BTreeMap<AllocationId, Job>,
    sizes: Sizes,
    pending: Option<String>,
    /// While the batch system does not answer: how many further tries have failed.
    failure: Option<u32>,
    rounds: u32,
    events: Vec<ClientEvent>,
}

pub(super) fn tag(settings: &BatchSettings, allocation: AllocationId) -> String {
    format!("{}{:016x}", settings.prefix(), allocation.0)
}

impl<S: Shell> BatchClient<S> {
    /// `sizes` hold until a survey succeeds.
    pub(super) fn new(
        dialects: Dialects,
        shell: S,
        settings: Arc<BatchSettings>,
        sizes: Sizes,
    ) -> Self {
        let (jobs, events, pending) = Default::default();
        Self { dialects, shell, settings, jobs, sizes, pending, failure: None, rounds: 0, events }
    }

    pub(super) fn run(mut self, requests: &Receiver<ClientRequest>, emit: impl Fn(ClientEvent)) {
        let mut next = Instant::now() + self.settings.poll;
        loop {
            let now = Instant::now();
            let due = if self.has_work() { now } else { next };
            match requests.recv_timeout(due.saturating_duration_since(now)) {
                Ok(request) => self.accept(request),
                Err(RecvTimeoutError::Timeout) if Instant::now() < next => self.work(),
                Err(RecvTimeoutError::Timeout) => {
                    self.round();
                    let doublings = self.failure.unwrap_or(0).min(MOST_DOUBLINGS);
                    next = Instant::now() + self.settings.poll * 2_u32.pow(doublings);
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.events.drain(..).for_each(&emit);
        }
    }

    pub(super) fn accept(&mut self, request: ClientRequest) {
        match request {
            ClientRequest::Submit(allocation, queue, request) => {
                self.jobs
                    .insert(allocation, Job { unsent: Some((queue, request)), ..Job::default() });
            }
            ClientRequest::Watch(allocation, id) => {
                self.jobs.insert(allocation, Job { id, ..Job::default() });
            }
            ClientRequest::Drop { allocation, has_pilot } => match self.jobs.get_mut(&allocation) {
                Some(job) if job.unsent.is_none() => job.grace = Some(has_pilot.into()),
                _ => self.conclude(allocation, None),
            },
        }
    }

    fn has_work(&self) -> bool {
        self.failure.is_none() && self.jobs.values().any(|job| job.unsent.is_some())
    }

    /// Submits one job.
    fn work(&mut self) {
        let mut unsent = self.jobs.iter_mut().filter(|_| self.failure.is_none());
        let Some((allocation, (queue, request))) =
            unsent.find_map(|(&id, job)| Some((id, job.unsent.take()?)))
        else {
            return;
        };
        match self.dialects.queues[queue].submit(&mut self.shell, &request) {
            Ok(id) => {
                debug!(tag = request.tag, %id, "batch job submitted");
                self.identify(allocation, id);
            }
            // The next lists will tell.
            Err(NotSubmitted::Unknown(said)) => self.note_failure(said),
            Err(NotSubmitted::Refused(reason)) => {
                let is_alike = |it: &(usize, Request)| (it.0, it.1.shape) == (queue, request.shape);
                let alike = self.jobs.iter().filter(|(_, job)| job.unsent.iter().any(is_alike));
                let alike = Vec::from_iter(alike.map(|(&allocation, _)| allocation));
                for allocation in [allocation].into_iter().chain(alike) {
                    self.events.push(ClientEvent::Refused(allocation, reason.clone()));
                    self.conclude(allocation, None);
                }
            }
        }
    }

    /// Does what is due once an interval.
    pub(super) fn round(&mut self) {
        // A list also finds the jobs that nobody knows of, so the first round has one. A failure
        // is over only once both queries work.
        let lists = self.rounds == 0
            || !self.jobs.is_empty()
            || self.failure.is_some()
            || self.pending.is_some();
        let surveys = self.rounds.is_multiple_of(SURVEY_EVERY) || self.failure.is_some();
        self.rounds += 1;
        let listed = if lists { self.follow() } else { Ok(()) };
        if let Err(error) = listed.and_then(|()| if surveys { self.survey() } else { Ok(()) }) {
            self.note_failure(error.to_string());
        }
    }

    fn survey(&mut self) -> Result<(), QueryError> {
        self.sizes = self.dialects.survey(&mut self.shell, &self.settings, &self.sizes)?;
        self.failure.take().inspect(|_| info!("the batch system answers again"));
        self.events.push(ClientEvent::Surveyed(self.sizes.clone(), None));
        Ok(())
    }

    pub(super) fn take_events(&mut self) -> Vec<ClientEvent> {
        std::mem::take(&mut self.events)
    }

    fn note_failure(&mut self, said: String) {
        if self.failure.is_none() {
            warn!(said, "the batch system does not answer; its jobs are taken to go on");
            self.events.push(ClientEvent::Surveyed(self.sizes.clone(), Some(said)));
        }
        self.failure = Some(self.failure.map_or(0, |times| times + 1));
    }

    fn follow(&mut self) -> Result<(), QueryError> {
        let mut by_tag: BTreeMap<String, Vec<Listed>> = BTreeMap::new();
        let mut listing = self.dialects.any().list(&mut self.shell, &self.settings.prefix())?;
        self.note_reasons(&listing);
        for listed in std::mem::take(&mut listing.jobs) {
            by_tag.entry(listed.tag.clone()).or_default().push(listed);
        }
        let mut unwanted = Vec::new();
        let sent = self.jobs.iter().filter(|(_, job)| job.unsent.is_none());
        for allocation in Vec::from_iter(sent.map(|(&allocation, _)| allocation)) {
            let listed = by_tag.remove(&tag(&self.settings, allocation)).unwrap_or_default();
            match listed.into_iter().min_by_key(|it| matches!(it.state, State::Ended(_))) {
                Some(listed) => unwanted.extend(self.found(allocation, listed)),
                None => self.missed(allocation, &listing),
            }
        }
        let strays =
            by_tag.into_values().flatten().filter(|it| !matches!(it.state, State::Ended(_)));
        let unwanted = Vec::from_iter(unwanted.into_iter().chain(strays).map(|it| (it.tag, it.id)));
        // A job that cannot be cancelled is in the next list again, and stops no other meanwhile.
        if !unwanted.is_empty()
            && let Err(trouble) = self.dialects.any().cancel(&mut self.shell, &unwanted)
        {
            warn!(%trouble, "a batch job cannot be cancelled");
        }
        Ok(())
    }

    fn note_reasons(&mut self, listing: &Listing) {
        let queued = listing.jobs.iter().filter(|it| it.state == State::Queued);
        let reasons = BTreeSet::from_iter(queued.filter_map(|it| it.reason.as_deref()));
        let words = String::from_iter(Vec::from_iter(reasons).join(", ").chars().take(MAX_REASONS));
        let pending = Some(words).filter(|it| !it.is_empty());
        if pending != self.pending {
            self.pending.clone_from(&pending);
            self.events.push(ClientEvent::Pending(pending));
        }
    }

    /// Returns the job if it is to be cancelled.
    fn found(&mut self, allocation: AllocationId, listed: Listed) -> Option<Listed> {
        self.identify(allocation, listed.id.clone());
        let job = self.jobs.get_mut(&allocation)?;
        job.misses = 0;
        match (&listed.state, &mut job.grace) {
            (State::Ended(end), _) => self.conclude(allocation, Some(end.clone())),
            (State::Stuck(reason), _) => {
                self.conclude(allocation, Some(End::Failed(reason.clone())));
                return Some(listed);
            }
            (_, Some(0)) => return Some(listed),
            (_, Some(grace)) => *grace -= 1,
            (_, None) => {}
        }
        None
    }

    fn missed(&mut self, allocation: AllocationId, listing: &Listing) {
        let Some(job) = self.jobs.get_mut(&allocation) else { return };
        let tag = tag(&self.settings, allocation);
        match listing.unreadable_about(&tag, job.id.as_ref()) {
            Some(entry) => {
                debug!(tag, entry, "a batch job's entry cannot be read; it is taken to go on");
                job.misses = 0;
            }
            None => job.misses += 1,
        }
        let is_given_up = job.misses >= MAX_MISSES;
        match &job.id {
            Some(_) if job.grace.is_some() => self.conclude(allocation, None),
            Some(id) => {
                match self.dialects.any().post_mortem(&mut self.shell, &tag, id).ok().flatten() {
                    None if !is_given_up => {}
                    end => self.conclude(allocation, end),
                }
            }
            None if is_given_up => self.conclude(allocation, None),
            None => {}
        }
    }

    fn identify(&mut self, allocation: AllocationId, id: BatchId) {
        if let Some(job) = self.jobs.get_mut(&allocation).filter(|job| job.id.is_none()) {
            job.id = Some(id.clone());
            self.events.push(ClientEvent::Submitted(allocation, id));
        }
    }

    fn conclude(&mut self, allocation: AllocationId, end: Option<End>) {
        self.jobs.remove(&allocation);
        self.events.push(ClientEvent::Over(allocation, end));
    }
}

#[cfg(test)]
mod tests;
