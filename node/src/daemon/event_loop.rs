//! The event loop: feeds the MaGate and the Nest, commits what they write, and carries out what
//! they ask for. It decides nothing itself.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use smartgrid_backends as runner;
use smartgrid_datastore::meet::{Site, Sites};
use smartgrid_datastore::{Batch, Outbox, Store, StoreError, Writer};
use smartgrid_magate::{self as magate, MaGate, PullFailure, Transfer};
use smartgrid_nest::{self as nest, Nest};
use smartgrid_network as network;
use smartgrid_proto::message::Message;
use smartgrid_proto::{Revocation, Signed, SiteId, Time};
use smartgrid_server::{Direction, LoopCall, LoopReply};
use tokio::sync::mpsc::{Receiver, UnboundedReceiver};
use tokio::task::{JoinError, yield_now};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::JoinMap;
use tracing::{error, info, warn};

use super::requests::Services;

/// This many inputs of each kind are taken in at one go, and then share a commit.
const BURST: usize = 256;
/// The MaGate and the Nest wake each other at most this often before other inputs get their turn.
const ROUNDS: usize = 64;
/// A commit costs as much CPU as a short task, so they are so far apart while nobody waits for one.
const PACE: Duration = Duration::from_millis(8);
/// How long the last messages of a stopping node are given to leave.
const FAREWELL: Duration = Duration::from_millis(100);

pub(super) struct Inputs {
    pub(super) from_network: Receiver<network::Event>,
    pub(super) from_runner: UnboundedReceiver<runner::Event>,
    pub(super) calls: Receiver<LoopCall>,
    pub(super) committed: UnboundedReceiver<Result<Batch, StoreError>>,
}

pub(super) struct EventLoop {
    store: Store,
    magate: MaGate,
    nest: Nest,
    writer: Writer,
    replies: Outbox<LoopReply>,
    services: Services,
    pulls: JoinMap<Transfer, Result<(), PullFailure>>,
    started: Instant,
    /// When the writer was handed its latest batch.
    commit_began: Instant,
}

impl EventLoop {
    pub(super) fn new(
        store: Store,
        magate: MaGate,
        nest: Nest,
        writer: Writer,
        services: Services,
    ) -> Self {
        Self {
            store,
            magate,
            nest,
            writer,
            replies: Outbox::default(),
            services,
            pulls: JoinMap::new(),
            started: Instant::now(),
            commit_began: Instant::now(),
        }
    }

