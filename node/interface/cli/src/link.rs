//! How a request gets to a node: by its Unix socket, or by TCP to its URL.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use axum::body::Body;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::HOST;
use hyper::http::request::Builder;
use hyper::http::uri::Authority;
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use rustls::CertificateError;
use rustls::pki_types::ServerName;
use smartgrid_api::PREFIX;
use smartgrid_datastore::NodeDir;
use smartgrid_transport::{connector, tune};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;

use crate::client::broken;
use crate::{Exit, Failure};

/// A node that does not listen is given so long, as it may have been started just now.
const STARTING: Duration = Duration::from_secs(1);
/// For a TCP connection with its TLS handshake.
const CONNECTING: Duration = Duration::from_secs(15);
/// A connection is used again for so long, which is well before a node hangs up on it.
const FRESH: Duration = Duration::from_secs(3);

pub(crate) struct Link {
    way: Way,
    /// The connections that have begun an answer lately, and when.
    recent: Mutex<Vec<(SendRequest<Body>, Instant)>>,
}

pub(crate) enum Way {
    Socket(NodeDir),
    Remote(Box<Remote>),
}

impl Link {
    pub(crate) fn new(way: Way) -> Self {
        Self { way, recent: Mutex::default() }
    }

    pub(crate) fn url(&self) -> Option<String> {
        if let Way::Remote(remote) = &self.way { Some(remote.to_string()) } else { None }
    }

    /// A request for one of the API's routes.
    pub(crate) fn request(&self, route: &str) -> Builder {
        let (host, base) = match &self.way {
            Way::Socket(_) => ("localhost", ""),
            Way::Remote(remote) => (remote.authority.as_str(), remote.base.as_str()),
        };
        Request::builder().uri(format!("{base}{PREFIX}{route}")).header(HOST, host)
    }

    pub(crate) async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        let mut sender = match (self.take_idle(), &self.way) {
            (Some(sender), _) => sender,
            (None, Way::Socket(dir)) => speak_http(connect_to_socket(dir).await?).await?,
            (None, Way::Remote(remote)) => timeout(CONNECTING, remote.connect())
                .await
                .map_err(|_| remote.unreachable(&io::ErrorKind::TimedOut.into()))??,
        };
        let answer = sender.send_request(request).await.map_err(|cause| match &self.way {
            Way::Remote(remote) if cause.is_parse() => {
                Failure::new(Exit::Unreachable, format!("{remote} does not speak HTTP"))
                    .hint("the port is that of `listen` under [http], and not under [network]")
            }
            _ => broken(cause),
        })?;
        self.recent().push((sender, Instant::now()));
        Ok(answer)
    }

    fn recent(&self) -> MutexGuard<'_, Vec<(SendRequest<Body>, Instant)>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_idle(&self) -> Option<SendRequest<Body>> {
        let mut recent = self.recent();
        recent.retain(|(_, used)| used.elapsed() < FRESH);
        let idle = recent.iter().position(|(sender, _)| sender.is_ready())?;
        Some(recent.swap_remove(idle).0)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.way {
            Way::Socket(dir) => write!(f, "the node in {}", dir.path().display()),
            Way::Remote(remote) => remote.fmt(f),
        }
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

async fn connect_to_socket(dir: &NodeDir) -> Result<UnixStream, Failure> {
    let place = dir.path().display();
    let connected = once_started(async || UnixStream::connect(&dir.api_socket()?).await).await;
    connected.map_err(|error| match is_absence(&error) {
        true => Failure::unanswered(format!("the node in {place} is not running"))
            .hint("start it with `smartgrid start`"),
        false => Failure::unanswered(format!("cannot reach the node in {place}: {error}")),
    })
}

