//! When to dial the bootstrap addresses.

use std::time::Duration;

use fastrand::Rng;
use smartgrid_proto::{Address, SiteId, Time};

/// The most rounds between dials while this node has no neighbour.
const ALONE: u32 = 8;
/// The most rounds between dials of an address that does not answer.
const UNANSWERED: u32 = 64;
/// The rounds between dials of one that does.
const ANSWERED: u32 = 600;

struct Target {
    address: Address,
    due: Time,
    /// The wait after the next dial.
    pause: Duration,
    /// Who answered last, unless a dial has failed since.
    site: Option<SiteId>,
    awaits_answer: bool,
}

pub(crate) struct Bootstrap {
    targets: Vec<Target>,
    round: Duration,
}

impl Bootstrap {
    pub(crate) fn new(addresses: &[Address], round: Duration, now: Time) -> Self {
        let target = |address: &Address| Target {
            address: address.clone(),
            due: now,
            pause: round / 8,
            site: None,
            awaits_answer: false,
        };
        Self { targets: addresses.iter().map(target).collect(), round }
    }

    pub(crate) fn next_dial(&self) -> Option<Time> {
        self.targets.iter().map(|target| target.due).min()
    }

    /// Takes an address that is due.
    pub(crate) fn dial(&mut self, is_alone: bool, now: Time) -> Option<Address> {
        let target = self.targets.iter_mut().find(|target| target.due <= now)?;
        if std::mem::replace(&mut target.awaits_answer, true) {
            target.site = None;
        }
        target.pause = target.pause.min(self.round * if is_alone { ALONE } else { UNANSWERED });
        target.due = now + target.pause;
        target.pause *= 2;
        Some(target.address.clone())
    }

    /// Notes who answered, and tells whether that site may belong to another overlay: it is new
    /// here, or was out of reach.
    pub(crate) fn answered(&mut self, address: &Address, site: SiteId) -> bool {
        let Some(target) = self.targets.iter_mut().find(|target| target.address == *address) else {
            return false;
        };
        target.awaits_answer = false;
        target.site.replace(site) != Some(site)
    }

    /// Puts off the next dial of this site's address, now that it has answered.
    pub(crate) fn postpone(&mut self, site: SiteId, random: &mut Rng, now: Time) {
        for target in self.targets.iter_mut().filter(|target| target.site == Some(site)) {
            target.due = now + self.round * random.u32(ANSWERED / 2..ANSWERED * 3 / 2);
        }
    }

    /// Keeps the next dials near, for a node without neighbours.
    pub(crate) fn dial_soon(&mut self, now: Time) {
        for target in &mut self.targets {
            target.due = target.due.min(now + target.pause.min(self.round * ALONE));
        }
    }
}
