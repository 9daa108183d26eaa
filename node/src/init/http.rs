//! The options of `init` that fill in `[http]`.

use std::path::PathBuf;

use clap::Args;
use smartgrid_cli::Failure;
use smartgrid_proto::Address;

use super::setting;
use crate::config::Http;

#[derive(Debug, Args)]
pub(super) struct HttpOptions {
    /// Also serve the API on this TCP address; beyond loopback, that needs TLS
    #[arg(long = "http", id = "http", value_name = "HOST:PORT")]
    listen: Option<Address>,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long = "http-certificate", value_name = "FILE", requires_all = ["http", "key"])]
    certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long = "http-key", value_name = "FILE", requires = "certificate")]
    key: Option<PathBuf>,
    /// Serve plain HTTP beyond loopback, although tokens then cross the network in the clear
    #[arg(long = "http-allow-plaintext", requires = "http", conflicts_with = "certificate")]
    allow_plaintext: bool,
}

impl HttpOptions {
    /// The lines of the section, once they are known to work. What is not set is commented out.
    pub(super) fn section(&self) -> Result<String, Failure> {
        // Links are kept, as a renewal commonly points them at the new files.
        let path = |path: &PathBuf| {
            let text = std::path::absolute(path).ok().and_then(|it| it.to_str().map(Into::into));
            text.ok_or_else(|| Failure::file("use", path, "its name is not UTF-8"))
        };
        let [certificate, key] = [&self.certificate, &self.key].map(|it| it.as_ref().map(path));
        let listen = self.listen.as_ref().map(|it| it.as_str().into());
        let section = [
            setting("listen", listen, r#""127.0.0.1:7412""#),
            setting("certificate", certificate.transpose()?, r#""/etc/smartgrid/fullchain.pem""#),
            setting("key", key.transpose()?, r#""/etc/smartgrid/privkey.pem""#),
            setting("allow_plaintext", self.allow_plaintext.then(|| true.into()), "false"),
        ];
        let section = section.join("\n");
        toml::from_str::<Http>(&section).map_err(Failure::bad_input)?.check()?;
        Ok(section)
    }
}
