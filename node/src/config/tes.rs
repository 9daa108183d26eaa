//! `[tes]`: the URLs that the node reads and writes for TES tasks.

use serde::Deserialize;
use smartgrid_server::Prefix;
use smartgrid_transport::S3Settings;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tes {
    pub(crate) readable: Vec<Prefix>,
    pub(crate) writable: Directories,
    pub(crate) shared: Directories,
    pub(crate) s3: S3Settings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<Prefix>")]
pub(crate) struct Directories(pub(crate) Vec<Prefix>);

impl TryFrom<Vec<Prefix>> for Directories {
    type Error = &'static str;

    fn try_from(prefixes: Vec<Prefix>) -> Result<Self, Self::Error> {
        match prefixes.iter().all(Prefix::can_be_written) {
            true => Ok(Self(prefixes)),
            false => {
                Err("outputs go only to directories and S3; list a web server under `readable`")
            }
        }
    }
}
