//! The ways in: the Unix socket, TCP with or without TLS, and the streams that members open.
//!
//! The socket and TCP each have seats of their own, so no number of remote clients can keep the
//! operator out, or use up the files that the node needs for its work.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::CONNECTION;
use axum::{Extension, Router};
use futures::FutureExt;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use smartgrid_api::Code;
use smartgrid_magate::Refused;
use smartgrid_proto::{Address, SiteId};
use smartgrid_transport::{Tls, tune};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tracing::{debug, warn};

use super::access::Caller;
use super::error::ApiError;
use crate::Api;

/// How long a client has for its TLS handshake, and for the head of each request.
const PATIENCE: Duration = Duration::from_secs(10);
/// So many clients at once are told that there is no seat; any more are just hung up on.
const STANDING_ROOM: usize = 64;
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
    /// Serves the Unix socket for ever, to so many clients at once.
    pub async fn serve_socket(self, listener: UnixListener, most_clients: usize) {
        let seats = Seats::new(self.for_callers, most_clients);
        loop {
            let Some((connection, _)) = accepted(listener.accept().await).await else { continue };
            if let Some((routes, seat)) = seats.take() {
                tokio::spawn(serve(routes, connection).map(|()| drop(seat)));
            }
        }
    }

    /// Serves a TCP port for ever, to so many clients at once.
    pub async fn serve_http(self, http: HttpListener, most_clients: usize) {
        let seats = Seats::new(self.for_callers, most_clients);
        loop {
            let Some((connection, _)) = accepted(http.listener.accept().await).await else {
                continue;
            };
            if let Some((routes, seat)) = seats.take() {
                let served = serve_tcp(routes, connection, http.tls.clone());
                tokio::spawn(served.map(|served| {
                    served.inspect_err(|cause| debug!(%cause, "an API client did not get in")).ok();
                    drop(seat);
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
struct Seats([(Router, Arc<Semaphore>); 2]);

impl Seats {
    fn new(routes: Router, count: usize) -> Self {
        let full =
            ApiError::new(Code::Unavailable, format!("the node already serves {count} clients"))
                .hint("wait for fewer jobs at once, or raise the node's hard limit of open files");
        let rooms = [(routes, count), (refusing(full), STANDING_ROOM)];
        Self(rooms.map(|(routes, count)| (routes, Arc::new(Semaphore::new(count)))))
    }

    fn take(&self) -> Option<(Router, OwnedSemaphorePermit)> {
        self.0.iter().find_map(|(routes, seats)| {
            Some((routes.clone(), Arc::clone(seats).try_acquire_owned().ok()?))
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
    tune(&connection)?;
    let mut first = [0];
    timeout(PATIENCE, connection.peek(&mut first)).await??;
    match tls {
        None => serve(routes, connection).await,
        Some(tls) if first == [HANDSHAKE] => {
            serve(routes, timeout(PATIENCE, tls.accept(connection)).await??).await;
        }
        Some(_) => {
            let problem = ApiError::new(Code::Invalid, "this port takes only HTTPS").hint(
                "use https://, and replace the token if it has crossed a network in the clear",
            );
            serve(refusing(problem), connection).await;
        }
    }
    Ok(())
}

async fn serve(routes: Router, connection: impl AsyncRead + AsyncWrite + Unpin) {
    let served = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .serve_connection(TokioIo::new(connection), TowerToHyperService::new(routes));
    if let Err(cause) = served.await {
        debug!(%cause, "an API connection broke");
    }
}
