//! The certificate with which a node serves HTTPS.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::cli::Failure;

/// A certificate chain with its private key.
#[derive(Debug, Clone)]
pub struct Tls(Arc<ServerConfig>);

impl Tls {
    /// Reads two PEM files, and checks that they belong together.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, Failure> {
        let chain = read_certificates(certificate)?;
        let pem = fs::read(key).map_err(|cause| Failure::file("read", key, cause))?;
        let secret = PrivateKeyDer::from_pem_slice(&pem)
            .map_err(|_| Failure::file("use", key, "it holds no unencrypted private key in PEM"))?;
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is built anyway")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret));
        config.map(|config| Self(config.into())).map_err(|cause| {
            let (certificate, key) = (certificate.display(), key.display());
            Failure::bad_input(format!("cannot use {certificate} with {key}: {cause}"))
                .hint("the key must be that of the file's first certificate")
        })
    }

    pub(super) async fn accept(self, connection: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.0).accept(connection).await
    }
}

/// The certificates in a PEM file, of which there is at least one.
pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let pem = fs::read(path).map_err(|cause| Failure::file("read", path, cause))?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| Failure::file("use", path, "it holds no certificate in PEM"))
}
