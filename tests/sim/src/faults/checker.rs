//! Checks what the homes say against what they said before, and against what really happened.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_datastore::{Mark, Outbox};
use smartgrid_magate::{Finality, ReadBarrier, Residence, Reusable, TaskState};
use smartgrid_proto::message::{Command, MaGateMessage, Order, Progress, Report};
use smartgrid_proto::{AttemptId, Epoch, Job, JobId, Launch, Outcome};

use super::counts::{Counts, Milestone};
use super::lending::{self, LendingRecord};
use super::promise::{Checked, Promise, Violation};
use super::record::JobRecord;
use super::snapshot::Snapshot;
use crate::world::{Fact, Fault, Node, World};

#[derive(Default)]
pub(super) struct Checker {
    /// Every job that a home has taken, unless a crash undid that before it was acknowledged.
    pub(super) jobs: BTreeMap<JobId, JobRecord>,
    /// Those that a user has deleted. Nothing more is promised of them but that they go.
    pub(super) deleted: BTreeMap<JobId, JobRecord>,
    /// The earlier results that each job may take over, by its name.
    pub(super) offered: BTreeMap<Option<String>, Vec<Reusable>>,
    pub(super) faults: Counts<Fault>,
    pub(super) milestones: Counts<Milestone>,
    pub(super) lending: LendingRecord,
    observers: Vec<Observer>,
    /// Every launch, with its outcome once it has one.
    launches: BTreeMap<AttemptId, Option<Outcome>>,
}

/// A user who asks one daemon about its jobs after each of its writes. As in the real one, an
/// answer waits until all that it reflects is committed, and a crash loses it.
#[derive(Default)]
struct Observer {
    boot: Option<u32>,
    asked_at: Option<Mark>,
    latest: BTreeMap<JobId, Answer>,
    answers: Outbox<Answer>,
    /// Those that are durable, and wait for a keeper.
    pending: Vec<Answer>,
}

#[derive(Clone, PartialEq)]
struct Answer {
    snapshot: Snapshot,
    barrier: ReadBarrier,
    role: Role,
}

/// The role in which a node answers about a job.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    OnlyHome,
    Home(Epoch),
    Keeper,
}

impl Checker {
    pub(super) fn new(nodes: usize) -> Self {
        Self { observers: (0..nodes).map(|_| Observer::default()).collect(), ..Self::default() }
    }

    /// A home has given a submission this id. The first answer about it acknowledges it.
    pub(super) fn submitted(&mut self, home: usize, id: JobId, job: Job) -> Checked {
        for (&other, record) in &self.jobs {
            Promise::IdUnique.require((other == id) == (record.job.name == job.name), || {
                format!("{:?} is {other}, and {:?} is {id}", record.job.name, job.name)
            })?;
        }
        self.jobs.entry(id).or_insert_with(|| JobRecord::new(home, job));
        Ok(())
    }

    /// Asks a node about its jobs if it has written anything, and takes the answers that are due.
    pub(super) fn observe(&mut self, world: &World, node: usize) -> Checked {
        let Some((magate, store)) = world.nodes[node].magate() else { return Ok(()) };
        let observer = &mut self.observers[node];
        let is_new = observer.boot != Some(store.boot());
        if is_new {
            *observer = Observer { boot: Some(store.boot()), ..Observer::default() };
        }
        if observer.asked_at.replace(store.mark()) != Some(store.mark()) {
            for id in Vec::from_iter(self.jobs.keys().copied()) {
                self.ask(world, node, id, is_new)?;
            }
        }
        let observer = &mut self.observers[node];
        observer.pending.extend(std::iter::from_fn(|| observer.answers.pop(store)));
        for answer in std::mem::take(&mut observer.pending) {
            match magate.finality(answer.barrier) {
                _ if self.deleted.contains_key(&answer.snapshot.status.id) => {}
                Finality::Final => self.on_answer(world, node, answer)?,
                Finality::Pending => self.observers[node].pending.push(answer),
                Finality::Unknown => {}
            }
        }
        Ok(())
    }

