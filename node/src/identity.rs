//! The files that make a directory a member of a community.

use std::path::Path;
use std::{fs, io};

use data_encoding::HEXLOWER;
use smartgrid_cli::Failure;
use smartgrid_datastore::{NodeDir, write_private};
use smartgrid_proto::{Credentials, Keypair, SiteId, Untrusted, codec};
use smartgrid_transport::{create_key, create_token, read_key, read_token};

pub(crate) struct Identity {
    pub(crate) key: Keypair,
    pub(crate) credentials: Credentials,
    pub(crate) token: String,
}

impl Identity {
    pub(crate) fn create(
        dir: &NodeDir,
        key: &Keypair,
        credentials: &Credentials,
    ) -> io::Result<()> {
        create_key(&dir.node_key(), key)?;
        write_private(
            &dir.credentials(),
            format!("{}\n", HEXLOWER.encode(&codec::encode(credentials))).as_bytes(),
        )?;
        create_token(&dir.token())
    }

    pub(crate) fn load(dir: &NodeDir) -> Result<Self, Failure> {
        fn read<T>(path: &Path, read: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, Failure> {
            read(path).map_err(|error| Failure::file("read", path, error))
        }
        let key = read(&dir.node_key(), read_key)?;
        let credentials =
            read(&dir.credentials(), |path| read_credentials(path, SiteId(key.public())))?;
        Ok(Self { key, credentials, token: read(&dir.token(), read_token)? })
    }
}

fn read_credentials(path: &Path, site: SiteId) -> io::Result<Credentials> {
    let bytes =
        HEXLOWER.decode(fs::read_to_string(path)?.trim().as_bytes()).map_err(io::Error::other)?;
    let credentials: Credentials = codec::decode(&bytes).map_err(io::Error::other)?;
    if credentials.certificate().site != site {
        return Err(io::Error::other(Untrusted::OtherSite));
    }
    credentials.verify(credentials.certificate().community).map_err(io::Error::other)?;
    Ok(credentials)
}
