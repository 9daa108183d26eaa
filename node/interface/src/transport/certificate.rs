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

use super::{cryptography, read_certificates};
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
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret));
        config.map(|config| Self(config.into())).map_err(|cause| {
            let (certificate, key) = (certificate.display(), key.display());
            Failure::bad_input(format!("cannot use {certificate} with {key}: {cause}"))
                .hint("the key must be that of the file's first certificate")
        })
    }

    pub(crate) async fn accept(self, connection: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.0).accept(connection).await
    }
}
