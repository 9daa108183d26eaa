//! The user's own key, which makes them the owner of their jobs at any node.

use std::path::PathBuf;
use std::sync::Once;
use std::{fs, io};

use smartgrid_proto::Keypair;
use smartgrid_transport::{create_key, random, read_key};

use super::node_options::xdg_dir;
use crate::warn;

fn key_path() -> io::Result<PathBuf> {
    let base = xdg_dir("XDG_CONFIG_HOME", ".config");
    Ok(base.ok_or_else(|| io::Error::other("HOME is not set"))?.join("smartgrid/key"))
}

pub(crate) fn existing_key() -> Option<Keypair> {
    let path = key_path().ok().filter(|path| path.exists())?;
    static WARNED: Once = Once::new();
    let warn_once = |cause: &io::Error| {
        WARNED.call_once(|| warn(format!("cannot read your key {}: {cause}", path.display())))
    };
    read_key(&path).inspect_err(warn_once).ok()
}

/// The user's key, made on first use.
pub(crate) fn key() -> io::Result<Keypair> {
    let path = key_path()?;
    let made = || {
        if !path.exists() {
            path.parent().map(fs::create_dir_all).transpose()?;
            match create_key(&path, &Keypair::from_seed(random())) {
                // Another command has just made one.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                other => other?,
            }
        }
        read_key(&path)
    };
    made().map_err(|error: io::Error| io::Error::other(format!("{}: {error}", path.display())))
}
