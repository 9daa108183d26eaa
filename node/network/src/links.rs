//! Control streams, which carry messages in order.
//!
//! Two nodes that dial each other at once get two links. Each reads from both and writes to its
//! first, so the order holds without their having to agree on one. Twins have a link each, so
//! news of the site itself goes over all.
//!
//! An idle link is closed by a goodbye from each end. Then nothing is lost, and nobody is told.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, select_ok};
use libp2p::PeerId;
use libp2p::multiaddr::Protocol::P2p;
use smartgrid_proto::codec::{self, MAX_ENCODED};
use smartgrid_proto::message::{Message, NestMessage, NestPayload};
use smartgrid_proto::wire::{ControlFrame, Hello, Protocol};
use smartgrid_proto::{Advert, Credentials, SiteId, Untrusted};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::identity::{peer_of, resolve};
use crate::network::OPENING_TIMEOUT;
use crate::revocation_filter::without_revoked;
use crate::swarm_driver::circuit;
use crate::versions::VersionMismatch;
use crate::{Event, Network, Stream, Unreachable, frame, lock};

/// A peer that lets this many messages pile up is disconnected, so that it stalls nobody else.
pub(crate) const MAX_BACKLOG: usize = 32 << 10;
/// A link that carries nothing for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// A site that has both is dialled at its addresses for so long before its relays are tried too.
const HEAD_START: Duration = Duration::from_millis(400);
/// Messages that are ready together go out in writes of about this size.
const WRITE_BYTES: usize = 64 << 10;
/// A link's reader lets others run after this long: signatures make some messages dear.
const TURN: Duration = Duration::from_millis(2);
pub(crate) const MAX_LINKS_PER_SITE: usize = 4;
/// The most sites with another version that are remembered.
const MAX_MISMATCHED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Links {
    /// The queue of each link to each site; no list is empty.
    open: HashMap<SiteId, Vec<mpsc::Sender<ControlFrame>>>,
    calling: HashMap<SiteId, PendingLink>,
    /// The sites that spoke another version when they were last called.
    mismatched: HashMap<SiteId, VersionMismatch>,
}

/// What waits for a link that is being made.
#[derive(Debug, Default)]
struct PendingLink {
    backlog: Vec<ControlFrame>,
    waiters: Vec<oneshot::Sender<Result<(), Unreachable>>>,
}

impl Network {
    /// Sends a message, dialling if need be. If it is lost, an [`Event::Disconnected`] says so.
    pub fn send(&self, to: SiteId, message: Message) {
        if let Message::Nest(message) = &message {
            // This is how the network knows the node's own advert, for a probe.
            self.introduce(&message.sender);
        }
        let is_for_all = matches!(
            &message,
            Message::Nest(NestMessage { payload: NestPayload::News { sites, .. }, .. })
                if sites.iter().any(|advert| advert.site() == to)
        );
        let message = ControlFrame::Message(message);
        let mut links = self.links();
        if let Some(open) = links.open.get(&to) {
            for other in open[1..].iter().filter(|_| is_for_all) {
                other.try_send(message.clone()).ok();
            }
            if let Err(TrySendError::Full(_)) = open[0].try_send(message) {
                self.hang_up(to);
            }
        } else {
            let backlog = &mut self.call(&mut links, to).backlog;
            // A backlog past the limit overflows the new link's queue, which reports a disconnection.
            if backlog.len() <= MAX_BACKLOG {
                backlog.push(message);
            }
        }
    }

    /// How a site's version differed from this node's when it was last called, if it did.
    pub fn version_mismatch(&self, site: SiteId) -> Option<VersionMismatch> {
        self.links().mismatched.get(&site).copied()
    }

    /// Sends a frame to the sites that are linked now.
    pub(crate) fn send_to_all_but(&self, except: Option<SiteId>, frame: &ControlFrame) {
        for (&site, open) in self.links().open.iter().filter(|(site, _)| Some(**site) != except) {
            let is_member = peer_of(site).is_ok_and(|it| self.0.members.borrow().contains_key(&it));
            if is_member && let Err(TrySendError::Full(_)) = open[0].try_send(frame.clone()) {
                self.hang_up(site);
            }
        }
    }

    /// Waits until there is a link to a site.
    pub(crate) async fn link(&self, site: SiteId) -> Result<(), Unreachable> {
        let (waiter, linked) = oneshot::channel();
        {
            let mut links = self.links();
            if links.is_open(site) {
                return Ok(());
            }
            self.call(&mut links, site).waiters.push(waiter);
        }
        linked.await.unwrap_or_else(|_| Err(Unreachable("this node is stopping".into())))
    }

