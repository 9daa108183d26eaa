//! Knowing that a store is the latest.
//!
//! Nothing on a disk can show that, as a snapshot puts all of it back. So the number of commits is
//! also kept in the machine's memory. After a reboot the node can only doubt.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::process::geteuid;
use smartgrid_datastore::{NodeDir, SledDisk};
use smartgrid_proto::HomeTag;
use tracing::{info, warn};

use super::Place;

const PUT_BACK: &str = "the store is older than when the node last ran, so job numbers jump ahead";
const UNKNOWN: &str = "the node cannot tell a reboot from a snapshot that was put back, so job \
                       numbers jump ahead";

/// A file in `/dev/shm`. Others may be able to change it, so all that it can cause is doubt.
pub(super) struct Witness(PathBuf);

impl Witness {
    pub(super) fn of(dir: &NodeDir, site: HomeTag) -> io::Result<Self> {
        let (user, directory) = (geteuid().as_raw(), fs::metadata(dir.path())?.ino());
        Ok(Self(format!("/dev/shm/smartgrid-{user}-{site}-{directory}").into()))
    }

    /// Whether the store may have been put back. Ask before anything is committed.
    pub(super) fn doubts(&self, disk: &SledDisk, place: &Place) -> bool {
        match self.commits() {
            Ok(commits) if commits <= disk.commits() => return false,
            Ok(_) => warn!("{PUT_BACK}"),
            // Had it been started since, its witness would be there.
            Err(_) if !place.has_store() && uptime() > Some(place.age()) => return false,
            Err(_) => info!("{UNKNOWN}"),
        }
        // The doubt must outlast a start that fails.
        fs::remove_file(&self.0).ok();
        true
    }

    fn commits(&self) -> io::Result<u64> {
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let mut file = File::options().read(true).custom_flags(flags).open(&self.0)?;
        if file.metadata()?.uid() != geteuid().as_raw() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut count = [0; 8];
        file.read_exact(&mut count).map(|()| u64::from_be_bytes(count))
    }

    /// Vouches for this store from now on. If it cannot, the next start doubts.
    pub(super) fn follow(&self, disk: &SledDisk) {
        fs::remove_file(&self.0).ok();
        let file = File::options().write(true).create_new(true).mode(0o600).open(&self.0);
        file.into_iter().for_each(|file| disk.add_witness(file));
    }
}

fn uptime() -> Option<Duration> {
    let text = fs::read_to_string("/proc/uptime").ok()?;
    Duration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok()
}
