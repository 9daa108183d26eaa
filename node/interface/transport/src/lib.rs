//! What the server and its clients share below HTTP: TCP's settings, TLS, keys and tokens.
//! Both also reach web servers and S3 through this crate.

mod certificate;
mod downloads;
mod s3;
mod secrets;
mod trust;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

pub use self::certificate::Tls;
pub use self::downloads::download_settings;
pub use self::s3::{S3, S3Settings};
pub use self::secrets::{create_key, create_token, random, random_hex, read_key, read_token};
pub use self::trust::tls_connector;

/// Why TLS cannot be set up.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum TlsError {
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("cannot use {0}: it holds no {1} in PEM")]
    Missing(PathBuf, &'static str),
    /// A certificate file and a key file do not work together.
    #[error("cannot use {0} with {1}: {2}")]
    Mismatch(PathBuf, PathBuf, rustls::Error),
    #[error("no usable certificate authority was found")]
    NoAuthority,
}

/// Sends small writes at once, and notices within a minute that the other host has vanished.
pub fn tune_tcp(connection: &TcpStream) -> io::Result<()> {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(30));
    let probes = probes.with_interval(Duration::from_secs(10)).with_retries(3);
    SockRef::from(connection).set_tcp_keepalive(&probes)?;
    connection.set_nodelay(true)
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is built anyway")]
fn crypto_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The certificates in a PEM file, of which there is at least one.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let pem = fs::read(path).map_err(|cause| TlsError::Unreadable(path.into(), cause))?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| TlsError::Missing(path.into(), "certificate"))
}