    fn call<'a>(&self, links: &'a mut Links, site: SiteId) -> &'a mut PendingLink {
        links.calling.entry(site).or_insert_with(|| {
            tokio::spawn(self.clone().place_call(site));
            PendingLink::default()
        })
    }

    /// Boxed, because reaching a site may mean first calling its router.
    fn place_call(self, site: SiteId) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let called = timeout(2 * OPENING_TIMEOUT, self.greet_site(site)).await;
            let Err(cause) = called.unwrap_or_else(|elapsed| Err(elapsed.into())) else { return };
            // The call is over already if the site has meanwhile called us.
            let Some(call) = self.links().calling.remove(&site) else { return };
            match VersionMismatch::behind(&cause) {
                Some(mismatch) if self.links().note_mismatch(site, mismatch) => {
                    warn!(peer = %site.tag(), "a site cannot be talked to: it {mismatch}")
                }
                _ => debug!(peer = %site.tag(), %cause, "a site cannot be reached"),
            }
            let cause = Unreachable::from(cause);
            call.waiters.into_iter().for_each(|waiter| drop(waiter.send(Err(cause.clone()))));
            self.emit(Event::Disconnected(site)).await;
        })
    }

    async fn greet_site(&self, site: SiteId) -> io::Result<()> {
        let peer = peer_of(site)?;
        let stream = match self.0.swarm_driver.open(peer, Protocol::Control).await {
            Ok(stream) => stream,
            Err(error) if VersionMismatch::behind(&error).is_some() => return Err(error),
            Err(_) => {
                self.connect(site, peer).await?;
                self.0.swarm_driver.open(peer, Protocol::Control).await?
            }
        };
        self.greet_on(site, stream).await
    }

    async fn connect(&self, site: SiteId, peer: PeerId) -> io::Result<PeerId> {
        let advert = self.book().get(site).cloned();
        let advert = advert.ok_or_else(|| io::Error::other("its address is not known"))?;
        if !self.admits(&advert.credentials) {
            return Err(io::Error::other(Untrusted::Revoked));
        }
        let direct =
            async { self.0.swarm_driver.dial(Some(peer), resolve(&advert.addresses).await?).await };
        match (advert.addresses.is_empty(), advert.relays.is_empty()) {
            (true, _) => self.connect_by_relay(&advert, peer).await,
            (false, true) => direct.await,
            (false, false) => {
                let relayed = sleep(HEAD_START).then(|()| self.connect_by_relay(&advert, peer));
                select_ok([direct.boxed(), relayed.boxed()]).await.map(|(peer, _)| peer)
            }
        }
    }

    async fn connect_by_relay(&self, advert: &Advert, peer: PeerId) -> io::Result<PeerId> {
        let (site, swarm_driver) = (advert.site(), &self.0.swarm_driver);
        let mut connected = Err(io::Error::other("it only dials out, and no router relays for it"));
        for &router in advert.relays.iter().filter(|&&router| router != site).take(4) {
            if connected.is_err() && self.link(router).await.is_ok() {
                let router = peer_of(router)?;
                let address = swarm_driver.address_of(router).await;
                if let Some(via) = address.and_then(|at| circuit(router, at)) {
                    connected = swarm_driver.dial(Some(peer), vec![via.with(P2p(peer))]).await;
                }
            }
        }
        connected
    }

    /// Makes a link of a stream on which hands have been shaken.
    pub(crate) fn adopt(&self, site: SiteId, hello: Hello, stream: Stream) -> io::Result<()> {
        let (queue, queued) = mpsc::channel(MAX_BACKLOG);
        // Held until the link is listed, so that no revocation passes it by.
        let mut known = self.known_revocations();
        if !known.revocations.admits(&hello.credentials) {
            return Err(io::Error::other(Untrusted::Revoked));
        }
        if known.digest() != hello.revocations {
            let all = known.revocations.iter().cloned().map(ControlFrame::Revocation);
            all.for_each(|frame| drop(queue.try_send(frame)));
        }
        let mut links = self.links();
        links.mismatched.remove(&site);
        let open = links.open.entry(site).or_default();
        if open.len() >= MAX_LINKS_PER_SITE {
            return Err(io::Error::other("it has too many links to this node"));
        }
        open.push(queue.clone());
        let PendingLink { backlog, waiters } = links.calling.remove(&site).unwrap_or_default();
        if !backlog.into_iter().all(|frame| queue.try_send(frame).is_ok()) {
            self.hang_up(site);
        }
        waiters.into_iter().for_each(|waiter| drop(waiter.send(Ok(()))));
        tokio::spawn(self.clone().carry(hello.credentials, stream, queue, queued));
        if hello.router && self.0.bound.is_empty() {
            self.0.swarm_driver.consider_relay(peer_of(site)?);
        } else if hello.router {
            lock(&self.0.routers).insert(site, true);
        }
        Ok(())
    }

    async fn carry(
        self,
        credentials: Credentials,
        stream: Stream,
        queue: mpsc::Sender<ControlFrame>,
        queued: mpsc::Receiver<ControlFrame>,
    ) {
        let site = credentials.certificate().site;
        debug!(peer = %site.tag(), "linked");
        let (reader, writer) = tokio::io::split(stream);
        let link = Link {
            network: &self,
            site,
            credentials,
            queue,
            heard: AtomicBool::new(false),
            goodbye: Notify::new(),
        };
        let Err(cause) =
            tokio::try_join!(link.read_all(BufReader::new(reader)), link.write_all(writer, queued))
        else {
            return debug!(peer = %site.tag(), "an idle link was closed");
        };
        if cause.kind() == io::ErrorKind::InvalidData {
            warn!(peer = %site.tag(), %cause, "a member sent a bad message");
        } else {
            debug!(peer = %site.tag(), %cause, "a link broke");
        }
        if self.links().close(site, &link.queue) {
            self.emit(Event::Disconnected(site)).await;
        }
    }
}

