//! What the runner does with an attempt, from its launch until it is forgotten.

use std::fs::{self, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use serde_bytes::ByteBuf;
use smartgrid_proto::message::LiveUsage;
use smartgrid_proto::{AttemptId, Ending, Size, Slot, Stream};

use super::pool::State;
use super::serve::Runner;
use crate::helper::{Done, Instruction};
use crate::limits::Limits;
use crate::link::Link;
use crate::protocol::{Exit, Extras, Log, Moment, Order, Outputs, Remains, Report, Task};
use crate::scratch::{self, SlotId};

const MAX_PEEK: u64 = 1 << 20;

pub(super) struct Held {
    pub resources: Slot,
    pub stage: Stage,
}

pub(super) enum Stage {
    Running(Running),
    Ended(Remains, Extras),
}

pub(super) struct Running {
    pub slot: SlotId,
    outputs: Outputs,
    may_restart: bool,
    started: Instant,
    usage: LiveUsage,
    pub limits: Limits,
    pub is_guest: bool,
    /// What it was last seen to use, unless it is being stopped for that.
    pub memory: Option<Size>,
}

impl Runner {
    pub(super) fn on_order(&mut self, order: Order) {
        match order {
            Order::Sweep(engine) => self.pool.sweep_with(*engine, &self.root),
            Order::Launch(task) => self.enqueue(task),
            Order::Cancel(attempt) => self.stop(attempt, Ending::Cancelled),
            Order::Evict(attempt, why) => self.stop(attempt, Ending::Evicted(why)),
            Order::Resume(attempt, saved) => self.instruct(attempt, &Instruction::Resume(saved)),
            Order::Inspect(attempt) => {
                let found = self.running(attempt).map(|task| {
                    (task.slot, LiveUsage { wall: task.started.elapsed().into(), ..task.usage })
                });
                self.report(Report::Inspected(found));
            }
            Order::Visit(attempt, visit) => {
                let socket = self.daemon.as_mut().and_then(|it| it.files.incoming.pop_front());
                if let Some((helper, socket)) = self.helper_of(attempt).zip(socket) {
                    helper.files.outgoing.push(socket);
                    helper.send(&Instruction::Visit(visit));
                }
            }
            Order::Forget(attempt) => self.forget(attempt),
            Order::Peek { attempt, stream, offset } => {
                let bytes = self.peek(attempt, stream, offset).map(ByteBuf::from);
                self.report(Report::Peeked(bytes));
            }
        }
    }

    pub(super) fn launch(&mut self, task: Task) {
        let Task { attempt, resources, policy, inputs, outputs, may_restart, command, .. } = task;
        let (limits, is_guest) = (command.limits, policy.is_guest);
        let data = policy.shares.mount_points();
        let placed = self.pool.hire(attempt.job, policy, &mut self.root).and_then(|slot| {
            let moved = inputs.map_or(Ok(()), |inputs| self.root.move_inputs(inputs, slot, &data));
            moved.map(|()| slot).map_err(|error| {
                self.pool.dismiss(slot, &mut self.root);
                io::Error::other(format!("cannot place its inputs in scratch: {error}"))
            })
        });
        match placed {
            Ok(slot) => {
                let run = Instruction::Run { command: command.into(), outputs: outputs.clone() };
                self.pool.assign(slot, attempt, resources.cores).link.send(&run);
                let (started, usage) = (Instant::now(), LiveUsage::default());
                let running = Running {
                    slot,
                    outputs,
                    may_restart,
                    started,
                    usage,
                    limits,
                    is_guest,
                    memory: Some(Size(0)),
                };
                self.held.insert(attempt, Held { resources, stage: Stage::Running(running) });
            }
            Err(error) => {
                if let Some(inputs) = inputs {
                    self.root.discard(inputs.under(self.root.path()));
                }
                let exit = Exit::bare(Ending::StartFault(error.to_string()));
                let remains = Remains { exit, slot: None, outputs: Outputs::default() };
                let report = Report::Ended(attempt, remains.clone().into());
                self.held.insert(
                    attempt,
                    Held { resources, stage: Stage::Ended(remains, Extras::default()) },
                );
                self.go_on_after(attempt, Some(report));
            }
        }
    }

    fn running(&mut self, attempt: AttemptId) -> Option<&mut Running> {
        match &mut self.held.get_mut(&attempt)?.stage {
            Stage::Running(task) => Some(task),
            Stage::Ended(..) => None,
        }
    }

    fn helper_of(&mut self, attempt: AttemptId) -> Option<&mut Link> {
        let slot = self.running(attempt)?.slot;
        Some(&mut self.pool.helpers.get_mut(&slot)?.link)
    }

    fn instruct(&mut self, attempt: AttemptId, instruction: &Instruction) {
        self.helper_of(attempt).into_iter().for_each(|helper| helper.send(instruction));
    }

    fn stop(&mut self, attempt: AttemptId, reason: Ending) {
        if !self.held.contains_key(&attempt) {
            self.give_back(|queued, _| queued == attempt);
        }
        self.instruct(attempt, &Instruction::Stop(reason));
    }

    pub(super) fn on_usage(&mut self, attempt: AttemptId, usage: LiveUsage) {
        self.running(attempt).into_iter().for_each(|task| task.usage = usage);
    }

    pub(super) fn on_paused(&mut self, attempt: AttemptId, slot: SlotId, moment: Box<Moment>) {
        match self.daemon {
            Some(_) => self.report(Report::Paused(attempt, slot, moment)),
            None => self.resume_all(),
        }
    }

    /// Lets the tasks go on that wait for a checkpoint, as there is no daemon to save it.
    pub(super) fn resume_all(&mut self) {
        for attempt in Vec::from_iter(self.held.keys().copied()) {
            self.instruct(attempt, &Instruction::Resume(Ok(false)));
        }
    }

    fn forget(&mut self, attempt: AttemptId) {
        self.stop(attempt, Ending::Cancelled);
        if let Some(Held { stage: Stage::Ended(remains, _), .. }) = self.held.remove(&attempt)
            && let Some(slot) = remains.slot
        {
            self.root.discard(self.root.slot(slot).path());
        }
    }

    fn peek(&self, attempt: AttemptId, stream: Stream, offset: u64) -> Option<Vec<u8>> {
        let slot = match &self.held.get(&attempt)?.stage {
            Stage::Running(Running { slot, .. }) => *slot,
            Stage::Ended(remains, _) => match remains.exit.log(stream) {
                Log::Inline(bytes) => {
                    return Some(bytes.get(offset as usize..).unwrap_or_default().to_vec());
                }
                Log::InSlot => remains.slot?,
            },
        };
        let mut bytes = Vec::new();
        let path = self.root.slot(slot).log(stream);
        // A helper that is still starting has no log yet.
        _ = scratch::open_plain(&path, self.root.account.uid).and_then(|mut log| {
            log.seek(io::SeekFrom::Start(offset))?;
            log.take(MAX_PEEK).read_to_end(&mut bytes)
        });
        Some(bytes)
    }

    /// The ending of an attempt whose helper has died.
    pub(super) fn ending_without_helper(&self, attempt: AttemptId) -> Ending {
        if let Some(Held { stage: Stage::Running(Running { slot, limits, .. }), .. }) =
            self.held.get(&attempt)
            && let Some(limit) =
                self.pool.branch.as_ref().and_then(|it| it.group(*slot).hit(*limits))
        {
            return Ending::OverLimit(limit);
        }
        // Most likely the task killed its helper. Blaming the site would have it shunned.
        Ending::Signalled(libc::SIGKILL)
    }

    /// Records the end of the attempt in this slot, of which no process is left.
    pub(super) fn finish(&mut self, attempt: AttemptId, slot: SlotId, done: Done) {
        let Done { exit, mut extras, mut reusable } = done;
        let mut kept = None;
        let outputs = self.running(attempt).filter(|task| task.slot == slot).map(|task| {
            let mut outputs = std::mem::take(&mut task.outputs);
            if task.may_restart && matches!(exit.ending, Ending::Evicted(_)) {
                (outputs.files, outputs.streams, extras.taken) = Default::default();
                reusable = false;
            }
            outputs
        });
        let has_files = outputs.as_ref().is_some_and(|it| {
            (it.has_files() && extras.taken.is_empty())
                || exit.has_log_files()
                || extras.checkpoint.is_some()
        });
        if let Some(helper) = self.pool.helpers.get(&slot).filter(|_| reusable && has_files) {
            kept = self.root.set_aside(slot, &exit, &helper.policy.shares.mount_points());
        }
        // Of an attempt that has been forgotten, nothing says whether files are left.
        let is_clear = reusable && outputs.is_some() && has_files == kept.is_some();
        if let Some(helper) = self.pool.helpers.get_mut(&slot).filter(|_| is_clear) {
            helper.state = State::Idle(attempt.job, Instant::now());
        } else if has_files {
            self.pool.release(slot);
            _ = self.root.mend();
            _ = fs::set_permissions(self.root.slot(slot).path(), Permissions::from_mode(0o700));
            kept = Some(slot);
        } else {
            _ = self.root.mend();
            self.pool.dismiss(slot, &mut self.root);
        }
        let report = outputs.zip(self.held.get_mut(&attempt)).map(|(outputs, held)| {
            let remains = Remains { exit, slot: kept, outputs };
            held.stage = Stage::Ended(remains.clone(), extras.clone());
            Report::EndedWith(attempt, remains.into(), extras)
        });
        self.go_on_after(attempt, report);
    }
}
