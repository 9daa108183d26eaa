//! Who is alive. A site goes down only when it fails this node's own probes, or says goodbye, and
//! comes back only when it speaks for itself.

use smartgrid_datastore::meet::Liveness;
use smartgrid_proto::message::NestPayload;
use smartgrid_proto::{Advert, Signed, SiteId, Time};

use crate::state::directory::{Contact, can_be_dialled};
use crate::{Effect, Nest};

/// The rounds of silence after which a site is probed, by how much its death would matter.
mod max_silence {
    /// A neighbour in a small community, a fellow keeper, or a watched site that has only just come up.
    pub(super) const CLOSE: u32 = 3;
    /// A watched site that has long been steady. With the probes, this stays well within the
    /// MaGate's grace period.
    pub(super) const STEADY: u32 = 20;
    /// The steady rounds that earn a watched site one more round of silence.
    pub(super) const EARNED_IN: u32 = 10;
    /// A neighbour in a large community.
    pub(super) const NEIGHBOUR: u32 = 8;
    /// Any site in a small community. This keeps connections from closing as idle.
    pub(super) const MEMBER: u32 = 45;
    /// A site in the cache of a large one, of which no ant has brought word either.
    pub(super) const CACHED: u32 = 300;
}

/// How many probes, two a round, a site may leave unanswered.
const TRIES: u8 = 6;

/// The most rounds between probes of a site that is down.
const MAX_PROBE_PAUSE: u32 = 64;
/// The same, when much depends on it.
const MAX_URGENT_PROBE_PAUSE: u32 = 4;

/// A probe that awaits its answer.
pub(crate) struct Probe {
    pub(crate) due: Time,
    sent: u8,
    /// A connection failed before the first was sent.
    after_failure: bool,
}

impl Nest {
    /// Takes a message as a sign of life, unless it comes from an earlier life of its sender.
    pub(crate) fn note_sender(&mut self, sender: &Signed<Advert>, payload: &NestPayload) -> bool {
        let site = sender.site();
        let known = self.directory.get(site);
        let before = known.map(|old| (old.is_up(), old.advert().version.boot));
        let has_new_relays = known.is_some_and(|old| old.advert().relays != sender.relays);
        let just_went_down =
            known.is_some_and(|old| old.heard.is_some() && self.is_recent(Some(old.seen), 1));
        match before {
            Some((true, boot)) if sender.version.boot < boot => return false,
            // News of a death may overtake the site's last message. If the site lives, the next probe will tell.
            Some((false, boot)) if sender.version.boot <= boot && just_went_down => return false,
            // Either the message is very late, and probes will tell, or the site lost its store.
            Some((false, boot)) if sender.version.boot < boot => self.directory.remove(site),
            _ => {}
        }
        let contact = self.directory.insert(sender, self.now);
        contact.heard = Some(self.now);
        if matches!(payload, NestPayload::Leave { .. }) {
            return true;
        }
        self.peers.note(contact.advert());
        self.directory.mark(site, Liveness::Up, self.now);
        self.probes.remove(&site);

        if let Some((false, boot)) = before {
            tracing::debug!(peer = %site.tag(), "a site is up");
            // The message may have been sent before the site died.
            self.probe(site);
            // A peer that was out of reach without a restart may have been beyond a partition.
            if boot == sender.version.boot && self.peers.contains(site) {
                self.bridge(sender);
            }
        }
        if !matches!(before, Some((true, _))) {
            self.tell_those_who_dial_out(sender);
            self.refill();
        } else if has_new_relays {
            self.tell_those_who_dial_out(sender);
        }
        true
    }

    /// Finds out whether a site that counts as up still is.
    pub(crate) fn probe(&mut self, site: SiteId) {
        if self.directory.is_up(site) && !self.probes.contains_key(&site) {
            let due = self.now + self.settings.round / 2;
            self.probes.insert(site, Probe { due, sent: 1, after_failure: false });
            self.send_probe(site);
        }
    }

    /// Sends one probe, and notes when.
    pub(crate) fn probe_once(&mut self, site: SiteId) {
        if let Some(contact) = self.directory.get_mut(site) {
            contact.last_probe = Some(self.now);
            self.send_probe(site);
        }
    }

    pub(crate) fn repeat_probes(&mut self) {
        let due = self.probes.iter().filter(|(_, probe)| probe.due <= self.now);
        for site in due.map(|(site, _)| *site).collect::<Vec<_>>() {
            let Some(probe) = self.probes.get_mut(&site) else { continue };
            // Counting tries, not time, keeps a node that was suspended from marking everyone down.
            if probe.sent < TRIES && self.directory.is_up(site) {
                if let Some(contact) = self.directory.get_mut(site) {
                    contact.steady_since = self.now;
                }
                probe.sent += 1;
                probe.due = self.now + self.settings.round / 2;
                self.probe_once(site);
            } else {
                self.presume_dead(site);
            }
        }
    }

    pub(crate) fn on_disconnected(&mut self, site: SiteId) {
        let Some(contact) = self.directory.get(site).filter(|contact| contact.is_up()) else {
            return;
        };
        if !can_be_dialled(contact.advert()) {
            // A failure proves nothing: give it the time of all the tries to call again.
            return self.probe(site);
        }
        match self.probes.get(&site) {
            Some(Probe { after_failure: true, sent: 0, .. }) => {}
            Some(Probe { after_failure: true, .. }) => self.presume_dead(site),
            _ => {
                // A site that answers and hangs up, again and again, must not make a tight loop.
                let pause = self.settings.round / 2;
                let due = contact.last_probe.map_or(self.now, |at| self.now.max(at + pause));
                self.probes.insert(site, Probe { due, sent: 0, after_failure: true });
                self.repeat_probes();
            }
        }
    }