    fn ask(&mut self, world: &World, node: usize, id: JobId, has_restarted: bool) -> Checked {
        let (magate, store) = world.nodes[node].magate().expect("it has just been asked");
        let role = match (magate.residence(store, id), magate.custody(store, id)) {
            (Residence::Here, None) => Role::OnlyHome,
            (Residence::Here, Some(custody)) => {
                self.decides(node, id, custody.epoch)?;
                if self.jobs[&id].home == node {
                    let members = custody.members.iter().map(|it| world.index_of(it.site));
                    self.note_members(id, members.collect());
                }
                Role::Home(custody.epoch)
            }
            (_, Some(_)) => Role::Keeper,
            (_, None) => return Ok(()),
        };
        let (observer, record) =
            (&mut self.observers[node], self.jobs.get_mut(&id).expect("it is listed"));
        let (barrier, is_refused) =
            (magate.read_barrier(store, id), magate.keepers_refusal(id).is_some());
        // Reading tasks is most of a run's work. An ended job's are read again at each start.
        let is_unchanged = |it: &Answer| {
            let is_alike = || {
                magate.jobs().status(store, id).ok().flatten().as_ref() == Some(&it.snapshot.status)
            };
            (Some(it.barrier), it.role) == (barrier, role)
                && match role {
                    Role::Home(_) => true,
                    Role::Keeper => is_alike(),
                    Role::OnlyHome => it.snapshot.status.has_ended() && is_alike(),
                }
        };
        if observer.latest.get(&id).is_some_and(is_unchanged) {
            return Ok(());
        }
        match (barrier, barrier.and_then(|_| Snapshot::of(magate, store, id))) {
            (Some(barrier), Some(snapshot)) => {
                lending::check_files(&world.nodes[node], &snapshot)?;
                let answer = Answer { snapshot, barrier, role };
                if observer.latest.get(&id) != Some(&answer) {
                    if role == Role::OnlyHome {
                        record.note_written(answer.snapshot.clone());
                    }
                    observer.answers.push(store, answer.clone());
                    observer.latest.insert(id, answer);
                }
            }
            _ if role == Role::Keeper => {}
            _ => {
                let may_go = (has_restarted || is_refused) && !record.is_acknowledged;
                Promise::JobKept.require(may_go, || format!("n{node} knows no job {id}"))?;
                self.milestones.one(if is_refused {
                    Milestone::KeepersRefused
                } else {
                    Milestone::JobLostUnacknowledged
                });
                self.jobs.remove(&id);
            }
        }
        Ok(())
    }

    /// A user may now see this.
    fn on_answer(
        &mut self,
        world: &World,
        node: usize,
        Answer { snapshot, role, .. }: Answer,
    ) -> Checked {
        self.check_results(world, node, &snapshot, role)?;
        let id = snapshot.status.id;
        let JobRecord { epoch, home, .. } = self.jobs[&id];
        if role == Role::OnlyHome || matches!(role, Role::Home(its) if its >= epoch) {
            let is_replicated = (role, node) == (Role::Home(epoch), home);
            self.check_lending(
                world,
                &snapshot,
                &self.observers[node].latest[&id].snapshot,
                is_replicated,
            )?;
        }
        let record =
            self.jobs.get_mut(&snapshot.status.id).expect("no job with a final answer is undone");
        record.history.agree(node, &snapshot)?;
        match role {
            Role::Keeper => return Ok(()),
            // It has not heard yet that another has gone on from here.
            Role::Home(epoch) if epoch < record.epoch => {
                return record.shown.iter().try_for_each(|later| later.follows(&snapshot));
            }
            Role::Home(epoch) => {
                record.epoch = epoch;
                record.note_written(snapshot.clone());
            }
            Role::OnlyHome => {}
        }
        self.milestones.add(Milestone::JobAcknowledged, !record.is_acknowledged);
        self.milestones.add(Milestone::LateResultKept, record.late_results(&snapshot));
        record.is_acknowledged = true;
        record.show(snapshot)
    }

    fn check_results(
        &self,
        world: &World,
        home: usize,
        snapshot: &Snapshot,
        role: Role,
    ) -> Checked {
        for task in &snapshot.tasks {
            // A site's fault is the only outcome that no program leaves.
            let claimed = task.outcome.as_deref().filter(|it| it.ending.fault().is_none());
            if claimed.is_none() && task.state != TaskState::Succeeded {
                continue;
            }
            let is_real =
                task.placed.as_ref().zip(claimed).is_some_and(|((attempt, site, _), claimed)| {
                    let id = AttemptId { job: snapshot.status.id, attempt: *attempt };
                    let has_run = || {
                        self.launches.get(&id).is_some_and(|real| real.as_ref() == Some(claimed))
                            && world.runs[&id].node == world.index_of(*site)
                    };
                    let mut offered =
                        self.offered.get(&self.jobs[&id.job].job.name).into_iter().flatten();
                    attempt.task == task.index
                        && if task.is_reused {
                            offered.any(|it| *it.outcome == *claimed)
                        } else {
                            has_run()
                        }
                        && claimed
                            .objects()
                            .all(|object| world.nodes[home].has_file(id.job, object))
                });
            let (id, how) = (snapshot.status.id, || format!("{} has {task:?}", snapshot.status.id));
            Promise::ResultReal.require(is_real, how)?;
            let holds = |node: &&Node| {
                let keeps = node.magate().is_none_or(|(it, store)| it.custody(store, id).is_some());
                keeps && claimed.iter().flat_map(|it| it.objects()).all(|it| node.has_file(id, it))
            };
            let holders = world.nodes.iter().filter(holds).count();
            let is_latest = role == Role::Home(self.jobs[&id].epoch) && self.jobs[&id].home == home;
            Promise::HeldByTwo.require(holders >= 2 || !is_latest, how)?;
        }
        Ok(())
    }

