//! Which node a command speaks to, and with which token.

use std::env;
use std::path::PathBuf;

use clap::Args;
use smartgrid_datastore::NodeDir;
use smartgrid_transport::read_token;

use super::endpoint::{Endpoint, Remote};
use crate::{Client, Failure, Result};

/// The options that all commands have. Each wins over the environment.
#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct NodeOptions {
    /// The node's directory [default: $SMARTGRID_DIR, else ~/.local/share/smartgrid]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// Use the node at this URL instead [default: $SMARTGRID_URL]
    #[arg(long, global = true)]
    url: Option<String>,
    /// A file that holds your API token [default: the token in $SMARTGRID_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The token itself, which others on this machine can then see
    #[arg(long, global = true, conflicts_with = "token_file")]
    token: Option<String>,
    /// Trust these certificates for https [default: $SMARTGRID_CA_FILE, else the system's]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn path_in(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The directory in an XDG variable, or else its default below the home directory.
pub(crate) fn xdg_dir(name: &str, default: &str) -> Option<PathBuf> {
    path_in(name).filter(|path| path.is_absolute()).or_else(|| Some(env::home_dir()?.join(default)))
}

impl NodeOptions {
    fn url(&self) -> Option<String> {
        self.url.clone().or_else(|| variable("SMARTGRID_URL").filter(|_| self.dir.is_none()))
    }

    /// Whether the node that is meant is one at a URL.
    pub fn is_remote(&self) -> bool {
        self.url().is_some()
    }

    /// The directory in which a node is made or run. It takes no notice of `SMARTGRID_URL`.
    pub fn dir(&self) -> Result<NodeDir> {
        if self.url.is_some() {
            return Err(only_local());
        }
        let default = || Some(xdg_dir("XDG_DATA_HOME", ".local/share")?.join("smartgrid"));
        let path = self.dir.clone().or_else(|| path_in("SMARTGRID_DIR")).or_else(default);
        let path = path.ok_or_else(|| {
            Failure::bad_input("HOME is not set").hint("name the node's directory with --dir")
        })?;
        NodeDir::new(&path).map_err(|error| Failure::file("use the directory", &path, error))
    }

    /// The directory of the node that the other commands would speak to, which must be local.
    pub fn local_dir(&self) -> Result<NodeDir> {
        if self.is_remote() { Err(only_local()) } else { self.dir() }
    }

    /// A client of the node.
    pub fn client(&self) -> Result<Client> {
        if self.url.is_some() && self.dir.is_some() {
            return Err(Failure::bad_input("--url and --dir each name a node").hint("give one"));
        }
        let Some(url) = self.url() else {
            return match self.token()? {
                Some(token) => Client::with_token(Endpoint::Socket(self.dir()?), &token),
                None => Client::new(self.dir()?),
            };
        };
        let authorities = self.ca_file.clone().or_else(|| path_in("SMARTGRID_CA_FILE"));
        let remote = Remote::new(&url, authorities.as_deref())?;
        let token = self.token()?.ok_or_else(|| {
            Failure::bad_input(format!("{remote} needs a token")).hint(
                "set SMARTGRID_TOKEN, or use --token-file; the node's operator makes one with `smartgrid token create USER`",
            )
        })?;
        Client::with_token(Endpoint::Remote(remote), &token)
    }

    fn token(&self) -> Result<Option<String>> {
        if let Some(path) = &self.token_file {
            return read_token(path).map(Some).map_err(|cause| Failure::file("read", path, cause));
        }
        // A token in the environment goes with a URL there, which --dir sets aside.
        let is_for_another = !self.is_remote() && variable("SMARTGRID_URL").is_some();
        Ok(self.token.clone().or_else(|| variable("SMARTGRID_TOKEN").filter(|_| !is_for_another)))
    }
}

fn only_local() -> Failure {
    Failure::bad_input("this command works only on a node's directory, and not at a URL")
        .hint("run it on the node's machine, with --dir in place of --url or SMARTGRID_URL")
}
