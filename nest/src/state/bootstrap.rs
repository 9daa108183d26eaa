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

struct Door {
    address: Address,
    due: Time,
    /// The wait after the next dial.
    pause: Duration,
    /// Who answered last, unless a dial has failed since.
    site: Option<SiteId>,
    is_ringing: bool,
}

pub(crate) struct Bootstrap {
    doors: Vec<Door>,
    round: Duration,
}

impl Bootstrap {
    pub(crate) fn new(addresses: &[Address], round: Duration, now: Time) -> Self {
        let door = |address: &Address| Door {
            address: address.clone(),
            due: now,
            pause: round / 8,
            site: None,
            is_ringing: false,
        };
        Self { doors: addresses.iter().map(door).collect(), round }
    }

    pub(crate) fn next_dial(&self) -> Option<Time> {
        self.doors.iter().map(|door| door.due).min()
    }

    /// Takes an address that is due.
    pub(crate) fn dial(&mut self, is_alone: bool, now: Time) -> Option<Address> {
        let door = self.doors.iter_mut().find(|door| door.due <= now)?;
        if std::mem::replace(&mut door.is_ringing, true) {
            door.site = None;
        }
        door.pause = door.pause.min(self.round * if is_alone { ALONE } else { UNANSWERED });
        door.due = now + door.pause;
        door.pause *= 2;
        Some(door.address.clone())
    }

    /// Notes who answered, and tells whether that site may belong to another overlay: it is new
    /// here, or was out of reach.
    pub(crate) fn answered(&mut self, address: &Address, site: SiteId) -> bool {
        let Some(door) = self.doors.iter_mut().find(|door| door.address == *address) else {
            return false;
        };
        door.is_ringing = false;
        door.site.replace(site) != Some(site)
    }

    /// Leaves the address of this site in peace for a long while, now that it has spoken.
    pub(crate) fn rest(&mut self, site: SiteId, random: &mut Rng, now: Time) {
        for door in self.doors.iter_mut().filter(|door| door.site == Some(site)) {
            door.due = now + self.round * random.u32(ANSWERED / 2..ANSWERED * 3 / 2);
        }
    }

    /// Keeps the next dials near, for a node without neighbours.
    pub(crate) fn hurry(&mut self, now: Time) {
        for door in &mut self.doors {
            door.due = door.due.min(now + door.pause.min(self.round * ALONE));
        }
    }
}