async fn once_started<T>(connect: impl AsyncFn() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match connect().await {
            Err(_) if began.elapsed() < STARTING => sleep(Duration::from_millis(10)).await,
            connected => return connected,
        }
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Body>, Failure> {
    let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(broken)?;
    tokio::spawn(connection);
    Ok(sender)
}

/// A node at a URL.
pub(crate) struct Remote {
    authority: Authority,
    /// The path under which a reverse proxy has put it, if any.
    base: String,
    tls: Option<TlsConnector>,
}

impl Remote {
    pub(crate) fn new(url: &str, authorities: Option<&Path>) -> Result<Self, Failure> {
        let (is_https, authority, base) = parse(url).ok_or_else(|| {
            // It is not repeated, as it may hold a secret.
            Failure::bad_input(
                "the node's URL is not of the form https://HOST:PORT or http://HOST:PORT",
            )
            .hint(
                "check --url or SMARTGRID_URL; a token goes in SMARTGRID_TOKEN, and not in the URL",
            )
        })?;
        let tls = is_https.then(|| connector(authorities)).transpose()?;
        Ok(Self { authority, base, tls })
    }

    async fn connect(&self) -> Result<SendRequest<Body>, Failure> {
        let host = self.authority.host().trim_matches(['[', ']']);
        let port = self.authority.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        let stream = once_started(async || TcpStream::connect((host, port)).await).await;
        let stream = stream.and_then(|stream| tune(&stream).map(|()| stream));
        let stream = stream.map_err(|cause| self.unreachable(&cause))?;
        let Some(tls) = &self.tls else { return speak_http(stream).await };
        let name = ServerName::try_from(host.to_owned()).map_err(Failure::bad_input)?;
        speak_http(tls.connect(name, stream).await.map_err(|cause| self.insecure(&cause))?).await
    }

    fn unreachable(&self, cause: &io::Error) -> Failure {
        Failure::unanswered(format!("cannot reach {self}: {cause}"))
            .hint("the node must be running, with that address as `listen` under [http]")
    }

    fn insecure(&self, cause: &io::Error) -> Failure {
        use CertificateError::{BadSignature, Other, UnknownIssuer};
        use rustls::Error::{InvalidCertificate, InvalidMessage};
        let Some(error) = cause.get_ref().and_then(|inner| inner.downcast_ref()) else {
            return self.unreachable(cause);
        };
        let (what, hint) = match error {
            InvalidMessage(_) => ("does not speak TLS".into(), "check the port, or try http://"),
            InvalidCertificate(UnknownIssuer | BadSignature | Other(_)) => (
                "has a certificate that no trusted authority has signed".into(),
                "get its certificate, or its authority's, from its operator, and name that with --ca-file",
            ),
            InvalidCertificate(flaw) => (
                format!("cannot be trusted: {flaw}"),
                "use a name that the certificate has, or ask the node's operator for a new one",
            ),
            other => (format!("failed the TLS handshake: {other}"), "check the URL"),
        };
        Failure::new(Exit::Unreachable, format!("{self} {what}")).hint(hint)
    }
}

/// Whether it is HTTPS, its host and port, and its path without the API's own.
fn parse(url: &str) -> Option<(bool, Authority, String)> {
    let uri: Uri = Some(url.trim()).filter(|url| !url.contains(['@', '?', '#']))?.parse().ok()?;
    let is_https = ["http", "https"].iter().position(|&it| Some(it) == uri.scheme_str())? == 1;
    let authority = uri.authority().filter(|it| it.port().is_some() || it.as_str() == it.host())?;
    let path = uri.path().trim_end_matches('/');
    Some((is_https, authority.clone(), path.strip_suffix(PREFIX).unwrap_or(path).to_owned()))
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.authority, self.base)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_have_a_path_but_no_secret() {
        let read = |url| Remote::new(url, None).map(|remote| remote.to_string()).ok();
        for url in ["http://[::1]:80/grid", "http://[::1]:80/grid/", "http://[::1]:80/grid/api/v1"]
        {
            assert_eq!(read(url).as_deref(), Some("http://[::1]:80/grid"));
        }
        for url in ["lab:80", "ftp://lab", "http://a:b@lab", "http://lab/#t=1", "http://lab:99999"]
        {
            assert_eq!(read(url), None, "{url}");
        }
    }
}