    /// Sites tend to fail together, and one whose neighbours all died has nobody to report it.
    /// So in a small community, one death has every silent site probed.
    pub(crate) fn on_suspect(&mut self, site: SiteId) {
        self.probe(site);
        if self.directory.is_small() {
            for site in self.silent_sites(|contact| contact.heard, max_silence::CLOSE) {
                self.probe(site);
            }
        }
    }

    /// The live sites whose `last` sign of life is at least `rounds` old.
    fn silent_sites(&self, last: fn(&Contact) -> Option<Time>, rounds: u32) -> Vec<SiteId> {
        let silent = self.directory.live().filter(|(_, it)| !self.is_recent(last(it), rounds));
        silent.map(|(site, _)| site).collect()
    }

    fn presume_dead(&mut self, site: SiteId) {
        self.probes.remove(&site);
        let Some(contact) = self.directory.get(site).filter(|contact| contact.is_up()) else {
            return;
        };
        let was_neighbour = self.links.contains(site);
        if was_neighbour {
            // If this is a partition, the lost neighbours are the way back across it.
            self.peers.force_insert(contact.advert(), &self.directory);
        }
        if was_neighbour || self.directory.is_small() || self.watched.contains(&site) {
            tracing::info!(peer = %site.tag(), "a site does not answer");
        }
        self.effects.push_back(Effect::Hangup(site));
        self.mark_down(site);
        if was_neighbour && self.directory.is_small() {
            for other in self.live_sites() {
                self.send(other, NestPayload::Suspect(site));
            }
            self.on_suspect(site);
        }
        self.refill();
    }

    pub(crate) fn mark_down(&mut self, site: SiteId) {
        self.probes.remove(&site);
        self.directory.mark(site, Liveness::Down, self.now);
        if let Some(contact) = self.directory.get_mut(site) {
            contact.last_probe = Some(self.now);
        }
        self.colony.alpha.forget(site.tag());
        self.drop_link(site);
    }

    /// Sends this round's probes, to silent sites and to those that are down.
    pub(crate) fn monitor(&mut self, is_sweep: bool) {
        let is_small = self.directory.is_small();
        let for_neighbours = if is_small { max_silence::CLOSE } else { max_silence::NEIGHBOUR };
        let neighbours = self.links.sites().filter(|&site| {
            !self.is_recent(self.directory.get(site).and_then(|it| it.heard), for_neighbours)
        });
        let watched = self.watched.iter().copied().filter(|&site| {
            let is_close = self.closely_watched.contains(&site);
            let max_silence =
                |it| if is_close { max_silence::CLOSE } else { self.allowed_silence(it) };
            self.directory.get(site).is_some_and(|it| !self.is_recent(it.heard, max_silence(it)))
        });
        let mut silent: Vec<_> = neighbours.chain(watched).collect();

        if is_small {
            silent.extend(self.silent_sites(|contact| contact.heard, max_silence::MEMBER));
        } else if is_sweep {
            silent.extend(self.silent_sites(|contact| Some(contact.seen), max_silence::CACHED));
        }
        silent.into_iter().for_each(|site| self.probe(site));

        if !self.directory.all_up() {
            let due =
                self.directory.iter().filter(|&(site, down)| self.is_down_probe_due(site, down));
            for site in due.map(|(site, _)| site).collect::<Vec<_>>() {
                self.probe_once(site);
            }
            if is_sweep {
                self.forget_down_sites();
            }
        }
    }

    /// The rounds of silence allowed to a watched site. One that has been up for long is likely to
    /// stay up.
    fn allowed_silence(&self, contact: &Contact) -> u32 {
        let steady = self.now - contact.steady_since;
        let allowed_silence = steady.div_duration_f32(self.rounds(max_silence::EARNED_IN)) as u32;
        allowed_silence.clamp(max_silence::CLOSE, max_silence::STEADY)
    }

    fn is_down_probe_due(&self, site: SiteId, contact: &Contact) -> bool {
        if contact.is_up() || !can_be_dialled(contact.advert()) {
            return false;
        }
        let is_watched = self.watched.contains(&site);
        if !(is_watched || self.directory.is_small() || self.peers.contains(site)) {
            return false;
        }
        // A site that comes back calls those it remembers, but it cannot call one that dials out.
        let is_urgent = is_watched || !can_be_dialled(&self.advert);
        let longest = self.rounds(if is_urgent { MAX_URGENT_PROBE_PAUSE } else { MAX_PROBE_PAUSE });
        // Waiting as long again as it had been down at the last probe doubles the pause.
        contact.last_probe.is_none_or(|at| self.now - at >= (at - contact.seen).min(longest))
    }

    fn forget_down_sites(&mut self) {
        // To a node that is cut off, the dead are its only way back.
        if self.links.degree() == 0 {
            return;
        }
        let gone = self.directory.iter().filter(|(site, contact)| {
            !contact.is_up()
                && !self.is_recent(Some(contact.seen), self.settings.forget_after)
                && !self.watched.contains(site)
        });
        for site in gone.map(|(site, _)| site).collect::<Vec<_>>() {
            self.directory.remove(site);
            self.peers.forget(site);
        }
        if self.peers.is_mostly_down(&self.directory)
            && let Some((_, contact)) = (self.directory.live())
                .filter(|(site, _)| !self.peers.contains(*site))
                .max_by_key(|(_, contact)| contact.seen)
        {
            self.peers.force_insert(contact.advert(), &self.directory);
        }
    }
}
