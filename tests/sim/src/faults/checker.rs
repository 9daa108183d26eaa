//! Holds what the homes say against what they said before, and against what really happened.

use std::collections::{BTreeMap, BTreeSet};

use smartgrid_datastore::{Mark, Outbox};
use smartgrid_magate::{Finality, ReadBarrier, Residence, TaskState};
use smartgrid_proto::message::{Command, MaGateMessage, Order, Progress, Report};
use smartgrid_proto::{AttemptId, Epoch, Job, JobId, Launch, Outcome};

use super::counts::{Counts, Feat};
use super::promise::{Breach, Checked, Promise};
use super::record::Record;
use super::sight::Sight;
use crate::world::{Fact, Fault, Node, World};

#[derive(Default)]
pub(super) struct Checker {
    /// Every job that a home has taken, unless a crash undid that before it was acknowledged.
    pub(super) jobs: BTreeMap<JobId, Record>,
    pub(super) faults: Counts<Fault>,
    pub(super) feats: Counts<Feat>,
    desks: Vec<Desk>,
    /// Every launch, with its outcome once it has one.
    launches: BTreeMap<AttemptId, Option<Outcome>>,
}

/// A user who asks one daemon about its jobs after each of its writes. As in the real one, an
/// answer waits until all that it reflects is committed, and a crash loses it.
#[derive(Default)]
struct Desk {
    boot: Option<u32>,
    asked_at: Option<Mark>,
    latest: BTreeMap<JobId, Answer>,
    answers: Outbox<Answer>,
    /// Those that are durable, and wait for a keeper.
    pending: Vec<Answer>,
}

#[derive(Clone, PartialEq)]
struct Answer {
    sight: Sight,
    barrier: ReadBarrier,
    voice: Voice,
}

/// As what a node speaks of a job.
#[derive(Clone, Copy, PartialEq)]
enum Voice {
    OnlyHome,
    Home(Epoch),
    Keeper,
}

impl Checker {
    pub(super) fn new(nodes: usize) -> Self {
        Self { desks: (0..nodes).map(|_| Desk::default()).collect(), ..Self::default() }
    }

    /// A home has given a submission this id. The first answer about it acknowledges it.
    pub(super) fn submitted(&mut self, home: usize, id: JobId, job: Job) -> Checked {
        for (&other, record) in &self.jobs {
            Promise::IdUnique.demand((other == id) == (record.job.name == job.name), || {
                format!("{:?} is {other}, and {:?} is {id}", record.job.name, job.name)
            })?;
        }
        self.jobs.entry(id).or_insert_with(|| Record::new(home, job));
        Ok(())
    }

    /// Asks a node about its jobs if it has written anything, and takes the answers that are due.
    pub(super) fn look(&mut self, world: &World, node: usize) -> Checked {
        let Some((magate, store)) = world.nodes[node].magate() else { return Ok(()) };
        let desk = &mut self.desks[node];
        let is_new = desk.boot != Some(store.boot());
        if is_new {
            *desk = Desk { boot: Some(store.boot()), ..Desk::default() };
        }
        if desk.asked_at.replace(store.mark()) != Some(store.mark()) {
            for id in Vec::from_iter(self.jobs.keys().copied()) {
                self.ask(world, node, id, is_new)?;
            }
        }
        let desk = &mut self.desks[node];
        desk.pending.extend(std::iter::from_fn(|| desk.answers.pop(store)));
        for answer in std::mem::take(&mut desk.pending) {
            match magate.finality(answer.barrier) {
                Finality::Final => self.hear(world, node, answer)?,
                Finality::Pending => self.desks[node].pending.push(answer),
                Finality::Unknown => {}
            }
        }
        Ok(())
    }

