//! `[http]`: the API on a TCP port, besides the Unix socket.

use std::io;

use serde::Deserialize;
use smartgrid_cli::Failure;
use smartgrid_proto::Address;
use smartgrid_server::HttpListener;
use smartgrid_transport::Tls;

use super::{Absolute, Listen};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Http {
    listen: Option<Listen>,
    certificate: Option<Absolute>,
    key: Option<Absolute>,
    allow_plaintext: bool,
}

impl Http {
    fn address(&self) -> Option<&Address> {
        self.listen.as_ref()?.0.as_ref()
    }

    /// Refuses what cannot work or is not safe, and reads the certificate if there is one.
    pub(crate) fn check(&self) -> Result<Option<Tls>, Failure> {
        let Some(address) = self.address() else { return Ok(None) };
        match (&self.certificate, &self.key) {
            (Some(Absolute(certificate)), Some(Absolute(key))) => {
                Ok(Some(Tls::load(certificate, key)?))
            }
            (None, None) if address.is_loopback() || self.allow_plaintext => Ok(None),
            (None, None) => Err(in_the_clear(address)),
            _ => Err(Failure::bad_input("TLS needs both `certificate` and `key` under [http]")),
        }
    }

    /// Binds the port, if there is to be one.
    pub(crate) async fn bind(&self) -> Result<Option<HttpListener>, Failure> {
        let (Some(address), tls) = (self.address(), self.check()?) else { return Ok(None) };
        let may_be_public = tls.is_some() || self.allow_plaintext;
        let listener = HttpListener::bind(address, tls).await.map_err(|cause| {
            let hint = match cause.kind() {
                io::ErrorKind::AddrInUse => "another node or program has that port; change",
                _ => "it must be an address of this host, and a port that you may use; change",
            };
            Failure::bad_input(format!("cannot serve HTTP on {address}: {cause}"))
                .hint(format!("{hint} `listen` under [http] in smartgrid.toml"))
        })?;
        // `localhost` is only a name, which could stand for any address.
        if may_be_public || listener.is_loopback() {
            Ok(Some(listener))
        } else {
            Err(in_the_clear(address))
        }
    }
}

fn in_the_clear(address: &Address) -> Failure {
    Failure::bad_input(format!("HTTP on {address} would carry tokens over the network in the clear"))
        .hint(
            "use 127.0.0.1; or set `certificate` and `key` under [http] (init: --http-certificate, --http-key); \
             or, on a network that you trust, `allow_plaintext = true` (init: --http-allow-plaintext)",
        )
}
