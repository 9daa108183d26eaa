//! What a MaGate can be asked.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use smartgrid_datastore::meet::{Liveness, OwnAdvert, Site};
use smartgrid_datastore::{Result, Store};
use smartgrid_proto::message::{Refusal, Source};
use smartgrid_proto::{AttemptId, JobId, Needs, SiteId, SiteName, StepName, TaskIndex, Time};

use crate::context::is_up;
use crate::external::capable_sites;
use crate::external::selection::{Entrant, JobRecords, appraise};
use crate::home::kernel::{Catalog, Check, OpenJob, Phase, QueueKey};
use crate::home::{Holdup, Home};
use crate::{Appraisal, ExecutingSite, MaGate, Method, Policy, Record, ScriptHealth, Standing};

/// The most tasks, steps or queues that an explanation names.
const MAX_HOLDUPS: usize = 20;

/// Why a job's unfinished tasks are not running.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Explanation {
    /// The other jobs that it waits for.
    pub awaited: Vec<JobId>,
    /// The first few steps that wait for others, each with those.
    pub blocked: Vec<(StepName, Vec<StepName>)>,
    /// The first few steps whose `max_running` holds tasks back.
    pub throttled: Vec<StepName>,
    /// Why it stands still until the node restarts, if it does.
    pub stall: Option<String>,
    /// Where the twin runs, if this node starts no tasks because of one.
    pub twin: Option<String>,
    /// Whether it starts none because its disk is full.
    pub is_disk_full: bool,
    /// The first few kinds of task that wait for a site.
    pub waits: Vec<Wait>,
    /// The first few tasks that are held up in some other way, each with the site concerned.
    pub holdups: Vec<(TaskIndex, SiteName, Holdup)>,
}

/// Tasks with equal needs that wait for a site.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    /// The steps that have these needs.
    pub steps: Vec<StepName>,
    /// How many of its user's jobs with the same needs go first.
    pub jobs_ahead: usize,
    /// Where each known site stands.
    pub sites: Vec<(SiteId, SiteName, Standing)>,
}

/// How the sites compare for the steps of a job that have equal needs.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    /// The steps.
    pub steps: Vec<StepName>,
    /// How their sites are chosen.
    pub method: Method,
    /// The home's ranking script, if it has one.
    pub script: Option<ScriptHealth>,
    /// The live sites that can run them, the best first.
    pub sites: Vec<(SiteId, SiteName, Appraisal)>,
}

impl MaGate {
    /// This site.
    pub fn id(&self) -> SiteId {
        self.settings.id()
    }

    /// The policy that is in force.
    pub fn policy(&self) -> &Policy {
        &self.settings.policy
    }

    /// The jobs that are at home or kept here, with their tasks.
    pub fn jobs(&self) -> &Catalog {
        &self.router.home.kernel.jobs
    }

    /// The tasks that run here, for any home.
    pub fn site(&self) -> &ExecutingSite {
        &self.router.site
    }

    /// Reads a job that waits on disk into memory, until the next wake.
    pub fn load(&mut self, store: &mut Store, now: Time, id: JobId) {
        let (cx, router) = &mut self.enter(store, now);
        router.home.kernel.unpark(cx, id);
    }

    /// Why a job's tasks wait. It is empty for a job that has ended, or has not been
    /// [loaded](Self::load).
    pub fn explain(&self, store: &Store, now: Time, id: JobId) -> Explanation {
        let Some(job) = self.jobs().get(id) else { return Explanation::default() };
        let flow = || job.flow.iter().filter(|_| !job.status.cancelled);
        let blocked = flow().flat_map(|flow| flow.blocked()).take(MAX_HOLDUPS);
        let throttled = BTreeSet::from_iter(flow().flat_map(|flow| flow.throttled()));
        let throttled = throttled.into_iter().take(MAX_HOLDUPS);
        Explanation {
            awaited: job.awaited().collect(),
            blocked: blocked
                .map(|(it, on)| (it.clone(), on.into_iter().cloned().collect()))
                .collect(),
            throttled: throttled.map(|step| job.plan.step(step).name.clone()).collect(),
            stall: (job.flow.is_none() && !job.status.cancelled).then(|| stall(job)),
            twin: self.router.lineage.yields_to().map(Into::into),
            is_disk_full: self.availability.is_disk_full,
            waits: self.waits(store, now, job),
            holdups: self.holdups(store, job),
        }
    }