    fn ask(&mut self, world: &World, node: usize, id: JobId, has_restarted: bool) -> Checked {
        let (magate, store) = world.nodes[node].magate().expect("it has just been asked");
        let voice = match (magate.residence(store, id), magate.custody(store, id)) {
            (Residence::Here, None) => Voice::OnlyHome,
            (Residence::Here, Some(custody)) => {
                self.decides(node, id, custody.epoch)?;
                if self.jobs[&id].home == node {
                    let members = custody.members.iter().map(|it| world.index_of(it.site));
                    self.note_members(id, members.collect());
                }
                Voice::Home(custody.epoch)
            }
            (_, Some(_)) => Voice::Keeper,
            (_, None) => return Ok(()),
        };
        let (desk, record) = (&mut self.desks[node], self.jobs.get_mut(&id).expect("it is listed"));
        let (barrier, is_refused) =
            (magate.read_barrier(store, id), magate.keepers_refusal(id).is_some());
        // Reading tasks is most of a run's work. An ended job's are read again at each start.
        let is_unchanged = |it: &Answer| {
            let is_alike =
                || magate.status(store, id).ok().flatten().as_ref() == Some(&it.sight.status);
            (Some(it.barrier), it.voice) == (barrier, voice)
                && match voice {
                    Voice::Home(_) => true,
                    Voice::Keeper => is_alike(),
                    Voice::OnlyHome => it.sight.status.has_ended() && is_alike(),
                }
        };
        if desk.latest.get(&id).is_some_and(is_unchanged) {
            return Ok(());
        }
        match (barrier, barrier.and_then(|_| Sight::of(magate, store, id))) {
            (Some(barrier), Some(sight)) => {
                let answer = Answer { sight, barrier, voice };
                if desk.latest.get(&id) != Some(&answer) {
                    if voice == Voice::OnlyHome {
                        record.note_written(answer.sight.clone());
                    }
                    desk.answers.push(store, answer.clone());
                    desk.latest.insert(id, answer);
                }
            }
            _ if voice == Voice::Keeper => {}
            _ => {
                let may_go = (has_restarted || is_refused) && !record.is_acknowledged;
                Promise::JobKept.demand(may_go, || format!("n{node} knows no job {id}"))?;
                self.feats.one(if is_refused {
                    Feat::KeepersRefused
                } else {
                    Feat::JobLostUnacknowledged
                });
                self.jobs.remove(&id);
            }
        }
        Ok(())
    }

    /// A user may now see this.
    fn hear(&mut self, world: &World, node: usize, Answer { sight, voice, .. }: Answer) -> Checked {
        self.check_results(world, node, &sight, voice)?;
        let record =
            self.jobs.get_mut(&sight.status.id).expect("no job with a final word is undone");
        record.history.agree(node, &sight)?;
        match voice {
            Voice::Keeper => return Ok(()),
            // It has not heard yet that another has gone on from here.
            Voice::Home(epoch) if epoch < record.epoch => {
                return record.shown.iter().try_for_each(|later| later.follows(&sight));
            }
            Voice::Home(epoch) => {
                record.epoch = epoch;
                record.note_written(sight.clone());
            }
            Voice::OnlyHome => {}
        }
        self.feats.add(Feat::JobAcknowledged, !record.is_acknowledged);
        self.feats.add(Feat::LateResultKept, record.late_results(&sight));
        record.is_acknowledged = true;
        record.show(sight)
    }

    fn check_results(&self, world: &World, home: usize, sight: &Sight, voice: Voice) -> Checked {
        for task in &sight.tasks {
            // A site's fault is the only outcome that no program leaves.
            let claimed = task.outcome.as_deref().filter(|it| it.ending.fault().is_none());
            if claimed.is_none() && task.state != TaskState::Succeeded {
                continue;
            }
            let is_real =
                task.placed.as_ref().zip(claimed).is_some_and(|((attempt, site, _), claimed)| {
                    let id = AttemptId { job: sight.status.id, attempt: *attempt };
                    attempt.task == task.index
                        && self.launches.get(&id).is_some_and(|real| real.as_ref() == Some(claimed))
                        && world.runs[&id].node == world.index_of(*site)
                        && claimed.blobs().all(|blob| world.nodes[home].files.contains(&blob))
                });
            let (id, how) = (sight.status.id, || format!("{} has {task:?}", sight.status.id));
            Promise::ResultReal.demand(is_real, how)?;
            let holds = |node: &&Node| {
                let keeps = node.magate().is_none_or(|(it, store)| it.custody(store, id).is_some());
                keeps && claimed.iter().flat_map(|it| it.blobs()).all(|it| node.files.contains(&it))
            };
            let holders = world.nodes.iter().filter(holds).count();
            let is_latest =
                voice == Voice::Home(self.jobs[&id].epoch) && self.jobs[&id].home == home;
            Promise::HeldByTwo.demand(holders >= 2 || !is_latest, how)?;
        }
        Ok(())
    }

