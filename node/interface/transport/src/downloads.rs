//! How inputs are fetched from web servers, by the command line and by the node alike.

use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The time limit for connecting, and again for each piece of the answer.
const TIMEOUT: Duration = Duration::from_secs(60);

/// An HTTP client's settings: it trusts the system's certificates, and honours the proxy variables.
pub fn download_settings() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crate::crypto_provider());
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(TIMEOUT))
        .timeout_per_read(Some(TIMEOUT))
        .timeout_per_write(Some(TIMEOUT))
        .user_agent(concat!("smartgrid/", env!("CARGO_PKG_VERSION")))
}