    fn waits(&self, store: &Store, now: Time, job: &OpenJob) -> Vec<Wait> {
        let Home { kernel, broker, .. } = &self.router.home;
        let steps = job.plan.steps_by_needs();
        let wait = |key: QueueKey| {
            let appraised =
                self.appraise(store, now, (job.method(&self.settings), Some(job)), &key);
            let reservation = |site| appraised.iter().find(|it| it.0 == site)?.2.reservation;
            let standing = |Site { advert, liveness }: Site| {
                let (site, trouble) = (advert.site(), advert.capacity.trouble.clone());
                let standing = match (advert.check(&key.needs), job.checks.get(&site)) {
                    // A cluster that has never answered has no size yet.
                    (Err(mismatch), _) => trouble
                        .filter(|_| advert.capacity.cores == 0)
                        .map_or(Standing::Unsuitable(mismatch), Standing::Troubled),
                    (_, Some(Check::Failed(how))) => Standing::CheckFailed(how.clone()),
                    _ if liveness == Liveness::Down => Standing::Down,
                    _ if let Some(why) = advert.capacity.not_lending.filter(|_| {
                        !store.row::<OwnAdvert>(&()).is_some_and(|own| own.is_with(&advert))
                    }) =>
                    {
                        Standing::Declined(Refusal::NotLending(why))
                    }
                    (_, Some(Check::Running(_))) => Standing::Checking,
                    _ => match (broker.standing(now, &key, site), reservation(site)) {
                        (Standing::NotAsked, Some(reservation)) => Standing::HeldBack(reservation),
                        (Standing::InWaitQueue(..), _)
                            if let (None, Some(reason)) = (&trouble, &advert.capacity.pending) =>
                        {
                            Standing::Pending(reason.clone())
                        }
                        (standing @ (Standing::NotAsked | Standing::InWaitQueue(..)), _) => {
                            trouble.map_or(standing, Standing::Troubled)
                        }
                        (standing, _) => standing,
                    },
                };
                (site, advert.name().clone(), standing)
            };
            let steps = steps.get(&key.needs).into_iter().flatten();
            Wait {
                steps: steps.take(MAX_HOLDUPS).cloned().collect(),
                jobs_ahead: kernel.queues.jobs_ahead(&key, job),
                sites: Site::all(store).into_iter().map(standing).collect(),
            }
        };
        job.queues().filter(|_| !kernel.queues.is_held()).take(MAX_HOLDUPS).map(wait).collect()
    }

    /// The lasting record of how a site has run this home's tasks, and its fitness by the home's
    /// own weights.
    pub fn learned(&self, site: SiteId) -> (Record, f64) {
        let record = self.router.home.kernel.experience.of(site);
        (record, record.fitness(self.settings.policy.selection.method.weights))
    }

    /// How the sites compare now for the first few kinds of a job's tasks.
    pub fn choices(&self, store: &Store, now: Time, id: JobId) -> Result<Vec<Choice>> {
        let Some(plan) = self.jobs().plan(store, id)? else { return Ok(Vec::new()) };
        let job = self.jobs().get(id);
        let method = self.settings.policy.selection.method.amended(plan.job().selection);
        let choice = |(needs, steps): (&Needs, Vec<StepName>)| {
            let key = job.map_or_else(|| QueueKey::of(needs), |job| job.queue_for(needs));
            let sites = self.appraise(store, now, (method, job), &key);
            let [script, _] = self.policy().script_health();
            Choice { steps, method, script, sites }
        };
        Ok(plan.steps_by_needs().into_iter().take(MAX_HOLDUPS).map(choice).collect())
    }

