//! The files that make a directory a member of a community.

use std::path::Path;
use std::{fs, io};

use data_encoding::HEXLOWER;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smartgrid_cli::Failure;
use smartgrid_datastore::{NodeDir, write_private};
use smartgrid_proto::{Credentials, Keypair, Membership, SiteId, SiteName, Untrusted, codec};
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
        membership: Option<&Membership>,
    ) -> io::Result<()> {
        create_key(&dir.node_key(), key)?;
        write_record(&dir.credentials(), credentials)?;
        membership.into_iter().try_for_each(|it| write_record(&dir.membership(), it))?;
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

/// The site's place in the group of this name: the one that it was invited into, or else its own.
pub(crate) fn membership(dir: &NodeDir, name: &SiteName) -> Result<Membership, Failure> {
    let (credentials, path) = (Identity::load(dir)?.credentials, dir.membership());
    let invited = path.exists().then(|| read_record::<Membership>(&path)).transpose();
    let invited = invited.map_err(|error| Failure::file("read", &path, error))?;
    let own = || Membership::found(name.clone(), credentials.certificate().site);
    let membership = invited.filter(|it| it.group().name == *name).unwrap_or_else(own);
    membership.verify(&credentials).map(|()| membership).map_err(|_| {
        Failure::file(
            "use",
            &dir.config(),
            format!("this site has not been invited into the group {name}"),
        )
        .hint("remove `group` under [policy], or join anew with an invite made with --group")
    })
}

fn write_record(path: &Path, record: &impl Serialize) -> io::Result<()> {
    write_private(path, format!("{}\n", HEXLOWER.encode(&codec::encode(record))).as_bytes())
}

fn read_record<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let bytes =
        HEXLOWER.decode(fs::read_to_string(path)?.trim().as_bytes()).map_err(io::Error::other)?;
    codec::decode(&bytes).map_err(io::Error::other)
}

fn read_credentials(path: &Path, site: SiteId) -> io::Result<Credentials> {
    let credentials: Credentials = read_record(path)?;
    if credentials.certificate().site != site {
        return Err(io::Error::other(Untrusted::OtherSite));
    }
    credentials.verify(credentials.certificate().community).map_err(io::Error::other)?;
    Ok(credentials)
}