    /// Runs until told to stop, or until the disk fails. If it stops because the store proves to
    /// have been put back, it returns the store.
    pub(super) async fn run(
        mut self,
        mut inputs: Inputs,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<Store>, StoreError> {
        let (mut stop, mut timer) = (pin!(stop), pin!(sleep_until(self.started)));
        loop {
            let pause = self.settle();
            self.carry_out();
            if self.magate.is_store_put_back() {
                return self.leave(inputs).await.map(Some);
            }
            let next = self.magate.next_wake().into_iter().fold(self.nest.next_wake(), Time::min);
            let next = if self.store.is_triggered() { self.now() } else { next };
            if next <= self.now() {
                // Work is left over, but the node's other tasks share this thread.
                yield_now().await;
            }
            let next = pause.into_iter().fold(self.started + (next - Time::START), Instant::min);
            if timer.deadline() != next || timer.is_elapsed() {
                timer.as_mut().reset(next);
            }
            tokio::select! {
                Some(batch) = inputs.committed.recv() => self.on_commit(batch?),
                Some(event) = inputs.from_runner.recv() => self.on_runner(event),
                Some(event) = inputs.from_network.recv() => self.on_network(event),
                Some(call) = inputs.calls.recv() => self.on_call(call),
                Some((transfer, pulled)) = self.pulls.join_next() => self.on_pulled(transfer, pulled),
                () = &mut timer => {}
                () = &mut stop => return self.leave(inputs).await.map(|_| None),
            }
            burst(|| inputs.from_runner.try_recv()).for_each(|event| self.on_runner(event));
            burst(|| inputs.from_network.try_recv()).for_each(|event| self.on_network(event));
            while let Some((transfer, pulled)) = self.pulls.join_next().now_or_never().flatten() {
                self.on_pulled(transfer, pulled);
            }
            burst(|| inputs.calls.try_recv()).for_each(|call| self.on_call(call));
        }
    }

    async fn leave(mut self, mut inputs: Inputs) -> Result<Store, StoreError> {
        let now = self.now();
        self.store.set_paused(false);
        self.magate.leave(&mut self.store, now);
        self.nest.leave(&mut self.store, now);
        self.carry_out();
        while !self.store.is_durable(self.store.mark())
            && let Some(batch) = inputs.committed.recv().await
        {
            self.store.committed(batch?);
            self.carry_out();
        }
        sleep(FAREWELL).await;
        Ok(self.store)
    }

    fn now(&self) -> Time {
        Time::START + self.started.elapsed()
    }

    /// Lets the two machines wake each other, through the store's triggers, until both rest or
    /// have had their rounds. Returns the end of the pause before the next commit, if there is one.
    fn settle(&mut self) -> Option<Instant> {
        let now = self.now();
        let due = Some(self.commit_began + PACE).filter(|&due| Instant::now() < due);
        let mut pause = due.filter(|_| self.magate.site().is_stocked() && self.replies.is_empty());
        for _ in 0..ROUNDS {
            self.store.set_paused(pause.is_some());
            self.magate.wake(&mut self.store, now);
            self.nest.wake(&mut self.store, now);
            // A slot that has just come free may need the commit after all.
            let has_run_dry = pause.take_if(|_| !self.magate.site().is_stocked()).is_some();
            if !has_run_dry && !self.store.is_triggered() {
                break;
            }
        }
        self.store.set_paused(pause.is_some());
        pause
    }

    fn tell_magate(&mut self, event: magate::Event) {
        let now = self.now();
        self.magate.handle(&mut self.store, now, event);
    }

    fn tell_nest(&mut self, event: nest::Event) {
        let now = self.now();
        self.nest.handle(&mut self.store, now, event);
    }

    fn on_commit(&mut self, batch: Batch) {
        self.services.loop_metrics.commit(self.commit_began.elapsed());
        self.store.committed(batch);
        // Short tasks can use up the last room between two looks of the housekeeper.
        let now = self.now();
        if self.services.room.is_full()
            && let Err(cause) = self.magate.set_disk_full(&mut self.store, now, true)
        {
            error!(%cause, "the site cannot be closed");
        }
    }

    fn on_call(&mut self, call: LoopCall) {
        let now = self.now();
        let reply = call(&mut self.magate, &mut self.store, now);
        self.replies.push(&self.store, reply);
    }

    fn on_pulled(
        &mut self,
        transfer: Transfer,
        pulled: Result<Result<(), PullFailure>, JoinError>,
    ) {
        let result = match pulled {
            Err(stopped) if stopped.is_cancelled() => return,
            pulled => pulled.unwrap_or_else(|it| Err(PullFailure::Interrupted(it.to_string()))),
        };
        self.tell_magate(magate::Event::Pulled(transfer, result));
    }

    fn on_runner(&mut self, event: runner::Event) {
        // A checkpoint's files stay protected until the MaGate names them.
        let _protection = if let runner::Event::Saved { protection, .. } = &event {
            Some(protection.clone())
        } else {
            None
        };
        self.tell_magate(for_magate(event));
    }

    fn on_network(&mut self, event: network::Event) {
        use network::Event;
        match event {
            Event::Message { from, message: Message::Nest(message) } => {
                self.services.loop_metrics.nest_message(Direction::In, &message);
                self.tell_nest(nest::Event::Message { from, message })
            }
            Event::Message { from, message: Message::MaGate(message) } => {
                self.tell_magate(magate::Event::Message { from, message })
            }
            Event::Dialled { address, site } => {
                self.tell_nest(nest::Event::Dialled { address, site })
            }
            Event::Disconnected(site) => {
                self.tell_nest(nest::Event::Disconnected(site));
                self.tell_magate(magate::Event::Disconnected(site));
            }
            Event::Relays(relays) => self.tell_magate(magate::Event::Relays(relays)),
            Event::Moved(addresses) => self.tell_magate(magate::Event::Moved(addresses)),
            Event::Revoked(revocation) => self.on_revocation(&revocation),
            Event::Join(call) => drop(tokio::spawn(self.services.clone().serve_join(call))),
            Event::Pull(request) => drop(tokio::spawn(self.services.clone().serve_pull(request))),
            Event::Inspect(call) => {
                drop(tokio::spawn(self.services.api.clone().serve_inspection(call)))
            }
            Event::Api { from, stream } => {
                drop(tokio::spawn(self.services.api.clone().serve_member(from, stream)))
            }
        }
    }

    fn on_revocation(&mut self, revocation: &Signed<Revocation>) {
        let (revoked, now) = (self.services.network.revocations(), self.now());
        let sites = Site::all(&self.store);
        let out = |site: &&Site| !revoked.admits(&site.advert.credentials);
        match sites.first().filter(out) {
            Some(_) => warn!("{}", super::REVOKED),
            None => info!(peer = %revocation.site().tag(), "site revoked"),
        }
        let out = Vec::from_iter(sites.iter().filter(out).map(|site| site.advert.site()));
        self.magate.revoked(&mut self.store, now, revocation, &out);
    }

    fn carry_out(&mut self) {
        if let Some(batch) = self.store.take_batch() {
            self.commit_began = Instant::now();
            self.writer.commit(batch);
        }
        while let Some(effect) = self.magate.poll_effect(&self.store) {
            self.act_for_magate(effect);
        }
        while let Some(effect) = self.nest.poll_effect() {
            match effect {
                nest::Effect::Send { to, message } => {
                    self.services.loop_metrics.nest_message(Direction::Out, &message);
                    self.send(to, Message::Nest(message));
                }
                nest::Effect::Dial(address) => self.services.network.dial(address),
                nest::Effect::Hangup(site) => self.services.network.hang_up(site),
            }
        }
        while let Some(reply) = self.replies.pop(&self.store) {
            reply();
        }
    }

    fn act_for_magate(&mut self, effect: magate::Effect) {
        use magate::Effect;
        let runner =
            || self.services.runner.as_ref().expect("only a site with cores holds attempts");
        let batch = || runner().batch().expect("only a site with a batch system has allocations");
        match effect {
            Effect::Send { to, message } => self.send(to, Message::MaGate(message)),
            Effect::Pull { from, transfer, objects } => {
                self.pulls.spawn(transfer, self.services.clone().pull(from, transfer, objects))
            }
            Effect::StopPull(transfer) => drop(self.pulls.abort(&transfer)),
            Effect::Read(ticket, files) => {
                drop(tokio::spawn(self.services.clone().read(ticket, files)))
            }
            Effect::Purge(job) => _ = self.services.to_purger.send(job),
            Effect::Discard(home, tree) => _ = self.services.to_discard.send((home, tree)),
            Effect::Launch(launch) => runner().launch(self.services.apps.resolve(launch)),
            Effect::Cancel(attempt) => runner().cancel(attempt),
            Effect::Evict(attempt, why) => runner().evict(attempt, why),
            Effect::Forget(attempt) => runner().forget(attempt),
            Effect::Acquire(allocation, shape) => batch().acquire(allocation, shape),
            Effect::Release(allocation) => batch().release(allocation),
            Effect::Changed { job, ended } => self.services.handle.announce(job, ended),
        }
    }

    fn send(&self, to: SiteId, message: Message) {
        if let Some(site) = self.store.row::<Sites>(&to) {
            self.services.network.introduce(&site.advert);
        }
        self.services.network.send(to, message);
    }
}

pub(super) fn for_magate(event: runner::Event) -> magate::Event {
    match event {
        runner::Event::Attached(inventory) => magate::Event::Attached(inventory),
        runner::Event::Outdated => magate::Event::RunnerOutdated,
        runner::Event::Ended { attempt, outcome } => magate::Event::Ended(attempt, outcome),
        runner::Event::Saved { attempt, checkpoint, .. } => {
            magate::Event::Saved(attempt, checkpoint)
        }
        runner::Event::Unstarted(attempt) => magate::Event::Unstarted(attempt),
        runner::Event::Allocation(allocation, news) => magate::Event::Allocation(allocation, news),
        runner::Event::Surveyed(survey) => magate::Event::Surveyed(survey),
    }
}

/// What is ready now, up to a burst.
fn burst<T, E>(mut try_next: impl FnMut() -> Result<T, E>) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || try_next().ok()).take(BURST)
}