    pub(super) fn witness(&mut self, world: &World, fact: Fact) -> Checked {
        match fact {
            Fact::Fault(fault) => self.faults.one(fault),
            Fact::Sent { from, message, .. } => self.overhear(from, message)?,
            Fact::Launched { node, launch, starts } => {
                self.launched(world, node, &launch, starts)?
            }
            Fact::Stopped(id) => {
                let reason = self.record(id)?.reason_to_stop(id)?;
                self.feats.one(reason);
            }
            Fact::Ended(id, outcome) => drop(self.launches.insert(id, Some(outcome))),
        }
        Ok(())
    }

    fn record(&mut self, id: AttemptId) -> Result<&mut Record, Breach> {
        let how = || Breach(Promise::JobKept, format!("{id} is of a job that its home has lost"));
        self.jobs.get_mut(&id.job).ok_or_else(how)
    }

    fn overhear(&mut self, from: usize, message: MaGateMessage) -> Checked {
        match message {
            MaGateMessage::Command {
                command: Command::Job { job, proof, attempts, order: Order::Grant(_) },
                ..
            } => {
                self.decides(from, job, proof.map(|it| it.epoch()).unwrap_or_default())?;
                for id in attempts.into_iter().map(|attempt| AttemptId { job, attempt }) {
                    self.record(id)?.check_grant(id)?;
                }
            }
            MaGateMessage::Report(Report::Attempt {
                progress: Progress::Returned { .. }, ..
            }) => {
                self.feats.one(Feat::AttemptHandedBack);
            }
            _ => {}
        }
        Ok(())
    }

    fn launched(&mut self, world: &World, node: usize, launch: &Launch, starts: bool) -> Checked {
        let (id, work, site) = (launch.attempt, &launch.work, &world.nodes[node]);
        let is_first = self.launches.insert(id, None).is_none();
        Promise::LaunchedOnce.demand(is_first, || format!("n{node} launched {id} again"))?;

        let record = self.record(id)?;
        record.check_grant(id)?;
        let is_again = starts && record.note_start(id.attempt);
        let (home, after) = (record.home, record.job.after.clone());
        Promise::AtMostOnce.demand(!(is_again && work.action.at_most_once), || {
            format!("n{node} started {id}, whose task had started before")
        })?;
        Promise::NotOversubscribed.demand(has_room(site), || {
            format!("with {id}, n{node} runs {:?}", Vec::from_iter(site.slots()))
        })?;
        let is_ready = work.blobs().all(|blob| site.files.contains(&blob))
            && after.iter().all(|other| self.jobs[other].has_succeeded());
        Promise::StartsReady.demand(is_ready, || format!("n{node} launched {id} too soon"))?;

        self.feats.one(Feat::Launch);
        self.feats.add(Feat::LaunchAbroad, home != node);
        self.feats.add(Feat::LaunchAtMostOnce, work.action.at_most_once);
        self.feats.add(Feat::LaunchAfterJob, !after.is_empty());
        self.feats.add(Feat::LaunchWithInputs, !work.inputs.is_empty());
        self.feats.add(Feat::TaskRunAgain, is_again);
        Ok(())
    }
}

fn has_room(site: &Node) -> bool {
    let (has, mut gpus) = (site.capacity(), BTreeSet::new());
    site.slots().map(|slot| slot.cores).sum::<u32>() <= has.cores
        && site.slots().map(|slot| slot.memory.0).sum::<u64>() <= has.memory.0
        && site.slots().flat_map(|slot| &slot.gpus).all(|&gpu| gpu < has.gpus && gpus.insert(gpu))
}
