//! The network as the rest of the node sees it.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use libp2p::PeerId;
use smartgrid_proto::message::Message;
use smartgrid_proto::wire::Protocol;
use smartgrid_proto::{
    Address, Advert, Credentials, Keypair, PublicKey, Revocation, Revocations, Signed, SiteId,
};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tracing::debug;

use crate::address_book::AddressBook;
use crate::files::Pulls;
use crate::identity::{peer_of, resolve, site_of};
use crate::links::Links;
use crate::listen::listen;
use crate::probe::Answered;
use crate::revocations::KnownRevocations;
use crate::streams::Inbound;
use crate::swarm_driver::{Members, Notice, SwarmDriver};
use crate::{InspectCall, JoinCall, ListenError, PullRequest, Stream, lock};

/// A peer has this long to open a stream as its protocol demands.
pub(crate) const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// While this many events wait, no more is read from any peer.
const MAX_EVENTS: usize = 1024;

/// Who a node is, and how it takes part.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The node's key.
    pub key: Keypair,
    /// Its certificate.
    pub credentials: Credentials,
    /// Where to listen; `None` to only dial out.
    pub listen: Option<Address>,
    /// Whether to relay for members that cannot be dialled.
    pub router: bool,
    /// The revocations that it knew of when it last stopped.
    pub revocations: Revocations,
}

/// Something that came from the network.
#[derive(Debug)]
pub enum Event {
    /// A member's message, with its signatures checked.
    Message {
        /// The sender.
        from: SiteId,
        /// What it says.
        message: Message,
    },
    /// A revocation that is news has come into force. The node is to keep it.
    ///
    /// This node is out itself once [`Network::revocations`] no longer admits its credentials.
    Revoked(Signed<Revocation>),
    /// [`Network::dial`] reached a member.
    Dialled {
        /// What was dialled.
        address: Address,
        /// Who is there.
        site: SiteId,
    },
    /// Messages to this site may have been lost: its connection closed, or could not be made.
    Disconnected(SiteId),
    /// The routers through which this node can now be reached.
    Relays(Vec<SiteId>),
    /// The addresses that this node is to give out from now on.
    Moved(Vec<Address>),
    /// Someone presents an invite.
    Join(JoinCall),
    /// A member asks for a file or a log.
    Pull(PullRequest),
    /// A member wants to look into a task that runs here.
    Inspect(InspectCall),
    /// A member has opened a stream for a request to the HTTP API.
    Api {
        /// The member.
        from: SiteId,
        /// The stream.
        stream: Stream,
    },
}

/// Why a site cannot be reached.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub(crate) String);

impl From<io::Error> for Unreachable {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

/// A handle on a node's connections.
#[derive(Debug, Clone)]
pub struct Network(pub(crate) Arc<Inner>);

#[derive(Debug)]
pub(crate) struct Inner {
    pub(crate) key: Keypair,
    pub(crate) credentials: Credentials,
    pub(crate) is_router: bool,
    pub(crate) bound: Vec<SocketAddr>,
    pub(crate) swarm_driver: SwarmDriver,
    pub(crate) members: Members,
    pub(crate) pulls: Pulls,
    events: mpsc::Sender<Event>,
    /// Whoever needs another lock as well takes this one first.
    known_revocations: Mutex<KnownRevocations>,
    pub(crate) probes: Mutex<Answered>,
    /// The linked members that relay, and whether each is news.
    pub(crate) routers: Mutex<HashMap<SiteId, bool>>,
    book: Mutex<AddressBook>,
    links: Mutex<Links>,
}

impl Network {
    /// Starts to listen.
    pub async fn start(settings: Settings) -> Result<(Self, mpsc::Receiver<Event>), ListenError> {
        let Settings { key, credentials, listen: address, router, revocations } = settings;
        let router = router && address.is_some();
        let members = Members::default();
        let (swarm_driver, notices) = SwarmDriver::spawn(&key, router, members.clone());
        let bound = match &address {
            Some(address) => listen(&swarm_driver, address).await?,
            None => Vec::new(),
        };
        let (events, received) = mpsc::channel(MAX_EVENTS);
        let (known_revocations, news) = KnownRevocations::new(revocations);
        let network = Self(Arc::new(Inner {
            book: Mutex::new(AddressBook::new(credentials.certificate().community)),
            key,
            credentials,
            is_router: router,
            known_revocations: Mutex::new(known_revocations),
            probes: Mutex::default(),
            routers: Mutex::default(),
            bound,
            swarm_driver,
            members,
            pulls: Pulls::default(),
            events,
            links: Mutex::default(),
        }));
        tokio::spawn(network.clone().attend(notices));
        tokio::spawn(network.clone().announce(news));
        Ok((network, received))
    }

