//! The listeners: the Unix socket, TCP with or without TLS, and the streams that members open.
//!
//! The socket and TCP each have their own limit of clients, so no number of remote clients can keep
//! the operator out, or use up the files that the node needs for its work.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::CONNECTION;
use axum::{Extension, Router};
use futures::FutureExt;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use smartgrid_magate::Refused;
use smartgrid_proto::{Address, SiteId};
use smartgrid_transport::{Tls, tune_tcp};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tracing::{debug, warn};

use super::Caller;
use crate::{Api, ApiError};

/// How long a client has for its TLS handshake, and for the head of each request.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// How many clients at once are told that the node is full. Any more are disconnected.
const MAX_REFUSALS: usize = 64;
/// The first byte of a TLS connection.
const HANDSHAKE: u8 = 0x16;

/// A TCP port on which the API is to be served.
#[derive(Debug)]
pub struct HttpListener {
    listener: TcpListener,
    tls: Option<Tls>,
    bound: SocketAddr,
    url: String,
}

impl HttpListener {
    /// Binds an address. With port 0, the kernel picks one.
    pub async fn bind(address: &Address, tls: Option<Tls>) -> io::Result<Self> {
        let listener = TcpListener::bind(address.as_str()).await?;
        let (host, _) = address.as_str().rsplit_once(':').unwrap_or_default();
        let (scheme, bound) =
            (if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        Ok(Self { listener, tls, bound, url: format!("{scheme}://{host}:{}", bound.port()) })
    }

    /// Where it can be reached.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether only this machine can reach it.
    pub fn is_loopback(&self) -> bool {
        self.bound.ip().is_loopback()
    }
}

impl Api {
    /// Serves the Unix socket for ever, to at most `most_clients` at once.
    pub async fn serve_socket(self, listener: UnixListener, most_clients: usize) {
        let limit = ClientLimit::new(self.for_callers, most_clients);
        loop {
            let Some((connection, _)) = accepted(listener.accept().await).await else { continue };
            if let Some((routes, permit)) = limit.take() {
                tokio::spawn(serve(routes, connection).map(|()| drop(permit)));
            }
        }
    }

    /// Serves a TCP port for ever, to at most `most_clients` at once.
    pub async fn serve_http(self, http: HttpListener, most_clients: usize) {
        let limit = ClientLimit::new(self.for_callers, most_clients);
        loop {
            let Some((connection, _)) = accepted(http.listener.accept().await).await else {
                continue;
            };
            if let Some((routes, permit)) = limit.take() {
                let served = serve_tcp(routes, connection, http.tls.clone());
                tokio::spawn(served.map(|served| {
                    served.inspect_err(|cause| debug!(%cause, "an API client did not get in")).ok();
                    drop(permit);
                }));
            }
        }
    }

    /// Answers every request on the Unix socket with the news that the disk is full.
    pub async fn serve_full_disk(listener: UnixListener) {
        let routes = refusing(Refused::DiskFull.into());
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(serve(routes.clone(), connection));
        }
    }

    /// Serves a stream that a member has opened.
    pub async fn serve_member(self, member: SiteId, stream: smartgrid_network::Stream) {
        serve(self.for_members.layer(Extension(Caller::Member(member))), stream).await;
    }
}

/// The clients that one listener serves, and those that it is turning away.
struct ClientLimit([(Router, Arc<Semaphore>); 2]);

impl ClientLimit {
    fn new(routes: Router, count: usize) -> Self {
        let full = ApiError::unavailable(format!("the node already serves {count} clients"))
            .hint("wait for fewer jobs at once, or raise the node's hard limit of open files");
        let limits = [(routes, count), (refusing(full), MAX_REFUSALS)];
        Self(limits.map(|(routes, count)| (routes, Arc::new(Semaphore::new(count)))))
    }

    fn take(&self) -> Option<(Router, OwnedSemaphorePermit)> {
        self.0.iter().find_map(|(routes, limit)| {
            Some((routes.clone(), Arc::clone(limit).try_acquire_owned().ok()?))
        })
    }
}

/// Routes that give one answer to anything, and hang up.
fn refusing(problem: ApiError) -> Router {
    Router::new().fallback(async move || ([(CONNECTION, "close")], problem.clone()))
}

async fn accepted<T>(connection: io::Result<T>) -> Option<T> {
    if let Err(cause) = &connection {
        // Most likely too many files are open, which a moment may cure.
        warn!(%cause, "the API cannot accept a connection");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    connection.ok()
}

async fn serve_tcp(routes: Router, connection: TcpStream, tls: Option<Tls>) -> io::Result<()> {
    tune_tcp(&connection)?;
    let mut first = [0];
    timeout(CLIENT_TIMEOUT, connection.peek(&mut first)).await??;
    match tls {
        None => serve(routes, connection).await,
        Some(tls) if first == [HANDSHAKE] => {
            serve(routes, timeout(CLIENT_TIMEOUT, tls.accept(connection)).await??).await;
        }
        Some(_) => {
            let problem = ApiError::invalid("this port takes only HTTPS").hint(
                "use https://, and replace the token if it has crossed a network in the clear",
            );
            serve(refusing(problem), connection).await;
        }
    }
    Ok(())
}

async fn serve(routes: Router, connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
    let served = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT)
        .serve_connection(TokioIo::new(connection), TowerToHyperService::new(routes))
        .with_upgrades();
    if let Err(cause) = served.await {
        debug!(%cause, "an API connection broke");
    }
}
