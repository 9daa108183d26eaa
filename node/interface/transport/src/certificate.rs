//! The certificate with which a node serves HTTPS.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::{TlsError, crypto_provider, read_certificates};

/// A certificate chain with its private key.
#[derive(Debug, Clone)]
pub struct Tls(Arc<ServerConfig>);

impl Tls {
    /// Reads two PEM files, and checks that they belong together.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        let chain = read_certificates(certificate)?;
        let pem = fs::read(key).map_err(|cause| TlsError::Unreadable(key.into(), cause))?;
        let secret = PrivateKeyDer::from_pem_slice(&pem)
            .map_err(|_| TlsError::Missing(key.into(), "unencrypted private key"))?;
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret));
        let mismatch = |cause| TlsError::Mismatch(certificate.into(), key.into(), cause);
        Ok(Self(config.map_err(mismatch)?.into()))
    }

    /// Does the server's side of the handshake.
    pub async fn accept(self, connection: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.0).accept(connection).await
    }
}
