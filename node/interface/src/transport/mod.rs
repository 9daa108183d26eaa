//! What the server and the command line share below HTTP: TCP's settings, and TLS.

mod certificate;
mod trust;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

pub use self::certificate::Tls;
pub(crate) use self::trust::connector;
use crate::cli::Failure;

/// Sends small writes at once, and notices within a minute that the other host has vanished.
pub(crate) fn tune(connection: &TcpStream) -> io::Result<()> {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(30));
    let probes = probes.with_interval(Duration::from_secs(10)).with_retries(3);
    SockRef::from(connection).set_tcp_keepalive(&probes)?;
    connection.set_nodelay(true)
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is built anyway")]
pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The certificates in a PEM file, of which there is at least one.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let pem = fs::read(path).map_err(|cause| Failure::file("read", path, cause))?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| Failure::file("use", path, "it holds no certificate in PEM"))
}
