//! The node's own list of its allocations, by which it knows whether the spool has lost one.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use smartgrid_datastore::NodeDir;
use smartgrid_proto::{AllocationId, codec};

pub(super) struct Ledger(File);

impl Ledger {
    /// Also returns what it lists, unless a crash has torn that.
    pub(super) fn open(dir: &NodeDir) -> io::Result<(Self, Option<BTreeSet<AllocationId>>)> {
        let mut options = File::options();
        let mut file =
            options.read(true).write(true).create(true).open(dir.path().join("berths"))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok((Self(file), codec::decode(&bytes).ok()))
    }

    pub(super) fn write<'a>(
        &self,
        allocations: impl Iterator<Item = &'a AllocationId>,
    ) -> io::Result<()> {
        let bytes = codec::encode(&BTreeSet::from_iter(allocations));
        self.0.write_all_at(&bytes, 0)?;
        self.0.set_len(bytes.len() as u64)?;
        self.0.sync_data()
    }
}
