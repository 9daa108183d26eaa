//! What users do: submit, submit again when no answer came, resume, cancel, retry and hand over.

use smartgrid_magate::{Refused, Residence, Resumes, Reusable, Submission};
use smartgrid_proto::{FileEntry, Job, JobId, Plan};

use super::counts::Milestone;
use super::promise::{Checked, Promise, Violation};
use super::trial::Trial;
use super::workload;
use crate::world::Purpose;

impl Trial {
    pub(super) fn submit(&mut self, node: usize) -> Checked {
        let name = format!("job{}", self.submissions.len());
        let mut job = workload::job(&name, &mut self.world.random);
        let earlier =
            self.world.chance(0.2).then(|| self.some_job(|_| true)).flatten().map(|it| it.0);
        if let Some(earlier) = earlier {
            job.steps.clone_from(&self.checker.jobs[&earlier].job.steps);
        }
        if self.world.chance(0.2) {
            job.after.extend(self.some_job(|_| true).map(|(id, _)| id));
        }
        let is_doomed = self.doomed.is_some_and(|(doomed, _)| doomed == node);
        job.replicate = (is_doomed || self.world.chance(self.replicated)).then_some(true);
        self.submissions.push((node, job.clone()));
        self.send_submission(node, job, earlier)
    }

    /// Repeats a submission with its key, as a user does to whom no answer came.
    pub(super) fn submit_again(&mut self, which: usize) -> Checked {
        let (node, job) = self.submissions[which].clone();
        let is_deleted = self.checker.deleted.values().any(|it| it.job.name == job.name);
        if self.world.nodes[node].boot().is_none() || is_deleted {
            return Ok(());
        }
        self.checker.milestones.one(Milestone::SubmissionRepeated);
        self.send_submission(node, job, None)
    }

    /// Repeats what a node was handed and never acknowledged.
    pub(super) fn submit_unanswered(&mut self, node: usize) -> Checked {
        for which in 0..self.submissions.len() {
            let (home, job) = &self.submissions[which];
            let mut acknowledged = self.checker.jobs.values().filter(|it| it.is_acknowledged);
            if *home == node && !acknowledged.any(|it| it.job.name == job.name) {
                self.submit_again(which)?;
            }
        }
        Ok(())
    }

    fn send_submission(&mut self, node: usize, job: Job, earlier: Option<JobId>) -> Checked {
        let inputs =
            job.steps.iter().flat_map(|step| step.inputs.iter().filter_map(FileEntry::object));
        self.world.nodes[node].files.extend(inputs);
        let plan = Plan::new(job.clone()).expect("the job is valid");
        let at = self.world.nodes[node].wall_clock(self.world.now()).expect("the node is up");
        let idempotency_key = job.name.clone();
        let resumes = earlier.map(|earlier| Resumes::new(earlier, &plan, |_| false).into());
        let submission = Submission { idempotency_key, resumes, ..Submission::new(plan, at) };
        let shown = earlier.and_then(|earlier| self.checker.jobs[&earlier].shown.as_ref());
        let results =
            Vec::from_iter(shown.iter().flat_map(|it| &it.tasks).filter_map(Reusable::of));
        self.world.nodes[node].files.extend(results.iter().flat_map(|it| it.outcome.objects()));
        let answer = self.world.call(node, Purpose::Scheduling, |magate, store, now| {
            if earlier.is_none() {
                return magate.submit(store, now, submission);
            }
            let id = magate.reserve(store, now, &submission)?;
            magate.offer_reuse(store, id, &results);
            let submitted = magate.submit_as(store, now, Some(id), submission);
            magate.withdraw_reuse(store, id)?;
            submitted
        });
        let id = match answer.expect("the node is up") {
            Ok(id) => id,
            Err(Refused::NoKeepers(_)) => {
                self.checker.milestones.one(Milestone::KeepersRefused);
                return Ok(());
            }
            // Nothing here is near a limit, so this can only be for a job to wait for that is gone.
            Err(refused) => {
                return Err(Violation(Promise::JobKept, format!("n{node} says: {refused}")));
            }
        };
        self.narrate(|| format!("n{node} takes {id}: {job:?}"));
        self.checker.offered.entry(job.name.clone()).or_default().extend(results);
        self.checker.submitted(node, id, job)?;
        self.check(node)
    }

    pub(super) fn cancel(&mut self) -> Checked {
        // Cancelling an ended job does something too, but seldom.
        let takes_ended = self.world.chance(0.3);
        let Some((id, home)) = self.some_job(|has_ended| takes_ended || !has_ended) else {
            return Ok(());
        };
        let cancel = self.world.call(home, Purpose::Scheduling, |magate, store, now| {
            magate.cancel(store, now, id);
            magate.jobs().tentative_status(store, id).ok().flatten().map(|status| status.pass)
        });
        if let Some(pass) = cancel.flatten() {
            self.narrate(|| format!("{id} is cancelled"));
            self.checker.jobs.entry(id).and_modify(|record| record.note_cancel(pass));
        }
        self.check(home)
    }

    pub(super) fn retry(&mut self) -> Checked {
        let Some((id, home)) = self.some_job(|has_ended| has_ended) else { return Ok(()) };
        let retry = self.world.call(home, Purpose::Scheduling, |magate, store, now| {
            magate.retry(store, now, id, Default::default())
        });
        if let Some(Ok(())) = retry {
            self.narrate(|| format!("{id} is retried"));
            self.checker.milestones.one(Milestone::JobRetried);
        }
        self.check(home)
    }

    /// A job that was not replicated becomes so.
    pub(super) fn hand_over(&mut self) -> Checked {
        let Some((id, home)) = self.some_job(|_| true) else { return Ok(()) };
        let asked = self.world.call(home, Purpose::Scheduling, |magate, store, now| {
            magate.residence(store, id) == Residence::Here
                && magate.hand_over(store, now, id).is_ok()
        });
        if asked == Some(true) {
            self.narrate(|| format!("n{home} is to hand {id} over"));
            self.checker.milestones.one(Milestone::HandoverAsked);
        }
        self.check(home)
    }

    /// A job whose id a user has, with its home. The filter is told whether it has ended.
    pub(super) fn some_job(&mut self, suits: impl Fn(bool) -> bool) -> Option<(JobId, usize)> {
        let known = self.checker.jobs.iter().filter(|(_, it)| it.is_acknowledged);
        let suitable = known.filter(|(_, it)| suits(it.has_ended()));
        self.world.random.choice(Vec::from_iter(suitable.map(|(&id, it)| (id, it.home))))
    }
}