struct Link<'a> {
    network: &'a Network,
    site: SiteId,
    credentials: Credentials,
    queue: mpsc::Sender<ControlFrame>,
    /// Whether a message has come since the link last seemed idle.
    heard: AtomicBool,
    /// The other end has said goodbye.
    goodbye: Notify,
}

impl Link<'_> {
    async fn read_all(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let invalid = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
        let mut turn = Instant::now();
        loop {
            let frame = codec::decode(&frame::read_bytes(&mut reader, MAX_ENCODED).await?);
            // What a site sent before it was revoked may still lie in a buffer.
            if !self.network.admits(&self.credentials) {
                return Err(io::Error::other(Untrusted::Revoked));
            }
            self.heard.store(true, Ordering::Relaxed);
            match frame {
                // A later release may have more kinds of message, and any message may be lost.
                Err(cause) => debug!(peer = %self.site.tag(), %cause, "a message is skipped"),
                Ok(ControlFrame::Goodbye) => break,
                Ok(ControlFrame::Revocation(revocation)) => {
                    self.network.hear_of(revocation, self.site).map_err(invalid)?
                }
                Ok(ControlFrame::Message(message)) => {
                    self.network.book().check(self.site, &message).map_err(invalid)?;
                    let filtered =
                        without_revoked(message, &self.network.known_revocations().revocations);
                    if let Some(message) = filtered {
                        self.network.emit(Event::Message { from: self.site, message }).await;
                    }
                }
            }
            if turn.elapsed() > TURN {
                yield_now().await;
                turn = Instant::now();
            }
        }
        self.goodbye.notify_one();
        Ok(())
    }

    async fn write_all(
        &self,
        mut writer: impl AsyncWrite + Unpin,
        mut queued: mpsc::Receiver<ControlFrame>,
    ) -> io::Result<()> {
        loop {
            let mut next = tokio::select! {
                frame = queued.recv() => frame.unwrap_or(ControlFrame::Goodbye),
                () = self.until_unwanted(), if !queued.is_closed() => {
                    // What is queued still goes out; later messages make a new link.
                    self.network.links().close(self.site, &self.queue);
                    queued.close();
                    continue;
                }
            };
            let mut buffer = Vec::new();
            frame::append(&mut buffer, &next);
            while buffer.len() < WRITE_BYTES
                && let Ok(frame) = queued.try_recv()
            {
                next = frame;
                frame::append(&mut buffer, &next);
            }
            writer.write_all(&buffer).await?;
            writer.flush().await?;
            if matches!(next, ControlFrame::Goodbye) {
                return writer.shutdown().await;
            }
        }
    }

    async fn until_unwanted(&self) {
        while timeout(IDLE_TIMEOUT, self.goodbye.notified()).await.is_err()
            && self.heard.swap(false, Ordering::Relaxed)
        {}
    }
}

impl Links {
    pub(crate) fn is_open(&self, site: SiteId) -> bool {
        self.open.contains_key(&site)
    }

    /// Says whether it is news that a site has no version in common with this node.
    fn note_mismatch(&mut self, site: SiteId, mismatch: VersionMismatch) -> bool {
        self.mismatched.len() < MAX_MISMATCHED && self.mismatched.insert(site, mismatch).is_none()
    }

    /// Forgets a link, and says whether this node may have written to it.
    fn close(&mut self, site: SiteId, queue: &mpsc::Sender<ControlFrame>) -> bool {
        let Some(open) = self.open.get_mut(&site) else { return true };
        let was_spare = open[1..].iter().any(|other| other.same_channel(queue));
        open.retain(|other| !other.same_channel(queue));
        if open.is_empty() {
            self.open.remove(&site);
        }
        !was_spare
    }
}