    pub(super) fn on_fact(&mut self, world: &World, fact: Fact) -> Checked {
        match fact {
            Fact::Fault(fault) => self.faults.one(fault),
            Fact::Launched { launch, .. } if self.deleted.contains_key(&launch.attempt.job) => {}
            Fact::Stopped(id) if self.deleted.contains_key(&id.job) => {}
            Fact::Sent { from, message, .. } => self.on_message(from, message)?,
            Fact::Launched { node, launch, starts } => {
                self.launched(world, node, &launch, starts)?
            }
            Fact::Stopped(id) => {
                let reason = self.record(id)?.reason_to_stop(id)?;
                self.milestones.one(reason);
            }
            Fact::Evicted(id, why) => self.evicted(id, why)?,
            Fact::Saved(id, ran, files) => {
                self.milestones.one(Milestone::CheckpointMade);
                self.lending.checkpoints.insert(files, (id, ran));
            }
            Fact::Unstarted(_) => self.milestones.one(Milestone::AttemptLeftLane),
            Fact::Ended(id, mut outcome) => {
                self.milestones.add(Milestone::OutputAttached, !outcome.attached.is_empty());
                (outcome.attached, outcome.checkpoint) = Default::default();
                self.launches.insert(id, Some(outcome));
            }
        }
        Ok(())
    }

    fn record(&mut self, id: AttemptId) -> Result<&mut JobRecord, Violation> {
        let how =
            || Violation(Promise::JobKept, format!("{id} is of a job that its home has lost"));
        self.jobs.get_mut(&id.job).ok_or_else(how)
    }

    fn on_message(&mut self, from: usize, message: MaGateMessage) -> Checked {
        match message {
            MaGateMessage::Command {
                command: Command::Job { job, proof, attempts, order: Order::Grant(_) },
                ..
            } if !self.deleted.contains_key(&job) => {
                self.decides(from, job, proof.map(|it| it.epoch()).unwrap_or_default())?;
                for id in attempts.into_iter().map(|attempt| AttemptId { job, attempt }) {
                    self.record(id)?.check_grant(id)?;
                    self.note_grant(id);
                }
            }
            MaGateMessage::Report(Report::Attempt {
                progress: Progress::Returned { .. }, ..
            }) => {
                self.milestones.one(Milestone::AttemptHandedBack);
            }
            _ => {}
        }
        Ok(())
    }

    fn launched(&mut self, world: &World, node: usize, launch: &Launch, starts: bool) -> Checked {
        let (id, work, site) = (launch.attempt, &launch.work, &world.nodes[node]);
        let is_first = self.launches.insert(id, None).is_none();
        Promise::LaunchedOnce.require(is_first, || format!("n{node} launched {id} again"))?;

        let record = self.record(id)?;
        record.check_grant(id)?;
        record.sites.insert(node);
        let is_again = starts && record.note_start(id.attempt);
        let (home, after) = (record.home, record.job.after.clone());
        Promise::AtMostOnce.require(!(is_again && work.action.at_most_once), || {
            format!("n{node} started {id}, whose task had started before")
        })?;
        Promise::NotOversubscribed.require(has_room(site), || {
            format!("with {id}, n{node} runs {:?}", Vec::from_iter(site.slots()))
        })?;
        let is_ready = work.objects().all(|object| site.has_file(id.job, object))
            && after.iter().all(|other| self.jobs[other].has_succeeded());
        Promise::StartsReady.require(is_ready, || format!("n{node} launched {id} too soon"))?;

        self.check_resumption(site, launch)?;
        self.milestones.one(Milestone::Launch);
        self.milestones.add(Milestone::LaunchAbroad, home != node);
        self.milestones.add(Milestone::LaunchAtMostOnce, work.action.at_most_once);
        self.milestones.add(Milestone::LaunchFromLane, launch.lane != id);
        self.milestones.add(Milestone::LaunchAfterJob, !after.is_empty());
        self.milestones.add(Milestone::LaunchWithInputs, !work.inputs.is_empty());
        self.milestones.add(Milestone::TaskRunAgain, is_again);
        Ok(())
    }
}

fn has_room(site: &Node) -> bool {
    let (has, mut gpus) = (site.capacity(), BTreeSet::new());
    site.slots().map(|slot| slot.cores).sum::<u32>() <= has.cores
        && site.slots().map(|slot| slot.memory.0).sum::<u64>() <= has.memory.0
        && site.slots().flat_map(|slot| &slot.gpus).all(|&gpu| gpu < has.gpus && gpus.insert(gpu))
}
