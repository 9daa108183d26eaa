//! What ants leave at a nest for later ones of their kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use smartgrid_proto::message::scripted::ScriptValue;
use smartgrid_proto::{Hash, SiteId, Time};
use smartgrid_script::Note;
use smartgrid_script::limits::NOTES;

/// The most kinds that have notes at a nest.
const MAX_KINDS: usize = 32;

/// A signer, and the hash of a script.
pub(super) type SpeciesId = (SiteId, Hash);

/// By their names, each with the time when it expires.
type ByName = BTreeMap<String, (Time, Arc<ScriptValue>)>;

/// Where there is no room, whatever would expire first makes way.
#[derive(Default)]
pub(super) struct Notes(BTreeMap<SpeciesId, ByName>);

impl Notes {
    pub(super) fn of(
        &self,
        species_id: SpeciesId,
        now: Time,
    ) -> BTreeMap<String, Arc<ScriptValue>> {
        let current =
            self.0.get(&species_id).into_iter().flatten().filter(|(_, (until, _))| now < *until);
        current.map(|(name, (_, value))| (name.clone(), Arc::clone(value))).collect()
    }

    pub(super) fn keep(&mut self, species_id: SpeciesId, notes: BTreeMap<String, Note>, now: Time) {
        for (name, Note { value, life }) in notes {
            make_room(&mut self.0, &species_id, MAX_KINDS, |by_name| {
                by_name.values().map(|it| it.0).max()
            });
            let by_name = self.0.entry(species_id).or_default();
            make_room(by_name, &name, NOTES, |(until, _)| Some(*until));
            by_name.insert(name, (now + life, value));
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.0.retain(|_, by_name| {
            by_name.retain(|_, (until, _)| now < *until);
            !by_name.is_empty()
        });
    }
}

fn make_room<K: Ord + Clone, V>(
    map: &mut BTreeMap<K, V>,
    key: &K,
    most: usize,
    expiry: impl Fn(&V) -> Option<Time>,
) {
    if map.len() >= most
        && !map.contains_key(key)
        && let Some((first, _)) = map.iter().min_by_key(|(_, value)| expiry(value))
    {
        map.remove(&first.clone());
    }
}
