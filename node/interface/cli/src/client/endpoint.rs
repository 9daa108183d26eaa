//! How a request gets to a node: by its Unix socket, or by TCP to its URL.

use std::error::Error;
use std::io::ErrorKind::{ConnectionRefused, NotFound};
use std::path::Path;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use futures::future::BoxFuture;
use hyper::Uri;
use hyper::http::uri::Authority;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use rustls::CertificateError;
use rustls::pki_types::ServerName;
use smartgrid_api::PREFIX;
use smartgrid_datastore::NodeDir;
use smartgrid_transport::{tls_connector, tune_tcp};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::connection_broke;
use crate::{Exit, Failure, Result};

/// How long to wait for a node to listen, as it may have been started just now.
const STARTUP_GRACE: Duration = Duration::from_secs(1);
/// The time limit for a TCP connection with its TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Where a node is.
#[derive(Clone)]
pub(crate) enum Endpoint {
    Socket(NodeDir),
    Remote(Remote),
}

pub(crate) trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

impl Connection for Box<dyn ByteStream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// How hyper's client opens a connection.
impl Service<Uri> for Endpoint {
    type Response = TokioIo<Box<dyn ByteStream>>;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let endpoint = self.clone();
        Box::pin(async { endpoint.connect().await.map(TokioIo::new) })
    }
}

impl Endpoint {
    async fn connect(self) -> Result<Box<dyn ByteStream>> {
        match self {
            Self::Socket(dir) => Ok(Box::new(connect_to_socket(&dir).await?)),
            Self::Remote(remote) => timeout(CONNECT_TIMEOUT, remote.connect())
                .await
                .map_err(|_| remote.unreachable(&io::ErrorKind::TimedOut.into()))?,
        }
    }

    /// Its URL, unless it is reached by its socket.
    pub(crate) fn url(&self) -> Option<String> {
        if let Self::Remote(remote) = self { Some(remote.to_string()) } else { None }
    }

    /// Explains why a request got no answer.
    pub(crate) fn failure(&self, error: &legacy::Error) -> Failure {
        let cause = error.source().unwrap_or(error);
        match (cause.downcast_ref::<Failure>(), self) {
            (Some(failure), _) => failure.clone(),
            (_, Self::Remote(_)) if cause.downcast_ref().is_some_and(hyper::Error::is_parse) => {
                Failure::new(Exit::Unreachable, format!("{self} does not speak HTTP"))
                    .hint("the port is that of `listen` under [http], and not under [network]")
            }
            _ => connection_broke(cause),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(dir) => write!(f, "the node in {}", dir.path().display()),
            Self::Remote(remote) => remote.fmt(f),
        }
    }
}

async fn connect_to_socket(dir: &NodeDir) -> Result<UnixStream> {
    let place = dir.path().display();
    let connected =
        retry_while_starting(|| async { UnixStream::connect(&dir.api_socket()?).await }).await;
    connected.map_err(|error| match error.kind() {
        NotFound | ConnectionRefused => {
            Failure::unanswered(format!("the node in {place} is not running"))
                .hint("start it with `smartgrid start`")
        }
        _ => Failure::unanswered(format!("cannot reach the node in {place}: {error}")),
    })
}

async fn retry_while_starting<T, F: Future<Output = io::Result<T>>>(
    connect: impl Fn() -> F,
) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match connect().await {
            Err(_) if began.elapsed() < STARTUP_GRACE => sleep(Duration::from_millis(10)).await,
            connected => return connected,
        }
    }
}

/// A node at a URL.
#[derive(Clone)]
pub(crate) struct Remote {
    authority: Authority,
    /// The path under which a reverse proxy has put it, if any.
    base: String,
    tls: Option<TlsConnector>,
}

impl Remote {
    pub(crate) fn new(url: &str, authorities: Option<&Path>) -> Result<Self> {
        // The URL is not repeated, as it may hold a secret.
        let message = "the node's URL is not of the form https://HOST:PORT or http://HOST:PORT";
        let hint =
            "check --url or SMARTGRID_URL; a token goes in SMARTGRID_TOKEN, and not in the URL";
        let (is_https, authority, base) =
            parse(url).ok_or_else(|| Failure::bad_input(message).hint(hint))?;
        let tls = is_https.then(|| tls_connector(authorities)).transpose()?;
        Ok(Self { authority, base, tls })
    }

    async fn connect(&self) -> Result<Box<dyn ByteStream>> {
        let host = self.authority.host().trim_matches(['[', ']']);
        let port = self.authority.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        let stream = retry_while_starting(|| TcpStream::connect((host, port))).await;
        let stream = stream.and_then(|stream| tune_tcp(&stream).map(|()| stream));
        let stream = stream.map_err(|cause| self.unreachable(&cause))?;
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let name = ServerName::try_from(host.to_owned()).map_err(Failure::bad_input)?;
        Ok(Box::new(tls.connect(name, stream).await.map_err(|cause| self.tls_failure(&cause))?))
    }

    fn unreachable(&self, cause: &io::Error) -> Failure {
        Failure::unanswered(format!("cannot reach {self}: {cause}"))
            .hint("the node must be running, with that address as `listen` under [http]")
    }

    fn tls_failure(&self, cause: &io::Error) -> Failure {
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
            InvalidCertificate(error) => (
                format!("cannot be trusted: {error}"),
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