    /// The sockets that it listens on.
    pub fn bound(&self) -> &[SocketAddr] {
        &self.0.bound
    }

    /// Learns where a site listens, from an advert that is known to be genuine.
    pub fn introduce(&self, advert: &Signed<Advert>) {
        self.book().remember(advert);
    }

    /// Connects to whichever member listens at an address. Success is an [`Event::Dialled`].
    pub fn dial(&self, address: Address) {
        let network = self.clone();
        tokio::spawn(async move {
            match network.greet(&address).await {
                Ok(site) => network.emit(Event::Dialled { address, site }).await,
                Err(cause) => debug!(%address, %cause, "a bootstrap peer cannot be reached"),
            }
        });
    }

    async fn greet(&self, address: &Address) -> Result<SiteId, Unreachable> {
        let mut dialled = Err(io::ErrorKind::AddrNotAvailable.into());
        for resolved in resolve(std::slice::from_ref(address)).await? {
            dialled = self.0.swarm_driver.dial(None, vec![resolved]).await;
            if dialled.is_ok() {
                break;
            }
        }
        let site =
            site_of(dialled?).ok_or_else(|| Unreachable("it is no smartgrid node".into()))?;
        self.link(site).await.map(|()| site)
    }

    /// Drops the connections to a site that is presumed dead.
    pub fn hang_up(&self, site: SiteId) {
        if let Ok(peer) = peer_of(site) {
            self.0.swarm_driver.disconnect(peer);
        }
    }

    /// Opens a stream to a member for one request to its HTTP API.
    pub async fn open_api(&self, site: SiteId) -> Result<Stream, Unreachable> {
        self.open(site, Protocol::Api).await
    }

    pub(crate) async fn open(
        &self,
        site: SiteId,
        protocol: Protocol,
    ) -> Result<Stream, Unreachable> {
        self.link(site).await?;
        Ok(self.0.swarm_driver.open(peer_of(site)?, protocol).await?)
    }

    async fn attend(self, mut notices: mpsc::UnboundedReceiver<Notice>) {
        while let Some(notice) = notices.recv().await {
            match notice {
                Notice::Inbound(inbound) => drop(tokio::spawn(self.clone().receive(inbound))),
                Notice::Relays(routers) => {
                    self.emit(Event::Relays(routers.into_iter().filter_map(site_of).collect()))
                        .await
                }
            }
        }
    }

    async fn receive(self, Inbound { peer, protocol, stream }: Inbound) {
        let Some(from) = site_of(peer) else { return self.0.swarm_driver.disconnect(peer) };
        let stream = stream.compat();
        let opening = async {
            if !matches!(protocol, Protocol::Control | Protocol::Join) {
                self.until_member(peer).await;
            }
            Ok::<_, io::Error>(match protocol {
                Protocol::Control => self.answer(from, stream).await.map(|()| None)?,
                Protocol::Join => Some(Event::Join(JoinCall::read(from, stream).await?)),
                Protocol::Files => {
                    Some(Event::Pull(PullRequest::read(&self.0.pulls, from, stream).await?))
                }
                Protocol::Inspect => Some(Event::Inspect(InspectCall::read(from, stream).await?)),
                Protocol::Api => Some(Event::Api { from, stream }),
                Protocol::Probe => self.answer_probe(from, stream).await.map(|()| None)?,
            })
        };
        match timeout(OPENING_TIMEOUT, opening).await.unwrap_or_else(|elapsed| Err(elapsed.into()))
        {
            Ok(Some(event)) => self.emit(event).await,
            Ok(None) => {}
            Err(cause) => {
                debug!(peer = %from.tag(), ?protocol, %cause, "a stream was refused");
                if !self.0.members.borrow().contains_key(&peer) {
                    self.0.swarm_driver.disconnect(peer);
                }
            }
        }
    }

    /// A member's stream can overtake its hello.
    async fn until_member(&self, peer: PeerId) {
        let mut members = self.0.members.subscribe();
        members.wait_for(|all| all.contains_key(&peer)).await.expect("this holds the sender");
    }

    pub(crate) async fn emit(&self, event: Event) {
        // Nobody listens once the node is stopping.
        self.0.events.send(event).await.ok();
    }

    pub(crate) fn community(&self) -> PublicKey {
        self.0.credentials.certificate().community
    }

    pub(crate) fn known_revocations(&self) -> MutexGuard<'_, KnownRevocations> {
        lock(&self.0.known_revocations)
    }

    pub(crate) fn book(&self) -> MutexGuard<'_, AddressBook> {
        lock(&self.0.book)
    }

    pub(crate) fn links(&self) -> MutexGuard<'_, Links> {
        lock(&self.0.links)
    }
}