    fn appraise(
        &self,
        store: &Store,
        now: Time,
        (method, job): (Method, Option<&OpenJob>),
        key: &QueueKey,
    ) -> Vec<(SiteId, SiteName, Appraisal)> {
        let Home { kernel, broker, .. } = &self.router.home;
        let entrants = capable_sites(store, &key.needs)
            .filter(|it| {
                kernel.jobs.admits(key, it.site()) && broker.is_open_to(now, key, it.site())
            })
            .map(|advert| Entrant { advert, has_room: advert.load.room_for(&key.needs) > 0 });
        let (entrants, fresh) = (Vec::from_iter(entrants), JobRecords::default());
        let records = job.and_then(|job| job.stats.as_ref()).map_or(&fresh, |it| &it.records);
        let policy = (&self.settings.policy.selection, method);
        let demand = (self.settings.id(), &key.needs);
        let appraisals = appraise(policy, (&kernel.experience, records), demand, &entrants);
        let named = |(it, appraisal): (&Entrant, Appraisal)| {
            (it.advert.site(), it.advert.name().clone(), appraisal)
        };
        let mut sites = Vec::from_iter(entrants.iter().zip(appraisals).map(named));
        sites.sort_by(|(.., a), (.., b)| {
            (b.rank, b.score, b.adequacy, b.fitness)
                .partial_cmp(&(a.rank, a.score, a.adequacy, a.fitness))
                .unwrap_or(Ordering::Equal)
        });
        sites
    }

    fn holdups(&self, store: &Store, job: &OpenJob) -> Vec<(TaskIndex, SiteName, Holdup)> {
        let supervisor = &self.router.home.supervisor;
        let of_tasks = job.attempts().filter(|(attempt, _)| job.begun.contains_key(&attempt.task));
        let held_up = of_tasks.filter_map(|(attempt, open)| {
            let holdup = match open.phase {
                Phase::Abandoned => Holdup::Abandoned,
                _ if !is_up(store, self.id(), open.site) => Holdup::Silent,
                Phase::Granted => Holdup::Starting,
                Phase::Started => {
                    let is_overdue = job.stats.as_ref().is_some_and(|it| it.is_overdue(attempt));
                    let holdup = supervisor.holdup(AttemptId { job: job.status.id, attempt });
                    holdup.or(is_overdue.then_some(Holdup::Overdue))?
                }
            };
            Some((attempt.task, open.site, holdup))
        });
        let retried = job.begun.iter().filter_map(|(&index, task)| {
            let holdup = if task.is_backing_off { Holdup::Resting } else { Holdup::Retried };
            task.setback.clone().map(|(site, ending)| (index, site, holdup(ending)))
        });
        let named = |(task, site, holdup)| (task, job.site_name(site).clone(), holdup);
        held_up.chain(retried).take(MAX_HOLDUPS).map(named).collect()
    }

    /// Whether that site is a party to the job of these bytes. A hash is not permission.
    pub fn may_pull(&self, store: &Store, site: SiteId, source: Source) -> bool {
        match source {
            Source::File { job, object, .. } => {
                self.jobs().is_input_for(store, site, job, object)
                    || self.router.site.drm.holds_file_for(site, job, object)
                    || self.router.replication.shares(store, site, job, object)
            }
            Source::Log { attempt, .. } => self.router.site.drm.holds_for(site, attempt.job),
        }
    }
}

/// Why a job that is not cancelled has no flow.
fn stall(job: &OpenJob) -> String {
    match job.plan.job().check_extensions() {
        Err(unknown) => unknown.to_string(),
        Ok(()) => "its home cannot read its records, and tries again when it restarts".into(),
    }
}
