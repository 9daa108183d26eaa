//! The work that lies between this node and others, which is all that it knows of.

use std::collections::BTreeMap;

use smartgrid_proto::SiteId;

use crate::MaGate;
use crate::home::kernel::{OpenJob, Phase};

/// The attempts that one site holds for one home.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Those that wait there for their inputs or a slot.
    pub waiting: u64,
    /// Those that run.
    pub running: u64,
}

impl MaGate {
    /// By home and site: this home's attempts wherever they are, and other homes' attempts here.
    pub fn traffic(&self) -> BTreeMap<(SiteId, SiteId), Traffic> {
        let me = self.settings.id();
        let sent = (self.router.home.kernel.jobs.open_jobs().flat_map(OpenJob::attempts))
            .filter(|(_, open)| open.phase != Phase::Abandoned)
            .map(|(_, open)| ((me, open.site), open.phase == Phase::Started));
        let guests = self.router.site.drm.guests().filter(|&(home, _)| home != me);
        let mut all = BTreeMap::<_, Traffic>::new();
        for (way, runs) in sent.chain(guests.map(|(home, runs)| ((home, me), runs))) {
            let traffic = all.entry(way).or_default();
            *if runs { &mut traffic.running } else { &mut traffic.waiting } += 1;
        }
        all
    }
}
